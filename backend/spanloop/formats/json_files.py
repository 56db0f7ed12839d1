"""JSON objects: one a line, spread over lines, or in a list."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from spanloop.formats import records
from spanloop.formats.lines import Document, Line, LineError, Record
from spanloop.formats.options import ReadOptions

_OPENING = re.compile(r'\[?\s*\{\s*"')
_BETWEEN = re.compile(r"[\s,\[\]]*")
_DECODER = json.JSONDecoder(strict=False)  # a tab typed into a text is no mystery


def resembles(lines: Sequence[Line]) -> bool:
    filled = [line.text.strip() for line in lines if line.text.strip()]
    return bool(_OPENING.match("".join(filled[:3]))) or 2 * sum(bool(_OPENING.match(line)) for line in filled) > len(
        filled
    )


def read(lines: Iterable[Line], options: ReadOptions) -> Iterator[Document]:
    return records.read(chain.from_iterable(map(_unwrap, _values(iter(lines)))), options)


def _values(lines: Iterator[Line]) -> Iterator[tuple[int, Any]]:
    """A line at a time for as long as each holds an object, so that JSONL is never in memory whole."""
    for line in lines:
        if line.text.strip():
            try:
                value = _DECODER.decode(line.text) if line.text.lstrip()[0] == "{" else None
            except ValueError, RecursionError:
                value = None
            if value is None:
                yield from _spread("\n".join(each.text for each in chain([line], lines)), line.number)
            else:
                yield line.number, value


def _spread(text: str, line: int) -> Iterator[tuple[int, Any]]:
    counted = end = brackets = 0
    while True:
        gap = _BETWEEN.match(text, end)
        assert gap
        brackets += gap[0].count("[") - gap[0].count("]")
        line, counted = line + text.count("\n", counted, gap.end()), gap.end()
        if gap.end() == len(text):
            if brackets:
                raise LineError(line, "This is not JSON: its list does not end. The file may be cut short.")
            return
        try:
            value, end = _DECODER.raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep or too long")
            raise LineError(
                line, f"This is not JSON ({cause}), in the value that begins here. {records.SHAPE}"
            ) from None
        yield line, value


def _unwrap(found: tuple[int, Any]) -> Iterator[Record]:
    line, value = found
    if isinstance(value, dict) and isinstance(value.get("tasks"), list) and "text" not in value:
        for task in value["tasks"]:  # a page of Label Studio's API
            yield from _unwrap((line, task if isinstance(task, dict) and "data" in task else None))
    elif isinstance(value, dict | str):
        yield Record(line, {"text": value} if isinstance(value, str) else value)
    else:
        raise LineError(line, f"{value!r:.40} is not an object. {records.SHAPE}")
