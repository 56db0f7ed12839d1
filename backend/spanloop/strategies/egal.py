"""Exploration-guided active learning (Hu, Delany and Mac Namee 2010). It never asks the tagger.

The texts least like any labelled one come first, and among them the most typical.
"""

import numpy as np

from spanloop.strategies.base import Candidates, greedy
from spanloop.strategies.similarity import Similarity
from spanloop.text.arrays import Doubles

PAPER_W = 0.5


def egal_jaccard(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    return _published(candidates.jaccard)


def egal_bert(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    return _published(candidates.cosine)


def _published(similarity: Similarity) -> Doubles:
    pairs = similarity.sample
    radius = float(pairs.mean() - 0.5 * pairs.std()) if len(pairs) else 0.0
    density, familiarity = similarity.neighbourhood(radius).astype(np.float64), similarity.familiarity.copy()
    free, threshold, widened = np.ones(len(density), bool), radius, 0

    def gains() -> Doubles:
        nonlocal threshold, widened
        if free.any() and familiarity[free].min() > threshold:
            threshold, widened = float(np.quantile(familiarity[free], PAPER_W, method="lower")), widened + 1
        # A density is at most 1, so novelty outweighs it, and the scores fall in the order of taking.
        return density + 2 * ((familiarity <= threshold) - widened * np.float64(2))

    def take(index: int) -> None:
        free[index] = False
        np.maximum(familiarity, similarity.to_candidate(index), out=familiarity)

    return greedy(len(density), gains, take)
