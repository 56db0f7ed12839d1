"""The three confidences of hgliyuhao's "Active learning for NER". The least confident text is asked first."""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from spanloop.strategies.base import Candidates, Strategy
from spanloop.taggers.readings import Reading
from spanloop.text.arrays import Doubles


class Confidences(NamedTuple):
    LC: float
    MNLP_confidence: float  # unlike Shen's MNLP, not divided by the length
    entry_MNLP_confidence: float


def confidences(reading: Reading) -> Confidences:
    chances = reading.distribution.marginals.astype(np.float64)
    by_tag = np.log(np.maximum(chances, 1 - chances)).sum(axis=0)
    mnlp = 1 + float(by_tag.mean())
    return Confidences(float(np.exp(by_tag).sum()), mnlp, per_entry(mnlp, len(reading.spans)))


def per_entry(mnlp: float, entities: int) -> float:
    """The post's code doubles the quotient, and its worked examples do not. This follows the examples."""
    return 1 - (1 - mnlp) / math.sqrt(entities + 2)


def _lowest_first(choose: Callable[[Confidences], float]) -> Strategy:
    def strategy(candidates: Candidates, rng: np.random.Generator) -> Doubles:
        return -np.array([choose(confidences(reading)) for reading in candidates.readings])

    return strategy


CONFIDENCE_STRATEGIES = {name: _lowest_first(attrgetter(name)) for name in Confidences._fields}
