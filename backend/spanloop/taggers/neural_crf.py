"""The default tagger: a CRF over a frozen encoder's word vectors and spelling features."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from spanloop.errors import SpanloopError
from spanloop.settings import Settings
from spanloop.taggers.base import Tagger
from spanloop.taggers.crf_training import Objective
from spanloop.taggers.crf_weights import Weights, Words, legal
from spanloop.taggers.features import Features, chunks
from spanloop.taggers.lbfgs import minimize
from spanloop.taggers.readings import Reading, read_chains
from spanloop.taggers.weight_files import read_weights, write_weights
from spanloop.text.spans import Example
from spanloop.text.tags import TagScheme

WARM_STEPS = 25
COLD_STEPS = 500
TOLERANCE = 1e-4
_BLOCK_WORDS = 2000  # their vectors stay in the CPU's cache between conversion and product


class NeuralCRF(Tagger):
    refits_at_once = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._scheme = TagScheme([])
        self._weights: Weights | None = None
        self._learned: set[Example] = set()

    @property
    def trained(self) -> bool:
        return self._weights is not None

    def fit(self, examples: Sequence[Example], labels: Sequence[str]) -> None:
        features = self.featurizer.features([example.text for example in examples])
        scheme, given, weights = TagScheme.of(examples, labels), set(examples), None
        if any(len(text.words) for text in features):
            previous = self._weights if scheme.labels == self._scheme.labels else None
            # A few steps absorb a few new examples. Whatever was edited or deleted must be gone in full.
            grew_a_little = previous is not None and self._learned <= given and len(given) <= 1.25 * len(self._learned)
            objective = Objective(examples, features, scheme)
            steps = WARM_STEPS if grew_a_little else COLD_STEPS
            point = minimize(objective, objective.start(previous), objective.curvature, steps, TOLERANCE)
            weights = objective.weights(point)
        self._scheme, self._weights, self._learned = scheme, weights, given

    def prepare(self, texts: Iterable[str]) -> Iterator[None]:
        return self.featurizer.prepare(texts)

    def read(self, texts: Sequence[str]) -> list[Reading]:
        pairs = zip(texts, self.featurizer.features(texts), strict=True)
        blocks = chunks(pairs, lambda pair: len(pair[1].words), _BLOCK_WORDS)
        return [reading for block in blocks for reading in self._read(*zip(*block, strict=True))]

    def _read(self, texts: Sequence[str], features: Sequence[Features]) -> list[Reading]:
        assert self._weights is not None
        if not any(len(text.words) for text in features):
            return [Reading.from_doubt([], []) for _ in texts]
        words = Words.of(features)
        if words.vectors.shape[1] != len(self._weights.mean):
            raise SpanloopError(
                f"The encoder {self.settings.encoder!r} is not the one this model was trained on. Train again."
            )
        emissions, transitions = self._weights.emissions(words), legal(self._weights.transitions, self._scheme)
        return read_chains(texts, [text.words for text in features], emissions, transitions, self._scheme)

    def save(self, folder: Path) -> None:
        write_weights(folder / "crf.safetensors", vars(self._weights), self._scheme)

    def restore(self, folder: Path) -> None:
        arrays, self._scheme, _ = read_weights(folder / "crf.safetensors")
        self._weights = Weights(**arrays)
