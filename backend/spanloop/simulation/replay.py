"""One run: the product's own Learner, with the corpus's spans as the answers."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spanloop.learning.learner import Learner
from spanloop.learning.picks import Pick
from spanloop.settings import Settings
from spanloop.simulation.corpus import Gold, Protocol, Split
from spanloop.taggers import catalog
from spanloop.text.metrics import count_edits, span_f1, token_f1, word_labels
from spanloop.text.spans import Example, Span, Stretch, check_stretches
from spanloop.text.words import split_words

# With one annotator, the live queue picks the next batch when this many tasks are left.
_LIVE_LAG = 2


class Point(NamedTuple):
    """The costs so far, the start included, and the scores on the test set."""

    texts: float
    words: float
    edits: float
    span_f1: float
    token_f1: float


class Run(NamedTuple):
    points: list[Point]  # after the start, and after each round
    weights: list[dict[str, float]]  # at each point


class _Exam:
    def __init__(self, test: Sequence[Gold]) -> None:
        self.texts, self._test = [gold.text for gold in test], test
        self._labels = [label for gold in test for label in word_labels(gold.spans, gold.tokens)]

    def scores(self, predicted: Sequence[Sequence[Span]]) -> tuple[float, float]:
        pairs = zip(predicted, self._test, strict=True)
        labels = [label for spans, gold in pairs for label in word_labels(spans, gold.tokens)]
        return span_f1([gold.spans for gold in self._test], predicted), token_f1(self._labels, labels)


def replay(split: Split, labels: Sequence[str], settings: Settings, protocol: Protocol, run: int) -> Run:
    rng = np.random.default_rng([settings.seed, run, 2])
    learner = Learner(
        [gold.text for gold in split.pool], labels, settings=settings, rng=rng, fragment_words=protocol.fragment_words
    )
    exam, result, costs = _Exam(split.test), Run([], []), np.zeros(3)
    queue: deque[Pick] = deque()

    def answer(keys: Sequence[int]) -> None:
        shown = [learner.prelabel(key) for key in keys]
        for key, spans in zip(keys, shown, strict=True):
            gold = split.pool[key]
            marked = _marked(gold, learner.fragment(key))
            learner.teach(key, marked.spans, within=marked.within)
            words = sum(len(split_words(one.text)) for one in marked.stretches())
            costs[:] += 1, words, count_edits(marked.among(spans), marked.spans)
        learner.refit()

    def measure() -> None:
        texts, words, edits = costs.tolist()
        result.points.append(Point(texts, words, edits, *exam.scores(learner.tag(exam.texts))))
        result.weights.append(learner.weights)

    for _ in learner.working_set.grow():  # as the backend does while the first tasks are labelled
        pass
    answer(range(protocol.start))
    measure()
    lag, step = (_LIVE_LAG, 1) if protocol.live else (0, settings.batch)
    for done in range(0, protocol.budget, step):
        while len(queue) <= lag and (left := protocol.budget - len(learner.picks)):
            queue += learner.next_batch(min(settings.batch, left))
        answer([queue.popleft().key for _ in range(min(step, len(queue)))])
        if (done + step) % settings.batch == 0 or done + step >= protocol.budget:
            measure()
    return result


def _marked(gold: Gold, fragment: Stretch) -> Example:
    """A span that the fragment cuts is marked whole, and its other words count as read."""
    if fragment == (0, len(gold.text)):
        return gold.example
    marked = Example(gold.text, (), within=(fragment,))
    while len(spans := tuple(marked.among(gold.example.spans))) > len(marked.spans):
        marked = Example(gold.text, spans, within=check_stretches(gold.text, [fragment], spans))
    return marked


def supervised(split: Split, labels: Sequence[str], settings: Settings) -> Run:
    """The whole pool labelled, with no pre-labels."""
    tagger, exam = catalog.make_tagger(settings), _Exam(split.test)
    tagger.fit([gold.example for gold in split.pool], labels)
    words, spans = sum(len(split_words(gold.text)) for gold in split.pool), sum(len(gold.spans) for gold in split.pool)
    return Run([Point(len(split.pool), words, spans, *exam.scores(tagger.tag(exam.texts)))], [{}])
