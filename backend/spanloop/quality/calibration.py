"""From a model's confidence to the chance that it is right, with the uncertainty of that mapping."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit

from spanloop.taggers.readings import Prelabels
from spanloop.text.arrays import Doubles, Floats
from spanloop.text.spans import Example
from spanloop.text.words import find_words, words_touched

DRAWS = 1000
# Errors come in clusters, by text and by phrase, and the calibration drifts as the model learns.
DISPERSION = 2


def sureness(doubt: Floats) -> Doubles:
    """As log-odds, within what float32 can tell from certainty."""
    return -logit(doubt.astype(np.float64).clip(1e-7, 1 - 1e-4))


@dataclass(frozen=True)
class Marks:
    """A model's reading of one text, against the example's spans. Labels are given by their numbers."""

    span_sureness: Doubles
    span_labels: NDArray[np.intp]
    right: NDArray[np.bool_]
    word_sureness: Doubles  # of the words outside the predicted spans
    overlooked: NDArray[np.bool_]  # the most doubted word of each true span that lies among those
    missed_labels: NDArray[np.intp]  # of all the true spans that were not predicted

    @classmethod
    def of(cls, example: Example, prelabels: Prelabels, labels: Sequence[str]) -> Marks:
        words, sure = find_words(example.text), sureness(prelabels.doubt)
        true = {span for span in example.spans if span.label in labels}
        guesses = list(words_touched([one for one in example.on_offer(prelabels.spans) if one.label in labels], words))
        outside, overlooked = np.ones(len(words), bool), np.zeros(len(words), bool)
        for _, first, stop in guesses:
            outside[first:stop] = False
        missed = sorted(true - set(prelabels.spans))
        for _, first, stop in words_touched(missed, words):
            overlooked[first + sure[first:stop].argmin()] |= outside[first:stop].all()
        return cls(
            np.array([sure[first:stop].min() for _, first, stop in guesses]),
            np.array([labels.index(span.label) for span, _, _ in guesses], np.intp),
            np.array([span in true for span, _, _ in guesses], bool),
            sure[outside],
            overlooked[outside],
            np.array([labels.index(span.label) for span in missed], np.intp),
        )

    def counts(self, labels: int) -> NDArray[np.intp]:
        """[right, wrong or missed, label]"""
        kinds = self.span_labels[self.right], self.span_labels[~self.right], self.missed_labels
        return np.array([np.bincount(kind, minlength=labels) for kind in kinds])


def draw_coefficients(
    inputs: Doubles, outcomes: NDArray[np.bool_], prior: Sequence[tuple[float, float]], rng: np.random.Generator
) -> Doubles:
    """[draw, input] from the posterior of a logistic regression. The prior is a mean and a spread for each input."""
    from scipy.optimize import minimize  # slow to import

    mean, spread = np.array(prior).T

    def loss(point: Doubles) -> tuple[float, Doubles]:
        scores, pull = inputs @ point, (point - mean) / spread**2
        value = pull @ (point - mean) / 2 - log_expit(np.where(outcomes, scores, -scores)).sum()
        return value, pull + inputs.T @ (expit(scores) - outcomes)

    def curvature(point: Doubles) -> Doubles:
        chances = expit(inputs @ point)
        return (inputs.T * (chances * (1 - chances))) @ inputs + np.diag(spread**-2.0)

    best = minimize(loss, mean, jac=True, hess=curvature, method="trust-exact").x
    return rng.multivariate_normal(best, DISPERSION * np.linalg.inv(curvature(best)), DRAWS, method="cholesky")
