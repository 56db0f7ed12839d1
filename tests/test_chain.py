"""The compiled kernels against brute force, and the gradient against finite differences."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import entr, logsumexp, softmax

from spanloop import Settings
from spanloop.taggers.chain import entropy, forward_backward, lead, viterbi
from spanloop.taggers.crf_training import Objective
from spanloop.taggers.crf_weights import Words
from spanloop.taggers.features import Features
from spanloop.taggers.head_start import HeadStart
from spanloop.taggers.lbfgs import minimize
from spanloop.taggers.lexicon import Lexicon
from spanloop.taggers.spelling import spelling_features
from spanloop.text.tags import EdgeScheme
from spanloop.text.words import find_words, split_words
from tests.corpus import LABELS, sentences


@given(st.integers(0, 2**32), st.integers(1, 4), st.lists(st.integers(0, 4), max_size=3), st.sampled_from([0.1, 2, 20]))
def test_inference_equals_enumeration(seed, size, lengths, spread):
    rng, bounds = np.random.default_rng(seed), np.cumsum([0, *lengths])
    emissions = rng.normal(0, spread, (bounds[-1], size)).astype(np.float32)
    transitions = rng.normal(0, spread, (size + 1, size))
    for scores in emissions, transitions:  # tag 0 stays allowed, so that some path always is
        scores[:, 1:][rng.random(scores[:, 1:].shape) < 0.3] = -np.inf
    posterior, best = forward_backward(emissions, transitions, bounds), viterbi(emissions, transitions, bounds)

    marginals, steps = np.zeros(emissions.shape), np.zeros_like(transitions)
    for chain, (first, stop) in enumerate(pairwise(bounds)):
        paths = list(product(range(size), repeat=stop - first))
        scores = [
            sum(
                transitions[step] + float(emissions[word, step[1]])
                for word, step in enumerate(pairwise((-1, *path)), first)
            )
            for path in paths
        ]
        assert posterior.log_partition[chain] == pytest.approx(logsumexp(scores), abs=1e-4)
        assert best.scores[chain] == pytest.approx(max(scores))
        assert tuple(best.tags[first:stop]) == paths[np.argmax(scores)]
        if stop > first:
            *_, second, top = sorted([-np.inf, *scores])
            assert lead(emissions[first:stop], transitions) == pytest.approx(top - second, abs=1e-6)
            assert entropy(emissions[first:stop], transitions) == pytest.approx(entr(softmax(scores)).sum(), abs=1e-4)
        for path, chance in zip(paths, softmax(np.array(scores, float)), strict=True):
            for word, step in enumerate(pairwise((-1, *path)), first):
                marginals[word, step[1]] += chance
                steps[step] += chance
    np.testing.assert_allclose(posterior.marginals, marginals, atol=1e-5)
    np.testing.assert_allclose(posterior.steps, steps, atol=1e-5)


def test_a_long_chain_does_not_underflow():
    posterior = forward_backward(np.full((100_000, 3), -50, np.float32), np.zeros((4, 3)), np.array([0, 100_000]))
    assert posterior.log_partition[0] == pytest.approx(100_000 * (np.log(3) - 50))
    np.testing.assert_allclose(posterior.marginals, 1 / 3, rtol=1e-5)


TERMS = {"PER": ["Alice", "Bob", "the"], "other": ["to"]}


def objective_of(examples):
    def features(text):
        vectors = np.random.default_rng(list(text.encode())).normal(3, 2, (len(find_words(text)), 5))
        return Features(find_words(text), vectors.astype(np.float16), spelling_features(split_words(text)))

    texts = [example.text for example in examples]
    read = list(map(features, texts))
    lexicon, hints = Lexicon.build(read), HeadStart(Settings()).updated(Settings(terms=TERMS), LABELS).hints(texts)
    return Objective(examples, Words.of(read, lexicon.blends(texts, read), hints), lexicon, EdgeScheme(LABELS))


@pytest.mark.parametrize("within", [None, ((0, 12),)])
def test_the_gradient_equals_finite_differences(within):
    first, second = sentences(2, seed=3)
    spans = tuple(replace(first, within=within).among(first.spans))
    objective = objective_of([replace(first, spans=spans, within=within), second])
    point = np.random.default_rng(0).normal(0, 0.3, objective.curvature.shape).astype(np.float32)
    nudges = np.eye(len(point), dtype=np.float32) * 0.01
    numerical = [(objective(point + nudge)[0] - objective(point - nudge)[0]) / 0.02 for nudge in nudges]
    np.testing.assert_allclose(objective(point)[1], numerical, atol=2e-3)


def test_weights_come_back_as_the_point_they_were():
    objective = objective_of(sentences(3))
    point = np.random.default_rng(0).normal(size=objective.curvature.shape).astype(np.float32)
    np.testing.assert_allclose(objective.start(objective.weights(point)), point, atol=1e-4)


def test_lbfgs_solves_an_ill_conditioned_quadratic():
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(60, 20)) * np.logspace(0, 2, 20)).astype(np.float32)
    target = rng.normal(size=60).astype(np.float32)

    def squares(point):
        residual = matrix @ point - target
        return float(residual @ residual) / 2, matrix.T @ residual

    found = minimize(squares, np.zeros(20, np.float32), (matrix**2).sum(axis=0), steps=40, tolerance=0)
    np.testing.assert_allclose(found, np.linalg.lstsq(matrix, target)[0], atol=1e-3)
