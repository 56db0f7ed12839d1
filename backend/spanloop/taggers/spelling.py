"""Sparse features of how a word and its neighbours are spelled. They are hashed, so a model holds no words."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint32]

# Columns: the word in lower case, its shape, its prefix and two suffixes; then the first two of each neighbour.
WORD = 0
_LEFT, _RIGHT = np.uint32(crc32(b"left")), np.uint32(crc32(b"right"))


def spelling_features(words: Sequence[str]) -> Hashes:
    """[word, feature]."""
    own = np.array([_hashes(word) for word in ("", *words, "")], dtype=np.uint32)
    return np.hstack([own[1:-1], own[:-2, :2] ^ _LEFT, own[2:, :2] ^ _RIGHT])


@lru_cache(maxsize=50_000)
def _hashes(word: str) -> tuple[int, ...]:
    lower = word.lower()
    shape = "".join(kind for kind, _ in groupby(map(_kind, word)))
    features = lower, shape, lower[:3], lower[-3:], lower[-2:]
    return tuple(crc32(f"{column}{feature}".encode()) for column, feature in enumerate(features))


def _kind(character: str) -> str:
    if character.isalpha():
        return "X" if character.isupper() else "x"
    return "0" if character.isdigit() else character
