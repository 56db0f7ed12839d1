"""The log of picks, from which every reward is derived. A late, edited or deleted answer thus counts once."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

# Pickers outside the competition.
AUDIT = "audit"
FIRST_BATCH = "first-batch"

# A round stops waiting for its last picks once one that is this many rounds younger is answered.
_EXPIRY_ROUNDS = 2


@dataclass
class Pick:
    key: int  # the text's place in the pool
    round: int  # from 0
    picked_by: str
    words: int
    closed: bool = False  # answered or skipped
    # Spans added or removed, and words whose label changed. None unless someone corrected pre-labels that we showed.
    edits: int | None = None
    relabelled: int | None = None
    # A bandit's weights for the reward: how much likelier each expert was to choose this than the forecaster was.
    credit: dict[str, float] = field(default_factory=dict)


# The corrected picks that experts made in one round.
Round = list[Pick]


def settled_rounds(picks: Iterable[Pick], experts: Collection[str]) -> list[Round]:
    """Each round that is answered or has expired, oldest first."""
    rounds = defaultdict(list)
    for pick in picks:
        rounds[pick.round].append(pick)
    reached = max((number for number, batch in rounds.items() if any(pick.closed for pick in batch)), default=0)
    settled = (
        [pick for pick in batch if pick.edits is not None and pick.picked_by in experts]
        for number, batch in sorted(rounds.items())
        if number + _EXPIRY_ROUNDS <= reached or all(pick.closed for pick in batch)
    )
    return [batch for batch in settled if batch]


def by_expert(batch: Round) -> dict[str, Round]:
    shares = defaultdict(list)
    for pick in batch:
        shares[pick.picked_by].append(pick)
    return shares


def edits_per_word(picks: Round) -> float:
    return sum(pick.edits or 0 for pick in picks) / sum(pick.words for pick in picks)


def relabelled_share(picks: Round) -> float:
    """The paper's reward: edited token labels over tokens. A text that grew after it was picked could pass 1."""
    return min(1.0, sum(pick.relabelled or 0 for pick in picks) / sum(pick.words for pick in picks))
