"""An export's regions as spans, checked against the words that they quote."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from unicodedata import normalize

from spanloop.errors import SpanloopError
from spanloop.formats.page import labels_in
from spanloop.formats.surfaces import PlainText, Surface, Value, utf16_length
from spanloop.text.spans import Span, check_spans

_UNRELIABLE = re.compile(r"\s|\\n")  # the editor writes a line end as \n, and a page may show white space as less
_SEARCHED = 50


def quoted_spans(surface: Surface, values: Sequence[Value]) -> tuple[Span, ...]:
    """By the editor's way of counting, unless the spans' own texts show another."""
    try:
        places = [surface.locate(value) for value in values]
    except LookupError, OverflowError, TypeError, ValueError:
        raise SpanloopError("A span's start or end is no place in its text. Give the project's --config.") from None
    text = surface.text
    if isinstance(surface, PlainText) and agreeing(text, places, values) < sum("text" in value for value in values):
        ways = [[(shift(start), shift(end)) for start, end in places] for shift in _shifts(text)]
        places = max(places, *ways, key=lambda way: agreeing(text, way, values))
    quoted = [(place, value) for place, value in zip(places, values, strict=True) if value.get("text")]
    missed = [str(value["text"]) for place, value in quoted if not agreeing(text, [place], [value])]
    # A quote that is nowhere in the text may be a script's mistake, which the editor keeps.
    if 2 * len(missed) > len(quoted) or (missed := [quote for quote in missed[:_SEARCHED] if quote in text]):
        raise SpanloopError(
            f"The spans do not point at the words that they quote, such as {missed[0][:40]!r}. If the text was edited "
            "after labelling, restore it. If it is in another field, give --text-column; "
            "to trust the offsets, give --config."
        )
    pairs = zip(places, values, strict=True)
    return check_spans(text, (Span(*place, label) for place, value in pairs for label in labels_in(value)))


def _shifts(text: str) -> Iterator[Callable[[int], int]]:
    """Older editors counted in UTF-16. Since then, Windows may have turned LF into CRLF, or macOS split accents off."""
    ways: list[tuple[str, Callable[[str], int]]] = [
        ("[\U00010000-\U0010ffff]", utf16_length),
        ("\r\n", lambda piece: 1),
        (r"(?s).[\u0300-\u036f\u1160-\u11ff\u3099\u309a]+", lambda piece: len(normalize("NFC", piece))),
    ]
    for pattern, counted_as in ways:
        ends, extras = [0], [0]  # where each such piece ended by that count, and how far that count was off by then
        for match in re.finditer(pattern, text):
            extras.append(extras[-1] + len(match[0]) - counted_as(match[0]))
            ends.append(match.end() - extras[-1])
        yield lambda offset, ends=ends, extras=extras: offset + extras[bisect_right(ends, offset) - 1]  # type: ignore[misc]


def agreeing(text: str, places: Sequence[tuple[int, int]], values: Sequence[Value]) -> int:
    def plain(words: object) -> str:
        return normalize("NFC", _UNRELIABLE.sub("", str(words)))

    quoted = ((text[start:end], value.get("text")) for (start, end), value in zip(places, values, strict=True))
    return sum(bool(quote) and plain(ours) == plain(quote) for ours, quote in quoted)
