"""The neural CRF's parameters, and the scores they give to words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanloop.taggers.features import Features
from spanloop.taggers.head_start import Hints
from spanloop.taggers.lexicon import Blends
from spanloop.taggers.spelling import Hashes, are_symbols
from spanloop.text.arrays import Bounds, Doubles, Floats
from spanloop.text.tags import EdgeScheme, TagScheme

# Spans seldom begin or end with punctuation or an emoji, and a few examples may not show that.
SYMBOL_PENALTY = 4.0


@dataclass(frozen=True)
class Words:
    """The words of several texts, end to end."""

    blends: Blends
    hints: Hints
    sparse_features: Hashes  # of the spelling, and then of the hints
    bounds: Bounds

    @classmethod
    def of(cls, texts: Sequence[Features], blends: Blends, hints: Hints) -> Words:
        hashes = np.hstack([np.concatenate([text.spelling for text in texts]), hints.features])
        return cls(blends, hints, hashes, np.cumsum([0, *(len(text.words) for text in texts)], dtype=np.int64))

    def prior(self, scheme: EdgeScheme, trust: float) -> Floats:
        """[word, tag]: the scores before anything is learned."""
        edges = (scheme.label_of > 0) & (scheme.opens | ~scheme.unfinished) & (not scheme.every_word)
        shyness = np.outer(are_symbols(self.sparse_features), edges * np.float32(SYMBOL_PENALTY))
        return np.float32(trust) * self.hints.votes(scheme) - shyness


@dataclass(frozen=True)
class Weights:
    """The last axis of each is the tag, except for `vocabulary` and `trust`."""

    vocabulary: Hashes  # the sparse features seen in training, sorted
    dense: Floats
    spelling: Floats
    bias: Floats
    transitions: Floats
    by_row: Floats  # the lexicon's table times `dense`, so that a model which was just opened reads at once
    trust: Floats  # what a hint adds to the score of its tag, beside what was learned of it


def legal(transitions: Floats, scheme: TagScheme) -> Doubles:
    return np.where(scheme.allowed_transitions(), transitions.astype(np.float64), -np.inf)
