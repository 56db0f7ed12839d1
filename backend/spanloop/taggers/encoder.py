"""Frozen pretrained models that give one vector a word."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from spanloop.errors import SpanloopError
from spanloop.taggers.transformer import Transformer, read_config
from spanloop.taggers.vector_cache import Vectors

# The middle layers know more about words than the last, and stopping there saves a third of the work.
DEPTH = 2 / 3


class _Frozen:
    def __init__(self, transformer: Transformer) -> None:
        self.transformer, self.batch_words = transformer.freeze(), transformer.batch_words
        self._lock = threading.Lock()

    def _run(self, windows: Sequence[str]) -> Iterator[tuple[sparse.csr_array, NDArray[np.float32]]]:
        with self._lock, torch.inference_mode():
            pieces = self.transformer.split(windows)
            states = self.transformer.run(pieces)
        return ((window.pooling, rows.cpu().numpy()) for window, rows in zip(pieces, states, strict=True))


class Encoder(_Frozen):
    def __init__(self, name: str) -> None:
        super().__init__(Transformer(name, DEPTH))

    def encode(self, windows: Sequence[str]) -> list[Vectors]:
        """[word, dimension] for each window."""
        pooled = (torch.from_numpy(pooling @ states) for pooling, states in self._run(windows))
        return [vectors.clamp(-6e4, 6e4).half().numpy() for vectors in pooled]


class EntityTagger(_Frozen):
    def __init__(self, name: str) -> None:
        super().__init__(Transformer(name, classifier=True))
        kinds = [tag.split("-", 1)[-1] for tag in _tags(self.transformer.config)]
        self._rows = np.column_stack([np.unique(kinds, return_inverse=True)[1], range(len(kinds))]).astype(np.float16)

    def encode(self, windows: Sequence[str]) -> list[Vectors]:
        """[word, 2]: the kind of entity and the tag at a word's first piece, the one that such models are taught."""
        return [
            self._rows[scores[pooling.indices[pooling.indptr[:-1]]].argmax(axis=1)]
            for pooling, scores in self._run(windows)
        ]


def entity_tags(name: str) -> tuple[str, ...]:
    """The tags of a token-classification model, by number."""
    config = read_config(name)
    tags, classes = _tags(config), config.architectures or []
    if not any(kind.endswith("ForTokenClassification") for kind in classes) or "LABEL_0" in tags:
        raise SpanloopError(
            f"{name!r} is not a token-classification model with named tags. "
            "Set SPANLOOP_START_MODEL to one, such as dslim/bert-base-NER."
        )
    return tags


def _tags(config: Any) -> tuple[str, ...]:
    return tuple(tag for _, tag in sorted(config.id2label.items()))
