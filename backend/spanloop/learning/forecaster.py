"""How much of the next batch each expert has earned."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from spanloop.learning.picks import Outcome


class Forecaster(Protocol):
    def weights(self, experts: Sequence[str], rounds: Sequence[Mapping[str, Outcome]]) -> dict[str, float]:
        """A positive share for each expert, summing to 1, from the settled rounds in order."""


@dataclass(frozen=True)
class EWAF:
    """The exponentially weighted average forecaster, after Mendonça et al. (2020).

    Edit rates are small and close together, so the reward is an expert's rate relative to its round's.
    """

    eta: float = 0.7
    discount: float = 0.9  # what pays early in a project may not pay later
    even_share: float = 0.05  # so that no expert is starved for good

    def weights(self, experts: Sequence[str], rounds: Sequence[Mapping[str, Outcome]]) -> dict[str, float]:
        totals = dict.fromkeys(experts, 0.0)
        for outcomes in rounds:
            rewards = relative_rewards(outcomes)
            totals = {name: self.discount * total + rewards.get(name, 0) for name, total in totals.items()}
        raw = {name: math.exp(self.eta * total) for name, total in totals.items()}
        scale = (1 - self.even_share) / sum(raw.values())
        return {name: weight * scale + self.even_share / len(raw) for name, weight in raw.items()}


def relative_rewards(outcomes: Mapping[str, Outcome]) -> dict[str, float]:
    """From -1 (no edits) through 0 (the round's edits per word) to 1 (twice that or more)."""
    edits, words = map(sum, zip(*outcomes.values(), strict=True))
    if not edits:
        return {}
    return {name: min(1.0, outcome.edits / outcome.words / (edits / words) - 1) for name, outcome in outcomes.items()}
