"""How each phrase that is a span somewhere was labelled, everywhere that it stands."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from spanloop.text.spans import Example, Span
from spanloop.text.words import find_words, split_words, words_touched

UNMARKED = ""
_LONGEST = 8  # words; longer phrases seldom recur

Phrase = tuple[str, ...]


class Phrases:
    def __init__(self, examples: Sequence[Example]) -> None:
        self._uses: dict[Phrase, Counter[str]] = defaultdict(Counter)
        self._lengths: dict[str, set[int]] = defaultdict(set)
        # A text that was labelled twice alike is one witness.
        examples = list(dict.fromkeys(examples))
        for example in examples:
            for span in example.spans:
                if 0 < len(phrase := _phrase(example, span)) <= _LONGEST:
                    self._uses[phrase][span.label] += 1
                    self._lengths[phrase[0]].add(len(phrase))
        for example in examples:
            for span in self.unmarked(example):
                self._uses[_phrase(example, span)][UNMARKED] += 1

    def uses(self, example: Example, span: Span) -> Counter[str]:
        """The labels of the phrase under that span."""
        return self._uses.get(_phrase(example, span), Counter())

    def unmarked(self, example: Example) -> Iterator[Span]:
        """The phrases of the text that no span touches, though one of their labels was on offer."""
        offsets, words = find_words(example.text), split_words(example.text)
        marked = np.zeros(len(words), bool)
        for _, first, stop in words_touched(example.spans, offsets):
            marked[first:stop] = True
        for first, word in enumerate(words):
            for stop in sorted(first + length for length in self._lengths.get(word, ())):
                uses = stop <= len(words) and self._uses.get(tuple(words[first:stop]))
                if uses and not marked[first:stop].any() and (example.labels is None or example.labels & uses.keys()):
                    yield Span(int(offsets[first, 0]), int(offsets[stop - 1, 1]), UNMARKED)


def _phrase(example: Example, span: Span) -> Phrase:
    return tuple(split_words(example.text[span.start : span.end]))
