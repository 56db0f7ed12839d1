"""Coverage of uncertain words: texts that settle many words which the model doubts across the pool."""

import numpy as np
from scipy import sparse

from spanloop.strategies.base import Candidates, greedy
from spanloop.text.arrays import Doubles


def coverage(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    _, kinds = np.unique(np.concatenate(candidates.word_hashes), return_inverse=True)
    # An occurrence is worth its own doubt, and more when the same word is doubted elsewhere.
    doubts = sparse.csr_array((candidates.doubt, kinds, candidates.bounds), copy=True)
    worth = np.sqrt(1 + np.bincount(kinds, candidates.doubt))
    doubts.sum_duplicates()
    doubts.data = doubts.data.clip(max=1)

    def take(index: int) -> None:
        worth[doubts.indices[doubts.indptr[index] : doubts.indptr[index + 1]]] = 0

    for index in candidates.taken:
        take(index)
    return greedy(len(candidates), lambda: candidates.per_cost(doubts @ worth), take)
