"""Every strategy on every split, on all cores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import get_args

import joblib

from spanloop.formats.lines import Document, labels_in
from spanloop.names import find_name
from spanloop.settings import ForecasterName, Settings
from spanloop.simulation.corpus import Protocol, Split, filter_tokens, labelled, split
from spanloop.simulation.replay import replay, supervised
from spanloop.simulation.results import BASELINE, Curve, Results
from spanloop.strategies import find_experts, uses_vectors
from spanloop.taggers import catalog
from spanloop.text.chunks import Progress, prepare_all
from spanloop.text.tags import are_parts_of_speech


@dataclass(frozen=True)
class Plan:
    settings: Settings
    rivals: Mapping[str, Settings]
    protocol: Protocol
    labels: Sequence[str]
    splits: Sequence[Split]


def plan(
    documents: Iterable[Document], names: Sequence[str], settings: Settings, protocol: Protocol, keep_all_tokens: bool
) -> Plan:
    """Check the request, and split the corpus. A name is a strategy, or STRATEGY@FORECASTER."""
    settings = settings.model_copy(update={"budget": protocol.budget})
    catalog.tagger_class(settings.tagger)
    rivals = {BASELINE if name.strip().lower() == BASELINE else name: _rival(name, settings) for name in names}
    corpus = list(labelled(documents))
    if settings.preset == "paper" and not keep_all_tokens:
        pos = are_parts_of_speech((gold.example for gold in corpus), labels_in(gold.spans for gold in corpus))
        corpus = [filter_tokens(gold, pos) for gold in corpus]
    labels = labels_in(gold.spans for gold in corpus)
    return Plan(settings, rivals, protocol, labels, split(corpus, protocol, settings.seed))


def _rival(name: str, settings: Settings) -> Settings:
    strategy, _, forecaster = name.partition("@")
    forecaster = find_name(forecaster.strip() or settings.forecaster, get_args(ForecasterName), "forecaster")
    rival = Settings.read(**settings.model_dump() | {"strategy": strategy, "forecaster": forecaster})
    find_experts(rival)
    return rival


def run(plan: Plan, progress: Progress) -> Results:
    jobs = [
        joblib.delayed(replay)(one, plan.labels, rival, plan.protocol, number)
        for rival in plan.rivals.values()
        for number, one in enumerate(plan.splits)
    ]
    jobs += [joblib.delayed(supervised)(one, plan.labels, plan.settings) for one in plan.splits]
    processes = 1 if catalog.tagger_class(plan.settings.tagger).uses_all_cores else min(len(jobs), joblib.cpu_count())
    if processes > 1:
        _encode_once(plan, progress)
    runs, count = [], len(plan.splits)
    progress("Simulating", 0, len(jobs))
    for finished in joblib.Parallel(processes, return_as="generator", batch_size=1)(jobs):
        runs.append(finished)
        progress("Simulating", len(runs), len(jobs))
    *curves, ceiling = (Curve(runs[first : first + count]) for first in range(0, len(runs), count))
    headline = "token_f1" if plan.settings.preset == "paper" else "span_f1"
    return Results(dict(zip(plan.rivals, curves, strict=True)), ceiling, headline)


def _encode_once(plan: Plan, progress: Progress) -> None:
    """Fill the vector cache, so that no other process loads a model of its own."""
    tagger, first = catalog.make_tagger(plan.settings), plan.splits[0]
    tagger.fit([gold.example for gold in first.pool[: plan.protocol.start]], plan.labels)  # it then knows what it reads
    pools = {gold.text for one in plan.splits for gold in one.pool}
    compared = pools if any(uses_vectors(find_experts(rival).values()) for rival in plan.rivals.values()) else set()
    prepare_all(
        lambda chunk: chain(tagger.prepare(chunk), tagger.featurizer.prepare(compared.intersection(chunk))),
        sorted(pools | {gold.text for gold in first.test}),
        progress,
    )
