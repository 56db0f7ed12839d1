"""How alike texts are. No matrix is pool by pool: a sample of the candidates stands for them all."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from spanloop.taggers.spelling import Hashes
from spanloop.text.arrays import Floats

REFERENCES = 500
_BLOCK = 4096


class Similarity(ABC):
    """From 0 to 1, between candidates and labelled texts, each a row of a matrix."""

    def __init__(self, candidates: Any, labelled: Any) -> None:
        self._candidates, self._labelled = candidates, labelled
        count = candidates.shape[0]
        self._references = np.arange(0, count, -(-count // REFERENCES))

    @abstractmethod
    def _between(self, rows: Any, others: Any) -> Floats: ...

    def _blocks(self, others: Any) -> Iterator[Floats]:
        for first in range(0, self._candidates.shape[0], _BLOCK):
            yield self._between(self._candidates[first : first + _BLOCK], others)

    def to_candidate(self, index: int) -> Floats:
        return self._between(self._candidates, self._candidates[index : index + 1])[:, 0]

    def to_pool(self) -> Iterator[Floats]:
        """[candidate, reference], a block of candidates at a time."""
        return self._blocks(self._candidates[self._references])

    def neighbourhood(self, radius: float) -> Floats:
        """Each text's mean similarity to the others, where one less similar than `radius` counts as 0."""
        totals = np.concatenate([block.sum(axis=1, where=block >= radius) for block in self.to_pool()])
        others = np.full(len(totals), len(self._references), np.float32)
        totals[self._references] -= 1  # a text's likeness to itself
        others[self._references] -= 1
        return totals.clip(0) / others.clip(1)

    @cached_property
    def density(self) -> Floats:
        """How typical of the pool each text is."""
        return self.neighbourhood(0)

    @cached_property
    def sample(self) -> Floats:
        """The similarities of pairs of different texts."""
        references = self._candidates[self._references]
        return self._between(references, references)[np.triu_indices(len(self._references), 1)]

    @cached_property
    def familiarity(self) -> Floats:
        """Each text's similarity to the closest one that was labelled lately."""
        return np.concatenate([block.max(axis=1, initial=0) for block in self._blocks(self._labelled)])


def directions(vectors: Floats, usual: Floats) -> Floats:
    """Of length 1. Raw vectors all point much the same way, until each dimension is standardised."""
    vectors = (vectors - usual.mean(axis=0)) / (usual.std(axis=0) + np.float32(1e-6))
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-6))


class Cosine(Similarity):
    """Of mean word vectors. Texts that point apart count as 0."""

    def __init__(self, candidates: Sequence[Floats], labelled: Sequence[Floats]) -> None:
        rows, count = np.stack([*candidates, *labelled]), len(candidates)
        rows = directions(rows, usual=rows[:count])
        super().__init__(rows[:count], rows[count:])

    def _between(self, rows: Floats, others: Floats) -> Floats:
        return (rows @ others.T).clip(0)


class Jaccard(Similarity):
    """The words that two texts share, against those in either."""

    def __init__(self, candidates: Sequence[Hashes], labelled: Sequence[Hashes]) -> None:
        texts = [*candidates, *labelled]
        _, kinds = np.unique(np.concatenate(texts), return_inverse=True)
        rows = sparse.csr_array((np.ones(len(kinds), np.float32), kinds, np.cumsum([0, *map(len, texts)])))
        rows.sum_duplicates()
        rows.data[:] = 1
        super().__init__(rows[: len(candidates)], rows[len(candidates) :])

    def _between(self, rows: sparse.csr_array, others: sparse.csr_array) -> Floats:
        shared = (rows @ others.T).toarray()
        return shared / (rows.sum(axis=1)[:, None] + others.sum(axis=1) - shared)
