"""Ordering a whole file of texts at once."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, cycle

import numpy as np

from spanloop.learning.batch import NearCopies, take_turns
from spanloop.strategies.base import Candidates, Strategy
from spanloop.taggers.base import Tagger
from spanloop.taggers.features import Featurizer
from spanloop.text.spans import Span
from spanloop.text.words import split_words


@dataclass(frozen=True)
class Ranked:
    index: int
    spans: list[Span]
    score: float
    picked_by: str | None


def rank(
    stream: Iterable[str],
    tagger: Tagger,
    featurizer: Featurizer,
    experts: Mapping[str, Strategy],
    rng: np.random.Generator,
) -> Iterator[Ranked]:
    """Most useful first. One strategy gives its own scores; several take turns, and the score falls from 1."""
    texts: list[str] = []
    worded: list[int] = []

    def with_words() -> Iterator[str]:
        # Taken as they are scored, so that the caller can show progress.
        for text in stream:
            texts.append(text)
            if split_words(text):
                worded.append(len(texts) - 1)
                yield text

    scored = with_words()
    if first := next(scored, None):
        candidates = Candidates(chain([first], scored), tagger, featurizer)
        scores = {name: strategy(candidates, rng) for name, strategy in experts.items()}
        mixed, copies = len(experts) > 1, NearCopies()
        order = take_turns(scores, cycle(experts), lambda chosen: not mixed or copies.admit(texts[worded[chosen]]))
        for place, (chosen, name) in enumerate(order):
            score = 1 - place / len(worded) if mixed else float(scores[name][chosen])
            yield Ranked(worded[chosen], candidates.readings[chosen].spans, score, name)
    for index in sorted(set(range(len(texts))) - set(worded)):
        yield Ranked(index, [], 0.0, None)
