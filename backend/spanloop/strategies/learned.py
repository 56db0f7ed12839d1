"""A strategy that learns from the project's own corrections where edits will fall.

A logistic regression gives the chance that a word's label is edited. With no corrections, that is the tagger's doubt.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit

from spanloop.strategies.base import Candidates
from spanloop.taggers.lbfgs import minimize
from spanloop.taggers.readings import Prelabels
from spanloop.taggers.spelling import spell, word_hashes
from spanloop.text.arrays import Doubles, Floats
from spanloop.text.metrics import relabelled_words, word_labels
from spanloop.text.words import labelled_words

_L2 = 1.0
_DISCOUNT = 0.99  # for each later annotation, since the tagger stops making its early mistakes
_SUREST = 1e-4
_CLUES = 9


def learned(candidates: Candidates, rng: np.random.Generator) -> Doubles:
    known: set[int] = set()
    clues, edited, weights = [], [], []
    for place, (example, shown) in enumerate(candidates.lessons):
        hashes = word_hashes(example.text).tolist()
        if shown and len(shown.doubt) == len(hashes):
            clues.append(_clues(example.text, shown, [word not in known for word in hashes]))
            edited += relabelled_words(example.text, shown.spans, example.spans)
            labelled = labelled_words(example, spell(example.text).words)
            weights += (labelled * _DISCOUNT ** (len(candidates.lessons) - place)).tolist()
        known.update(hashes)
    model = _fit(clues, np.array(edited), np.array(weights, np.float32))
    expected = [
        expit(
            _clues(text, Prelabels(reading.spans, reading.doubt), [word not in known for word in hashes.tolist()])
            @ model
        )
        for text, reading, hashes in zip(candidates.texts, candidates.readings, candidates.word_hashes, strict=True)
    ]
    return candidates.per_cost(np.array([chances.sum() for chances in expected]))


def _clues(text: str, shown: Prelabels, unseen: Sequence[bool]) -> Floats:
    """[word, clue]. The first is the log-odds of the tagger's own doubt."""
    words = spell(text).words
    padded = np.concatenate([[0], shown.doubt, [0]])
    inside, new = np.array(list(map(bool, word_labels(shown.spans, words)))), np.array(unseen)
    capital = np.array([text[start].isupper() for start in words[:, 0].tolist()])
    columns = [
        logit(shown.doubt.clip(_SUREST, 1 - _SUREST)),
        np.maximum(padded[:-2], padded[2:]),
        np.ones(len(words)),
        *(inside, new, capital, new & inside, new & capital, capital & inside),
    ]
    return np.array(columns, dtype=np.float32).T


def _fit(texts: Sequence[Floats], edited: NDArray[np.bool_], weights: Floats) -> Floats:
    prior = np.eye(_CLUES, dtype=np.float32)[0]
    if not texts:
        return prior
    clues, signs = np.concatenate(texts), np.where(edited, np.float32(1), np.float32(-1))

    def objective(model: Floats) -> tuple[float, Floats]:
        margins, shift = signs * (clues @ model), model - prior
        loss = _L2 / 2 * float(shift @ shift) - float(weights @ log_expit(margins))
        return loss, _L2 * shift - (weights * signs * expit(-margins)) @ clues

    return minimize(
        objective, prior, np.asarray(_L2 + 0.05 * weights @ clues**2, np.float32), steps=100, tolerance=1e-5
    )
