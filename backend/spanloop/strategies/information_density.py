"""Information density (Settles and Craven 2008) as the paper ran it: (1 - P(best)) times density to the power β."""

import numpy as np

from spanloop.strategies.base import Candidates
from spanloop.text.arrays import Doubles

BETA = 0.5


def density_jaccard(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    return -np.expm1(candidates.log_probabilities) * candidates.jaccard.density**BETA


def density_bert(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    return -np.expm1(candidates.log_probabilities) * candidates.cosine.density**BETA
