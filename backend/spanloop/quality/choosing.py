"""Whether the choosing helps: chosen tasks against random ones, and how the experts' weights have moved."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from spanloop.learning.forecasters.base import Forecaster
from spanloop.learning.picks import Round
from spanloop.quality.estimate import Interval
from spanloop.text.arrays import Doubles

_MIN_TASKS, _MIN_EDITS = 10, 5
_RESAMPLINGS, _MOST_POINTS = 400, 50


class Work(NamedTuple):
    """What one task with pre-labels took."""

    words: int
    edits: int
    seconds: float | None


class Effort(BaseModel):
    tasks: int
    edits_per_word: float | None
    seconds_per_task: float | None  # the median, which a break does not move

    @classmethod
    def of(cls, tasks: Sequence[Work]) -> Effort:
        words, times = sum(task.words for task in tasks), [task.seconds for task in tasks if task.seconds]
        return cls(
            tasks=len(tasks),
            edits_per_word=round(sum(task.edits for task in tasks) / words, 4) if words else None,
            seconds_per_task=round(float(np.median(times)), 1) if times else None,
        )


class Choosing(BaseModel):
    chosen: Effort
    random: Effort
    ratio: Interval | None  # of their edits per word; None with too little data


class Weights(BaseModel):
    rounds: list[int]
    experts: dict[str, list[float]]


def compare(chosen: Sequence[Work], random: Sequence[Work]) -> Choosing:
    enough = all(len(one) >= _MIN_TASKS and sum(task.edits for task in one) >= _MIN_EDITS for one in (chosen, random))
    ratio = Interval.of(_rates(chosen, 0) / _rates(random, 1)) if enough else None
    return Choosing(chosen=Effort.of(chosen), random=Effort.of(random), ratio=ratio)


def _rates(tasks: Sequence[Work], seed: int) -> Doubles:
    """Edits per word, by the Bayesian bootstrap."""
    draws = np.random.default_rng(seed).exponential(size=(_RESAMPLINGS, len(tasks)))
    return draws @ [task.edits for task in tasks] / (draws @ [max(1, task.words) for task in tasks])


def weights_over_time(forecaster: Forecaster, experts: Sequence[str], rounds: Sequence[Round]) -> Weights:
    counts = np.unique(np.linspace(0, len(rounds), _MOST_POINTS).round().astype(int)).tolist()
    points = [forecaster.weights(experts, rounds[:count]) for count in counts]
    return Weights(rounds=counts, experts={name: [round(point[name], 4) for point in points] for name in experts})
