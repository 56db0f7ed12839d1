"""The texts that may be asked for."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from spanloop.text.spans import check_list, check_text


class Entry(NamedTuple):
    key: int
    position: float
    text: str


@runtime_checkable
class Pool(Protocol):
    """Texts at random positions on a ring from 0 to 1, so that any stretch of it is a random sample."""

    def around(self, position: float) -> Iterator[Entry]:
        """Each text once, lazily, beginning after that position."""

    def texts(self, keys: Collection[int]) -> Mapping[int, str]:
        """The present text of those that are still in the pool."""


class ListPool:
    """A pool in memory. A text's key is its index."""

    def __init__(self, texts: Sequence[str], rng: np.random.Generator) -> None:
        self._texts = [check_text(text) for text in check_list(texts, "texts")]
        self._order = rng.permutation(len(self._texts))
        self._positions = np.arange(len(self._texts)) / len(self._texts)

    def around(self, position: float) -> Iterator[Entry]:
        first = int(self._positions.searchsorted(position, "right"))
        for place in range(first - len(self._texts), first):
            key = int(self._order[place])
            yield Entry(key, float(self._positions[place]), self._texts[key])

    def texts(self, keys: Collection[int]) -> Mapping[int, str]:
        return {key: self._texts[key] for key in keys if 0 <= key < len(self._texts)}
