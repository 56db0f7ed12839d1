"""What a task costs, from the times that a project's own annotations took."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spanloop.strategies.cost import Cost

MIN_TIMINGS = 20
_LATEST = 500  # annotators get quicker
# An answer that took this many times longer or shorter than expected had a break in it, or was not read.
_OUTLYING = 3
_STEPS = 6
# The usual proportions count for little, but decide what the answers cannot tell apart.
_USUAL, _PRIOR_WEIGHT = np.array([8.0, 1.0, 10.0]), 0.3


class Timing(NamedTuple):
    words: int
    edits: int
    seconds: float


def fit_cost(timings: Iterable[Timing]) -> Cost | None:
    """In seconds, or None while too few answers have a time. They come oldest first."""
    rows = np.array([timing for timing in timings if 0 < timing.seconds < 1e9][-_LATEST:])
    if len(rows) < MIN_TIMINGS:
        return None
    from scipy.optimize import nnls  # slow to import, and most commands never get here

    amounts, seconds = np.column_stack([np.ones(len(rows)), rows[:, :2]]), rows[:, 2]
    cost = usual = _USUAL * np.quantile(seconds / (amounts @ _USUAL), 0.5, method="lower")
    for _ in range(_STEPS):
        expected = amounts @ cost
        kept = np.abs(np.log(seconds / expected)) < np.log(_OUTLYING)
        # Errors grow with the task, so each counts relative to its size.
        left = np.vstack([amounts[kept] / expected[kept, None], np.diag(_PRIOR_WEIGHT / usual)])
        cost = nnls(left, np.append(seconds[kept] / expected[kept], [_PRIOR_WEIGHT] * 3))[0].clip(usual / 100)
    return Cost(*cost.tolist())
