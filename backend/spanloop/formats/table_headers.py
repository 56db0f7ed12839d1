"""Where a table begins, what parts its cells, and which column holds the texts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile, islice
from typing import NamedTuple

from spanloop.formats.export_fields import TEXT_NAMES
from spanloop.formats.lines import Line, LineError, find_column, fold
from spanloop.formats.options import ReadOptions
from spanloop.formats.table_rows import Row, read_rows
from spanloop.formats.token_tags import OUTSIDE

_ONE_COLUMN = "\x1f"
_SEPARATORS = "\t", ";", ",", "|"
HEADER_NAMES = *TEXT_NAMES, "annotation_id"  # an export's text may be under any name
_TITLE_ROWS = 10  # how far down a header is looked for
_SNIFFED_ROWS = 50
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)


class Header(NamedTuple):
    separator: str
    line: int
    names: list[str]
    padded: bool = False  # with a space after each separator


def named_header(lines: Sequence[Line], names: Sequence[str]) -> Header | None:
    """A row with one of the names in it, if it is shaped like the top of a table: a text may hold that word too."""
    for line in [line for line in lines if line.text.strip()][:_TITLE_ROWS]:
        for separator in (*(mark for mark in _SEPARATORS if mark in line.text), _ONE_COLUMN):
            for _, cells in read_rows([line], separator, strict=False):
                header = Header(separator, line.number, [cell.strip() for cell in cells], _is_padded(cells))
                if set(map(fold, cells)) & set(names) and _tops_a_table(lines, header):
                    return header
    return None


def _tops_a_table(lines: Sequence[Line], header: Header) -> bool:
    width = len(header.names)
    tagged = any(name in OUTSIDE or name.startswith(("B-", "I-")) for name in header.names)
    prose = any(len(name) > 100 or (name.endswith((".", "!")) and " " in name) for name in header.names)
    before = [
        line for line in lines[max(0, header.line - 2) : header.line - 1] if not _SEPARATOR_HINT.fullmatch(line.text)
    ]
    follows_data = any(sum(map(bool, row.cells)) >= width for row in read_rows(before, header.separator, strict=False))
    if tagged or prose or follows_data:
        return False
    rows = rows_below(lines, header)
    return 2 * sum(len(row.cells) > 1 or width == 1 for row in rows) >= len(rows)


def rows_below(lines: Sequence[Line], header: Header) -> list[Row]:
    return list(islice(read_rows(lines[header.line :], header.separator, False, header.padded), _SNIFFED_ROWS))


def guessed_header(lines: Sequence[Line], options: ReadOptions) -> tuple[Header, ReadOptions]:
    """With no known name to go by, the texts are the one column of prose."""
    separator, rows = even_rows([line for line in lines if not _SEPARATOR_HINT.fullmatch(line.text)])
    if not rows:
        return Header(separator, lines[-1].number, ["text"]), options
    (line, first), below = rows[0], [row.cells for row in rows[1:]]
    prose = [index for index in range(len(first)) if any(_is_prose(cells[index]) for cells in below or [first])]
    if options.text_column:
        column = find_column(options.text_column, first, len(first), line)
    elif len(first) == 1 or len(prose) == 1:
        column = max(prose, default=0)
    else:
        names = [cell[:30] for cell in first[:20]]
        raise LineError(line, f'No column of {names} is called "text". Give --text-column a name or a number.')
    headed = _is_header(first, below, column)
    names = [cell.strip() for cell in first] if headed else [f"column {index + 1}" for index in range(len(first))]
    header = Header(separator, line - (not headed), names, _is_padded(first))
    return header, replace(options, text_column=names[column])


def _is_header(first: Sequence[str], below: Sequence[Sequence[str]], column: int) -> bool:
    for index, cell in enumerate(first):
        if below and all(cells[index].strip().isdigit() for cells in below):
            return not cell.strip().isdigit()
    if len(first[column].split()) > 2 or re.search("[.!?。]", first[column]):
        return False
    # Alone in its row, a name must be one word above longer texts.
    return len(first) > 1 or (bool(below) and not _is_prose(first[0]) and all(_is_prose(cells[0]) for cells in below))


def even_rows(lines: Sequence[Line]) -> tuple[str, list[Row]]:
    """The separator that makes the rows below any title equally wide, and those rows."""
    for separator in _SEPARATORS:
        rows = list(islice(read_rows(lines, separator, strict=False), _SNIFFED_ROWS))
        body = list(dropwhile(lambda row: sum(map(bool, row.cells)) < 2, rows))
        if 2 * len(body) > len(rows) and len({len(row.cells) for row in body}) == 1:
            return separator, body
    return _ONE_COLUMN, list(islice(read_rows(lines, _ONE_COLUMN, strict=False), _SNIFFED_ROWS))


def _is_padded(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])


def _is_prose(cell: str) -> bool:
    return (
        len(cell.split()) > 1
        and not cell.lstrip().startswith(("[{", "[[", '{"'))
        and not re.fullmatch(r"[\d\W]+", cell)
    )
