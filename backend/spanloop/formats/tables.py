"""CSV and TSV with a text in each row."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, dropwhile, islice, zip_longest
from typing import Any, NamedTuple

from spanloop.errors import SpanloopError
from spanloop.formats import records
from spanloop.formats.conll_columns import TOKEN_NAMES
from spanloop.formats.exports import TEXT_NAMES
from spanloop.formats.lines import Document, Line, LineError, Record, blame, find_column, fold
from spanloop.formats.options import ReadOptions
from spanloop.text.spans import MAX_TEXT_LENGTH

_ONE_COLUMN = "\x1f"
_SEPARATORS = "\t", ";", ",", "|"
_HEADER_NAMES = *TEXT_NAMES, "annotation_id"  # an export's text may be under any name
_TITLE_ROWS = 10  # how far down a header is looked for
_SNIFFED_ROWS = 50
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)

csv.field_size_limit(20 * MAX_TEXT_LENGTH)  # a cell may hold all the regions of a long text


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Header(NamedTuple):
    separator: str
    line: int
    names: list[str]
    padded: bool = False  # with a space after each separator


def holds_texts(lines: Sequence[Line]) -> bool:
    """Whether it has a header that names a column of texts, beside others and with none of tokens."""
    header = _named_header(lines, _HEADER_NAMES)
    return bool(header and header.names[1:] and not set(TOKEN_NAMES) & set(map(fold, header.names)))


def read(lines: Iterable[Line], options: ReadOptions) -> Iterator[Document]:
    lines = iter(lines)
    head = list(islice(lines, 500))
    if not any(line.text.strip() for line in head):
        return
    header = _named_header(head, [fold(options.text_column)] if options.text_column else _HEADER_NAMES)
    if header is None:
        header, options = _guessed_header(head, options)
    rows = _rows(
        (line for line in chain(head, lines) if line.number > header.line),
        header.separator,
        strict=True,
        padded=header.padded,
    )
    yield from records.read(_records(rows, header.names), options)


def _rows(lines: Iterable[Line], separator: str, strict: bool, padded: bool = False) -> Iterator[_Row]:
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
            yield _Row(first.number, cells)


def _named_header(lines: Sequence[Line], names: Sequence[str]) -> _Header | None:
    for line in [line for line in lines if line.text.strip()][:_TITLE_ROWS]:
        for separator in (*(mark for mark in _SEPARATORS if mark in line.text), _ONE_COLUMN):
            for _, cells in _rows([line], separator, strict=False):
                if set(map(fold, cells)) & set(names) and all(len(cell) < 60 for cell in cells):
                    return _Header(separator, line.number, [cell.strip() for cell in cells], _is_padded(cells))
    return None


def _guessed_header(lines: Sequence[Line], options: ReadOptions) -> tuple[_Header, ReadOptions]:
    """With no known name to go by, the texts are the one column of prose."""
    separator, rows = _even_rows([line for line in lines if not _SEPARATOR_HINT.fullmatch(line.text)])
    if not rows:
        return _Header(separator, lines[-1].number, ["text"]), options
    (line, first), below = rows[0], [row.cells for row in rows[1:]]
    prose = [index for index in range(len(first)) if any(_is_prose(cells[index]) for cells in below or [first])]
    if options.text_column:
        column = find_column(options.text_column, first, len(first), line)
    elif len(first) == 1 or len(prose) == 1:
        column = max(prose, default=0)
    else:
        names = [cell[:30] for cell in first[:20]]
        raise LineError(line, f'No column of {names} is called "text". Give --text-column a name or a number.')
    # A header's cell is a word or two. Alone in its row, it must be one word above longer texts.
    headed = len(first[column].split()) <= 2 and not re.search("[.!?。]", first[column])
    if len(first) == 1:
        headed &= bool(prose) and not _is_prose(first[0]) and all(_is_prose(cells[0]) for cells in below)
    names = [cell.strip() for cell in first] if headed else [f"column {index + 1}" for index in range(len(first))]
    return _Header(separator, line - (not headed), names, _is_padded(first)), replace(
        options, text_column=names[column]
    )


def _even_rows(lines: Sequence[Line]) -> tuple[str, list[_Row]]:
    """The separator that makes the rows below any title equally wide, and those rows."""
    for separator in _SEPARATORS:
        rows = list(islice(_rows(lines, separator, strict=False), _SNIFFED_ROWS))
        body = list(dropwhile(lambda row: sum(map(bool, row.cells)) < 2, rows))
        if 2 * len(body) > len(rows) and len({len(row.cells) for row in body}) == 1:
            return separator, body
    return _ONE_COLUMN, list(islice(_rows(lines, _ONE_COLUMN, strict=False), _SNIFFED_ROWS))


def _is_padded(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])


def _is_prose(cell: str) -> bool:
    return (
        len(cell.split()) > 1
        and not cell.lstrip().startswith(("[{", "[[", '{"'))
        and not re.fullmatch(r"[\d\W]+", cell)
    )


def _records(rows: Iterable[_Row], names: Sequence[str]) -> Iterator[Record]:
    repeated = {fold(name) for index, name in enumerate(names) if name in names[:index]} & set(TEXT_NAMES)
    for line, cells in rows:
        if repeated:
            raise LineError(line - 1, f"Two columns are called {min(repeated)!r}. Rename one.")
        if any(cell.strip() for cell in cells[len(names) :]):
            raise LineError(
                line,
                f"This row has {len(cells)} cells, and the header {len(names)}. "
                "Put quotation marks around a text that holds the separator.",
            )
        if [cell.strip() for cell in cells] != list(names):  # as where two files were joined
            fields = zip_longest(names, cells[: len(names)], fillvalue="")
            with blame(line):
                values = {name: _value(cell, name) for name, cell in fields if name and (cell or fold(name) != "spans")}
            yield Record(line, values)


def _value(cell: str, name: str = "") -> Any:
    """Label Studio writes lists and objects into cells as JSON."""
    if cell.lstrip()[:1] in ("[", "{") and (fold(name) not in TEXT_NAMES or cell.startswith('[{"')):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        if re.match(r"""\s*\[\s*\{\s*['"](start|end)['"]""", cell):
            raise SpanloopError(
                f"The spans under {name!r} are not whole JSON. "
                "A spreadsheet cuts a cell at 32,767 characters, so use the export itself."
            )
    return cell
