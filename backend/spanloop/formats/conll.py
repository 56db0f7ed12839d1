"""Two-column CoNLL: a token and its tag on each line, and an empty line between sentences."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from statistics import mode
from typing import NamedTuple

from spanloop.formats.lines import Document, Line, LineError
from spanloop.text.spans import Span, check_text
from spanloop.text.words import join_tokens

_PREFIXED = re.compile(r"([BIESLUM])[-_](\S.*)", re.IGNORECASE)
_OUTSIDE = {"O", "o"}
_COMMENT = re.compile(r"-DOCSTART-|#.*=|# \S+ \S", re.IGNORECASE)
_HEADER = re.compile(r"(word|token)s? (tag|label|ner|ner_tag|pos)s?", re.IGNORECASE)


class _Row(NamedTuple):
    line: Line
    token: str
    tag: str


def resembles(lines: Sequence[Line]) -> bool:
    separator = _separator(lines)
    rows = [columns for line in lines if (columns := _columns(line.text, separator))]
    # Prose can begin with "O" or end in "e-mail", but not in columns.
    width = 2 if len(rows) < 5 else mode(map(len, rows))
    tag_places = range(2) if width == 2 else range(1, width)
    for place in tag_places:
        if 2 * sum(len(row) == width and _is_chunk_tag(row[place]) for row in rows) > len(rows):
            return True
    # Parts of speech: single tokens beside a few tags that repeat.
    tags = [row[1] for row in rows if len(row) == 2 and " " not in row[0] and (row[1].isupper() or len(row[1]) == 1)]
    return len(tags) > 0.9 * len(rows) and len(set(tags)) <= len(tags) / 2 and len(rows) < len(lines)


def read(lines: Iterable[Line]) -> Iterator[Document]:
    sentences = list(_sentences(list(lines)))
    rows = [row for sentence in sentences for row in sentence]
    tagged = sum(_is_chunk_tag(row.tag) for row in rows)
    if sum(_is_chunk_tag(row.token) for row in rows) > max(tagged, len(rows) / 2):
        raise LineError(rows[0].line.number, "The tag stands before the token. Swap the two columns.")
    if 2 * tagged > len(rows) and 2 * sum(bool(_PREFIXED.fullmatch(row.tag)) for row in rows) > len(rows) - tagged:
        for row in rows:
            if not _is_chunk_tag(row.tag):
                raise LineError(
                    row.line.number,
                    f"The tag {row.tag[:40]!r} is not O and has no prefix such as B-, as the others do. "
                    "Correct or remove the line.",
                )
    # Without any O the tags are parts of speech, and equal neighbours are separate spans.
    runs_join = any(row.tag in _OUTSIDE for row in rows)
    for sentence in sentences:
        with sentence[0].line.blamed():
            document = _document(sentence, runs_join)
        yield document


def _is_chunk_tag(tag: str) -> bool:
    return tag in _OUTSIDE or bool(_PREFIXED.fullmatch(tag))


def _separator(lines: Sequence[Line]) -> str:
    """White space, unless a spreadsheet put one of its own on nearly every line."""
    filled = [line.text for line in lines[:500] if line.text.strip()]
    return next((mark for mark in "\t;," if sum(mark in text for text in filled) > 0.8 * len(filled)), " ")


def _columns(text: str, separator: str) -> list[str]:
    """Empty on a line that parts sentences."""
    if separator == " " or separator not in text:
        cells = text.split("\t" if "\t" in text.strip() else " ")
    elif _is_quoted(text, separator):
        cells = next(csv.reader([text], delimiter=separator))
    else:
        cells = text.split(separator) if separator == "\t" else text.rsplit(separator, 1)
    columns = [cell.strip() for cell in cells if cell.strip()]
    return [] if _COMMENT.match(text) and (len(columns) != 2 or text[0] == "-") else columns


def _is_quoted(text: str, separator: str) -> bool:
    """As a spreadsheet quotes: every cell, or one that needs it. Other quotation marks are the token's own."""
    match = re.fullmatch(f'"((?:[^"]|""){{0,1000}})"{separator}(.{{0,1000}})', text)
    return bool(match and ('"' in match[1] or separator in match[1] or match[2].startswith('"')))


def _sentences(lines: Sequence[Line]) -> Iterator[list[_Row]]:
    separator = _separator(lines)
    # A header, and any title above it, is not data.
    headers = [line.number for line in lines[:5] if _HEADER.fullmatch(" ".join(_columns(line.text, separator)))]
    sentence: list[_Row] = []
    for line in lines[max(headers, default=0) :]:
        columns = _columns(line.text, separator)
        if len(columns) == 2:
            sentence.append(_Row(line, *columns))
        elif columns:
            raise LineError(
                line.number,
                f"{line.text[:60]!r} has {len(columns)} column(s); CoNLL needs two, a token and its tag. "
                "Keep only those, or give --format lines if each line is a text.",
            )
        elif sentence:
            yield sentence
            sentence = []
    if sentence:
        yield sentence


def _document(sentence: list[_Row], runs_join: bool) -> Document:
    text, tokens = join_tokens(row.token for row in sentence)
    spans: list[Span] = []
    open_label = None
    for (_, _, tag), (first, end) in zip(sentence, tokens.tolist(), strict=True):
        if tag in _OUTSIDE:
            open_label = None
            continue
        match = _PREFIXED.fullmatch(tag)
        prefix, label = (match[1].upper(), match[2]) if match else ("I" if runs_join else "S", tag)
        start = spans.pop().start if prefix in "IMEL" and label == open_label else first
        spans.append(Span(start, end, label))
        open_label = label if prefix in "BIM" else None
    return Document(check_text(text), tuple(spans), tokens=tokens)
