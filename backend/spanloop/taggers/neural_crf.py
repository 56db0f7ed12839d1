"""The default tagger: a CRF over a frozen encoder's word vectors and spelling features."""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import safetensors.numpy

from spanloop.errors import SpanloopError
from spanloop.taggers.base import Reading, Tagger
from spanloop.taggers.chain import forward_backward, viterbi
from spanloop.taggers.crf_training import Objective
from spanloop.taggers.crf_weights import Weights, Words, legal
from spanloop.taggers.features import Features, Featurizer, chunks
from spanloop.taggers.lbfgs import minimize
from spanloop.text.spans import Example
from spanloop.text.tags import TagScheme

WARM_STEPS = 25
COLD_STEPS = 500
TOLERANCE = 1e-4
_BLOCK_WORDS = 2000  # their vectors stay in the CPU's cache between conversion and product


class NeuralCRF(Tagger):
    name = "neural-crf"

    def __init__(self, featurizer: Featurizer) -> None:
        self.encoder = featurizer.encoder
        self._featurizer = featurizer
        self._scheme = TagScheme([])
        self._weights: Weights | None = None
        self._learned: set[Example] = set()

    @property
    def trained(self) -> bool:
        return self._weights is not None

    def fit(self, examples: Sequence[Example], labels: Sequence[str]) -> None:
        features = self._featurizer.features([example.text for example in examples])
        scheme, given, weights = TagScheme(labels), set(examples), None
        if any(len(text.words) for text in features):
            previous = self._weights if scheme.labels == self._scheme.labels else None
            # A few steps absorb a few new examples. Whatever was edited or deleted must be gone in full.
            grew_a_little = previous is not None and self._learned <= given and len(given) <= 1.25 * len(self._learned)
            objective = Objective(examples, features, scheme)
            steps = WARM_STEPS if grew_a_little else COLD_STEPS
            point = minimize(objective, objective.start(previous), objective.curvature, steps, TOLERANCE)
            weights = objective.weights(point)
        self._scheme, self._weights, self._learned = scheme, weights, given

    def read(self, texts: Sequence[str]) -> list[Reading]:
        blocks = chunks(self._featurizer.features(texts), lambda text: len(text.words), _BLOCK_WORDS)
        return [reading for block in blocks for reading in self._read(block)]

    def _read(self, texts: list[Features]) -> list[Reading]:
        assert self._weights is not None
        if not any(len(text.words) for text in texts):
            return [Reading([], 0.0, np.empty(0, np.float32)) for _ in texts]
        words = Words.of(texts)
        if words.vectors.shape[1] != len(self._weights.mean):
            raise SpanloopError(f"The encoder {self.encoder!r} is not the one this model was trained on. Train again.")
        chains = self._weights.emissions(words), legal(self._weights.transitions, self._scheme), words.bounds
        posterior, best = forward_backward(*chains), viterbi(*chains)
        confidence = posterior.marginals[np.arange(len(best.tags)), best.tags]
        log_probabilities = np.minimum(best.scores - posterior.log_partition, 0).tolist()
        return [
            Reading(
                self._scheme.spans(best.tags[first:stop], text.words, confidence[first:stop]),
                log_probability,
                1 - confidence[first:stop],
            )
            for text, (first, stop), log_probability in zip(
                texts, pairwise(words.bounds.tolist()), log_probabilities, strict=True
            )
        ]

    def save(self, folder: Path) -> None:
        arrays = {name: np.ascontiguousarray(array) for name, array in vars(self._weights).items()}
        safetensors.numpy.save_file(arrays, folder / "crf.safetensors", {"labels": json.dumps(self._scheme.labels)})

    def restore(self, folder: Path) -> None:
        with safetensors.safe_open(folder / "crf.safetensors", "numpy") as file:
            self._scheme = TagScheme(json.loads(file.metadata()["labels"]))
            self._weights = Weights(**{name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
