"""What the file readers take and give."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spanloop.errors import SpanloopError
from spanloop.text.spans import Span
from spanloop.text.words import Offsets


@dataclass(frozen=True)
class Document:
    text: str
    spans: tuple[Span, ...] | None = None  # None if unlabelled; empty if it is known to have none
    extra: dict[str, Any] = field(default_factory=dict)  # the record's other fields, such as an id
    tokens: Offsets | None = field(default=None, compare=False)  # the file's own, if it has them


class LineError(SpanloopError):
    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


class Line(NamedTuple):
    number: int  # from 1
    text: str

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except SpanloopError as error:
            raise LineError(self.number, str(error)) from None


def parse_each(lines: Iterable[Line], parse: Callable[[str], Document]) -> Iterator[Document]:
    """One document for each line that is not empty."""
    for line in lines:
        if line.text.strip():
            with line.blamed():
                document = parse(line.text)
            yield document
