"""Ordering a whole file of texts at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from spanloop.formats import jsonl
from spanloop.formats.lines import Document
from spanloop.learning.batch import NearCopies, take_turns
from spanloop.strategies import compares_texts, score
from spanloop.strategies.base import Candidates, Strategy
from spanloop.strategies.confidence import Confidences, confidences
from spanloop.taggers import catalog
from spanloop.taggers.base import Tagger
from spanloop.taggers.readings import Reading
from spanloop.text.words import split_words


@dataclass(frozen=True)
class Ranked:
    index: int
    reading: Reading | None  # None for a text with no words
    score: float
    picked_by: str | None


def rank(
    stream: Iterable[str],
    tagger: Tagger,
    experts: Mapping[str, Strategy],
    rng: np.random.Generator,
    reverse: bool = False,
) -> Iterator[Ranked]:
    """Most useful first. One strategy gives its own scores; several take turns, and the score falls from 1.

    Texts with no words come last, in either order.
    """
    texts: list[str] = []
    worded: list[int] = []

    def with_words() -> Iterator[str]:
        # Taken as they are scored, so that the caller can show progress.
        for text in stream:
            texts.append(text)
            if split_words(text):
                worded.append(len(texts) - 1)
                yield text

    candidates = Candidates(with_words(), tagger, embed=compares_texts(experts.values()))
    if worded:
        scores = {name: score(name, strategy, candidates, rng) for name, strategy in experts.items()}
        mixed, copies = len(experts) > 1, NearCopies()
        order = take_turns(scores, cycle(experts), lambda chosen: not mixed or copies.admit(texts[worded[chosen]]))
        ranked = (
            Ranked(
                worded[chosen],
                candidates.readings[chosen],
                1 - place / len(worded) if mixed else float(scores[name][chosen]),
                name,
            )
            for place, (chosen, name) in enumerate(order)
        )
        yield from reversed(list(ranked)) if reverse else ranked
    for index in sorted(set(range(len(texts))) - set(worded)):
        yield Ranked(index, None, 0.0, None)


def ranked_lines(
    documents: Sequence[Document], texts: Iterable[str], tagger: Tagger, experts: Mapping[str, Strategy], reverse: bool
) -> Iterator[str]:
    """As JSONL. `texts` are those of the documents, and are taken as they are needed."""
    with_confidences = catalog.name_of(tagger) == "bert" or experts.keys() & set(Confidences._fields)
    for row in rank(texts, tagger, experts, np.random.default_rng(tagger.settings.seed), reverse=reverse):
        fields: dict[str, Any] = {"index": row.index, "score": row.score, "picked_by": row.picked_by}
        if with_confidences:
            fields |= confidences(row.reading)._asdict() if row.reading else dict.fromkeys(Confidences._fields)
        yield jsonl.dump(documents[row.index], row.reading.spans if row.reading else [], **fields)
