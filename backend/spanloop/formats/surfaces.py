"""What an object tag shows, as plain text, and how Label Studio's editor writes a place in it."""

from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import Any, Protocol

from spanloop.errors import SpanloopError
from spanloop.text.words import mend_surrogates

Value = dict[str, Any]  # of a region


class Surface(Protocol):
    text: str

    def locate(self, value: Value) -> tuple[int, int]:
        """A region's start and end in `text`. Raises LookupError, TypeError or ValueError if it has none."""

    def place(self, start: int, end: int) -> Value: ...


class PlainText:
    def __init__(self, text: str) -> None:
        self.text = text

    def locate(self, value: Value) -> tuple[int, int]:
        return whole(value["start"]), whole(value["end"])

    def place(self, start: int, end: int) -> Value:
        return {"start": start, "end": end}


class Turns:
    """A Paragraphs tag: one line for each turn, without its author."""

    def __init__(self, turns: Any, text_key: str) -> None:
        if not isinstance(turns, list) or not all(isinstance(turn, dict) and text_key in turn for turn in turns):
            raise SpanloopError(f"Its paragraphs must be a list of objects, each with {text_key!r}.")
        self._turns = [mend_surrogates("" if turn[text_key] is None else str(turn[text_key])) for turn in turns]
        self._starts = list(accumulate((len(turn) + 1 for turn in self._turns), initial=0))
        self.text = "\n".join(self._turns)

    def locate(self, value: Value) -> tuple[int, int]:
        return self._offset(value["start"], value["startOffset"]), self._offset(value["end"], value["endOffset"])

    def place(self, start: int, end: int) -> Value:
        first, last = bisect_right(self._starts, start) - 1, bisect_left(self._starts, end) - 1
        return {
            "start": str(first),
            "end": str(last),
            "startOffset": utf16_length(self._turns[first][: start - self._starts[first]]),
            "endOffset": utf16_length(self._turns[last][: end - self._starts[last]]),
        }

    def _offset(self, turn: Any, units: Any) -> int:
        index = whole(turn)
        return self._starts[index] + code_points(self._turns[index], whole(units))


def whole(number: Any) -> int:
    """Scripts and spreadsheets write 7 as 7.0 or "7"."""
    if isinstance(number, bool) or not float(number).is_integer() or float(number) < 0:
        raise ValueError(number)
    return int(float(number))


def utf16_length(text: str) -> int:
    """Within a turn or an HTML node the editor counts as JavaScript does, and elsewhere in code points."""
    return len(text.encode("utf-16-le")) // 2


def code_points(text: str, units: int) -> int:
    return len(text.encode("utf-16-le")[: 2 * units].decode("utf-16-le", "replace"))
