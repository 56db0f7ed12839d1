"""What a review finds."""

from dataclasses import dataclass, replace
from enum import StrEnum

from spanloop.text.spans import Span


class Kind(StrEnum):
    MODEL = "model"
    PHRASE = "phrase"
    ANNOTATORS = "annotators"
    SPOT_CHECK = "spot-check"


@dataclass(frozen=True)
class Finding:
    """Two readings of one place in a text."""

    key: int  # of the text
    kind: Kind
    score: float  # only for the order
    annotated: tuple[Span, ...]
    suggested: tuple[Span, ...]
    reason: str

    @property
    def start(self) -> int:
        return min(span.start for span in self.annotated + self.suggested)

    @property
    def end(self) -> int:
        return max(span.end for span in self.annotated + self.suggested)

    def moved(self, key: int, by: int) -> Finding:
        annotated, suggested = (tuple(span.moved(by) for span in spans) for spans in (self.annotated, self.suggested))
        return replace(self, key=key, annotated=annotated, suggested=suggested)
