"""Finding listed terms in a text. They are hashed, so a model holds none of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spanloop.taggers.spelling import WORD, spell, word_hash
from spanloop.text.spans import Span
from spanloop.text.words import mend_surrogates, split_words

_BASE = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Terms:
    hashes: NDArray[np.uint64]  # sorted
    labels: NDArray[np.int32]  # places in the list of labels
    # Whether it is one word with a capital. Then "May" and "US" are not found in "you may join us".
    proper: NDArray[np.bool_]
    longest: NDArray[np.int32]  # in words

    @classmethod
    def of(cls, lists: Mapping[str, Sequence[str]]) -> Terms:
        """A term that is listed under several labels has the first."""
        found: dict[int, tuple[int, bool]] = {}
        longest = 0
        for label, terms in enumerate(lists.values()):
            for words in filter(None, map(split_words, map(mend_surrogates, terms))):
                key = 0
                for word in words:
                    key = (key * _BASE + word_hash(word)) % 2**64
                first, proper = found.get(key, (label, True))
                found[key] = first, proper and len(words) == 1 and words[0] != words[0].lower()
                longest = max(longest, len(words))
        keys = sorted(found)
        columns = np.array([found[key] for key in keys], np.int32).reshape(-1, 2).T
        return cls(np.array(keys, np.uint64), columns[0], columns[1] > 0, np.array([longest], np.int32))

    def find(self, text: str, labels: Sequence[str]) -> list[Span]:
        """Every match, in any letter case. They may overlap."""
        words, spelling = spell(text)
        own, spans, cased = spelling[:, WORD].astype(np.uint64), [], text != text.lower()
        keys = own
        for length in range(1, min(len(words), int(self.longest[0])) + 1):
            places = self.hashes.searchsorted(keys) % len(self.hashes)
            for first in np.flatnonzero(self.hashes[places] == keys).tolist():
                start, end, term = int(words[first, 0]), int(words[first + length - 1, 1]), places[first]
                if not (cased and self.proper[term] and text[start:end].islower()):
                    spans.append(Span(start, end, labels[self.labels[term]]))
            keys = keys[:-1] * np.uint64(_BASE) + own[length:]
        return spans
