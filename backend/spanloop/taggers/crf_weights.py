"""The neural CRF's parameters, and the scores they give to words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from spanloop.taggers.chain import Bounds, Doubles, Floats
from spanloop.taggers.features import Features
from spanloop.taggers.spelling import Hashes
from spanloop.text.tags import TagScheme


@dataclass(frozen=True)
class Words:
    """The words of several texts, end to end."""

    vectors: Floats
    spelling: Hashes
    bounds: Bounds

    @classmethod
    def of(cls, texts: Sequence[Features]) -> "Words":
        """At least one of the texts must have a word."""
        return cls(
            np.concatenate([text.vectors for text in texts if len(text.words)], dtype=np.float32),
            np.concatenate([text.spelling for text in texts]),
            np.cumsum([0, *(len(text.words) for text in texts)], dtype=np.int64),
        )


@dataclass(frozen=True)
class Weights:
    """The last axis of each is the tag, except for `vocabulary` and `mean`."""

    vocabulary: Hashes  # the spelling features seen in training, sorted
    mean: Floats  # subtracted from every word vector
    dense: Floats
    spelling: Floats
    bias: Floats
    transitions: Floats

    def emissions(self, words: Words) -> Floats:
        shift = self.bias - self.mean @ self.dense
        return words.vectors @ self.dense + look_up(words.spelling, self.vocabulary) @ self.spelling + shift


def look_up(hashes: Hashes, vocabulary: Hashes) -> sparse.csr_array:
    """[row of `hashes`, vocabulary entry]: 1 where the row has that feature."""
    columns = np.minimum(vocabulary.searchsorted(hashes), len(vocabulary) - 1)
    known = (vocabulary[columns] == hashes).astype(np.float32)
    rows = np.arange(0, hashes.size + 1, hashes.shape[1])
    return sparse.csr_array((known.ravel(), columns.ravel(), rows), shape=(len(hashes), len(vocabulary)))


def legal(transitions: Floats, scheme: TagScheme) -> Doubles:
    return np.where(scheme.allowed_transitions(), transitions.astype(np.float64), -np.inf)
