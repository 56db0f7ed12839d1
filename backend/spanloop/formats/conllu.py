"""CoNLL-U, as parts of speech on the sentence's own text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from spanloop.formats.lines import Document, Line, LineError, blame, find_column
from spanloop.formats.options import ReadOptions
from spanloop.text.spans import Span, check_spans, check_text

_COLUMNS = "ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"
_ID = re.compile(r"(\d{1,9})(?:([-.])(\d{1,9}))?")


def resembles(lines: Sequence[Line]) -> bool:
    rows = [line.text.strip().split("\t") for line in lines if line.text.strip() and not line.text.startswith("#")]
    return 2 * sum(
        len(cells) == len(_COLUMNS) and bool(_ID.fullmatch(cells[0])) and cells[3].isupper() for cells in rows
    ) > len(rows)


def read(lines: Iterable[Line], options: ReadOptions) -> Iterator[Document]:
    column = find_column(options.tag_column or "UPOS", _COLUMNS, len(_COLUMNS), 1)
    for filled, block in groupby(lines, lambda line: bool(line.text.strip())):
        if filled and (rows := [line for line in block if not line.text.startswith("#")]):
            with blame(rows[0].number):
                document = _document(rows, column)
            yield document


def _document(rows: Sequence[Line], column: int) -> Document:
    """Words that share a token, as "de" and "le" do in "du", all lie on it, unless their spellings add up to it."""
    parts: list[str] = []
    spans: list[Span] = []
    tokens, length = [], 0
    shared: list[tuple[str, str]] = []  # the words of the current token, with their tags
    last_of_token = 0
    for line in rows:
        cells = [cell.strip() for cell in line.text.strip().split("\t" if "\t" in line.text.strip() else None)]
        if len(cells) != len(_COLUMNS) or not (number := _ID.fullmatch(cells[0])) or not cells[1]:
            raise LineError(
                line.number,
                f"{line.text[:60]!r} lacks CoNLL-U's ten columns. Correct it, or give --format conll.",
            )
        if number[2] == ".":  # a word that is understood but not written
            continue
        if number[2] or int(number[1]) > last_of_token:
            last_of_token, shared = int(number[3] or number[1]), []
            tokens.append((length, length + len(cells[1])))
            parts += cells[1], "" if "SpaceAfter=No" in cells[9] else " "
            length += len(cells[1]) + len(parts[-1])
        if not number[2] and tokens:
            shared.append((cells[1], cells[column]))
            if int(number[1]) == last_of_token:
                spans += _spans(shared, parts[-2], tokens[-1][0])
    text = check_text("".join(parts[:-1]))
    return Document(text, check_spans(text, spans) or None, tokens=np.array(tokens, np.int32).reshape(-1, 2))


def _spans(words: Sequence[tuple[str, str]], token: str, start: int) -> Iterator[Span]:
    spelled_out = "".join(form for form, _ in words) == token
    for form, tag in words:
        if tag not in ("", "_"):
            yield Span(start, start + len(form if spelled_out else token), tag)
        start += len(form) * spelled_out
