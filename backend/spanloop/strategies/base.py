"""What a query strategy is, and what it may look at."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from spanloop.errors import SpanloopError
from spanloop.strategies.similarity import Cosine, Jaccard, Similarity
from spanloop.taggers.base import Tagger
from spanloop.taggers.chain import Doubles, Floats
from spanloop.taggers.features import chunks
from spanloop.taggers.readings import Prelabels, Reading
from spanloop.taggers.spelling import Hashes, word_hashes
from spanloop.text.spans import Example

# Opening and submitting a task costs as much as reading this many words.
TASK_OVERHEAD = 8
# Strategies see this many of the latest answers, so that a round costs the same in any project.
LESSONS = 500
_GREEDY_PICKS = 40


class Lesson(NamedTuple):
    example: Example
    shown: Prelabels | None = None  # what the annotator corrected, if it was ours


class Candidates:
    """Texts to choose from, each with a word or more. What strategies ask of them is computed once."""

    def __init__(
        self,
        texts: Iterable[str],
        tagger: Tagger,
        lessons: Sequence[Lesson] = (),
        task_words: Sequence[int] | None = None,
        embed: bool = False,
    ) -> None:
        """A text may be an excerpt, and then `task_words` gives the length of the whole task.

        Give `embed` if `cosine` will be needed: a text's vectors are at hand while it is read, and may not be later.
        """
        self.texts: list[str] = []
        self.word_hashes: list[Hashes] = []
        self.readings: list[Reading] = []  # empty while the tagger is untrained
        self.lessons = [lesson for lesson in lessons[-LESSONS:] if len(word_hashes(lesson.example.text))]
        self._tagger = tagger
        self._embeddings: list[Floats] = []
        for chunk in chunks(texts, len):
            self.texts += chunk
            self.word_hashes += [word_hashes(text).copy() for text in chunk]
            self._embeddings += self._embed(chunk) if embed else []
            self.readings += tagger.read(chunk) if tagger.trained else []
        self.words = np.array([len(hashes) for hashes in self.word_hashes])
        if tagger.trained and [len(reading.doubt) for reading in self.readings] != self.words.tolist():
            raise SpanloopError(
                f"{type(tagger).__name__}.read must give one reading for each text, "
                "with one doubt for each word that spanloop.find_words finds."
            )
        self._task_words = self.words if task_words is None else np.array(task_words)

    def __len__(self) -> int:
        return len(self.texts)

    def per_cost(self, value: NDArray[np.floating]) -> Doubles:
        """Turn the value found in each text into its task's value per unit of effort."""
        return value / self.words * self._task_words / (self._task_words + TASK_OVERHEAD)

    @cached_property
    def log_probabilities(self) -> Doubles:
        return np.array([reading.log_probability for reading in self.readings])

    @cached_property
    def cosine(self) -> Similarity:
        labelled = [lesson.example.text for lesson in self.lessons]
        return Cosine(self._embeddings or self._embed(self.texts), self._embed(labelled))

    @cached_property
    def jaccard(self) -> Similarity:
        return Jaccard(self.word_hashes, [word_hashes(lesson.example.text) for lesson in self.lessons])

    def _embed(self, texts: Sequence[str]) -> list[Floats]:
        return [text.embedding for chunk in chunks(texts, len) for text in self._tagger.featurizer.features(chunk)]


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
