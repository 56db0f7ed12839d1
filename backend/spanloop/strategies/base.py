"""What a query strategy is, and what it may look at."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from spanloop.taggers.base import Reading, Tagger
from spanloop.taggers.chain import Doubles, Floats
from spanloop.taggers.features import Featurizer, chunks
from spanloop.taggers.spelling import WORD, Hashes

# Opening and submitting a task costs as much as reading this many words.
TASK_OVERHEAD = 8
# Similarity is measured against at most this many texts, so that no matrix is pool by pool.
REFERENCES = 500
_GREEDY_PICKS = 40


class Candidates:
    """Texts to choose from, each with a word or more. What strategies ask of them is computed once."""

    def __init__(
        self,
        texts: Iterable[str],
        tagger: Tagger,
        featurizer: Featurizer,
        labelled: Sequence[str] = (),
        task_words: Sequence[int] | None = None,
    ) -> None:
        """A text may be an excerpt, and then `task_words` gives the length of the whole task."""
        self.word_hashes: list[Hashes] = []
        self.readings: list[Reading] = []  # empty while the tagger is untrained
        embeddings = []
        for chunk in chunks(texts, len):
            for features in featurizer.features(chunk):
                self.word_hashes.append(features.spelling[:, WORD].copy())
                embeddings.append(features.embedding)
            self.readings += tagger.read(chunk) if tagger.trained else []
        self.words = np.array([len(hashes) for hashes in self.word_hashes])
        self._task_words = self.words if task_words is None else np.array(task_words)
        self._featurizer, self._labelled = featurizer, labelled[-REFERENCES:]
        # Raw embeddings all point much the same way, until each dimension is standardised.
        raw = np.stack(embeddings)
        self._mean, self._spread = raw.mean(axis=0), raw.std(axis=0) + np.float32(1e-6)
        self.embeddings = self._unit(raw)

    def __len__(self) -> int:
        return len(self.words)

    def per_cost(self, value: NDArray[np.floating]) -> Doubles:
        """Turn the value found in each text into its task's value per unit of effort."""
        return value / self.words * self._task_words / (self._task_words + TASK_OVERHEAD)

    def _unit(self, embeddings: Floats) -> Floats:
        standard = (embeddings - self._mean) / self._spread
        return standard / (np.linalg.norm(standard, axis=1, keepdims=True) + np.float32(1e-6))

    def similarities(self, others: Floats) -> Iterator[Floats]:
        """[candidate, other] cosines, a block of candidates at a time."""
        for first in range(0, len(self), 4096):
            yield self.embeddings[first : first + 4096] @ others.T

    @cached_property
    def references(self) -> Floats:
        """Embeddings that stand for the whole pool."""
        return self.embeddings[:: -(-len(self) // REFERENCES)]

    @cached_property
    def density(self) -> Floats:
        """How typical each text is: its mean similarity to the pool, an unlike text counting as 0."""
        return np.concatenate([block.clip(0).mean(axis=1) for block in self.similarities(self.references)])

    @cached_property
    def familiarity(self) -> Floats:
        """Each text's similarity to the closest one that was labelled lately."""
        known = [
            features.embedding
            for chunk in chunks(self._labelled, len)
            for features in self._featurizer.features(chunk)
            if len(features.words)
        ]
        if not known:
            return np.zeros(len(self), np.float32)
        return np.concatenate([block.max(axis=1) for block in self.similarities(self._unit(np.stack(known)))])


class Strategy(Protocol):
    def __call__(self, candidates: Candidates, rng: np.random.Generator) -> Doubles:
        """One score a candidate; the highest is asked first."""


def greedy(count: int, gains: Callable[[], Doubles], take: Callable[[int], None]) -> Doubles:
    """Scores for a value that shrinks as like texts are taken: each one's gain given those that beat it."""
    taken: dict[int, float] = {}
    while True:
        scores = gains()
        if len(taken) == min(count, _GREEDY_PICKS):
            scores[list(taken)] = list(taken.values())
            return scores
        scores[list(taken)] = -np.inf
        best = int(scores.argmax())
        taken[best] = scores[best]
        take(best)
