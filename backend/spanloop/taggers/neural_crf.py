"""The default tagger: a CRF over a frozen encoder's word vectors, spelling features and any head start's hints."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from operator import itemgetter
from pathlib import Path
from zlib import crc32

import numpy as np

from spanloop.errors import SpanloopError
from spanloop.settings import Settings
from spanloop.taggers.base import Tagger
from spanloop.taggers.chain_readings import read_chains
from spanloop.taggers.crf_training import Objective
from spanloop.taggers.crf_weights import Weights, Words, legal
from spanloop.taggers.features import Features
from spanloop.taggers.head_start import HeadStart
from spanloop.taggers.lbfgs import minimize
from spanloop.taggers.lexicon import BLOCK_WORDS, Lexicon
from spanloop.taggers.readings import LayeredTags, Reading
from spanloop.taggers.spelling import look_up, spell
from spanloop.taggers.weight_files import read_weights, write_weights
from spanloop.text.arrays import Floats
from spanloop.text.chunks import chunks
from spanloop.text.layers import Layer, Relation, layers, merge, relations
from spanloop.text.spans import Example
from spanloop.text.tags import EdgeScheme

WARM_STEPS = 25
COLD_STEPS = 500
TOLERANCE = 1e-4
_ALONE = 0.6  # the score that a span needs if only one of the layers finds it
LEXICON_WORDS = 100_000
_LEXICON_GROWTH = 1.5  # it is built anew when there are this many times more words to build it from


@dataclass(frozen=True)
class _Chain:
    scheme: EdgeScheme
    own: tuple[str, ...]
    weights: Weights
    lexicon: Lexicon
    learned: frozenset[Example] = frozenset()

    def emissions(self, words: Words) -> Floats:
        (vectors, own, shares), weights = words.blends, self.weights
        by_dimension = self.lexicon.scale[:, None] * weights.dense
        scores = own[:, None] * (vectors @ by_dimension) + shares @ weights.by_row + weights.bias
        scores += look_up(words.sparse_features, weights.vocabulary) @ weights.spelling
        return scores + words.prior(self.scheme, weights.trust[0])


class NeuralCRF(Tagger):
    refits_at_once = True
    learns_in_part = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._chains: list[_Chain] = []  # one for each layer of spans
        self._relations: set[Relation] = set()
        self._head_start = HeadStart(settings)
        self._unlabelled: dict[str, int] = {}  # with their words

    @property
    def trained(self) -> bool:
        return bool(self._chains or self._head_start.term_labels or self._head_start.model)

    def study(self, texts: Sequence[str]) -> bool:
        self._unlabelled = {text: self._unlabelled.get(text) or len(spell(text).words) for text in texts}
        return bool(self._chains) and self._outgrown(self._lexicon_texts(self._chains[0].learned))

    def fit(self, examples: Sequence[Example], labels: Sequence[str]) -> None:
        examples = [example for example in examples if len(spell(example.text).words) and example.within != ()]
        self._head_start = self._head_start.updated(self.settings, labels)
        wanted = layers(examples, labels)
        lexicon, last = self._lexicon(examples) if wanted else None, [*self._chains, *[None] * len(wanted)]
        self._chains = [self._fit(*pair, lexicon) for pair in zip(wanted, last, strict=False) if lexicon]
        self._relations = relations(examples, labels) if wanted[1:] else set()

    def _lexicon(self, examples: Sequence[Example]) -> Lexicon:
        texts, learned = self._lexicon_texts(examples), {one.text for chain in self._chains for one in chain.learned}
        # A text may have been deleted because it must not be kept. A restored model does not know which it learned.
        if learned and learned <= {one.text for one in examples} and not self._outgrown(texts):
            return self._chains[0].lexicon
        return Lexicon.build(self.featurizer.features(list(texts)))

    def _lexicon_texts(self, examples: Iterable[Example]) -> dict[str, int]:
        shuffled = sorted((one.text for one in examples), key=lambda text: crc32(text.encode(errors="replace")))
        texts = self._unlabelled | {text: len(spell(text).words) for text in shuffled}
        return dict(next(chunks(filter(itemgetter(1), texts.items()), itemgetter(1), LEXICON_WORDS), []))

    def _outgrown(self, texts: Mapping[str, int]) -> bool:
        return sum(texts.values()) >= _LEXICON_GROWTH * int(self._chains[0].lexicon.words[0])

    def _fit(self, layer: Layer, last: _Chain | None, lexicon: Lexicon) -> _Chain:
        scheme, given = EdgeScheme.of(layer.examples, layer.labels), frozenset(layer.examples)
        texts = [example.text for example in layer.examples]
        words = self._words(texts, self.featurizer.features(texts), lexicon)
        objective = Objective(layer.examples, words, lexicon, scheme)
        last = last if last and last.scheme.labels == scheme.labels else None
        # A few steps absorb a few new examples. Whatever was edited or deleted must be gone in full.
        warm = last and last.lexicon is lexicon and last.learned <= given and len(given) <= 1.25 * len(last.learned)
        start, steps = objective.start(last.weights if last else None), WARM_STEPS if warm else COLD_STEPS
        weights = objective.weights(minimize(objective, start, objective.curvature, steps, TOLERANCE), lexicon)
        return _Chain(scheme, layer.own, weights, lexicon, given)

    def _words(self, texts: Sequence[str], features: Sequence[Features], lexicon: Lexicon) -> Words:
        if any(len(text.words) and text.vectors.shape[1] != len(lexicon.mean) for text in features):
            raise SpanloopError(
                f"The encoder {self.settings.encoder!r} is not the one this model was trained on. Train again."
            )
        return Words.of(features, lexicon.blends(texts, features), self._head_start.hints(texts))

    def prepare(self, texts: Iterable[str]) -> Iterator[None]:
        texts = list(texts)
        yield from self.featurizer.prepare(texts)
        yield from self._head_start.prepare(texts)

    def read(self, texts: Sequence[str]) -> list[Reading]:
        if not self._chains:
            return self._head_start.read(texts)
        pairs = zip(texts, self.featurizer.features(texts), strict=True)
        blocks = chunks(pairs, lambda pair: len(pair[1].words), BLOCK_WORDS)
        return [reading for block in blocks for reading in self._read(*zip(*block, strict=True))]

    def _read(self, texts: Sequence[str], features: Sequence[Features]) -> list[Reading]:
        if not any(len(text.words) for text in features):
            return [Reading.from_doubt([], []) for _ in texts]
        words, offsets = self._words(texts, features, self._chains[0].lexicon), [text.words for text in features]
        by_layer = [
            read_chains(texts, offsets, one.emissions(words), legal(one.weights.transitions, one.scheme), one.scheme)
            for one in self._chains
        ]
        return list(map(self._join, *by_layer, strict=True)) if by_layer[1:] else by_layer[0]

    def _join(self, *readings: Reading) -> Reading:
        pairs = zip(self._chains, readings, strict=True)
        spans = (span for one, reading in pairs for span in reading.spans if span.label in one.own)
        found = Counter(sorted(spans, key=lambda span: -(span.score or 0)))
        return Reading(
            merge((span for span, count in found.items() if count > 1 or (span.score or 0) >= _ALONE), self._relations),
            sum(reading.log_probability for reading in readings),
            np.stack([reading.doubt for reading in readings]).max(axis=0),
            LayeredTags([reading.distribution for reading in readings]),
        )

    def save(self, folder: Path) -> None:
        arrays = {
            f"{name}.{index}": array
            for index, one in enumerate(self._chains)
            for name, array in vars(one.weights).items()
        }
        write_weights(
            folder / "crf.safetensors",
            arrays | (self._chains[0].lexicon.arrays() if self._chains else {}),
            [one.scheme for one in self._chains],
            own=[one.own for one in self._chains],
            relations=sorted(self._relations),
        )
        self._head_start.save(folder)

    def restore(self, folder: Path) -> None:
        arrays, schemes, facts = read_weights(folder / "crf.safetensors")
        lexicon = Lexicon(*(arrays[field.name] for field in fields(Lexicon))) if schemes else None
        self._chains = [
            _Chain(
                EdgeScheme(scheme.labels, scheme.every_word),
                tuple(facts["own"][index]),
                Weights(*(arrays[f"{field.name}.{index}"] for field in fields(Weights))),
                lexicon,
            )
            for index, scheme in enumerate(schemes)
            if lexicon
        ]
        self._relations = set(map(tuple, facts["relations"]))
        self._head_start = HeadStart.restore(folder, self.settings)
