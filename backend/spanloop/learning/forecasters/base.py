"""What the loop needs of a forecaster."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from spanloop.learning.batch import deal, take_turns
from spanloop.learning.picks import Round
from spanloop.text.arrays import Doubles


class Ballot(NamedTuple):
    """One round's question."""

    places: int
    weights: Mapping[str, float]
    scores: Callable[[str], Doubles]  # an expert's, for each candidate
    admit: Callable[[int], bool]  # see `take_turns`
    rng: np.random.Generator


class Choice(NamedTuple):
    candidate: int
    picked_by: str
    credit: dict[str, float]  # see `Pick`


class Forecaster(ABC):
    @abstractmethod
    def weights(self, experts: Sequence[str], rounds: Sequence[Round]) -> dict[str, float]:
        """A positive share for each expert, summing to 1, from the settled rounds in order."""

    def choose(self, ballot: Ballot) -> Iterator[Choice]:
        """Each expert fills its share of the places with its best candidates."""
        turns = deal(ballot.weights, ballot.places, ballot.rng)
        scores = {name: ballot.scores(name) for name in ballot.weights if name in turns}
        return (Choice(index, name, {}) for index, name in take_turns(scores, turns, ballot.admit))


def exponential_weights(totals: Mapping[str, float], eta: float, even_share: float = 0) -> dict[str, float]:
    best = max(totals.values())
    raw = {name: math.exp(eta * (total - best)) for name, total in totals.items()}
    scale = (1 - even_share) / sum(raw.values())
    return {name: weight * scale + even_share / len(raw) for name, weight in raw.items()}
