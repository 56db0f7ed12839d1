"""python -m benchmarks.quality CORPORA_FOLDER --out DIR

The estimate and the stopping advice against a test set, and the review against planted errors.
Each result is a file in DIR, and is not made again.
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import joblib
import numpy as np
import typer

from benchmarks.labelling.corpora import SENTENCES, TUNED_ON, labels_of, sentences, split_of
from benchmarks.labelling.report import table
from spanloop import Example, Learner, Settings, Span, find_words
from spanloop.learning.picks import AUDIT
from spanloop.quality.assessment import Assessment
from spanloop.quality.evidence import Answer, Unlabelled, out_of_fold
from spanloop.quality.review import review
from spanloop.simulation.replay import supervised
from spanloop.taggers.features import shared_featurizer
from spanloop.taggers.neural_crf import NeuralCRF
from spanloop.text.metrics import span_f1
from spanloop.text.words import split_words, words_touched

ESTIMATED_AT, ADVICE_EVERY = (50, 100, 250), 50
REVIEWED, PLANTED = 600, 30


def label(file: Path, seed: int, until_told: bool) -> dict:
    split, labels, settings = split_of(file, seed), labels_of(file), Settings(seed=seed)
    pool = split.pool[:2000]
    learner = Learner([gold.text for gold in pool], labels, settings=settings)
    for _ in learner.working_set.grow():
        pass
    result, stopped = {"estimates": {}, "steps": {}}, not until_told
    while not (stopped and len(learner.examples) >= max(ESTIMATED_AT)) and (batch := learner.next_batch()):
        for pick in batch:
            learner.prelabel(pick.key)
        for pick in batch:
            learner.teach(pick.key, pool[pick.key].spans)
        if (count := len(learner.examples)) % ADVICE_EVERY:
            continue
        rest = [gold for key, gold in enumerate(pool) if key not in learner.examples]
        true = _scores(learner, split.test, labels)
        answers = [
            Answer(
                example,
                learner.shown[key] if len(learner.shown[key].doubt) else None,
                learner.picks[key].picked_by != AUDIT,
            )
            for key, example in learner.examples.items()
        ]
        sample = [Unlabelled(Example(gold.text, ())) for gold in rest]
        assessment = Assessment(answers, sample, labels, settings, learner.tagger)
        if count in ESTIMATED_AT:
            found = assessment.estimate()
            truths = {"new_text": true, "unlabelled": _scores(learner, rest, labels)}
            result["estimates"][count] = {"found": found and found.model_dump(), "true": truths}
        advice = None if stopped else assessment.advice(count, len(rest))
        words = sum(pick.words for pick in learner.picks.values())
        result["steps"][count] = {"f1": true[""], "words": words, "advice": advice and advice.model_dump()}
        if advice and advice.stop:
            stopped, result["stopped"] = True, count
    if until_told:
        [whole] = supervised(split._replace(pool=pool), labels, settings).points
        result["all"] = whole._asdict()
    return result


def _scores(learner: Learner, golds, labels) -> dict[str, float]:
    """F1 by label, and under "" overall."""
    pair = [gold.spans for gold in golds], learner.tag(gold.text for gold in golds)
    return {
        label: span_f1(*([[span for span in spans if label in ("", span.label)] for spans in side] for side in pair))
        for label in ("", *labels)
    }


def find_planted(file: Path, seed: int, misplaced: bool) -> dict:
    """Half are dropped spans and half changed labels; or else half moved edges and half spans on any word."""
    labels, rng = labels_of(file), np.random.default_rng(seed)
    examples = [gold.example for gold in split_of(file, seed).pool[:REVIEWED]]
    planted = set()
    for index in rng.permutation(REVIEWED).tolist():
        plant = (_move, _invent) if misplaced else (_drop, _relabel)
        if len(planted) < PLANTED and (spans := plant[len(planted) % 2](examples[index], labels, rng)) is not None:
            examples[index] = Example(examples[index].text, tuple(sorted(spans)))
            planted.add(index)
    readings = out_of_fold(examples, labels, NeuralCRF(Settings()))
    ours = dict.fromkeys(finding.key for finding in review(list(map(Answer, examples)), readings))
    baseline = np.argsort(list(map(_least_likely_label, examples, readings, strict=True)))
    return {name: len(planted & set(list(order)[:PLANTED])) for name, order in (("ours", ours), ("baseline", baseline))}


def _least_likely_label(example: Example, reading) -> float:
    scheme = reading.tags.scheme
    labels = scheme.label_of[scheme.tags(example.spans, find_words(example.text))]
    return float((reading.tags.marginals * (scheme.label_of == labels[:, None])).sum(axis=1).min())


def _drop(example, labels, rng):
    return set(example.spans) - {example.spans[rng.integers(len(example.spans))]} if example.spans else None


def _relabel(example, labels, rng):
    if (kept := _drop(example, labels, rng)) is None or len(labels) == 1:
        return kept
    [span] = set(example.spans) - kept
    return kept | {Span(span.start, span.end, str(rng.choice([label for label in labels if label != span.label])))}


def _free_words(example):
    words = find_words(example.text)
    taken = {word for _, first, stop in words_touched(example.spans, words) for word in range(first, stop)}
    spoken = map(str.isalnum, split_words(example.text))
    return [place for word, place in enumerate(words.tolist()) if next(spoken) and word not in taken]


def _move(example, labels, rng):
    ends = {start - 1: end for start, end in _free_words(example)}
    span = next((span for span in example.spans if span.end in ends), None)
    return span and set(example.spans) - {span} | {Span(span.start, ends[span.end], span.label)}


def _invent(example, labels, rng):
    free = _free_words(example)
    return {*example.spans, Span(*free[rng.integers(len(free))], str(rng.choice(labels)))} if free else None


def describe(folder: Path) -> str:
    runs = defaultdict(lambda: defaultdict(list))
    for file in sorted(folder.glob("*.json")):
        part, corpus, _ = file.stem.split(".")
        runs[part][corpus].append(json.loads(file.read_bytes()))
    labelled = [run for own in runs["label"].values() for run in own]
    tables = _estimates(labelled), _stops(runs["label"]), _gains(labelled), _reviews(runs)
    return "\n\n".join(map(table, tables))


def _estimates(runs):
    rows = [["F1 of", "Sentences", "Given", "Median error", "Mean error", "Covered", "Median half-width"]]
    cases = [("new_text", count, False) for count in ESTIMATED_AT] + [
        ("unlabelled", 250, False),
        ("new_text", 250, True),
    ]
    for kind, count, by_label in cases:
        given, asked = [], 0
        for step in (run["estimates"][str(count)] for run in runs):
            found, true = (step["found"] or {}).get(kind) or {}, step["true"][kind]
            for label in sorted(true.keys() - {""}) if by_label else [""]:
                scores, asked = found.get("labels", {}).get(label) if by_label else found, asked + 1
                given += [[*scores["f1"].values(), true[label]]] if scores else []
        value, low, high, true = 100 * np.array(given or [[np.nan] * 4]).T
        errors = f"{np.median(abs(value - true)):.1f}", f"{np.mean(value - true):+.1f}"
        covered = f"{np.mean((low <= true) & (true <= high)):.0%}", f"{np.median(high - low) / 2:.1f}"
        rows.append([kind + ", by label" * by_label, count, f"{len(given)} of {asked}", *errors, *covered])
    return rows


def _stops(by_corpus):
    def row(name, runs):
        stops = [(run["stopped"], run["steps"][str(run["stopped"])], run["all"]) for run in runs if "all" in run]
        figures = [
            [count, whole["span_f1"] - step["f1"], 1 - step["words"] / whole["words"]] for count, step, whole in stops
        ]
        count, lost, saved = np.median(figures, axis=0)
        return [name, len(stops), f"{count:.0f}", f"{100 * lost:.1f}", f"{1 - count / 2000:.0%}", f"{saved:.0%}"]

    rows = [row(*pair) for pair in by_corpus.items()] + [row("All", [run for own in by_corpus.values() for run in own])]
    return [["Medians", "Runs", "Told to stop at", "F1 lost", "Sentences saved", "Words saved"], *rows]


def _gains(runs):
    rows = [["100 more after", "Runs", "Expected gain", "Real gain"]]
    for count in 50, 100, 200, 300, 400:
        pairs = [
            (step["advice"]["gain"], later["f1"] - step["f1"])
            for run in runs
            if (step := run["steps"].get(str(count)))
            and step["advice"]
            and (later := run["steps"].get(str(count + 100)))
        ]
        rows += [[count, len(pairs), *(f"{100 * gain:.1f}" for gain in np.mean(pairs, axis=0))]] if pairs else []
    return rows


def _reviews(runs):
    rows = [["Planted errors in the top 30", "Corpus", "Ours", "Baseline", "Ratio"]]
    for part in "planted", "misplaced":
        means = {
            name: np.mean([[run["ours"], run["baseline"]] for run in own], axis=0) for name, own in runs[part].items()
        }
        means |= {"Mean": np.mean(list(means.values()), axis=0)} if means else {}
        rows += [
            [part, name, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}x"]
            for name, (ours, theirs) in means.items()
        ]
    return rows


def _run(part: str, file: Path, seed: int, until_told: bool, result: Path) -> None:
    found = label(file, seed, until_told) if part == "label" else find_planted(file, seed, part == "misplaced")
    result.write_text(json.dumps(found))


def main(corpora: Path, out: Annotated[Path, typer.Option()], seeds: int = 3, stopping_seeds: int = 2) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for file in TUNED_ON.values():
        for _ in shared_featurizer(Settings()).prepare(gold.text for gold in sentences(corpora / file)[:SENTENCES]):
            pass
    joblib.Parallel(-1, batch_size=1, verbose=1)(
        joblib.delayed(_run)(part, corpora / file, seed, seed < stopping_seeds, result)
        for part, count in (("label", seeds), ("planted", seeds), ("misplaced", 1))
        for seed in range(count)
        for corpus, file in TUNED_ON.items()
        if (part == "label" or corpus != "brown") and not (result := out / f"{part}.{corpus}.{seed}.json").exists()
    )
    print(describe(out))


if __name__ == "__main__":
    typer.run(main)
