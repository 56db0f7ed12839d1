"""Spans as one BIO tag a word."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from spanloop.text.spans import Example, Span
from spanloop.text.words import Offsets, words_touched

Tags = NDArray[np.int32]

OUTSIDE = 0
# Fewer spans may cover their texts by chance, as the name in a task that is only a name does.
_TELLING_SPANS = 10
# From this `labelled_share`, labels are taken for parts of speech. An annotator may overlook a word.
POS_SHARE = 0.95
_LETTERS = re.compile(r"[^\W_]+")


class TagScheme:
    """Tag 0 is O; label i begins with tag 2i + 1 and continues with 2i + 2."""

    def __init__(self, labels: Sequence[str], every_word: bool = False) -> None:
        """With `every_word`, as for parts of speech, only punctuation may be O."""
        self.labels, self.every_word = tuple(labels), every_word
        self.size = 1 + 2 * len(self.labels)
        self.begin = {label: 1 + 2 * index for index, label in enumerate(self.labels)}

    @classmethod
    def of(cls, examples: Iterable[Example], labels: Sequence[str]) -> "TagScheme":
        return cls(labels, every_word=bool(labels) and labelled_share(examples) == 1)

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

    def allowed_tags(self, example: Example, words: Offsets) -> NDArray[np.bool_]:
        """[word, tag]: the tags that agree with the example."""
        tags = self.tags(example.spans, words)
        allowed = tags[:, None] == np.arange(self.size)
        for label in self.labels_added_since(example):
            allowed[tags == OUTSIDE, self.begin[label] : self.begin[label] + 2] = True
        return allowed

    def labels_added_since(self, example: Example) -> set[str]:
        return set() if example.labels is None else self.begin.keys() - example.labels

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


def labelled_share(examples: Iterable[Example]) -> float:
    """Spans, against spans plus the words outside them. It is 1 for parts of speech, with or without punctuation."""
    spans = outside = 0
    for example in examples:
        reach = 0
        for span in sorted(example.spans, key=lambda span: span.start):
            outside += len(_LETTERS.findall(example.text, reach, span.start))
            reach = max(reach, span.end)
        outside += len(_LETTERS.findall(example.text, reach))
        spans += len(example.spans)
    return spans / (spans + outside) if spans >= _TELLING_SPANS else 0.0
