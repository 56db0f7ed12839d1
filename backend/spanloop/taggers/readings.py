"""A tagger's answer for a text, and its probabilities for all other answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import entr, logit

from spanloop.text.arrays import Floats
from spanloop.text.spans import Span


class Distribution(Protocol):
    """Over all the taggings of a text that has a word or more."""

    @property
    def marginals(self) -> Floats:
        """[word, tag]: the chance that the word has the tag."""

    def entropy(self) -> float: ...

    def lead(self) -> float:
        """The log of how many times likelier the best tagging is than the second best."""


@dataclass(frozen=True)
class IndependentTags:
    """Each tag of each word is a coin of its own."""

    marginals: Floats

    def entropy(self) -> float:
        chances = self.marginals.clip(0, 1)
        return float((entr(chances) + entr(1 - chances)).sum(dtype=np.float64))

    def lead(self) -> float:
        return float(np.abs(logit(self.marginals.clip(0, 1))).min())


@dataclass(frozen=True)
class LayeredTags:
    """Several chains, independent of each other."""

    layers: Sequence[Distribution]

    @property
    def marginals(self) -> Floats:
        return np.hstack([layer.marginals for layer in self.layers])

    def entropy(self) -> float:
        return sum(layer.entropy() for layer in self.layers)

    def lead(self) -> float:
        return min(layer.lead() for layer in self.layers)


@dataclass(frozen=True)
class Reading:
    spans: list[Span]
    log_probability: float  # of the whole answer
    doubt: Floats  # for each word, the chance that its tag is wrong
    tags: Distribution | None = None

    @property
    def distribution(self) -> Distribution:
        """From a tagger that gives none, each word is taken to be right or wrong on its own."""
        return self.tags or IndependentTags(self.doubt[:, None])

    @classmethod
    def from_doubt(cls, spans: Sequence[Span], doubt: Sequence[float]) -> Reading:
        """For a tagger that knows no more than how sure it is of each word."""
        chances = np.array(doubt, dtype=np.float32).clip(0, 1 - 1e-6)
        return cls(list(spans), float(np.log1p(-chances).sum()), chances)


class Prelabels(NamedTuple):
    """What is kept of a reading that was shown to an annotator."""

    spans: list[Span]
    doubt: Floats  # empty if there was no model

    @property
    def score(self) -> float | None:
        """Of the least sure span."""
        return min((span.score or 0 for span in self.spans), default=None)

    @classmethod
    def none(cls) -> Prelabels:
        return cls([], np.empty(0, np.float32))


def most_doubted(doubt: Floats, words: int) -> slice:
    """That many words in a row. Doubt counts for less near the ends, where a span might be cut."""
    if len(doubt) <= words:
        return slice(0, len(doubt))
    first = int(np.correlate(doubt, 4 + np.hanning(words + 2)[1:-1]).argmax())
    return slice(first, first + words)
