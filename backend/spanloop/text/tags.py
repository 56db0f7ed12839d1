"""Spans as one tag a word."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from spanloop.errors import SpanloopError
from spanloop.text.spans import Example, Span
from spanloop.text.words import Offsets, words_touched

Tags = NDArray[np.int32]

OUTSIDE = 0
MAX_LABELS = 500  # time and memory grow with their square
# Fewer spans may cover their texts by chance, as the name in a task that is only a name does.
_TELLING_SPANS = 10
# An annotator may overlook a word, or submit a task empty.
_POS_WORDS, _POS_TEXTS = 0.95, 0.75
_LETTERS = re.compile(r"[^\W_]+")


def check_label_count(count: int) -> None:
    if count > MAX_LABELS:
        raise SpanloopError(f"There are {count:,} labels, and the limit is {MAX_LABELS}. Merge the rarest.")


class TagScheme:
    """Tag 0 is O; label i begins with tag 2i + 1 and continues with 2i + 2."""

    def __init__(self, labels: Sequence[str], every_word: bool = False) -> None:
        """With `every_word`, as for parts of speech, only punctuation may be O."""
        self.labels, self.every_word = tuple(labels), every_word
        check_label_count(len(self.labels))
        self.size = 1 + 2 * len(self.labels)
        self.unfinished: NDArray[np.bool_] = np.zeros(self.size, bool)  # tags that cannot end a text
        self.begin = {label: 1 + 2 * index for index, label in enumerate(self.labels)}

    @classmethod
    def of(cls, examples: Iterable[Example], labels: Sequence[str]) -> Self:
        return cls(labels, every_word=are_parts_of_speech(examples, labels))

    def allowed_transitions(self) -> NDArray[np.bool_]:
        """[previous, next]. The extra last row is the start of the text."""
        allowed = np.ones((self.size + 1, self.size), dtype=bool)
        for begin in self.begin.values():
            allowed[:, begin + 1] = False
            allowed[begin : begin + 2, begin + 1] = True
        return allowed

    def tags(self, spans: Iterable[Span], words: Offsets) -> Tags:
        """A span takes every word it touches, and where spans overlap the longest stays."""
        tags = np.full(len(words), OUTSIDE, dtype=np.int32)
        for span, first, stop in words_touched(sorted(spans, key=lambda span: (span.start - span.end, span)), words):
            if span.label in self.begin and not tags[first:stop].any():
                tags[first:stop] = self.begin[span.label] + 1
                tags[first] -= 1
        return tags

    def spans(self, tags: Tags, words: Offsets, confidence: NDArray[np.float32]) -> list[Span]:
        """A span's score is the confidence of its least sure word. A tag with nothing to continue begins a span."""
        inside = np.flatnonzero(tags)
        spans: list[Span] = []
        continuing = None
        rows = zip(
            inside.tolist(), tags[inside].tolist(), words[inside].tolist(), confidence[inside].tolist(), strict=True
        )
        for word, tag, (start, end), score in rows:
            if (word, tag) == continuing:
                last = spans.pop()
                start, score = last.start, min(score, last.score or 0)
            spans.append(Span(start, end, self.labels[(tag - 1) // 2], round(score, 4)))
            continuing = word + 1, tag + tag % 2
        return spans


class EdgeScheme(TagScheme):
    """BIOES: a tag also says whether its span ends there.

    After O come each label's S, each label's B, and each label's I and E, so that what may follow a tag lies together.
    """

    def __init__(self, labels: Sequence[str], every_word: bool = False) -> None:
        super().__init__(labels, every_word)
        count, numbers = len(self.labels), np.arange(1, len(self.labels) + 1)
        self.size = 1 + 4 * count
        self.label_of = np.concatenate([[0], numbers, numbers, numbers.repeat(2)])  # from 1; 0 for O
        self.opens = np.array([False] + [True] * 2 * count + [False] * 2 * count)
        self.unfinished = np.array([False] * (1 + count) + [True] * count + [True, False] * count)
        self._as_bio = (2 * self.label_of - self.opens).astype(np.int32)
        self._of_bio = np.zeros((1 + 2 * count, 2), np.int32)
        self._of_bio[self._as_bio, self.unfinished.astype(int)] = np.arange(self.size)

    def allowed_transitions(self) -> NDArray[np.bool_]:
        afresh = self.opens | (self.label_of == 0)
        onward = (self.label_of[:, None] == self.label_of) & ~afresh
        return np.vstack([np.where(self.unfinished[:, None], onward, afresh), afresh])

    def tags(self, spans: Iterable[Span], words: Offsets) -> Tags:
        tags = super().tags(spans, words)
        continued = np.zeros_like(tags)
        continued[:-1] = (tags[1:] > 0) & (tags[1:] % 2 == 0)
        return self._of_bio[tags, continued]

    def spans(self, tags: Tags, words: Offsets, confidence: NDArray[np.float32]) -> list[Span]:
        return super().spans(self._as_bio[tags], words, confidence)

    def renumbered(self, other: EdgeScheme, names: Mapping[str, str]) -> Tags:
        """For each tag, the like one of the other scheme; O if it has no label of that name."""
        begins = np.array([0, *(other.begin.get(names.get(label, ""), 0) for label in self.labels)])[self.label_of]
        return np.where(begins > 0, other._of_bio[(begins + ~self.opens) * (begins > 0), self.unfinished * 1], OUTSIDE)


def are_parts_of_speech(examples: Iterable[Example], labels: Collection[str]) -> bool:
    """Whether nearly every word has a span of its own under one of the labels. Punctuation may have one or not."""
    single = other = texts = marked = 0
    for text, spans in ((example.text, example.spans) for whole in examples for example in whole.stretches()):
        texts, marked, reach = texts + 1, marked + bool(spans), 0
        for span in sorted((span for span in spans if span.label in labels), key=lambda span: span.start):
            phrase = len(text[span.start : span.end].split()) > 1
            single, other = single + (not phrase), other + phrase + len(_LETTERS.findall(text, reach, span.start))
            reach = max(reach, span.end)
        other += len(_LETTERS.findall(text, reach)) if spans else 0
    return single >= max(_TELLING_SPANS, _POS_WORDS * (single + other)) and marked >= _POS_TEXTS * texts
