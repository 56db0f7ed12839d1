"""The neural CRF's training objective: the likelihood of the annotated tags, with an L2 penalty."""

from collections.abc import Sequence

import numpy as np

from spanloop.taggers.chain import Floats, forward_backward
from spanloop.taggers.crf_weights import Weights, Words, legal, look_up
from spanloop.taggers.features import Features
from spanloop.text.spans import Example
from spanloop.text.tags import OUTSIDE, TagScheme

L2 = 0.01
SPELLING_VALUE = 0.3  # against a word vector, which is scaled to a length of about 1
_PRIOR_WORDS = 20  # a dimension's spread, seen in few words, is drawn towards the usual one
_TYPICAL_DOUBT = 0.002  # p(1 - p) of a tag once fitted, for a guess at the curvature


class Objective:
    """A point is the rows of dense weights, spelling weights, bias and transitions, flattened."""

    def __init__(self, examples: Sequence[Example], features: Sequence[Features], scheme: TagScheme) -> None:
        words = Words.of(features)
        self._scheme, self._bounds, self._vectors = scheme, words.bounds, words.vectors
        count, dimensions = self._vectors.shape
        self._mean = self._vectors.mean(axis=0)
        self._vectors -= self._mean
        squares = np.einsum("wd,wd->d", self._vectors, self._vectors)
        variance = (squares + _PRIOR_WORDS * (np.median(squares) / count or 1)) / (count + _PRIOR_WORDS)
        self._scale = (1 / np.sqrt(variance * dimensions)).astype(np.float32)[:, None]

        self._mixing = _mixing(scheme.size)
        self._vocabulary, uses = np.unique(words.spelling, return_counts=True)
        self._spelling = look_up(words.spelling, self._vocabulary) * np.float32(SPELLING_VALUE)
        self._splits = np.cumsum([dimensions, len(self._vocabulary), 1])
        pairs = zip(examples, features, strict=True)
        tags = np.concatenate([scheme.tags(example.spans, text.words) for example, text in pairs])
        self._mask = np.where(tags[:, None] == np.arange(scheme.size), np.float32(0), np.float32(-np.inf))

        mass = [squares * self._scale[:, 0] ** 2, uses * SPELLING_VALUE**2, [count * SPELLING_VALUE**2]]
        mass.append(np.full(scheme.size + 1, count / scheme.size))
        self.curvature = np.repeat(L2 + _TYPICAL_DOUBT * np.concatenate(mass), scheme.size).astype(np.float32)

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        dense, spelling, bias, transitions = self._parts(point)
        emissions = self._vectors @ (dense * self._scale) + self._spelling @ spelling + SPELLING_VALUE * bias
        emissions = emissions @ self._mixing
        steps = legal(transitions, self._scheme)
        free = forward_backward(emissions, steps, self._bounds)
        clamped = forward_backward(emissions + self._mask, steps, self._bounds)
        error = (free.marginals - clamped.marginals) @ self._mixing.T
        error[np.abs(error) < 1e-12] = 0  # denormal numbers slow a matrix product many times over
        gradient = np.concatenate(
            [
                (error.T @ self._vectors).T * self._scale,
                self._spelling.T @ error,
                SPELLING_VALUE * error.sum(axis=0, keepdims=True),
                free.steps - clamped.steps,
            ],
            dtype=np.float32,
        )
        loss = (free.log_partition - clamped.log_partition).sum() + L2 / 2 * float(point @ point)
        return float(loss), gradient.ravel() + L2 * point

    def start(self, previous: Weights | None) -> Floats:
        """The point closest to an earlier fit. Features that left the training set go with it."""
        point = np.zeros_like(self.curvature)
        if previous is not None:
            dense, spelling, bias, transitions = self._parts(point)
            dense[:] = previous.dense / self._scale
            spelling[:] = look_up(self._vocabulary[:, None], previous.vocabulary) @ previous.spelling / SPELLING_VALUE
            bias[:] = (previous.bias + (self._mean - previous.mean) @ previous.dense) / SPELLING_VALUE
            for part in dense, spelling, bias:
                part[:] = part @ np.linalg.inv(self._mixing)
            transitions[:] = previous.transitions
        return point

    def weights(self, point: Floats) -> Weights:
        dense, spelling, bias, transitions = self._parts(point)
        dense, spelling, bias = (part @ self._mixing for part in (dense, spelling, bias))
        scaled = dense * self._scale, spelling * SPELLING_VALUE, bias[0] * SPELLING_VALUE
        return Weights(self._vocabulary, self._mean, *scaled, transitions)

    def _parts(self, point: Floats) -> list[Floats]:
        return np.split(point.reshape(-1, self._scheme.size), self._splits)


def _mixing(size: int) -> Floats:
    """[free weight, tag]. Under the L2 penalty, it makes what one tag learns count for related tags too.

    A tag's weights are in equal parts its own, its label's, and those of all B or of all I tags.
    """
    tags = np.arange(size)
    labels, places = (tags + 1) // 2, np.where(tags == OUTSIDE, -1, tags % 2)
    covariance = np.mean([kinds[:, None] == kinds for kinds in (tags, labels, places)], axis=0)
    return np.linalg.cholesky(covariance).T.astype(np.float32)
