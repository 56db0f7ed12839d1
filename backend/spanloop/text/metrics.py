"""How far two readings of a text lie apart."""

from collections.abc import Iterable

from spanloop.text.spans import Span


def count_edits(shown: Iterable[Span], answer: Iterable[Span]) -> int:
    """Spans removed plus spans added. Moving or relabelling one is both."""
    return len(set(shown) ^ set(answer))


def span_f1(truth: Iterable[Iterable[Span]], predicted: Iterable[Iterable[Span]]) -> float:
    """Exact-match F1 over all texts, from 0 to 1."""
    pairs = [(set(true), set(guessed)) for true, guessed in zip(truth, predicted, strict=True)]
    total = sum(len(true) + len(guessed) for true, guessed in pairs)
    return 2 * sum(len(true & guessed) for true, guessed in pairs) / total if total else 1.0
