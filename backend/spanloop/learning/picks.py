"""The log of picks, from which every reward is derived. A late, edited or deleted answer thus counts once."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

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
    edits: int | None = None  # None unless someone corrected pre-labels that we showed


class Outcome(NamedTuple):
    """What one expert's share of one round needed."""

    edits: int
    words: int


def settled_rounds(picks: Iterable[Pick], experts: Collection[str]) -> list[dict[str, Outcome]]:
    """The outcomes of each round that is answered or has expired, oldest first."""
    rounds = defaultdict(list)
    for pick in picks:
        rounds[pick.round].append(pick)
    reached = max((number for number, batch in rounds.items() if any(pick.closed for pick in batch)), default=0)
    settled = []
    for number, batch in sorted(rounds.items()):
        if number + _EXPIRY_ROUNDS > reached and not all(pick.closed for pick in batch):
            continue
        outcomes: dict[str, Outcome] = {}
        for pick in batch:
            if pick.edits is not None and pick.picked_by in experts:
                edits, words = outcomes.get(pick.picked_by, (0, 0))
                outcomes[pick.picked_by] = Outcome(edits + pick.edits, words + pick.words)
        if outcomes:
            settled.append(outcomes)
    return settled
