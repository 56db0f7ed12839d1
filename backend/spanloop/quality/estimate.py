"""Precision, recall and F1 with no test set.

The answers say how often the model is right at each confidence, and the pool how often it has each confidence.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from spanloop.quality.calibration import DISPERSION, DRAWS, Marks, draw_coefficients
from spanloop.quality.evidence import Answer, Unlabelled
from spanloop.taggers.readings import Prelabels
from spanloop.text.arrays import Doubles

MIN_TEXTS, MIN_SPANS, MIN_LABEL_SPANS, MIN_BLIND = 10, 40, 10, 10
_WIDEST = 0.3  # an interval that is wider says nothing
_LATEST = 1000
_EARLY = 0.1  # the first pre-labels came from a model too unlike today's
# Priors in log-odds: the intercept, the slope, and the offsets of a picked text and of shown pre-labels.
_OFFSETS = [(0.0, 0.4), (0.0, 1.0)]
_SPAN_PRIOR, _WORD_PRIOR = [(0.0, 3.0), (0.3, 0.5), *_OFFSETS], [(-1.0, 3.0), (-0.4, 0.5), *_OFFSETS]
_LABEL_PRIOR = 0.0, 0.6
_SHOWN = 3  # the place of that offset


class Interval(BaseModel):
    """It holds the truth nine times in ten."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Doubles) -> Interval:
        value, low, high = np.quantile(draws, [0.5, 0.05, 0.95]).round(4).tolist()
        return cls(value=value, low=low, high=high)


class Scores(BaseModel):
    precision: Interval
    recall: Interval
    f1: Interval


class Quality(Scores):
    labels: dict[str, Scores | None]  # None with too little data


class Estimate(BaseModel):
    new_text: Quality  # texts like the project's, that the model has not learned
    unlabelled: Quality | None  # the rest of the pool, which grows easier as its hard texts are picked
    inflation: Interval | None  # the F1 that showing the pre-labels would add, if enough audits hid them


class _Trial(NamedTuple):
    marks: Marks
    picked: bool
    shown: bool
    blind: bool


def estimate(
    answers: Sequence[Answer],
    held_out: Sequence[Prelabels | None],
    pool: Sequence[tuple[Unlabelled, Prelabels]],
    labels: Sequence[str],
    rng: np.random.Generator,
) -> Estimate | None:
    """None with too little data. The answers come oldest first, each with any reading that is out of its fold."""
    trials, counts = [], []
    for place, (answer, later) in enumerate(zip(answers, held_out, strict=True)):
        earlier = answer.prelabels if place >= _EARLY * len(answers) else None
        if marks := [Marks.of(answer.example, one, labels) for one in (earlier, later) if one and answer.complete]:
            trials.append(_Trial(marks[0], answer.picked, answer.shown, answer.blind))
            counts.append(marks[-1].counts(len(labels)))
    if len(trials) < MIN_TEXTS or (spans := np.sum(counts, axis=0)[::2].sum(axis=0)).sum() < MIN_SPANS:
        return None
    labelled, trials = _resampled(np.array(counts), rng) * len(answers) / len(counts), trials[-_LATEST:]
    compared = bool(pool) and sum(trial.blind for trial in trials) >= MIN_BLIND
    rest, anchored = _expected_counts(trials, compared, pool, labels, rng) if pool else np.zeros((2, *labelled.shape))
    if compared:
        # As many errors a span are taken to have been accepted in the answers as would be in the pool.
        accepted = np.mean([answer.shown for answer in answers]) * labelled[:, :2].sum() / max(1, rest[:, :2].sum())
        labelled = (labelled + accepted * (rest - anchored)).clip(0)
    known = dict(zip(labels, spans >= MIN_LABEL_SPANS, strict=True))
    if not (new_text := _quality(labelled + rest, known)):
        return None
    inflation = Interval.of(_f1(anchored.sum(axis=2)) - _f1(rest.sum(axis=2))) if compared else None
    return Estimate(new_text=new_text, unlabelled=_quality(rest, known), inflation=inflation)


def _resampled(counts: Doubles, rng: np.random.Generator) -> Doubles:
    """The texts' sum, by the Bayesian bootstrap. Half a count more keeps a short run of no errors from seeming sure."""
    groups = np.array([counts[first::_LATEST].sum(axis=0) for first in range(min(_LATEST, len(counts)))])
    sums = np.tensordot(rng.gamma(1 / DISPERSION, DISPERSION, (DRAWS, len(groups))), groups, 1)
    return sums + rng.gamma(0.5 / counts.shape[-1], size=sums.shape)


def _expected_counts(
    trials: Sequence[_Trial],
    compared: bool,
    pool: Sequence[tuple[Unlabelled, Prelabels]],
    labels: Sequence[str],
    rng: np.random.Generator,
) -> Doubles:
    """[pre-labels hidden or shown, draw, right or wrong or missed, label]. Only blind audits tell those two apart."""
    marks, eye = [trial.marks for trial in trials], np.eye(len(labels))
    traits = np.array([(trial.picked, trial.shown and compared) for trial in trials], float)

    def inputs(sureness: Sequence[Doubles]) -> Doubles:
        joined = np.concatenate(sureness)
        return np.column_stack([np.ones(len(joined)), joined, traits.repeat(list(map(len, sureness)), axis=0)])

    right, overlooked = np.concatenate([one.right for one in marks]), np.concatenate([one.overlooked for one in marks])
    labelled = eye[np.concatenate([one.span_labels for one in marks])]
    span_inputs = np.hstack([inputs([one.span_sureness for one in marks]), labelled])
    of_spans = draw_coefficients(span_inputs, right, _SPAN_PRIOR + [_LABEL_PRIOR] * len(labels), rng)
    of_words = draw_coefficients(inputs([one.word_sureness for one in marks]), overlooked, _WORD_PRIOR, rng)
    missed = np.bincount(np.concatenate([one.missed_labels for one in marks]), minlength=len(labels))
    # The other misses lie under a wrong span.
    misses_a_wrong_span = (missed.sum() - overlooked.sum() + 0.5) / ((~right).sum() + 0.5)
    shares = rng.dirichlet((missed + 0.5) / DISPERSION**2, DRAWS)

    grid, spans, words = _histograms(pool, labels)

    def counts(shown: bool) -> Doubles:
        span_scores, word_scores = (
            one[:, :1] + one[:, 1:2] * grid + shown * one[:, [_SHOWN]] for one in (of_spans, of_words)
        )
        found = np.einsum("dlg,lg->dl", expit(span_scores[:, None] + of_spans[:, -len(labels) :, None]), spans)
        wrong = spans.sum(axis=1) - found
        misses = expit(word_scores) @ words + misses_a_wrong_span * wrong.sum(axis=1)
        return np.stack([found, wrong, misses[:, None] * shares], axis=1)

    return np.array([counts(False), counts(True)])


def _histograms(pool: Sequence[tuple[Unlabelled, Prelabels]], labels: Sequence[str]) -> tuple[Doubles, ...]:
    """Steps of sureness, and how many of the pool's spans [label, step] and of its other words are at each."""
    grid = np.arange(-10, 17, 0.25, dtype=np.float64)
    spans, words, edges = np.zeros((len(labels), len(grid))), np.zeros(len(grid)), (grid[1:] + grid[:-1]) / 2
    for text, prelabels in pool:
        marks = Marks.of(text.example, prelabels, labels)
        np.add.at(spans, (marks.span_labels, edges.searchsorted(marks.span_sureness)), text.weight)
        np.add.at(words, edges.searchsorted(marks.word_sureness), text.weight)
    return grid, spans, words


def _quality(counts: Doubles, known: dict[str, bool]) -> Quality | None:
    if not (overall := _scores(counts.sum(axis=2))):
        return None
    by_label = {label: _scores(counts[..., index]) if known[label] else None for index, label in enumerate(known)}
    return Quality(**dict(overall), labels=by_label)


def _scores(counts: Doubles) -> Scores | None:
    right, wrong, missed = counts.T
    f1 = Interval.of(_f1(counts))
    if np.median(counts.sum(axis=1)) < 1 or f1.high - f1.low > _WIDEST:
        return None
    precision, recall = (Interval.of(right / (right + errors).clip(1e-9)) for errors in (wrong, missed))
    return Scores(precision=precision, recall=recall, f1=f1)


def _f1(counts: Doubles) -> Doubles:
    return 2 * counts[:, 0] / (counts[:, 0] + counts.sum(axis=1)).clip(1e-9)
