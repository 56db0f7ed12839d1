"""The default tagger: a CRF over a frozen encoder's word vectors and spelling features."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from spanloop.errors import SpanloopError
from spanloop.settings import Settings
from spanloop.taggers.base import Tagger
from spanloop.taggers.crf_training import Objective
from spanloop.taggers.crf_weights import Weights, Words, legal
from spanloop.taggers.features import Features, chunks
from spanloop.taggers.lbfgs import minimize
from spanloop.taggers.readings import LayeredTags, Reading, read_chains
from spanloop.taggers.spelling import spell
from spanloop.taggers.weight_files import read_weights, write_weights
from spanloop.text.layers import Layer, Relation, layers, merge, relations
from spanloop.text.spans import Example
from spanloop.text.tags import TagScheme

WARM_STEPS = 25
COLD_STEPS = 500
TOLERANCE = 1e-4
_BLOCK_WORDS = 2000  # their vectors stay in the CPU's cache between conversion and product


@dataclass(frozen=True)
class _Chain:
    scheme: TagScheme
    own: tuple[str, ...]
    weights: Weights
    learned: frozenset[Example] = frozenset()


class NeuralCRF(Tagger):
    refits_at_once = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._chains: list[_Chain] = []  # one for each layer of spans
        self._relations: set[Relation] = set()

    @property
    def trained(self) -> bool:
        return bool(self._chains)

    def fit(self, examples: Sequence[Example], labels: Sequence[str]) -> None:
        examples = [example for example in examples if len(spell(example.text).words)]
        wanted = layers(examples, labels)
        last = [*self._chains, *[None] * len(wanted)]
        self._chains = list(map(self._fit, wanted, last))
        self._relations = relations(examples, labels) if wanted[1:] else set()

    def _fit(self, layer: Layer, last: _Chain | None) -> _Chain:
        scheme, given = TagScheme.of(layer.examples, layer.labels), frozenset(layer.examples)
        objective = Objective(layer.examples, self.featurizer.features([one.text for one in layer.examples]), scheme)
        last = last if last and last.scheme.labels == scheme.labels else None
        # A few steps absorb a few new examples. Whatever was edited or deleted must be gone in full.
        grew_a_little = last and last.learned <= given and len(given) <= 1.25 * len(last.learned)
        start, steps = objective.start(last.weights if last else None), WARM_STEPS if grew_a_little else COLD_STEPS
        return _Chain(
            scheme,
            layer.own,
            objective.weights(minimize(objective, start, objective.curvature, steps, TOLERANCE)),
            given,
        )

    def prepare(self, texts: Iterable[str]) -> Iterator[None]:
        return self.featurizer.prepare(texts)

    def read(self, texts: Sequence[str]) -> list[Reading]:
        pairs = zip(texts, self.featurizer.features(texts), strict=True)
        blocks = chunks(pairs, lambda pair: len(pair[1].words), _BLOCK_WORDS)
        return [reading for block in blocks for reading in self._read(*zip(*block, strict=True))]

    def _read(self, texts: Sequence[str], features: Sequence[Features]) -> list[Reading]:
        if not any(len(text.words) for text in features):
            return [Reading.from_doubt([], []) for _ in texts]
        words, offsets = Words.of(features), [text.words for text in features]
        if words.vectors.shape[1] != len(self._chains[0].weights.mean):
            raise SpanloopError(
                f"The encoder {self.settings.encoder!r} is not the one this model was trained on. Train again."
            )
        by_layer = [
            read_chains(
                texts, offsets, one.weights.emissions(words), legal(one.weights.transitions, one.scheme), one.scheme
            )
            for one in self._chains
        ]
        return list(map(self._join, *by_layer)) if by_layer[1:] else by_layer[0]

    def _join(self, *readings: Reading) -> Reading:
        pairs = zip(self._chains, readings, strict=True)
        return Reading(
            merge((span for one, reading in pairs for span in reading.spans if span.label in one.own), self._relations),
            sum(reading.log_probability for reading in readings),
            np.max([reading.doubt for reading in readings], axis=0),
            LayeredTags([reading.distribution for reading in readings]),
        )

    def save(self, folder: Path) -> None:
        arrays = {
            f"{name}.{index}": array
            for index, one in enumerate(self._chains)
            for name, array in vars(one.weights).items()
        }
        schemes = [one.scheme for one in self._chains]
        write_weights(
            folder / "crf.safetensors",
            arrays,
            schemes,
            own=[one.own for one in self._chains],
            relations=sorted(self._relations),
        )

    def restore(self, folder: Path) -> None:
        arrays, schemes, facts = read_weights(folder / "crf.safetensors")
        self._chains = [
            _Chain(
                scheme,
                tuple(facts["own"][index]),
                Weights(*(arrays[f"{field.name}.{index}"] for field in fields(Weights))),
            )
            for index, scheme in enumerate(schemes)
        ]
        self._relations = set(map(tuple, facts["relations"]))
