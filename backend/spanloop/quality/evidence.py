"""What the model is judged by: the answers, a sample of the rest, and readings by models that never saw a text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spanloop.taggers import catalog
from spanloop.taggers.base import Tagger
from spanloop.taggers.readings import Prelabels, Reading
from spanloop.text.spans import Example, Span

FOLDS = 5
# Quick enough to fit six times over. The default tagger stands in for any other.
REFITTED = catalog.DEFAULT, "crfsuite"


@dataclass(frozen=True)
class Answer:
    example: Example
    # Made before the answer was known, by the kind of model that serves today.
    prelabels: Prelabels | None = None
    picked: bool = False  # by an expert, and so harder than a random text
    shown: bool = False  # its annotator started from pre-labels
    blind: bool = False  # they were hidden, for an audit
    complete: bool = True  # all of today's labels were on offer
    others: Sequence[Sequence[Span]] = ()  # other annotations of the text


class Unlabelled(NamedTuple):
    example: Example  # with no spans
    weight: float = 1  # how many like it the pool holds


def out_of_fold(
    examples: Sequence[Example], labels: Sequence[str], tagger: Tagger, also: Sequence[Example] = ()
) -> list[Reading | None]:
    """Each text, read by the tagger after it has learned the other folds and `also`. None if those teach nothing."""
    # Copies of a text share a fold, or each would give the others away.
    folds = {text: place % FOLDS for place, text in enumerate(dict.fromkeys(example.text for example in examples))}
    readings: dict[str, Reading] = {}
    for fold in sorted(set(folds.values())):
        held_out = [text for text, own in folds.items() if own == fold]
        # A passage would give its document away, and the reverse.
        apart = [one for one in also if not any(one.text in text or text in one.text for text in held_out)]
        tagger.learn([*(example for example in examples if folds[example.text] != fold), *apart], labels)
        readings.update(zip(held_out, tagger.read(held_out), strict=True) if tagger.trained else ())
        tagger.on_progress(fold + 1, FOLDS)
    return [readings.get(example.text) for example in examples]
