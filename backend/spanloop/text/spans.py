"""Labelled stretches of text. Offsets count code points, and the end is exclusive."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from spanloop.errors import SpanloopError

# Several long novels. A text's word vectors are held at once, at about 300 bytes a character.
MAX_TEXT_LENGTH = 5_000_000


@dataclass(frozen=True, order=True, slots=True)
class Span:
    start: int
    end: int
    label: str
    # The model's confidence, from 0 to 1; None on a span that a person drew.
    score: float | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Example:
    """A text and all of its spans."""

    text: str
    spans: tuple[Span, ...]
    # The labels on offer when it was annotated; None for all. It says nothing about labels added since.
    labels: frozenset[str] | None = None


def check_text(text: str) -> str:
    if len(text) > MAX_TEXT_LENGTH:
        raise SpanloopError(f"The text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}. Split it.")
    return text


def check_spans(text: str, spans: Iterable[Span]) -> tuple[Span, ...]:
    """The spans in order, each once, if all lie in the text."""
    ordered = tuple(sorted(set(spans)))
    for span in ordered:
        if not 0 <= span.start < span.end <= len(text):
            raise SpanloopError(
                f"The span {span.start}-{span.end} ({span.label}) does not fit a text of {len(text)} characters. "
                "Offsets count code points from 0, and the end is exclusive and after the start."
            )
    return ordered


def count_overlaps(spans: Iterable[Span]) -> int:
    """How many spans begin before an earlier one has ended."""
    reach = overlaps = 0
    for span in sorted(spans):
        overlaps += span.start < reach
        reach = max(reach, span.end)
    return overlaps
