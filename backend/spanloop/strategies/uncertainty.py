"""Uncertainty sampling over whole taggings (Settles and Craven 2008). All three favour long texts.

Scores are logarithms, since the probabilities of a long text's taggings would all round to 0.
"""

import numpy as np

from spanloop.strategies.base import Candidates
from spanloop.text.arrays import Doubles

_TIE = 1e-12


def least_confidence(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    """-ln P(best), which ranks as 1 - P(best) does."""
    return -candidates.log_probabilities


def margin(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    """-ln (P(best) - P(second best))."""
    leads = np.array([reading.distribution.lead() for reading in candidates.readings])
    return -candidates.log_probabilities - np.log(-np.expm1(-leads.clip(_TIE)))


def entropy(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    return np.array([reading.distribution.entropy() for reading in candidates.readings])
