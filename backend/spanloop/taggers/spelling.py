"""Sparse features of how a word and its neighbours are spelled. They are hashed, so a model holds no words."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple
from zlib import crc32

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from scipy import sparse

from spanloop.text.words import Offsets, find_words, mend_surrogates

Hashes = NDArray[np.uint32]

# How much text a process remembers: a working set and a sizeable training set. Their vectors are 400 MB.
MEMORY_WORDS = 250_000

# Columns: the word in lower case, its shape, its prefix, two suffixes and whether it is spoken; then the first two
# of each neighbour.
WORD, _SPOKEN = 0, 5
_LEFT, _RIGHT = np.uint32(crc32(b"left")), np.uint32(crc32(b"right"))


class Spelled(NamedTuple):
    words: Offsets
    features: Hashes  # [word, feature]


@cached(LRUCache(MEMORY_WORDS, lambda spelled: len(spelled.words) + 1), key=str, lock=threading.Lock())
def spell(text: str) -> Spelled:
    text = mend_surrogates(text)
    words = find_words(text)
    return Spelled(words, spelling_features([text[start:end] for start, end in words.tolist()]))


def word_hashes(text: str) -> Hashes:
    """Equal for equal words, in any letter case."""
    return spell(text).features[:, WORD]


def are_symbols(features: Hashes) -> NDArray[np.bool_]:
    return features[:, _SPOKEN] == _hashes("!")[_SPOKEN]


def word_hash(word: str) -> int:
    return _hashes(word)[WORD]


def spelling_features(words: Sequence[str]) -> Hashes:
    """[word, feature]."""
    own = np.array([_hashes(word) for word in ("", *words, "")], dtype=np.uint32)
    return np.hstack([own[1:-1], own[:-2, :2] ^ _LEFT, own[2:, :2] ^ _RIGHT])


@lru_cache(maxsize=50_000)
def _hashes(word: str) -> tuple[int, ...]:
    lower = word.lower()
    shape = "".join(kind for kind, _ in groupby(map(_kind, word)))
    features = lower, shape, lower[:3], lower[-3:], lower[-2:], word[:1].isalnum()
    return tuple(crc32(f"{column}{feature}".encode()) for column, feature in enumerate(features))


def _kind(character: str) -> str:
    if character.isalpha():
        return "X" if character.isupper() else "x"
    return "0" if character.isdigit() else character


def look_up(hashes: Hashes, vocabulary: Hashes) -> sparse.csr_array:
    """[row of `hashes`, vocabulary entry]: 1 where the row has that feature."""
    columns = np.minimum(vocabulary.searchsorted(hashes), len(vocabulary) - 1)
    known = (vocabulary[columns] == hashes).astype(np.float32)
    rows = np.arange(0, hashes.size + 1, hashes.shape[1])
    return sparse.csr_array((known.ravel(), columns.ravel(), rows), shape=(len(hashes), len(vocabulary)))
