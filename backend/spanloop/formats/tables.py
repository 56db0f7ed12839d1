"""CSV and TSV with a text in each row."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any

from spanloop.errors import SpanloopError
from spanloop.formats import records
from spanloop.formats.conll_columns import TOKEN_NAMES, named
from spanloop.formats.export_fields import TEXT_NAMES
from spanloop.formats.lines import (
    SNIFFED_LINES,
    Document,
    Line,
    LineError,
    Record,
    blame,
    find_column,
    fold,
    repeats_header,
)
from spanloop.formats.options import ReadOptions
from spanloop.formats.table_headers import HEADER_NAMES, guessed_header, named_header, rows_below
from spanloop.formats.table_rows import Row, read_rows


def holds_texts(lines: Sequence[Line]) -> bool:
    """Whether it has a header that names a column of texts, beside others of which none holds tokens."""
    header = named_header(lines, HEADER_NAMES)
    if not (header and header.names[1:] and (rows := rows_below(lines, header))):
        return False
    tokens = named(header.names, TOKEN_NAMES)
    return tokens is None or all("".join(row.cells[tokens : tokens + 1]).isdigit() for row in rows)  # a count of words


def read(lines: Iterable[Line], options: ReadOptions) -> Iterator[Document]:
    lines = iter(lines)
    head = list(islice(lines, SNIFFED_LINES))
    if not any(line.text.strip() for line in head):
        return
    wanted = options.text_column
    header = named_header(head, [fold(wanted)] if wanted and not wanted.isdigit() else HEADER_NAMES)
    if header is None:
        header, options = guessed_header(head, options)
    elif wanted:
        options = replace(
            options, text_column=header.names[find_column(wanted, header.names, len(header.names), header.line)]
        )
    rows = read_rows(
        (line for line in chain(head, lines) if line.number > header.line),
        header.separator,
        strict=True,
        padded=header.padded,
    )
    yield from records.read(_records(rows, header.names, options.text_column), options)


def _records(rows: Iterable[Row], names: Sequence[str], text_column: str | None) -> Iterator[Record]:
    texts = {name for name in names if name == text_column or fold(name) in TEXT_NAMES}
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
        if not repeats_header(cells, names):
            fields = zip_longest(names, cells[: len(names)], fillvalue="")
            with blame(line):
                values = {
                    name: _value(cell, name, name in texts)
                    for name, cell in fields
                    if name and (cell or fold(name) != "spans")
                }
            yield Record(line, values)


def _value(cell: str, name: str, is_text: bool) -> Any:
    """Label Studio writes lists and objects into cells as JSON."""
    if cell.lstrip()[:1] in ("[", "{") and (not is_text or cell.startswith('[{"')):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        if cell.lstrip()[:2] in ("[(", "[[", "[{"):  # as pandas writes a list
            with suppress(MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
                return json.loads(json.dumps(ast.literal_eval(cell.strip())))
        if re.match(r"""\s*\[\s*\{\s*['"](start|end)['"]""", cell):
            raise SpanloopError(
                f"The spans under {name!r} are not whole JSON. "
                "A spreadsheet cuts a cell at 32,767 characters, so use the export itself."
            )
    return cell
