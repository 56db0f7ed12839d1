"""What was worked out lately for each text, shared between threads."""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from cachetools import LRUCache

from spanloop.taggers.spelling import MEMORY_WORDS


class Memory[Value]:
    def __init__(self, words_in: Callable[[Value], int]) -> None:
        self._kept: LRUCache[str, Value] = LRUCache(MEMORY_WORDS, lambda value: words_in(value) + 1)
        self._lock = threading.Lock()

    def __contains__(self, text: str) -> bool:
        return text in self._kept

    def recall(self, texts: Iterable[str]) -> dict[str, Value]:
        with self._lock:
            return {text: self._kept[text] for text in texts if text in self._kept}

    def keep(self, values: Mapping[str, Value]) -> Mapping[str, Value]:
        with self._lock:
            for text, value in values.items():
                with suppress(ValueError):  # it is larger than the whole memory
                    self._kept[text] = value
        return values
