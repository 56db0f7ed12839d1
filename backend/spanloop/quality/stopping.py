"""When to stop: how much the predictions still change, carried forward along a learning curve."""

import math
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from spanloop.text.metrics import span_f1
from spanloop.text.spans import Example, Span

MORE_TASKS = 100
MIN_TASKS, MIN_SPANS = 30, 50  # with fewer, a model is stable only because it finds little
LEAST_GAIN = 0.002
# Of the change between two models' spans, this share shows in the F1. The rest swaps one error for another.
_YIELD = 0.25


class Advice(BaseModel):
    stop: bool
    tasks: int  # 100, or all that are left
    gain: float  # in F1, expected of that many more
    change: float  # 1 - F1 between today's spans and those after half of the tasks


def can_advise(tasks: int, examples: Iterable[Example]) -> bool:
    return tasks >= MIN_TASKS and sum(len(example.spans) for example in examples) >= MIN_SPANS


def advise(tasks: int, remaining: int, halfway: Sequence[Sequence[Span]], today: Sequence[Sequence[Span]]) -> Advice:
    """From two models' spans in unlabelled texts. The error that more labels can remove falls as 1 / √tasks."""
    change = 1 - span_f1(halfway, today)
    removable = _YIELD * change / (math.sqrt(2) - 1)
    more = min(MORE_TASKS, remaining)
    gain = removable * (1 - math.sqrt(tasks / (tasks + more)))
    return Advice(stop=gain < LEAST_GAIN, tasks=more, gain=round(gain, 4), change=round(change, 4))
