"""What a project's texts, labelled or not, say about their words.

With few labels, one word's vector is a noisy guide. So it is drawn towards the mean of that word's other uses, and then
towards the nearest prototypes: the centres of clusters of words, in which rare words count as much as common ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from spanloop.taggers.features import Features
from spanloop.taggers.memory import Memory
from spanloop.taggers.spelling import WORD, Hashes
from spanloop.taggers.widening import widen
from spanloop.text.arrays import Floats
from spanloop.text.chunks import chunks

_PRIOR_WORDS = 20  # a dimension's spread, seen in few words, is drawn towards the usual one
_PROTOTYPES, _WORDS_A_PROTOTYPE = 256, 30
_CLUSTERED_WORDS, _CLUSTERING_STEPS = 8000, 3
_NEAREST, _SHARPNESS = 12, 11.0
_LENGTH = 0.8  # of the blend's parts, which gives it a length of about 1
BLOCK_WORDS = 2000  # their vectors stay in the CPU's cache between conversion and product

# For each word, how much of its own vector is in its blend, and how much of which rows of the lexicon's table.
_RECIPE = np.dtype([("own", "f4"), ("rows", "i4", 2 + _NEAREST), ("shares", "f4", 2 + _NEAREST)])


class Blends(NamedTuple):
    """Words' vectors, kept as their parts: a product with the weights is then cheap, and so is remembering them."""

    vectors: Floats
    own: Floats
    shares: sparse.csr_array  # [word, row of the table]


@dataclass(frozen=True)
class Lexicon:
    words: NDArray[np.int64]  # how many it was built from
    mean: Floats
    scale: Floats
    kinds: Hashes  # the words that came up more than once, sorted; each in lower case
    counts: NDArray[np.int32]
    means: NDArray[np.float16]  # [kind, dimension]
    prototypes: Floats

    @classmethod
    def build(cls, texts: Sequence[Features]) -> Lexicon:
        """Each of the texts must have a word."""
        vectors = stack(texts)
        count, mean = len(vectors), vectors.mean(axis=0)
        vectors -= mean
        squares = np.einsum("wd,wd->d", vectors, vectors)
        variance = (squares + _PRIOR_WORDS * (np.median(squares) / count or 1)) / (count + _PRIOR_WORDS)
        scale = (variance**-0.5).astype(np.float32)
        vectors *= scale
        vectors /= _lengths(vectors)[:, None]
        hashes = np.concatenate([text.spelling[:, WORD] for text in texts])
        kinds, kind_of, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        means, repeated = _means(vectors, kind_of, len(kinds)), counts > 1
        drawn = np.random.default_rng(0).choice(count, min(count, _CLUSTERED_WORDS), p=1 / counts[kind_of] / len(kinds))
        prototypes = _cluster(
            (vectors[drawn] + means[kind_of[drawn]]) / 2, min(_PROTOTYPES, count // _WORDS_A_PROTOTYPE)
        )
        kept = kinds[repeated], counts[repeated].astype(np.int32), means[repeated].astype(np.float16)
        return cls(np.array([count]), mean, scale, *kept, prototypes)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def blends(self, texts: Sequence[str], features: Sequence[Features]) -> Blends:
        """For the texts end to end. At least one must have a word."""
        vectors, found = stack(features), self._memory.recall(texts)
        new = {text: one for text, one in zip(texts, features, strict=True) if text not in found and len(one.words)}
        for block in chunks(new, lambda text: len(new[text].words), BLOCK_WORDS):
            ends = np.cumsum([len(new[text].words) for text in block])
            parts = np.split(self._recipes([new[text] for text in block]), ends[:-1])
            found |= self._memory.keep({text: part.tobytes() for text, part in zip(block, parts, strict=True)})
        recipes = np.frombuffer(b"".join(found.get(text, b"") for text in texts), _RECIPE)
        rows = np.arange(0, recipes["rows"].size + 1, 2 + _NEAREST)
        shares = recipes["shares"].ravel(), recipes["rows"].ravel(), rows
        shape = len(recipes), 1 + len(self.kinds) + len(self.prototypes)
        return Blends(vectors, recipes["own"], sparse.csr_array(shares, shape=shape))

    def vectors(self, blends: Blends) -> Floats:
        """[word, dimension], in the memory of the blends' own."""
        vectors = blends.vectors
        for first in range(0, len(vectors), BLOCK_WORDS):
            block = slice(first, first + BLOCK_WORDS)
            vectors[block] *= self.scale
            vectors[block] *= blends.own[block, None]
            vectors[block] += blends.shares[block] @ self.table
        return vectors

    @cached_property
    def table(self) -> Floats:
        """The mean of all words, that of each kind, and the prototypes. Only a fit needs it."""
        return np.vstack([self.mean * self.scale, self.means, self.prototypes], dtype=np.float32)

    @cached_property
    def _memory(self) -> Memory[bytes]:
        return Memory(lambda recipes: len(recipes) // _RECIPE.itemsize)

    def _recipes(self, texts: Sequence[Features]) -> NDArray[Any]:
        hashes = np.concatenate([text.spelling[:, WORD] for text in texts])
        vectors = np.concatenate([text.vectors for text in texts])
        # One text can be many blocks long.
        blocks = (slice(first, first + BLOCK_WORDS) for first in range(0, len(hashes), BLOCK_WORDS))
        return np.concatenate([self._block_recipes(hashes[block], widen(vectors[block])) for block in blocks])

    def _block_recipes(self, hashes: Hashes, vectors: Floats) -> NDArray[Any]:
        vectors -= self.mean
        vectors *= self.scale
        recipes, places = np.zeros(len(hashes), _RECIPE), self.kinds.searchsorted(hashes)
        known = places < self.kinds.searchsorted(hashes, "right")
        counts = np.append(self.counts, 0)[places] * known
        # Half is the word itself, and half the mean of it and its other uses.
        others = (counts / (counts + 1) / 2).astype(np.float32)
        rows, shares = recipes["rows"], recipes["shares"]
        recipes["own"] = own = (1 - others) / _lengths(vectors)
        rows[:, 1], shares[:, 0], shares[:, 1] = (places + 1) * known, -own, others
        if nearest := min(_NEAREST, len(self.prototypes)):
            vectors *= own[:, None]
            vectors[known] += widen(self.means[places[known]]) * others[known, None]
            likeness = vectors @ (self.prototypes / _lengths(self.prototypes)[:, None]).T
            chosen = np.argpartition(likeness, -nearest)[:, -nearest:]
            pull = np.exp(_SHARPNESS * np.take_along_axis(likeness, chosen, axis=1))
            rows[:, 2 : 2 + nearest] = 1 + len(self.kinds) + chosen
            shares[:, 2 : 2 + nearest] = pull / pull.sum(axis=1, keepdims=True)
        recipes["own"] *= _LENGTH
        shares *= _LENGTH
        return recipes


def stack(texts: Sequence[Features]) -> Floats:
    return widen(np.concatenate([text.vectors for text in texts if len(text.words)]))


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("wd,wd->w", vectors, vectors)).clip(1e-3)


def _means(vectors: Floats, groups: NDArray[np.intp], count: int) -> Floats:
    shares = (1 / np.bincount(groups)[groups]).astype(np.float32)
    return sparse.csr_array((shares, (groups, np.arange(len(groups)))), shape=(count, len(groups))) @ vectors


def _cluster(vectors: Floats, count: int) -> Floats:
    """A few steps of spherical k-means, from the first vectors."""
    centres = vectors[:count]
    for _ in range(_CLUSTERING_STEPS if count else 0):
        used, groups = np.unique((vectors @ centres.T / _lengths(centres)).argmax(axis=1), return_inverse=True)
        centres = _means(vectors, groups, len(used))
    return centres
