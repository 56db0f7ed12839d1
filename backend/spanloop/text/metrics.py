"""How far two readings of a text lie apart."""

from collections import Counter
from collections.abc import Iterable, Sequence

from spanloop.text.spans import Span
from spanloop.text.words import Offsets, find_words, words_touched

# All the labels on a word, without B- or I-. None is O.
WordLabel = frozenset[str]


def count_edits(shown: Iterable[Span], answer: Iterable[Span]) -> int:
    """Spans removed plus spans added. Moving or relabelling one is both."""
    return len(set(shown) ^ set(answer))


def word_labels(spans: Sequence[Span], words: Offsets) -> list[WordLabel]:
    labels: list[WordLabel] = [frozenset()] * len(words)
    for span, first, stop in words_touched(spans, words):
        for word in range(first, stop):
            labels[word] |= {span.label}
    return labels


def relabelled_words(text: str, shown: Sequence[Span], answer: Sequence[Span]) -> list[bool]:
    """For each word, whether its label was edited."""
    words = find_words(text)
    return [old != new for old, new in zip(word_labels(shown, words), word_labels(answer, words), strict=True)]


def token_f1(truth: Sequence[WordLabel], predicted: Sequence[WordLabel]) -> float:
    """The paper's measure: each label's F1 over tokens, O included, weighted by how often the label is true."""
    true, guessed = Counter(truth), Counter(predicted)
    right = Counter(label for label, guess in zip(truth, predicted, strict=True) if label == guess)
    return sum(count * 2 * right[label] / (count + guessed[label]) for label, count in true.items()) / len(truth)


def span_f1(truth: Iterable[Iterable[Span]], predicted: Iterable[Iterable[Span]]) -> float:
    """Exact-match F1 over all texts, from 0 to 1."""
    pairs = [(set(true), set(guessed)) for true, guessed in zip(truth, predicted, strict=True)]
    total = sum(len(true) + len(guessed) for true, guessed in pairs)
    return 2 * sum(len(true & guessed) for true, guessed in pairs) / total if total else 1.0
