"""A labelled file, made ready for a simulation and split for each run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import regex

from spanloop.errors import SpanloopError
from spanloop.formats.lines import Document
from spanloop.learning.learner import PAPER_START
from spanloop.text.metrics import WordLabel, word_labels
from spanloop.text.spans import Example, Span
from spanloop.text.words import Offsets, find_words, join_tokens, words_touched

_LETTERS_ONLY = regex.compile(r"[\p{L}\p{M}]+")
_DIGIT_OR_AMPERSAND = regex.compile(r"[\p{N}&]")
# Punctuation and "other", in the two universal tag sets.
_DROPPED_TAGS = {".", "PUNCT", "X"}


@dataclass(frozen=True)
class Protocol:
    pool: int = 2000
    test: int = 800
    budget: int = 250  # texts labelled after the start
    runs: int = 3
    start: int = PAPER_START
    live: bool = False  # refit after each answer, and pick before the batch is used up
    fragment_words: int | None = None  # ask for that many words of each text that an expert picks


PROTOCOLS = {"default": Protocol(), "paper": Protocol(pool=500, test=1000, runs=10)}


class Gold(NamedTuple):
    text: str
    spans: tuple[Span, ...]
    tokens: Offsets  # what token F1 counts: the file's own, or else our words

    @property
    def example(self) -> Example:
        return Example(self.text, self.spans)


class Split(NamedTuple):
    pool: Sequence[Gold]  # the start comes first
    test: Sequence[Gold]


def labelled(documents: Iterable[Document]) -> Iterator[Gold]:
    for document in documents:
        if document.spans is not None:
            tokens = find_words(document.text) if document.tokens is None else document.tokens
            yield Gold(document.text, document.spans, tokens)


def filter_tokens(gold: Gold, pos: bool) -> Gold:
    """The paper's preprocessing. Spans shrink to the tokens that stay."""
    tokens = [gold.text[start:end] for start, end in gold.tokens.tolist()]
    kept = np.array(
        [_stays(*pair, pos) for pair in zip(tokens, word_labels(gold.spans, gold.tokens), strict=True)], bool
    )
    text, offsets = join_tokens(token for token, stays in zip(tokens, kept, strict=True) if stays)
    places = offsets.tolist()
    spans = {
        Span(places[first][0], places[stop - 1][1], span.label)
        for span, first, stop in words_touched(gold.spans, gold.tokens[kept])
    }
    return Gold(text, tuple(sorted(spans)), offsets)


def _stays(token: str, labels: WordLabel, pos: bool) -> bool:
    if pos:
        return bool(labels - _DROPPED_TAGS) and not _DIGIT_OR_AMPERSAND.search(token)
    return bool(_LETTERS_ONLY.fullmatch(token))


def split(corpus: Iterable[Gold], protocol: Protocol, seed: int) -> list[Split]:
    """One test set for all runs, and for each a pool from another shuffle of the rest.

    A repeated text is used once, or the test set would hold texts that were trained on.
    """
    texts = list({gold.text: gold for gold in corpus if gold.text.strip()}.values())
    _check_size(len(texts), protocol)
    order = np.random.default_rng(seed).permutation(len(texts))
    test, rest = [texts[index] for index in order[: protocol.test]], order[protocol.test :]
    shuffles = (np.random.default_rng([seed, run, 1]).permutation(rest) for run in range(protocol.runs))
    return [Split([texts[index] for index in shuffle[: protocol.start + protocol.pool]], test) for shuffle in shuffles]


def _check_size(count: int, protocol: Protocol) -> None:
    needed, room = protocol.start + protocol.pool + protocol.test, count - protocol.start
    if count >= needed:
        if protocol.budget > protocol.pool:
            raise SpanloopError(
                f"A budget of {protocol.budget:,} texts does not fit in a pool of {protocol.pool:,}. "
                f"Give --budget {protocol.pool} or less, or a larger --pool."
            )
        return
    advice = f"Even the smallest run needs {protocol.start + 2}, so label some more."
    if room >= 2:
        test = max(1, min(protocol.test, room * protocol.test // (protocol.test + protocol.pool)))
        advice = f"This would fit: --pool {room - test} --test {test} --budget {min(protocol.budget, room - test)}"
    raise SpanloopError(
        f"The corpus has {count:,} different labelled texts, and this needs {needed:,}: {protocol.start} to start, "
        f"{protocol.pool:,} for the pool and {protocol.test:,} to test. {advice}"
    )
