"""The rows of a CSV or TSV file, each with its line."""

import csv
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spanloop.formats.lines import Line, LineError
from spanloop.text.spans import MAX_TEXT_LENGTH

csv.field_size_limit(20 * MAX_TEXT_LENGTH)  # a cell may hold all the regions of a long text


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(lines: Iterable[Line], separator: str, strict: bool, padded: bool = False) -> Iterator[Row]:
    """Those with something in them. A TSV that a script wrote has no quoting, so there a stray quote is text."""
    lines = iter(lines)
    for first in lines:
        taken = [first]

        def feed(taken: list[Line] = taken) -> Iterator[str]:
            yield taken[0].text + taken[0].ending
            for line in lines:
                taken.append(line)
                yield line.text + line.ending

        try:
            cells = next(csv.reader(feed(), delimiter=separator, skipinitialspace=padded, strict=True))
        except csv.Error as error:
            if taken[1:] and strict:
                raise LineError(
                    first.number,
                    f"A quotation mark opens a cell and does not close it ({error}). "
                    "Quote the whole cell, and double the marks inside it.",
                ) from None
            cells = first.text.split(separator)
        if any(cell.strip() for cell in cells):
            yield Row(first.number, cells)
