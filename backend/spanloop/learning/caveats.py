"""Spans that a tagger cannot learn exactly as they were drawn. People are told of each kind."""

from collections.abc import Callable, Iterator, Mapping

from spanloop.taggers import catalog
from spanloop.taggers.spelling import spell
from spanloop.text.layers import MAX_LAYERS, too_deep
from spanloop.text.spans import Example, count_overlaps
from spanloop.text.words import words_touched


def caveats(examples: Mapping[str, Example], tagger: str) -> Iterator[str]:
    """`examples` are by the name that people know them by, such as "task 7"."""
    kinds: dict[str, Callable[[Example], int]] = {
        "cut a word. They are learned, and will be predicted, as whole words": _cutting,
        "hold only white space, and are not learned": _blank,
        **_OVERLAPS.get(catalog.find_tagger(tagger), {}),
    }
    for kind, count in kinds.items():
        if found := {
            name: number for name, example in examples.items() if example.spans and (number := count(example))
        }:
            yield f"{sum(found.values()):,} span(s), such as in {next(iter(found))}, {kind}."


def _cutting(example: Example) -> int:
    words = spell(example.text).words
    touched = words_touched(example.spans, words)
    return sum(bool(words[first, 0] < span.start or span.end < words[stop - 1, 1]) for span, first, stop in touched)


def _blank(example: Example) -> int:
    return sum(example.text[span.start : span.end].isspace() for span in example.spans)


def _same_label_overlaps(example: Example) -> int:
    labels = {span.label for span in example.spans}
    return sum(count_overlaps(span for span in example.spans if span.label == label) for label in labels)


_OVERLAPS: dict[str, dict[str, Callable[[Example], int]]] = {
    catalog.DEFAULT: {f"lie over {MAX_LAYERS} deep, and are not learned": lambda example: too_deep(example.spans)},
    "crfsuite": {
        "overlap another. Of each group, crfsuite learns the longest": lambda example: count_overlaps(example.spans)
    },
    "bert": {"overlap one of the same label, which bert may not reproduce": _same_label_overlaps},
}
