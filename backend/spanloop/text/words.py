"""Raw text in any script, cut into words and into windows of words."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from spanloop.text.spans import Example, Span, Stretch

# One row a word: its start and end, in code points.
Offsets = NDArray[np.int32]

WINDOW_WORDS = 128
# Parts the texts of a task that has several. No window crosses it.
TEXT_BREAK = "\u2029"

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# Korean has spaces, but a name and its particle share a word.
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}\p{{Hangul}}]]"
_WORD = regex.compile(rf"{_LETTER}[{_LETTER}\p{{M}}\u200c\u200d\u00ad]*|(?=\S)\X", regex.VERSION1)
_UNSPACED_PAIR = regex.compile(rf"[{_UNSPACED}\u3001-\u303f\uff01-\uff65]{{2}}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SENTENCE_ENDS = frozenset(".!?…。！？؟।።")


def find_words(text: str) -> Offsets:
    """A word is a run of letters and digits, or any other visible character, so that a span can end there."""
    return np.array([match.span() for match in _WORD.finditer(text)], dtype=np.int32).reshape(-1, 2)


def split_words(text: str) -> list[str]:
    return _WORD.findall(text)


def is_spoken(text: str, words: Offsets) -> NDArray[np.bool_]:
    """Which words are letters or digits, and not punctuation or symbols."""
    return np.array([text[start].isalnum() for start in words[:, 0].tolist()], dtype=bool)


def words_touched(spans: Sequence[Span], words: Offsets) -> Iterator[tuple[Span, int, int]]:
    """Each span that touches a word, with the index of its first word and of the one after its last."""
    firsts = words[:, 1].searchsorted(np.array([span.start for span in spans], words.dtype), "right").tolist()
    stops = words[:, 0].searchsorted(np.array([span.end for span in spans], words.dtype)).tolist()
    return ((span, first, stop) for span, first, stop in zip(spans, firsts, stops, strict=True) if first < stop)


def labelled_words(example: Example, words: Offsets) -> NDArray[np.bool_]:
    """Which of its words the example says anything about."""
    known = np.full(len(words), example.within is None)
    if example.within is not None:
        for _, first, stop in words_touched([*example.spans, *(Span(*one, "") for one in example.within)], words):
            known[first:stop] = True
    return known


def join_tokens(tokens: Iterable[str]) -> tuple[str, Offsets]:
    """Running text, and where each token lies in it. A space parts them, except in scripts without spaces."""
    parts: list[str] = []
    offsets, length = [], 0
    for token in tokens:
        parts.append(token if not parts or _UNSPACED_PAIR.fullmatch(parts[-1][-1] + token[0]) else f" {token}")
        length += len(parts[-1])
        offsets.append((length - len(token), length))
    return "".join(parts), np.array(offsets, dtype=np.int32).reshape(-1, 2)


def mend_surrogates(text: str) -> str:
    """Half an emoji is legal in JSON but not in UTF-8. Replacing it moves no offset."""
    return _SURROGATE.sub("\ufffd", text)


def cut_windows(text: str, words: Offsets) -> Iterator[str]:
    return (text[start:end] for start, end in cut_stretches(text, words, WINDOW_WORDS))


def cut_stretches(text: str, words: Offsets, size: int) -> Iterator[Stretch]:
    """Of at most `size` words. They hold each word once, and are cut after a sentence where one ends."""
    breaks = [match.start() for match in re.finditer(TEXT_BREAK, text)]
    first = 0
    for last in [*words[:, 0].searchsorted(breaks).tolist(), len(words)] if breaks else [len(words)]:
        while first < last:
            stop = last if last - first <= size else first + _cut(text, words[first:], size)
            yield int(words[first, 0]), int(words[stop - 1, 1])
            first = stop


def _cut(text: str, words: Offsets, size: int) -> int:
    ahead = words[: size + 1].tolist()

    def strength(stop: int) -> tuple[bool, bool, int]:
        (start, end), (following, _) = ahead[stop - 1], ahead[stop]
        gap = text[end:following]
        # A full stop with no space after it is inside a number or an address.
        ends_sentence = text[start:end] in _SENTENCE_ENDS and (bool(gap) or not text[start].isascii())
        return ends_sentence or "\n" in gap, bool(gap), stop

    return max(range(size // 2, size + 1), key=strength)
