"""The tagger of Mendonça et al. (2020). CRFsuite trains it, and our own chain inference reads with its weights."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pycrfsuite

from spanloop.settings import Settings
from spanloop.taggers.base import Tagger
from spanloop.taggers.chain_readings import read_chains
from spanloop.taggers.features import entity_featurizer
from spanloop.taggers.paper_features import Frequencies, ner_features, pos_features
from spanloop.taggers.readings import Reading
from spanloop.taggers.spelling import Hashes, look_up, spell
from spanloop.taggers.weight_files import read_weights, write_weights
from spanloop.text.arrays import Doubles, Floats
from spanloop.text.spans import Example
from spanloop.text.tags import Tags, TagScheme

HYPERPARAMETERS = {"c1": 0.1, "c2": 0.01, "max_iterations": 200, "feature.possible_transitions": True}


@dataclass(frozen=True)
class Weights:
    vocabulary: Hashes  # sorted
    states: Floats  # [feature, tag]
    transitions: Doubles  # -inf into a tag that training never saw


class CRFsuite(Tagger):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._scheme, self._entity_model = TagScheme([]), settings.entity_model
        self._weights: Weights | None = None
        self._frequencies: Frequencies | None = None  # None with the entity features

    @property
    def trained(self) -> bool:
        return self._weights is not None

    def fit(self, examples: Sequence[Example], labels: Sequence[str]) -> None:
        self._weights = None
        # Given no words, CRFsuite writes an empty model, which crashes the process that opens it.
        if not (examples := [example for example in examples if len(spell(example.text).words)]):
            return
        self._scheme, chosen = TagScheme.of(examples, labels), self.settings.features
        pos = self._scheme.every_word if chosen == "auto" else chosen == "pos"
        self._frequencies = Frequencies.of([example.text for example in examples]) if pos else None
        tags = [self._scheme.tags(example.spans, spell(example.text).words) for example in examples]
        features = self.features([example.text for example in examples])
        with tempfile.TemporaryDirectory() as folder:
            train(features, tags if pos else list(map(_iob1, tags)), model := Path(folder) / "model")
            self._weights = weights_of(model, np.unique(features), self._scheme.size)

    def features(self, texts: Sequence[str]) -> Hashes:
        """[word, feature] for the texts end to end."""
        if self._frequencies is None:
            return ner_features(texts)
        found = entity_featurizer(self.settings, self._entity_model).features(texts)
        return pos_features(texts, np.concatenate([text.vectors[:, :1].ravel() for text in found]), self._frequencies)

    def prepare(self, texts: Iterable[str]) -> Iterator[None]:
        if self._frequencies:
            yield from entity_featurizer(self.settings, self._entity_model).prepare(texts)

    def read(self, texts: Sequence[str]) -> list[Reading]:
        assert self._weights is not None
        if not texts:
            return []
        emissions = look_up(self.features(texts), self._weights.vocabulary) @ self._weights.states
        words = [spell(text).words for text in texts]
        return read_chains(texts, words, emissions, self._weights.transitions, self._scheme)

    def save(self, folder: Path) -> None:
        arrays = vars(self._weights) | (vars(self._frequencies) if self._frequencies else {})
        write_weights(folder / "crfsuite.safetensors", arrays, [self._scheme], entity_model=self._entity_model)

    def restore(self, folder: Path) -> None:
        arrays, [self._scheme], facts = read_weights(folder / "crfsuite.safetensors")
        self._frequencies = Frequencies(arrays.pop("words"), arrays.pop("quartiles")) if "words" in arrays else None
        self._weights, self._entity_model = Weights(**arrays), facts["entity_model"]


def train(features: Hashes, tags: Sequence[Tags], model: Path) -> None:
    trainer, first = pycrfsuite.Trainer("lbfgs", HYPERPARAMETERS, verbose=False), 0
    for sequence in tags:
        trainer.append(as_attributes(features[first : first + len(sequence)]), list(map(str, sequence.tolist())))
        first += len(sequence)
    trainer.train(str(model))


def as_attributes(features: Hashes) -> list[list[bytes]]:
    return features.astype("S10").tolist()


def weights_of(model: Path, vocabulary: Hashes, size: int) -> Weights:
    tagger = pycrfsuite.Tagger()
    with tagger.open(str(model)):
        info = tagger.info()
    transitions, states = np.full((size + 1, size), -np.inf), np.zeros((len(vocabulary), size), np.float32)
    transitions[:, list(map(int, info.labels))] = 0
    for (previous, tag), weight in info.transitions.items():
        transitions[int(previous), int(tag)] = weight
    features, tags = np.array(list(info.state_features), dtype=np.uint32).reshape(-1, 2).T
    states[vocabulary.searchsorted(features), tags] = list(info.state_features.values())
    # The L1 penalty leaves most features at zero. One stays in any case, since a look-up needs a vocabulary.
    kept = np.union1d(np.flatnonzero(states.any(axis=1)), [0])
    return Weights(vocabulary[kept], states[kept], transitions)


def _iob1(tags: Tags) -> Tags:
    """The paper's entity tags have no prefixes. So B stays only where it parts two spans of one label."""
    inside = tags + tags % 2
    return np.where(inside == np.append(0, inside[:-1]), tags, inside)
