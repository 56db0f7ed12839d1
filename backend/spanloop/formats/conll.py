"""CoNLL: a token on each line with its tag and any other columns, and an empty line between sentences."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from statistics import mode
from typing import NamedTuple

from spanloop.formats import conll_columns
from spanloop.formats.conll_columns import SENTENCE_NAMES, TAG_NAMES, TOKEN_NAMES, named
from spanloop.formats.lines import SNIFFED_LINES, Document, Line, LineError, blame, repeats_header
from spanloop.formats.options import ReadOptions
from spanloop.formats.token_tags import OUTSIDE, UNTAGGED, Tag, is_prefixed, parse_tags, spans_of
from spanloop.text.spans import check_text
from spanloop.text.words import join_tokens

_COMMENT = re.compile(r"#.*=|# \S+ \S|##|# \S+$")
_TITLE_LINES = 5


class _Row(NamedTuple):
    line: int
    cells: tuple[str, ...]


def resembles(lines: Sequence[Line]) -> bool:
    header, sentences = _parse(lines)
    if not (rows := [row.cells for sentence in sentences for row in sentence]):
        return False
    width = mode(map(len, rows))
    usual = [cells for cells in rows if len(cells) == width]
    # Prose can begin with "O" or end in "e-mail", but not in columns.
    if width < 2 or len(usual) < 0.7 * len(rows):
        return False
    if header:
        return width == len(header) and (width <= 3 or _separator(lines) != " ")
    if width > 2 and len(rows) < 5:
        return False
    columns = [Counter(column) for column in zip(*usual, strict=True)]
    tagged = [index for index in conll_columns.tag_columns(columns) if index or width == 2]
    tagged = [
        index for index in tagged if any(tag[:2].upper() in ("O", "B-", "I-", "B_", "I_") for tag in columns[index])
    ]
    unspaced = [index for index in range(width) if 2 * sum(" " in cells[index] for cells in usual) < len(usual)]
    if tagged and (len(tagged) == width or set(unspaced) - set(tagged)):
        return True
    # Parts of speech: single tokens beside a few tags that repeat.
    tags = [
        cells[-1] for cells in usual if " " not in cells[0] and (cells[-1].isupper() or not cells[-1][:1].isalnum())
    ]
    return (
        len(tags) > 0.9 * len(rows)
        and len(set(tags)) <= len(tags) / 2
        and (len(sentences) > 1 or len(rows) < len(lines))
    )


def read(lines: Iterable[Line], options: ReadOptions) -> Iterator[Document]:
    header, sentences = _parse(lines)
    if not sentences:
        return
    width = len(header) or mode(len(row.cells) for sentence in sentences for row in sentence)
    sentences = _without_title(sentences, width)
    columns: list[Counter[str]] = [Counter() for _ in range(width)]
    for sentence in sentences:
        for line, cells in sentence:
            if len(cells) != width or width < 2:
                raise LineError(
                    line,
                    f"{' '.join(cells)[:60]!r} has {len(cells)} column(s), and needs {max(2, width)}. "
                    "Correct or remove the line, or give --format lines if each line is a text.",
                )
        for counts, values in zip(columns, zip(*(row.cells for row in sentence), strict=True), strict=True):
            counts.update(values)
    token, tag = conll_columns.choose(columns, header, options, sentences[0][0].line)
    tags = parse_tags(columns[tag])
    strays = _strays(columns[tag], tags)
    for rows in _split_by_number(sentences, named(header, SENTENCE_NAMES)):
        # Corpora of single characters have rows for white space.
        if not (sentence := [row for row in rows if row.cells[token] or row.cells[tag][:2] not in ("O", "I-", "M-")]):
            continue
        for line, cells in sentence:
            if not cells[token] or cells[tag] in strays:
                fault = f"The tag {cells[tag][:40]!r} is not O and has no prefix such as B-, as the others do."
                fault = fault if cells[token] and cells[tag] else "The token or its tag is missing."
                raise LineError(line, f"{fault} Correct or remove the line.")
        text, tokens = join_tokens(row.cells[token] for row in sentence)
        with blame(sentence[0].line):
            check_text(text)
        spans = spans_of((tags[row.cells[tag]] for row in sentence), tokens)
        yield Document(text, None if all(row.cells[tag] == UNTAGGED for row in sentence) else spans, tokens=tokens)


def _strays(tags: Counter[str], parsed: Mapping[str, Tag]) -> set[str]:
    bare = {tag for tag in tags if parsed[tag] and not is_prefixed(tag)}
    prefixed = sum(count for tag, count in tags.items() if is_prefixed(tag))
    return bare if 2 * prefixed > sum(tags[tag] for tag in bare) and prefixed else {""}


def _parse(lines: Iterable[Line]) -> tuple[tuple[str, ...], list[list[_Row]]]:
    """The header, if there is one, and the sentences below it."""
    lines = iter(lines)
    head = list(islice(lines, SNIFFED_LINES))
    separator = _separator(head)
    header: tuple[str, ...] = ()
    sentences: list[list[_Row]] = [[]]
    filled = needed = 0
    for line in chain(head, lines):
        cells = _cells(line.text, separator)
        filled += bool(cells)
        if cells and (repeats_header(cells, header) or (filled <= _TITLE_LINES and _is_header(cells))):
            # A title above it is not data. Where two files were joined, it stands again.
            header, sentences = cells, [*sentences, []] if header else [[]]
            needed = 1 + max(named(header, TOKEN_NAMES) or 0, named(header, TAG_NAMES) or 0)
        elif cells:
            if separator != " " and needed <= len(cells) < len(header):  # a column of notes is mostly empty
                cells += ("",) * (len(header) - len(cells))
            sentences[-1].append(_Row(line.number, cells))
        elif sentences[-1]:
            sentences.append([])
    return header, [sentence for sentence in sentences if sentence]


def _is_header(cells: Sequence[str]) -> bool:
    return named(cells, TOKEN_NAMES) is not None and named(cells, TAG_NAMES) is not None


def _without_title(sentences: list[list[_Row]], width: int) -> list[list[_Row]]:
    """A line or two that stand apart at the top, with no tag in them."""
    first = sentences[0]
    tagged = any(cell in OUTSIDE or is_prefixed(cell) for row in first for cell in row.cells[-1:])
    misshapen = all(len(row.cells) != width for row in first)
    return sentences[1:] if sentences[1:] and len(first) <= _TITLE_LINES and misshapen and not tagged else sentences


def _split_by_number(sentences: list[list[_Row]], column: int | None) -> Iterator[list[_Row]]:
    """A table may number its sentences, on each row or on the first of each."""
    for rows in sentences:
        first, number = 0, ""
        for index, row in enumerate(rows if column is not None else ()):
            if row.cells[column or 0] not in ("", number):
                yield from [rows[first:index]] if index else []
                first, number = index, row.cells[column or 0]
        yield rows[first:]


def _separator(lines: Sequence[Line]) -> str:
    """White space, unless a spreadsheet put one of its own on nearly every line."""
    filled = [line.text for line in lines if line.text.strip() and not line.text.startswith(("# ", "-DOCSTART-"))]
    return next((mark for mark in "\t;," if sum(mark in text for text in filled) > 0.8 * len(filled)), " ")


def _cells(text: str, separator: str) -> tuple[str, ...]:
    """Empty on a line that parts sentences. They are interned, since a corpus repeats a few words millions of times."""
    if separator == " " or separator not in text:
        cells = [cell for cell in text.split("\t" if "\t" in text.strip() else " ") if cell.strip(" \t")]
    elif '"' in text and _is_quoted(text, separator):
        cells = next(csv.reader([text], delimiter=separator))
    elif separator != "\t" and text.startswith(2 * separator) and text.count(separator) == 2 and text[2:].strip():
        cells = [separator, text[2:]]  # the separator itself as a token
    else:
        cells = text.split(separator)
    found = [sys.intern(cell.strip()) for cell in cells]
    while found and not found[-1]:
        found.pop()
    if not found or found[0].upper() == "-DOCSTART-" or (_COMMENT.match(text) and not _ends_in_tag(found)):
        return ()
    return tuple(found)


def _ends_in_tag(cells: Sequence[str]) -> bool:
    """So that a hashtag or a # is not taken for a comment."""
    *before, last = cells
    if "=" in before or " = " in cells[0]:
        return False
    return bool(before) and (last in OUTSIDE or is_prefixed(last) or (len(before) == 1 and last.isupper()))


def _is_quoted(text: str, separator: str) -> bool:
    """As a spreadsheet quotes: every cell, or one that needs it. Other quotation marks are the token's own."""
    cells = re.findall(f'(?:^|{separator})"((?:[^"]|""){{0,1000}})"(?={separator}|$)', text)
    return any('"' in cell or separator in cell for cell in cells) or (
        len(cells) > 1 and text.count('"') == 2 * len(cells)
    )
