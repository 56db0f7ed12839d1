"""Spans as a yes or no for each tag of each word, so that they may overlap. There is no O: column i is tag i + 1."""

import numpy as np
from numpy.typing import NDArray

from spanloop.text.spans import Example, Span
from spanloop.text.tags import TagScheme
from spanloop.text.words import Offsets, words_touched


def targets(scheme: TagScheme, example: Example, words: Offsets) -> NDArray[np.float32]:
    """[word, column]: 1 or 0; NaN under a label that was not on offer."""
    wanted = np.zeros((len(words), scheme.size - 1), np.float32)
    for label in () if example.labels is None else scheme.begin.keys() - example.labels:
        wanted[:, scheme.begin[label] - 1 : scheme.begin[label] + 1] = np.nan
    for span, first, stop in words_touched([span for span in example.spans if span.label in scheme.begin], words):
        wanted[first, scheme.begin[span.label] - 1] = wanted[first + 1 : stop, scheme.begin[span.label]] = 1
    return wanted


def spans_of(
    scheme: TagScheme, chosen: NDArray[np.bool_], words: Offsets, chances: NDArray[np.float32], overlaps: bool
) -> list[Span]:
    """A span runs from each B to the end of the I tags after it. An I with nothing to continue begins one too.

    Not so where spans may overlap, as such an I is then mostly a second guess at another span's label.
    """
    begins, continues = chosen[:, ::2], chosen[:, 1::2]
    orphans = continues & (not overlaps)
    orphans[1:] &= ~(begins | continues)[:-1]
    spans = []
    for first, label in np.argwhere(begins | orphans).tolist():
        stop = first + 1
        while stop < len(words) and continues[stop, label]:
            stop += 1
        opening = chances[first, 2 * label : 2 * label + 2].max()
        score = round(float(chances[first + 1 : stop, 2 * label + 1].min(initial=opening)), 4)
        spans.append(Span(int(words[first, 0]), int(words[stop - 1, 1]), scheme.labels[label], score))
    return sorted(spans)
