"""Texts as numbers: from memory if they were used lately, else from the disk cache, else from the encoder."""

import gc
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
from cachetools import cached
from numpy.typing import NDArray

from spanloop.settings import Settings
from spanloop.taggers.memory import Memory
from spanloop.taggers.spelling import Hashes, spell
from spanloop.taggers.vector_cache import VectorCache, Vectors, cache_place
from spanloop.text.chunks import chunks
from spanloop.text.spans import check_text
from spanloop.text.words import Offsets, cut_windows, mend_surrogates, split_words


class WindowEncoder(Protocol):
    batch_words: int

    def encode(self, windows: Sequence[str]) -> list[Vectors]: ...


EncoderLoader = Callable[[str], WindowEncoder]


@contextmanager
def _uncollected() -> Iterator[None]:
    """Loading a model makes millions of objects that stay, and the collector would go through them again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # they are now of the oldest generation
        if enabled:
            gc.enable()


@cached({}, condition=threading.Condition())
@_uncollected()
def local_encoder(name: str) -> WindowEncoder:
    """One copy a process, loaded on first use."""
    from spanloop.taggers.encoder import Encoder

    return Encoder(name)


@cached({}, condition=threading.Condition())
@_uncollected()
def _local_entity_tagger(name: str) -> WindowEncoder:
    from spanloop.taggers.encoder import EntityTagger

    return EntityTagger(name)


@dataclass(frozen=True)
class Features:
    """One row a word. A text with no words has vectors of no dimensions."""

    words: Offsets
    vectors: Vectors
    spelling: Hashes

    @cached_property
    def embedding(self) -> NDArray[np.float32]:
        return self.vectors.mean(axis=0, dtype=np.float32)


class Featurizer:
    def __init__(self, encoder: str, disk: VectorCache, load: EncoderLoader) -> None:
        self._encoder, self._disk, self._load = encoder, disk, load
        self._memory = Memory[Features](lambda features: len(features.words))

    def features(self, texts: Sequence[str]) -> list[Features]:
        found = self._memory.recall(texts)
        for chunk in chunks(dict.fromkeys(text for text in texts if text not in found), len):
            found |= self._memory.keep(self._build(chunk))
        return [found[text] for text in texts]

    def prepare(self, texts: Iterable[str]) -> Iterator[None]:
        """Encode ahead of need, pausing after each batch so that the caller can do more urgent work."""
        windows = {window for text in texts if text not in self._memory for window in windows_of(text)}
        for batch in self._batches(self._disk.missing(windows)):
            self._encode(self._disk.missing(batch))  # another worker may have got there meanwhile
            yield

    def _build(self, texts: Sequence[str]) -> dict[str, Features]:
        parsed = {text: windows_of(text) for text in texts}
        needed = {window for windows in parsed.values() for window in windows}
        vectors = self._disk.get(needed)
        for batch in self._batches(needed - vectors.keys()):
            vectors |= self._encode(batch)
        built = {}
        for text, windows in parsed.items():
            rows = np.concatenate([vectors[window] for window in windows] or [np.empty((0, 0), np.float16)])
            words, spelling = spell(text)
            built[text] = Features(words, rows, spelling)
        return built

    def _batches(self, windows: Iterable[str]) -> Iterator[list[str]]:
        if ordered := sorted(windows, key=lambda window: (len(window), window)):
            yield from chunks(ordered, lambda window: len(split_words(window)), self._load(self._encoder).batch_words)

    def _encode(self, batch: Sequence[str]) -> dict[str, Vectors]:
        if not batch:
            return {}
        encoded = dict(zip(batch, self._load(self._encoder).encode(batch), strict=True))
        self._disk.put(encoded)
        return encoded


def windows_of(text: str) -> list[str]:
    return list(cut_windows(mend_surrogates(check_text(text)), spell(text).words))


def shared_featurizer(settings: Settings, load: EncoderLoader = local_encoder) -> Featurizer:
    """The process's one featurizer for that encoder, which all projects share."""
    return _open("words", settings.encoder, *cache_place(settings), load)


def scratch_featurizer(settings: Settings) -> Featurizer:
    """For texts that are read once. In the shared cache they would push out those that every round needs."""
    return Featurizer(settings.encoder, VectorCache(None, 2**62, settings.encoder), local_encoder)


def entity_featurizer(settings: Settings, model: str) -> Featurizer:
    """Its vectors number the kind of entity, and the tag, that a pretrained model finds at the word."""
    return _open("entity tags", model, *cache_place(settings), _local_entity_tagger)


@cache
def _open(kind: str, model: str, place: Path | str, max_bytes: int, load: EncoderLoader) -> Featurizer:
    return Featurizer(model, VectorCache(place, max_bytes, model, kind), load)
