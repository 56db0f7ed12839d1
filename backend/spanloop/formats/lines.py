"""What the file readers take and give."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spanloop.errors import SpanloopError
from spanloop.text.chunks import CHUNK_CHARACTERS, chunks
from spanloop.text.spans import Span
from spanloop.text.words import Offsets


@dataclass(frozen=True)
class Document:
    text: str
    spans: tuple[Span, ...] | None = None  # None if unlabelled; empty if it is known to have none
    extra: dict[str, Any] = field(default_factory=dict)  # the record's other fields, such as an id
    tokens: Offsets | None = field(default=None, compare=False)  # the file's own, if it has them
    other_annotations: tuple[tuple[Span, ...], ...] = ()  # of the same text; they are kept, but not learned


def labels_in(annotations: Iterable[Iterable[Span]]) -> list[str]:
    """For a job that needs at least one."""
    if labels := sorted({span.label for spans in annotations for span in spans}):
        return labels
    raise SpanloopError('The file has no spans. Give CoNLL, or JSONL with a "spans" list on each line.')


def unlabelled_sample(documents: Iterable[Document]) -> dict[int, str]:
    """The first chunk of them, by their places."""
    texts = ((index, one.text[:CHUNK_CHARACTERS]) for index, one in enumerate(documents) if one.spans is None)
    return dict(next(chunks(texts, lambda pair: len(pair[1])), []))


# A file's format and shape are told from this many lines.
SNIFFED_LINES = 500
_FENCE = re.compile(r"```\w*\s*")


class LineError(SpanloopError):
    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


class Line(NamedTuple):
    number: int  # from 1
    text: str
    ending: str = "\n"


class Record(NamedTuple):
    line: int
    fields: dict[str, Any]


@contextmanager
def blame(line: int) -> Iterator[None]:
    try:
        yield
    except LineError:
        raise
    except SpanloopError as error:
        raise LineError(line, str(error)) from None


def unfenced(lines: Iterable[Line]) -> Iterator[Line]:
    """If the file was copied with a Markdown code fence around it, that becomes empty lines."""
    fenced = None
    for line in lines:
        if fenced is None and line.text.strip():
            fenced = bool(_FENCE.fullmatch(line.text))
        yield line._replace(text="") if fenced and _FENCE.fullmatch(line.text) else line


def fold(name: str) -> str:
    """A column's or a key's name, however it was typed."""
    return "_".join(name.lower().split())


def repeats_header(cells: Sequence[str], names: Sequence[str]) -> bool:
    """As where two files were joined. In a single column, one that differs at all may be a text."""
    if len(names) == 1:
        return [cell.strip() for cell in cells] == list(names)
    if not (names and cells) or fold(cells[0]) != fold(names[0]):
        return False
    return [*filter(None, map(fold, cells))] == [*filter(None, map(fold, names))]


def find_column(wanted: str, names: Sequence[str], width: int, line: int) -> int:
    """By its name, or by its number from 1."""
    if fold(wanted) in (folded := list(map(fold, names))):
        return folded.index(fold(wanted))
    if wanted.isascii() and wanted.isdigit() and len(wanted) < 10 and 1 <= int(wanted) <= width:
        return int(wanted) - 1
    choices = f"one of {list(names)[:20]}, or " if names else ""
    raise LineError(line, f"There is no column {wanted[:50]!r}. Give {choices}a number from 1 to {width}.")
