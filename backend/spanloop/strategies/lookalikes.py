"""Facility location over words: texts whose doubted words look like many others that are doubted in the pool."""

import numpy as np

from spanloop.strategies.base import Candidates, greedy
from spanloop.strategies.similarity import directions
from spanloop.text.arrays import Doubles

_COMPARED, _SAMPLED = 1200, 300


def lookalikes(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    count = len(candidates.doubt)
    doubted = np.sort(np.argpartition(-candidates.doubt, min(count - 1, _COMPARED))[:_COMPARED])
    usual = candidates.word_vectors(np.arange(0, count, -(-count // _SAMPLED)))
    vectors = directions(candidates.word_vectors(doubted), usual)
    likeness = (vectors @ vectors.T).clip(0, 1)
    likeness *= likeness * likeness  # only a close likeness counts
    owners, left = candidates.bounds.searchsorted(doubted, "right") - 1, candidates.doubt[doubted]
    # It orders the texts that have none of those words.
    floor = 1e-6 * np.add.reduceat(candidates.doubt, candidates.bounds[:-1])

    def gains() -> Doubles:
        return candidates.per_cost(floor + np.bincount(owners, left * (likeness @ left), len(candidates)))

    def take(index: int) -> None:
        left[:] *= 1 - likeness[owners == index].max(axis=0, initial=0)

    for index in candidates.taken:
        take(index)
    return greedy(len(candidates), gains, take)
