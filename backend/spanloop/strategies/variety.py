"""Facility location: a few texts such that every text in the pool is like one of them. It needs no labels."""

import numpy as np

from spanloop.strategies.base import Candidates, greedy
from spanloop.text.arrays import Doubles


def variety(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    # [candidate, reference]: how much closer the candidate is than anything taken so far.
    lead = np.concatenate(list(candidates.cosine.to_pool()))

    def take(index: int) -> None:
        np.maximum(lead - lead[index], 0, out=lead)

    return greedy(len(candidates), lambda: candidates.per_cost(lead.mean(axis=1) * candidates.words), take)
