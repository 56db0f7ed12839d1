"""Labelled stretches of text. Offsets count code points, and the end is exclusive."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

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

    def moved(self, by: int) -> Span:
        return Span(self.start + by, self.end + by, self.label, self.score)


Stretch = tuple[int, int]  # a start and an end
SpanLike = Span | tuple[int, int, str] | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Example:
    """A text and all of its spans, or all that lie `within` some stretches of it."""

    text: str
    spans: tuple[Span, ...]
    # The labels on offer when it was annotated; None for all. It says nothing about labels added since.
    labels: frozenset[str] | None = None
    within: tuple[Stretch, ...] | None = None  # in order and apart; nothing is known of the rest

    def __post_init__(self) -> None:
        object.__setattr__(self, "spans", tuple(dict.fromkeys(self.spans)))  # a span that was drawn twice is one

    def among(self, spans: Iterable[Span]) -> list[Span]:
        """Those of the spans that touch what was labelled."""
        within = ((0, len(self.text)),) if self.within is None else self.within
        return [span for span in spans if any(span.start < end and start < span.end for start, end in within)]

    def on_offer(self, spans: Iterable[Span]) -> list[Span]:
        """Those of the spans that its annotator could have drawn."""
        return [span for span in spans if self.labels is None or span.label in self.labels]

    def stretches(self) -> Iterator[Example]:
        """Each labelled stretch as a text of its own, for a tagger that cannot learn from part of one."""
        if self.within is None:
            yield self
        for start, end in self.within or ():
            inside = (span for span in self.spans if start <= span.start < end)
            yield Example(self.text[start:end], tuple(span.moved(-start) for span in inside), self.labels)


def check_text(text: object) -> str:
    if not isinstance(text, str):
        raise SpanloopError(f"A text must be a string, and {text!r:.40} is not. Remove or convert it.")
    check_length(len(text))
    return text


def check_length(characters: int) -> None:
    if characters > MAX_TEXT_LENGTH:
        raise SpanloopError(f"The text has {characters:,} characters; the limit is {MAX_TEXT_LENGTH:,}. Split it.")


def check_list(items: Iterable[str], name: str) -> Iterable[str]:
    """A lone string would pass for a list of its letters."""
    if isinstance(items, str):
        raise SpanloopError(f"`{name}` must be a list, and not one string. Give [{items[:20]!r}].")
    return items


def as_span(span: SpanLike) -> Span:
    if isinstance(span, Span):
        return span
    try:
        start, end, label = (span["start"], span["end"], span["label"]) if isinstance(span, Mapping) else span
        return Span(operator.index(start), operator.index(end), label)
    except KeyError, TypeError, ValueError:
        raise SpanloopError(f"{span!r:.60} is not a span. Give Span(start, end, label), with whole numbers.") from None


def check_spans(text: str, spans: Iterable[SpanLike]) -> tuple[Span, ...]:
    """The spans in order, if all lie in the text."""
    ordered = tuple(sorted(map(as_span, spans)))
    for span in ordered:
        if not 0 <= span.start < span.end <= len(text):
            raise SpanloopError(
                f"The span {span.start}-{span.end} ({span.label}) does not fit a text of {len(text)} characters. "
                "Offsets count code points from 0, and the end is exclusive and after the start."
            )
    return ordered


def check_stretches(text: str, stretches: Iterable[Stretch], spans: Iterable[Span]) -> tuple[Stretch, ...]:
    """In order, joined where they meet, and widened to hold the spans."""
    try:
        given = [as_span((start, end, "labelled stretch")) for start, end in stretches]
    except SpanloopError, TypeError, ValueError:
        raise SpanloopError(f"{stretches!r:.60} is not a list of stretches. Give [(start, end), ...].") from None
    joined: list[Stretch] = []
    for part in check_spans(text, [*given, *spans]):
        start, end = joined.pop() if joined and part.start <= joined[-1][1] else (part.start, part.end)
        joined.append((start, max(end, part.end)))
    return tuple(joined)


def count_overlaps(spans: Iterable[Span]) -> int:
    """How many spans begin before an earlier one has ended."""
    reach = overlaps = 0
    for span in sorted(spans):
        overlaps += span.start < reach
        reach = max(reach, span.end)
    return overlaps
