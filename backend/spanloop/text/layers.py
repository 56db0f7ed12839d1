"""Spans that overlap, as several layers of spans that do not. Each layer is one chain of the default tagger."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

from spanloop.text.spans import Example, Span, count_overlaps

# How two overlapping spans lie, and their labels: ("within", "ORG", "LOC") is a place inside an organisation.
Relation = tuple[str, str, str]

# Each layer costs a fit. Deeper spans are rare, and too few to learn from.
MAX_LAYERS = 6


@dataclass(frozen=True)
class Layer:
    labels: tuple[str, ...]
    own: tuple[str, ...]  # those that it answers for. The others are there to be told apart from them.
    examples: list[Example]


def layers(examples: Sequence[Example], labels: Sequence[str]) -> list[Layer]:
    """One for flat spans. Else the outermost spans, then the innermost, then whatever is in neither.

    A span with nothing in or around it is in both of the first two, so each has all the common cases to learn from.
    Labels that only some examples had on offer get layers of their own, with just those examples.
    """
    where, found = _offers(examples, labels), []
    for offers in dict.fromkeys(where.values()):
        offered = [example for example in examples if example.labels in offers]
        known = tuple(label for label in labels if where[label] >= offers)
        own = tuple(label for label in known if where[label] == offers)
        peeled = [_peel([span for span in example.spans if span.label in known]) for example in offered]
        for depth in range(min(MAX_LAYERS, max(map(len, peeled), default=0))):
            # A flat example has one layer, which is its innermost too.
            spans = [one[min(depth, len(one) - 1)] if depth < max(2, len(one)) else () for one in peeled]
            found.append(
                Layer(known, own, [replace(one, spans=kept) for one, kept in zip(offered, spans, strict=True)])
            )
    return found


def _offers(examples: Iterable[Example], labels: Sequence[str]) -> dict[str, frozenset[frozenset[str] | None]]:
    """For each label, the examples' sets of labels on offer that include it."""
    offers = {example.labels for example in examples}
    return {label: frozenset(offer for offer in offers if offer is None or label in offer) for label in labels}


def outermost(spans: Collection[Span]) -> tuple[Span, ...]:
    """Of those that overlap, the longest."""
    return _peel(spans)[0]


def too_deep(spans: Iterable[Span]) -> int:
    """How many spans no layer holds."""
    return sum(map(len, _peel(list(spans))[MAX_LAYERS:]))


def _peel(spans: Collection[Span]) -> list[tuple[Span, ...]]:
    if not count_overlaps(spans):
        return [tuple(spans)]
    longest_first = sorted(set(spans), key=lambda span: (span.start - span.end, span))
    peeled = [_flat(longest_first), _flat(longest_first[::-1])]
    while longest_first := _without(longest_first, peeled[-2:]):
        peeled.append(_flat(longest_first) if len(peeled) < MAX_LAYERS else tuple(longest_first))
    return peeled


def _without(spans: Iterable[Span], peeled: Iterable[Iterable[Span]]) -> list[Span]:
    taken = {span for layer in peeled for span in layer}
    return [span for span in spans if span not in taken]


def _flat(spans: Sequence[Span]) -> tuple[Span, ...]:
    """Each span that overlaps no earlier one that was kept."""
    covered, kept = bytearray(max(span.end for span in spans)), []
    for span in spans:
        if covered.find(1, span.start, span.end) < 0:
            covered[span.start : span.end] = b"\1" * (span.end - span.start)
            kept.append(span)
    return tuple(sorted(kept))


def relations(examples: Sequence[Example], labels: Sequence[str]) -> set[Relation]:
    """The ways in which spans may overlap: those seen, and any for the labels of different texts of a task.

    Those are told by each having been on offer somewhere without the other.
    """
    offers = _offers(examples, labels)
    apart = [
        (one, other)
        for one, other in permutations(labels, 2)
        if offers[one] - offers[other] and offers[other] - offers[one]
    ]
    seen = {_relation(*pair) for example in examples for pair in _overlapping(example.spans)}
    return seen | {(kind, *pair) for pair in apart for kind in ("same", "within", "across")}


def merge(spans: Iterable[Span], known: Collection[Relation]) -> list[Span]:
    """The layers' answers as one. Two spans overlap only in a way that the examples showed; else the surer stays."""
    surest_first = list(dict.fromkeys(sorted(spans, key=lambda span: -(span.score or 0))))
    rivals: dict[Span, list[Span]] = {span: [] for span in surest_first}
    for one, other in _overlapping(surest_first):
        if _relation(one, other) not in known:
            rivals[one].append(other)
            rivals[other].append(one)
    kept: set[Span] = set()
    for span in surest_first:
        if kept.isdisjoint(rivals[span]):
            kept.add(span)
    return sorted(kept)


def _overlapping(spans: Iterable[Span]) -> Iterator[tuple[Span, Span]]:
    """Each pair once: the one that begins first, or else the longer, and then the other."""
    still_open: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.label)):
        still_open = [earlier for earlier in still_open if earlier.end > span.start]
        yield from ((earlier, span) for earlier in still_open)
        still_open.append(span)


def _relation(first: Span, second: Span) -> Relation:
    same = (first.start, first.end) == (second.start, second.end)
    return "same" if same else "within" if second.end <= first.end else "across", first.label, second.label
