"""Maximum normalised log-probability (Shen et al. 2018), normalised by cost instead of length alone."""

import numpy as np

from spanloop.strategies.base import Candidates
from spanloop.text.arrays import Doubles


def mnlp(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    return candidates.per_cost(-candidates.log_probabilities)
