"""One system on one corpus with one seed."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.labelling.corpora import HELD_OUT, SENTENCES, SLOW_RIVALS_ON, TUNED_ON, labels_of, sentences, split_of
from spanloop import Settings
from spanloop.simulation.corpus import Protocol
from spanloop.simulation.replay import Run, replay, supervised
from spanloop.strategies import MIXTURES

FINE_TUNED = "benchmarks.labelling.rivals:FineTuned"
EXPERTS = MIXTURES["default"]
_TERMS, _TERM_SENTENCES = 200, 1000


@dataclass(frozen=True)
class System:
    corpora: Collection[str]
    settings: dict = field(default_factory=dict)
    protocol: Protocol | None = field(default_factory=Protocol)  # None for the whole pool, labelled at once


SYSTEMS = {
    "spanloop": System(TUNED_ON | HELD_OUT),
    "A": System(TUNED_ON | HELD_OUT, {"preset": "paper", "budget": 250}),
    "B": System(TUNED_ON | HELD_OUT, {"strategy": "random"}),
    **{expert: System(TUNED_ON, {"strategy": expert}) for expert in EXPERTS},
    "fragments": System(SLOW_RIVALS_ON, protocol=Protocol(budget=400, fragment_words=7)),
    "terms": System(["paramopama", "ncbi", "restaurant", "wnut17", "da-ddt"], protocol=Protocol(budget=50)),
    "start-model": System(
        ["swa", "wnut17", "da-ddt"],
        {"start_model": "dslim/bert-base-NER", "label_map": "ORG=corporation"},
        Protocol(budget=50),
    ),
    "all": System(SLOW_RIVALS_ON, protocol=None),
    "C": System(
        SLOW_RIVALS_ON,
        {"tagger": FINE_TUNED, "strategy": "benchmarks.labelling.rivals:shen_mnlp", "batch": 50, "audit_share": 0},
    ),
    "all-fine-tuned": System(SLOW_RIVALS_ON, {"tagger": FINE_TUNED}, None),
}


def run(system: str, corpus: Path, seed: int) -> Run:
    chosen, split, labels = SYSTEMS[system], split_of(corpus, seed), labels_of(corpus)
    settings = Settings(**chosen.settings, terms=term_list(corpus) if system == "terms" else None, seed=seed)
    if not (protocol := chosen.protocol):
        return supervised(split, labels, settings)
    budget = min(protocol.budget, len(split.pool) - protocol.start)
    result = replay(split, labels, settings, replace(protocol, budget=budget), seed)
    if settings.has_head_start:
        unlabelled = supervised(split._replace(pool=[]), labels, settings)
        return Run(unlabelled.points + result.points, unlabelled.weights + result.weights)
    return result


def term_list(corpus: Path) -> dict[str, list[str]]:
    """It stands for a list that a user has: the commonest spans of sentences in neither the pool nor the test set."""
    others, lists = sentences(corpus)[SENTENCES:][:_TERM_SENTENCES], defaultdict(list)
    found = Counter((gold.text[span.start : span.end], span.label) for gold in others for span in gold.spans)
    for (term, label), _ in found.most_common(_TERMS):
        lists[label].append(term)
    return dict(lists)
