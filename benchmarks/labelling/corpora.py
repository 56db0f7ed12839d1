"""The corpora, and the sentences of each that are used."""

from functools import cache
from pathlib import Path

import numpy as np

from spanloop.formats.documents import read_documents
from spanloop.simulation.corpus import Protocol, Split, labelled, split

TUNED_ON = {
    "paramopama": "paramopama-harem.conll.gz",
    "swa": "masakhaner-swa.conll.gz",
    "ncbi": "ncbi-disease.conll.gz",
    "restaurant": "mit-restaurant.conll.gz",
    "wnut17": "wnut17.conll.gz",
    "da-ddt": "uner-da-ddt.conll.gz",
    "brown": "brown-universal.conll.gz",
}
HELD_OUT = {
    "weibo": "weibo.conll.gz",
    "science": "crossner-science.conll.gz",
    "sequoia": "fr_sequoia-ud-dev.conllu.gz",
}
SLOW_RIVALS_ON = "paramopama", "ncbi", "restaurant"
SENTENCES, TEST, LONGEST = 2800, 800, 100


@cache
def sentences(file: Path) -> list:
    """All the different ones that are short enough, in a fixed random order."""
    found = {gold.text: gold for gold in labelled(read_documents(file)) if 0 < len(gold.tokens) <= LONGEST}
    ordered = list(found.values())
    return [ordered[index] for index in np.random.default_rng(0).permutation(len(ordered))]


def split_of(file: Path, seed: int) -> Split:
    """Seeds differ in the order of the pool, and so in the start. A small corpus is split in the same proportion."""
    used = sentences(file)[:SENTENCES]
    test = len(used) * TEST // SENTENCES
    return split(used, Protocol(len(used) - test - Protocol.start, test, runs=seed + 1), 0)[seed]


def labels_of(file: Path) -> list[str]:
    return sorted({span.label for gold in sentences(file)[:SENTENCES] for span in gold.spans})
