"""The part of the pool that a round scores. It is bounded in words, and moves on a little each round."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from spanloop.learning.pool import Entry, Pool
from spanloop.text.chunks import chunks
from spanloop.text.words import WINDOW_WORDS, cut_windows, find_words, split_words

_SAMPLED_WINDOWS = 2
_TURNOVER = 0.1
# Texts join in groups of this many words: enough to batch by length, and a second or two of encoding.
_GROUP_WORDS = 4000


@dataclass(frozen=True)
class Member:
    entry: Entry
    words: int
    excerpt: str  # what is scored: the text, or some windows of a long one
    excerpt_words: int

    @classmethod
    def of(cls, entry: Entry) -> Member:
        words = find_words(entry.text)
        if len(words) <= _SAMPLED_WINDOWS * WINDOW_WORDS:
            return cls(entry, len(words), entry.text, len(words))
        windows = list(cut_windows(entry.text, words))
        # Seeded by the text's position, so that a restart finds the same excerpt in the cache.
        sampled = np.random.default_rng(int(entry.position * 2**32)).permutation(len(windows))[:_SAMPLED_WINDOWS]
        excerpt = "\n".join(windows[index] for index in sorted(sampled))
        return cls(entry, len(words), excerpt, len(split_words(excerpt)))


class WorkingSet:
    def __init__(
        self, pool: Pool, prepare: Callable[[list[str]], Iterator[None]], max_words: int, is_free: Callable[[int], bool]
    ) -> None:
        self.members: dict[int, Member] = {}  # oldest first
        self.start = 0.0  # the position on the pool's ring where it begins
        self._pool, self._prepare, self._max_words, self._is_free = pool, prepare, max_words, is_free

    @property
    def words(self) -> int:
        return sum(member.excerpt_words for member in self.members.values())

    @property
    def excerpts(self) -> list[str]:
        return [member.excerpt for member in self.members.values()]

    def grow(self, at_least: int | None = None) -> Iterator[None]:
        """Prepare newcomers until the set is full, or has that many members. Pauses often."""
        self._drop_stale()
        # A new model may have to read the members again.
        yield from self._prepare(self.excerpts)
        groups = chunks(self._newcomers(), lambda member: member.excerpt_words, min(_GROUP_WORDS, self._max_words))
        while self._has_room(at_least):
            if not (group := next(groups, None)):
                return
            yield from self._prepare([member.excerpt for member in group])
            self.members |= {member.entry.key: member for member in group if member.words}
            yield

    def coming(self) -> Iterator[Entry]:
        """The excerpts that `grow` is about to prepare."""
        room = self._max_words - self.words
        for member in self._newcomers():
            if room <= 0:
                return
            room -= member.excerpt_words
            yield member.entry._replace(text=member.excerpt)

    def rotate(self) -> None:
        """Let the oldest members go, so that in time the whole pool is scored."""
        excess = self.words - (1 - _TURNOVER) * self._max_words
        for key, member in list(self.members.items()):
            if excess <= 0:
                break
            excess -= member.excerpt_words
            self.start = member.entry.position
            del self.members[key]

    def _newcomers(self) -> Iterator[Member]:
        end = next(reversed(self.members.values())).entry.position if self.members else self.start
        entries = self._pool.around(end)
        return (Member.of(entry) for entry in entries if entry.key not in self.members and self._is_free(entry.key))

    def _has_room(self, members: int | None) -> bool:
        return len(self.members) < members if members else self.words < self._max_words

    def _drop_stale(self) -> None:
        texts = self._pool.texts(self.members.keys())
        self.members = {
            key: member
            for key, member in self.members.items()
            if self._is_free(key) and texts.get(key) == member.entry.text
        }
