"""The tagger of hgliyuhao's post: a fine-tuned encoder with a sigmoid for each tag and no CRF, so spans may overlap."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.special import expit

from spanloop.settings import Settings
from spanloop.taggers.base import Tagger
from spanloop.taggers.features import windows_of
from spanloop.taggers.fine_tuning import Network
from spanloop.taggers.memory import Memory
from spanloop.taggers.readings import IndependentTags, Reading
from spanloop.taggers.spelling import spell
from spanloop.taggers.weight_files import read_weights, write_weights
from spanloop.text.arrays import Floats
from spanloop.text.chunks import chunks
from spanloop.text.layers import relations
from spanloop.text.overlapping_tags import spans_of, targets
from spanloop.text.spans import Example
from spanloop.text.tags import TagScheme
from spanloop.text.words import is_spoken, split_words


@dataclass(frozen=True)
class _Model:
    """Replaced whole, so that the last one can be read while the next is trained."""

    network: Network
    scheme: TagScheme
    overlaps: bool  # whether the examples had any; if not, neither do its answers
    remembered: Memory[Floats] = field(default_factory=lambda: Memory(len))

    def run(self, windows: Iterable[str]) -> Iterator[dict[str, Floats]]:
        """The tags' chances in each window, a batch at a time."""
        wanted = set(windows)
        if found := self.remembered.recall(wanted):
            yield found
        missing = sorted(wanted - found.keys(), key=lambda window: (len(window), window))
        for batch in chunks(missing, lambda window: len(split_words(window)), self.network.batch_words):
            found = dict(zip(batch, map(expit, self.network.read(batch)), strict=True))
            self.remembered.keep(found)
            yield found

    def reading(self, text: str, chances: Floats) -> Reading:
        words, likeliest = spell(text).words, np.arange(chances.shape[1]) == chances.argmax(axis=1)[:, None]
        chosen = (chances > 0.5) & (likeliest | self.overlaps)
        if self.scheme.every_word:
            chosen |= likeliest & is_spoken(text, words)[:, None]
        by_word = np.log(np.maximum(chances, 1 - chances)).sum(axis=1)
        spans = spans_of(self.scheme, chosen, words, chances, self.overlaps)
        return Reading(spans, float(by_word.sum()), -np.expm1(by_word), IndependentTags(chances))


class Bert(Tagger):
    uses_all_cores = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._model: _Model | None = None

    @property
    def trained(self) -> bool:
        return self._model is not None

    def fit(self, examples: Sequence[Example], labels: Sequence[str]) -> None:
        """Always from the pretrained weights."""
        scheme, windows, wanted = TagScheme.of(examples, labels), [], []
        for example in examples:
            rest = targets(scheme, example, spell(example.text).words)
            for window in windows_of(example.text):
                own, rest = np.split(rest, [len(split_words(window))])
                windows.append(window)
                wanted.append(own)
        if not (windows and labels):
            self._model = None
            return
        network = Network(self.settings.encoder, scheme.size - 1)
        network.learn(windows, wanted, self.settings.seed, self.on_progress)
        self._model = _Model(network, scheme, overlaps=bool(relations(examples, labels)))

    def prepare(self, texts: Iterable[str]) -> Iterator[None]:
        if self._model:
            for _ in self._model.run(window for text in texts for window in windows_of(text)):
                yield

    def read(self, texts: Sequence[str]) -> list[Reading]:
        model, windows = self._model, [windows_of(text) for text in texts]
        assert model is not None
        chances = {window: rows for batch in model.run(chain(*windows)) for window, rows in batch.items()}
        return [
            model.reading(text, np.concatenate([chances[window] for window in own]))
            if own
            else Reading.from_doubt([], [])
            for text, own in zip(texts, windows, strict=True)
        ]

    def save(self, folder: Path) -> None:
        model = self._model
        assert model is not None
        write_weights(folder / "bert.safetensors", model.network.arrays(), [model.scheme], overlaps=model.overlaps)

    def restore(self, folder: Path) -> None:
        arrays, [scheme], facts = read_weights(folder / "bert.safetensors")
        network = Network(self.settings.encoder, scheme.size - 1)
        network.restore(arrays)
        self._model = _Model(network, scheme, facts["overlaps"])
