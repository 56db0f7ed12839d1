"""Information density (Settles and Craven 2008): uncertain texts that are also typical of the pool."""

import numpy as np

from spanloop.strategies.base import Candidates
from spanloop.strategies.mnlp import mnlp
from spanloop.taggers.chain import Doubles


def mnlp_density(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    return mnlp(candidates, rng) * candidates.cosine.density
