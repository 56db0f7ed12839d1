"""Random picks: the baseline, and the expert that guards against the others' blind spots."""

import numpy as np

from spanloop.strategies.base import Candidates
from spanloop.text.arrays import Doubles


def uniform(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    return rng.random(len(candidates))
