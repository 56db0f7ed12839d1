"""Annotations that are likely to be wrong, worst first."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from spanloop.quality.calibration import sureness
from spanloop.quality.evidence import Answer
from spanloop.quality.findings import Finding, Kind
from spanloop.quality.phrases import UNMARKED, Phrases
from spanloop.taggers.chain_readings import ChainTags
from spanloop.taggers.readings import Prelabels, Reading
from spanloop.text.spans import Example, Span
from spanloop.text.tags import EdgeScheme
from spanloop.text.words import Offsets, find_words, words_touched

SPOT_CHECKS = 10
LIKELY = 5.0  # most findings with a lower score are the model's own errors
# In log-odds. A span can be overlooked in one way and given a wrong label in few, but drawn in a wrong place in very
# many, so each of those is far less likely. They are also what a model most often gets wrong itself.
_MISPLACING = 8.0
_SECOND_OPINION = 12.0  # one of two annotators who differ is wrong for certain
_SUREST = 30.0


Difference = tuple[tuple[Span, ...], tuple[Span, ...]]  # annotated, and suggested


def review(answers: Sequence[Answer], held_out: Sequence[Reading | None]) -> list[Finding]:
    """A finding's key is the place of its answer."""
    phrases = Phrases([answer.example for answer in answers])
    found = (
        finding
        for key, (answer, reading) in enumerate(zip(answers, held_out, strict=True))
        for finding in _review_one(key, answer, reading, phrases)
    )
    return sorted(found, key=lambda finding: -finding.score)


def spot_checks(texts: Iterable[tuple[Example, Prelabels]]) -> list[Finding]:
    """The surest span of each of the surest texts, no phrase twice. An error here is one that the model has learned."""
    surest: dict[str, tuple[float, int, Span]] = {}
    for key, (example, prelabels) in enumerate(texts):
        touched = words_touched(example.on_offer(prelabels.spans), find_words(example.text))
        if spans := [(float(prelabels.doubt[first:stop].max()), key, span) for span, first, stop in touched]:
            best = min(spans)
            phrase = example.text[best[2].start : best[2].end]
            surest[phrase] = min(best, surest.get(phrase, best))
    reason = "It is not annotated, and the model is very sure of this."
    return [
        Finding(key, Kind.SPOT_CHECK, 0, (), (span,), reason) for _, key, span in sorted(surest.values())[:SPOT_CHECKS]
    ]


def _review_one(key: int, answer: Answer, reading: Reading | None, phrases: Phrases) -> Iterator[Finding]:
    example, words = answer.example, find_words(answer.example.text)
    predicted = set(example.on_offer(reading.spans) if reading else ())
    # Of two sources that suggest the same, the later one says more.
    disputes = dict.fromkeys(_differences(example.spans, predicted) if reading else (), Kind.MODEL)
    sources = disputes | dict.fromkeys(_rare_readings(example, phrases), Kind.PHRASE)
    for other in answer.others:
        sources |= dict.fromkeys(_differences(example.spans, example.on_offer(other)), Kind.ANNOTATORS)
    for (annotated, suggested), kind in sources.items():
        score = _support(reading, predicted, words, annotated, suggested) if reading else 0.0
        reason = "A model that never saw this text reads it otherwise."
        if len({(span.start, span.end) for span in annotated + suggested}) == 1:
            uses = phrases.uses(example, (annotated + suggested)[0])
            here, there = (spans[0].label if spans else UNMARKED for spans in (annotated, suggested))
            score += math.log((uses[there] + 0.5) / (max(0, uses[here] - 1) + 0.5))
            if kind == Kind.PHRASE:
                reason = f"The phrase is {there or 'unmarked'} in {uses[there]:,} of its {uses.total():,} uses."
                reason += " The model reads it so too." * ((annotated, suggested) in disputes)
        if kind == Kind.ANNOTATORS:
            score, reason = _SECOND_OPINION + max(0, score), "Another annotation of this text differs."
        elif annotated and {(span.start, span.end) for span in annotated} != {
            (one.start, one.end) for one in suggested
        }:
            score -= _MISPLACING
        if score > (-_MISPLACING if kind == Kind.PHRASE else 0):
            yield Finding(key, kind, round(score, 2), annotated, suggested, reason)


def _differences(annotated: Iterable[Span], suggested: Iterable[Span]) -> Iterator[Difference]:
    """The spans that only one of them has, in groups that overlap."""
    ours = set(annotated)
    groups: list[list[Span]] = []
    reach = 0
    for span in sorted(ours ^ set(suggested)):
        if span.start >= reach:
            groups.append([])
        groups[-1].append(span)
        reach = max(reach, span.end)
    for group in groups:
        yield tuple(span for span in group if span in ours), tuple(span for span in group if span not in ours)


def _rare_readings(example: Example, phrases: Phrases) -> Iterator[Difference]:
    """Where a phrase is read in another way at least as often."""
    present = set(example.spans)
    for span in (*example.spans, *phrases.unmarked(example)):
        uses = phrases.uses(example, span)
        for label, count in uses.most_common(2):
            other = Span(span.start, span.end, label)
            possible = label == UNMARKED or (example.on_offer([other]) and other not in present)
            if label != span.label and count >= uses[span.label] and possible:
                yield (span,) * (span.label != UNMARKED), (other,) * (label != UNMARKED)
                break


def _support(
    reading: Reading, predicted: set[Span], words: Offsets, annotated: Sequence[Span], suggested: Sequence[Span]
) -> float:
    """The model's log-odds, for each word, of the suggestion against the annotation."""
    if not (touched := list(words_touched([*annotated, *suggested], words))):
        return 0.0
    place = slice(min(first for _, first, _ in touched), max(stop for _, _, stop in touched))
    if isinstance(tags := reading.tags, ChainTags) and isinstance(tags.scheme, EdgeScheme):
        scores = tags.emissions[place].clip(-1e3)
        old, new = (
            scores[range(len(scores)), tags.scheme.tags(spans, words[place])] for spans in (annotated, suggested)
        )
        return float(np.clip((new - old).mean(), -_SUREST, _SUREST))
    # Of nested spans and of other taggers, it is known only how sure the model is of its own reading.
    sides = [
        predicted.issuperset(one) and predicted.isdisjoint(other)
        for one, other in ((suggested, annotated), (annotated, suggested))
    ]
    return (sides[0] - sides[1]) * max(0.0, float(sureness(reading.doubt[place]).min()))
