"""The neural CRF's training objective: softmax-margin (Gimpel and Smith 2010), with an L2 penalty."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from spanloop.taggers.chain import Posterior, forward_backward
from spanloop.taggers.chain_readings import forbid_unfinished
from spanloop.taggers.crf_weights import Weights, Words, legal
from spanloop.taggers.lexicon import Lexicon
from spanloop.taggers.spelling import look_up, spell
from spanloop.text.arrays import Doubles, Floats
from spanloop.text.spans import Example
from spanloop.text.tags import OUTSIDE, EdgeScheme, Tags
from spanloop.text.words import labelled_words

L2_PER_ROOT_WORD = 9e-4
# The values of features, against a word vector of length 1. The larger, the more a feature is relied on.
HINT_VALUE, BIAS_VALUE, TRANSITION_VALUE = 0.4, 0.3, 0.05
# Spelling misleads until much of it has been seen, so its value grows with the words, and is whole at that many.
SPELLING_VALUE, SPELLING_WORDS = 0.35, 25_000
# How far the right tag must lead a wrong one. It must lead O by more, since few examples make a tagger shy.
MARGIN, MISS_MARGIN = 4.0, 1.0
# A hint is trusted this much at first, and half as much after that many spans.
TRUST, TRUST_SPANS = 10.0, 20
_TYPICAL_DOUBT = 0.002  # p(1 - p) of a tag once fitted, for a guess at the curvature
_UNKNOWN = -1
_NEGLIGIBLE, _SPARSE_SHARE = 1e-4, 0.25


class Objective:
    """A point is the rows of dense weights, sparse weights, bias and transitions, flattened."""

    def __init__(self, examples: Sequence[Example], words: Words, lexicon: Lexicon, scheme: EdgeScheme) -> None:
        self._scheme, self._bounds, self._vectors = scheme, words.bounds, lexicon.vectors(words.blends)
        self._mixing = _mixing(scheme)
        tags = np.concatenate([_tags(example, scheme) for example in examples])[:, None]
        count, every = max(1, int((tags != _UNKNOWN).sum())), np.arange(scheme.size)
        self._vocabulary, uses = np.unique(words.sparse_features, return_counts=True)
        spelling_value = SPELLING_VALUE * min(1, count / SPELLING_WORDS) ** 0.25
        hinting = np.isin(self._vocabulary, words.hints.features)
        self._values = np.where(hinting, np.float32(HINT_VALUE), np.float32(spelling_value))[:, None]
        self._sparse = look_up(words.sparse_features, self._vocabulary)
        self._splits = np.cumsum([self._vectors.shape[1], len(self._vocabulary), 1])

        wrong = (tags != every) & (tags != _UNKNOWN)
        self._trust = TRUST * TRUST_SPANS / (TRUST_SPANS + sum(len(example.spans) for example in examples))
        prior = words.prior(scheme, self._trust)
        forbid_unfinished(prior, self._bounds, scheme)
        self._handicap = (prior + MARGIN * wrong + MISS_MARGIN * ((tags > 0) & (every == OUTSIDE))).astype(np.float32)
        self._mask = np.where(wrong, np.float32(-np.inf), prior)
        # If every tag is known, there is one right path, whatever the weights.
        self._path = self._clamped(np.zeros_like(prior), np.zeros((scheme.size + 1, scheme.size), np.float32))
        self._partial = bool((tags == _UNKNOWN).any())

        self._l2 = L2_PER_ROOT_WORD * math.sqrt(count)
        mass = [np.einsum("wd,wd->d", self._vectors, self._vectors), uses * self._values[:, 0] ** 2]
        mass += [[len(tags) * BIAS_VALUE**2], np.full(scheme.size + 1, len(tags) / scheme.size * TRANSITION_VALUE**2)]
        doubt = _TYPICAL_DOUBT * count / len(tags)
        self.curvature = np.repeat(self._l2 + doubt * np.concatenate(mass), scheme.size).astype(np.float32)

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        weights = self.weights(point)
        emissions = self._vectors @ weights.dense + self._sparse @ weights.spelling + weights.bias
        free = forward_backward(emissions + self._handicap, legal(weights.transitions, self._scheme), self._bounds)
        right = self._clamped(emissions, weights.transitions) if self._partial else self._path
        score = right.log_partition.sum()
        if not self._partial:
            score += np.einsum("wt,wt->w", right.marginals, emissions).sum(dtype=np.float64)
            score += (right.steps * weights.transitions).sum()
        error = free.marginals - right.marginals
        error[np.abs(error) < 1e-12] = 0  # denormal numbers slow a matrix product many times over
        by_tag = [
            _blame(error, self._vectors).T,
            self._values * (self._sparse.T @ error),
            [BIAS_VALUE * error.sum(axis=0)],
        ]
        gradient = np.concatenate(
            [np.concatenate(by_tag) @ self._mixing.T, TRANSITION_VALUE * (free.steps - right.steps)], dtype=np.float32
        )
        loss = free.log_partition.sum() - score + self._l2 / 2 * float(point @ point)
        return float(loss), gradient.ravel() + self._l2 * point

    def start(self, previous: Weights | None) -> Floats:
        """The point closest to an earlier fit. Features that left the training set go with it."""
        if previous is None:
            return np.zeros_like(self.curvature)
        spelling = look_up(self._vocabulary[:, None], previous.vocabulary) @ previous.spelling / self._values
        by_tag = np.vstack([previous.dense, spelling, previous.bias / BIAS_VALUE]) @ np.linalg.inv(self._mixing)
        return np.vstack([by_tag, previous.transitions / TRANSITION_VALUE], dtype=np.float32).ravel()

    def weights(self, point: Floats, lexicon: Lexicon | None = None) -> Weights:
        """They can read only if they are given the lexicon."""
        rows = point.reshape(-1, self._scheme.size)
        dense, spelling, [bias] = np.split(rows[: self._splits[-1]] @ self._mixing, self._splits[:-1])
        scaled = spelling * self._values, bias * BIAS_VALUE, rows[self._splits[-1] :] * TRANSITION_VALUE
        by_row = dense[:0] if lexicon is None else lexicon.table @ dense
        return Weights(self._vocabulary, dense, *scaled, by_row, np.array([self._trust], np.float32))

    def _clamped(self, emissions: Floats, transitions: Floats) -> Posterior:
        """Over the paths that agree with the annotations."""
        return forward_backward(emissions + self._mask, legal(transitions, self._scheme), self._bounds)


def _blame(error: Floats, vectors: Floats) -> Floats:
    """error.T @ vectors. After the first steps most errors are negligible, and their vectors need not be read."""
    places = np.flatnonzero(np.abs(error) > _NEGLIGIBLE)
    if len(places) > _SPARSE_SHARE * error.size:
        return error.T @ vectors
    words, tags = np.divmod(places, error.shape[1])
    return sparse.coo_array((error.ravel()[places], (tags, words)), shape=error.T.shape) @ vectors


def _tags(example: Example, scheme: EdgeScheme) -> Tags:
    words = spell(example.text).words
    return np.where(labelled_words(example, words), scheme.tags(example.spans, words), _UNKNOWN)


def _mixing(scheme: EdgeScheme) -> Floats:
    """[free weight, tag]. Under the L2 penalty, it makes what one tag learns count for related tags too.

    A tag's weights are in part its label's, in part those of all tags that open or close a span as it does, and in part
    those of its label's tags that do.
    """

    def same(kinds: Tags) -> Doubles:
        return (kinds[:, None] == kinds).astype(np.float64)

    label = same(scheme.label_of)
    edges = np.mean([same(np.where(scheme.label_of, edge, -1)) for edge in (scheme.opens, scheme.unfinished)], axis=0)
    covariance = (label + 2 * edges + label * edges + 0.01 * np.eye(scheme.size)) / 4
    return np.linalg.cholesky(covariance).T.astype(np.float32)
