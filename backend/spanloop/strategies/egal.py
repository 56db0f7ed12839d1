"""Exploration-guided active learning (Hu, Delany and Mac Namee 2010). It never asks the tagger."""

import numpy as np

from spanloop.strategies.base import Candidates
from spanloop.taggers.chain import Doubles

_NOVEL_SHARE = 0.25


def egal(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    """The texts least like any labelled one come first, and among them the most typical."""
    novel = candidates.familiarity <= np.quantile(candidates.familiarity, _NOVEL_SHARE)
    return novel + candidates.per_cost(candidates.density * candidates.words)
