"""When to stop: how much the predictions still change, carried forward along a learning curve."""

import math
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from spanloop.text.metrics import span_f1
from spanloop.text.spans import Example, Span

MORE_TASKS = 100
MIN_TASKS, MIN_SPANS = 30, 50  # with fewer, a model is stable only because it finds little
LEAST_GAIN, LEAST_GAIN_IF_DOUBLED = 0.002, 0.01
# Of the change between two models' spans, this share shows in the F1. The rest swaps one error for another.
_YIELD = 0.25


class Advice(BaseModel):
    stop: bool
    tasks: int  # 100, or all that are left
    gain: float  # in F1, expected of that many more
    gain_if_doubled: float  # of as many again as are labelled, if so many are left
    change: float  # 1 - F1 between today's spans and those after half of the tasks


def can_advise(tasks: int, examples: Iterable[Example]) -> bool:
    return tasks >= MIN_TASKS and sum(len(example.spans) for example in examples) >= MIN_SPANS


def advise(
    tasks: int, remaining: int, halfway: Sequence[Sequence[Span]], today: Sequence[Sequence[Span]]
) -> Advice | None:
    """From two models' spans in a sample of the remaining tasks. None if that shows too few."""
    if len(today) < remaining and sum(map(len, (*halfway, *today))) < MIN_SPANS:
        return None
    # The error that more labels can remove falls as one over the root of the tasks.
    removable = _YIELD * (change := 1 - span_f1(halfway, today)) / (math.sqrt(2) - 1)
    gain, doubled = (
        removable * (1 - math.sqrt(tasks / (tasks + min(more, remaining)))) for more in (MORE_TASKS, tasks)
    )
    return Advice(
        stop=gain < LEAST_GAIN and doubled < LEAST_GAIN_IF_DOUBLED,
        tasks=min(MORE_TASKS, remaining),
        gain=round(gain, 4),
        gain_if_doubled=round(doubled, 4),
        change=round(change, 4),
    )
