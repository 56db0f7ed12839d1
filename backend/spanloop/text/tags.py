"""Spans as one BIO tag a word."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spanloop.text.spans import Example, Span
from spanloop.text.words import Offsets

OUTSIDE = 0


class TagScheme:
    """Tag 0 is O; label i begins with tag 2i + 1 and continues with 2i + 2."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = tuple(labels)
        self.size = 1 + 2 * len(self.labels)
        self._begin = {label: 1 + 2 * index for index, label in enumerate(self.labels)}

    def allowed_transitions(self) -> NDArray[np.bool_]:
        """[previous, next]. The extra last row is the start of the text."""
        allowed = np.ones((self.size + 1, self.size), dtype=bool)
        for begin in self._begin.values():
            allowed[:, begin + 1] = False
            allowed[begin : begin + 2, begin + 1] = True
        return allowed

    def allowed_tags(self, example: Example, words: Offsets) -> NDArray[np.bool_]:
        """[word, tag]: the tags that agree with the example.

        A span takes every word it touches, and where spans overlap the longest stays.
        """
        tags = np.full(len(words), OUTSIDE)
        for span in sorted(example.spans, key=lambda span: (span.start - span.end, span)):
            first, stop = words[:, 1].searchsorted(span.start, "right"), words[:, 0].searchsorted(span.end)
            if span.label in self._begin and first < stop and not tags[first:stop].any():
                tags[first:stop] = self._begin[span.label] + 1
                tags[first] -= 1
        allowed = tags[:, None] == np.arange(self.size)
        if example.labels is not None:
            for label in self._begin.keys() - example.labels:
                allowed[tags == OUTSIDE, self._begin[label] : self._begin[label] + 2] = True
        return allowed

    def spans(self, tags: NDArray[np.int32], words: Offsets, confidence: NDArray[np.float32]) -> list[Span]:
        """A span's score is the confidence of its least sure word."""
        path, spans = tags.tolist(), []
        for first in np.flatnonzero(tags & 1).tolist():
            stop = first + 1
            while stop < len(path) and path[stop] == path[first] + 1:
                stop += 1
            score = round(float(confidence[first:stop].min()), 4)
            spans.append(Span(int(words[first, 0]), int(words[stop - 1, 1]), self.labels[path[first] // 2], score))
        return spans
