"""The exponentially weighted average forecaster: ours, and as Mendonça et al. (2020) published it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spanloop.learning.batch import deal, take_turns
from spanloop.learning.forecasters.base import Ballot, Choice, Forecaster, exponential_weights
from spanloop.learning.picks import Round, by_expert, edits_per_word, relabelled_share


@dataclass(frozen=True)
class EWAF(Forecaster):
    """Edit rates are small and close together, so the reward is an expert's rate relative to its round's."""

    eta: float = 0.7
    discount: float = 0.9  # what pays early in a project may not pay later
    even_share: float = 0.05  # so that no expert is starved for good

    def weights(self, experts: Sequence[str], rounds: Sequence[Round]) -> dict[str, float]:
        totals = dict.fromkeys(experts, 0.0)
        for batch in rounds:
            rewards = relative_rewards(batch)
            totals = {name: self.discount * total + rewards.get(name, 0) for name, total in totals.items()}
        return exponential_weights(totals, self.eta, self.even_share)

    def choose(self, ballot: Ballot) -> Iterator[Choice]:
        """One expert after another, so that each can allow for what the others took."""
        taken: list[int] = []
        for name, places in Counter(deal(ballot.weights, ballot.places, ballot.rng)).items():
            for index, _ in take_turns({name: ballot.scores(name)}, [name] * places, ballot.admit, taken):
                taken.append(index)
                yield Choice(index, name, {})


def relative_rewards(batch: Round) -> dict[str, float]:
    """From -1 (no edits) through 0 (the round's edits per word) to 1 (twice that or more)."""
    if not (usual := edits_per_word(batch)):
        return {}
    return {name: min(1.0, edits_per_word(share) / usual - 1) for name, share in by_expert(batch).items()}


@dataclass(frozen=True)
class PaperEWAF(Forecaster):
    """Algorithm 1. An expert with no share in a round earns nothing from it."""

    horizon: int | None = None  # T; without one, or past it, the number of the coming round

    def weights(self, experts: Sequence[str], rounds: Sequence[Round]) -> dict[str, float]:
        totals = dict.fromkeys(experts, 0.0)
        for batch in rounds:
            for name, share in by_expert(batch).items():
                totals[name] += relabelled_share(share)
        horizon = max(self.horizon or 0, len(rounds) + 1)
        return exponential_weights(totals, math.sqrt(8 * math.log(len(experts)) / horizon))
