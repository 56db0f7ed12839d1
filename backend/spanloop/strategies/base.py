"""What a query strategy is, and what it may look at."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from spanloop.errors import SpanloopError
from spanloop.strategies.cost import Cost
from spanloop.strategies.similarity import Cosine, Jaccard, Similarity
from spanloop.taggers.base import Tagger
from spanloop.taggers.readings import Prelabels, Reading, most_doubted
from spanloop.taggers.spelling import Hashes, word_hashes
from spanloop.text.arrays import Doubles, Floats
from spanloop.text.chunks import chunks
from spanloop.text.spans import Example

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
        cost: Cost = Cost(),  # noqa: B008
    ) -> None:
        """A text may be an excerpt, and then `task_words` gives the length of the whole task.

        Give `embed` if `cosine` will be needed: a text's vectors are at hand while it is read, and may not be later.
        """
        self.texts: list[str] = []
        self.word_hashes: list[Hashes] = []
        self.readings: list[Reading] = []  # empty while the tagger is untrained
        self.lessons = [lesson for lesson in lessons[-LESSONS:] if len(word_hashes(lesson.example.text))]
        self.taken: list[int] = []  # by other experts, for this batch
        self._tagger, self._cost = tagger, cost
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
        self._scored_words = self.words

    def __len__(self) -> int:
        return len(self.texts)

    def per_cost(self, value: NDArray[np.floating]) -> Doubles:
        """Turn the value found in each text into its task's value per unit of effort."""
        return value * self._rates

    def focus(self, words: int) -> None:
        """Judge each text by the fragment of that many words that would be asked for."""
        for index, reading in enumerate(self.readings):
            doubt, fragment = np.zeros_like(reading.doubt), most_doubted(reading.doubt, words)
            doubt[fragment] = reading.doubt[fragment]
            self.readings[index] = Reading.from_doubt(reading.spans, doubt.tolist())
        self._task_words, self._scored_words = self._task_words.clip(max=words), self.words.clip(max=words)

    @cached_property
    def doubt(self) -> Floats:
        """Of each word of the texts, end to end."""
        return np.concatenate([reading.doubt for reading in self.readings]).clip(0)

    @cached_property
    def bounds(self) -> NDArray[np.int64]:
        """Where each text's words begin among all, and where the last one's end."""
        return np.append(0, self.words.cumsum())

    def word_vectors(self, places: NDArray[np.int64]) -> Floats:
        """The encoder's vectors of these words, which are sorted."""
        owners, firsts = np.unique(self.bounds.searchsorted(places, "right") - 1, return_index=True)
        wanted = zip(owners.tolist(), np.split(places, firsts[1:]), strict=True)
        rows = [
            text.vectors[own - self.bounds[owner]]
            for chunk in chunks(wanted, lambda pair: len(self.texts[pair[0]]))
            for (owner, own), text in zip(
                chunk, self._tagger.featurizer.features([self.texts[owner] for owner, _ in chunk]), strict=True
            )
        ]
        return np.concatenate(rows, dtype=np.float32)

    @cached_property
    def _rates(self) -> Doubles:
        times = self._task_words / self._scored_words
        # A word that is tagged wrongly takes about one edit.
        edits = times * np.add.reduceat(self.doubt, self.bounds[:-1]) if self.readings else 0
        return times / (self._cost.task + self._cost.word * self._task_words + self._cost.edit * edits)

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
