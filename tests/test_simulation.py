import dataclasses
import json
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

from spanloop import Settings, Span, SpanloopError
from spanloop.formats.documents import read_documents
from spanloop.formats.lines import Document
from spanloop.simulation import experiment
from spanloop.simulation.corpus import Protocol, filter_tokens, labelled, split
from spanloop.simulation.replay import Point, Run, replay
from spanloop.simulation.results import Curve, Results, half_width
from spanloop.text.metrics import token_f1
from tests.corpus import LABELS, sentences, shared_data, write_jsonl

DOCUMENTS = [Document(example.text, example.spans) for example in sentences(150)]
CORPUS = list(labelled(DOCUMENTS))


@given(st.lists(st.tuples(st.sampled_from("OAB"), st.sampled_from("OAC")), min_size=1))
def test_token_f1_is_scikit_learns(pairs):
    truth, predicted = zip(*pairs, strict=True)
    assert token_f1(truth, predicted) == pytest.approx(f1_score(truth, predicted, average="weighted", zero_division=0))


def test_intervals_are_students():
    values = np.array([0.3, 0.5, 0.45, 0.6])
    assert values.mean() + half_width(values) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval().high)


@pytest.mark.parametrize(
    ("rows", "pos", "text", "spans"),
    [
        (
            "Atlanta's/NOUN ,/. 4th/ADJ &/CONJ bon/X two/NUM jury/NOUN room/NOUN ./.",
            True,
            "Atlanta's two jury room",
            [(0, 9, "NOUN"), (10, 13, "NUM"), (14, 18, "NOUN"), (19, 23, "NOUN")],
        ),
        (
            "Em/O 5/T de/T maio/T de/T 1999/T ,/O São/L Paulo/L -LRB-/O 2000/T R$/O",
            False,
            "Em de maio de São Paulo",
            [(3, 13, "T"), (14, 23, "L")],
        ),
        ("1/O ./O", False, "", []),
    ],
)
def test_the_papers_token_filter(tmp_path, rows, pos, text, spans):
    (tmp_path / "a.conll").write_text(rows.replace(" ", "\n").replace("/", "\t"), encoding="utf-8")
    [gold] = labelled(read_documents(tmp_path / "a.conll"))
    found = filter_tokens(gold, pos)
    assert (found.text, list(found.spans)) == (text, [Span(*span) for span in spans])
    assert [text[start:end] for start, end in found.tokens] == text.split()


@pytest.mark.parametrize(
    ("preset", "keep", "filtered"), [("paper", False, True), ("paper", True, False), ("default", False, False)]
)
def test_only_the_paper_filters_tokens(preset, keep, filtered):
    plan = experiment.plan(DOCUMENTS, ["mix"], Settings(preset=preset), Protocol(50, 20, 10), keep)
    assert all(gold.text[-1].isalpha() == filtered for gold in plan.splits[0].test)


def test_runs_share_a_test_set_that_no_pool_holds():
    first, second = (
        [{gold.text for gold in part} for part in one]
        for one in split(CORPUS * 3, Protocol(50, 40, 10, runs=2), seed=0)
    )
    assert first[1] == second[1] and first[0] != second[0]
    assert (len(first[0]), len(first[1])) == (55, 40) and not first[1] & (first[0] | second[0])


@given(st.integers(7, 150), st.integers(1, 300), st.integers(1, 300), st.integers(1, 300))
def test_what_is_said_to_fit_does(count, pool, test, budget):
    asked = Protocol(pool, test, budget, runs=1)
    try:
        [found] = split(CORPUS[:count], asked, 0)
    except SpanloopError as error:
        asked = dataclasses.replace(
            asked, **{name: int(size) for name, size in re.findall(r"--(\w+) (\d+)", str(error))}
        )
        [found] = split(CORPUS[:count], asked, 0)
    assert (len(found.pool), len(found.test)) == (5 + asked.pool, asked.test) and 0 < asked.budget <= asked.pool


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    ("pool", "batch", "texts"), [(60, 10, [5, 15, 25, 28]), (23, 10, [5, 15, 25, 28]), (60, 1, range(5, 29))]
)
def test_a_run_spends_exactly_its_budget(live, pool, batch, texts):
    protocol = Protocol(pool, 30, 23, runs=1, live=live)
    [one] = split(CORPUS, protocol, 0)
    points = replay(one, LABELS, Settings(batch=batch), protocol, 0).points
    assert [point.texts for point in points] == list(texts)
    assert points[0].edits == sum(len(gold.spans) for gold in one.pool[:5]) < points[-1].edits
    assert points[0].span_f1 < points[-1].span_f1 > 0.9
    assert pool != 23 or points[-1].words == sum(len(gold.tokens) for gold in one.pool)


def test_leads_and_catching_up():
    def curve(experts, words, scores):
        points = [Point(10 * step, words * step, 0, score, 0) for step, score in enumerate(scores)]
        return Curve([Run(points, [dict.fromkeys(experts, 1)] * len(points))])

    curves = {
        "random": curve(["random"], 100, [0.0, 0.1, 0.2, 0.3]),
        "long": curve(["long"], 300, [0.0, 0.2, 0.4, 0.6]),
        "mix": curve(["long", "random"], 100, [0.0, 0.1, 0.395, 0.6]),
        "poor": curve(["long", "random"], 100, [0.0, 0.2, 0.4, 0.5]),
    }
    results = Results(curves, curves["random"], "span_f1")
    # Long texts win by the text and lose by the word.
    assert [*results.lead("long", "texts"), *results.lead("long", "words")] == pytest.approx([0.15, -0.05])
    assert (results.catches_up("mix"), results.catches_up("poor")) == (20, None)


@pytest.mark.long
def test_the_command(spanloop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = write_jsonl(tmp_path / "corpus.jsonl", DOCUMENTS)
    assert (
        "This would fit: --pool 49 --test 96 --budget 49"
        in spanloop("simulate", file, "--preset", "paper", status=1).stderr
    )

    command = "simulate", file, "--preset", "paper", "--pool", 60, "--test", 40, "--budget", 20, "--runs", 2
    figures = json.loads(spanloop(*command, "--json").stdout)
    assert list(tmp_path.iterdir()) == [file] and list(figures["curves"]) == ["mix", "random"]
    mix, random = figures["curves"].values()
    assert [list(point) for point in mix] == [["texts", "words", "edits", "span_f1", "token_f1"]] * 3
    assert mix[0] == random[0] and mix[1] != random[1] and figures["supervised"]["texts"] == 65
    assert all(
        len(weights) == 6 and math.isclose(sum(weights.values()), 1, abs_tol=1e-4)
        for weights in figures["weights"]["mix"]
    )

    # Neither the other strategies nor the number of processes changes a curve.
    done = spanloop(*command, "--strategy", "margin", "--strategy", "mix", env={"LOKY_MAX_CPU_COUNT": "1"})
    assert json.loads((tmp_path / "simulation/results.json").read_text())["curves"]["mix"] == mix
    assert (
        re.search(rf"mix +\| +25 \|.*{100 * mix[-1]['token_f1']:.2f} ± ", done.stdout) and "supervised" in done.stdout
    )
    assert all(
        (tmp_path / "simulation" / name).read_bytes().startswith(b"\x89PNG") for name in ("curves.png", "weights.png")
    )


@pytest.mark.long
def test_one_run_of_the_papers_protocol_lands_near_its_figures(spanloop):
    corpus = shared_data("corpora/paramopama-harem.conll.gz")
    figures = json.loads(
        spanloop("simulate", corpus, "--preset", "paper", "--strategy", "mix", "--runs", 1, "--json").stdout
    )
    assert figures["curves"]["mix"][-1]["token_f1"] == pytest.approx(0.9068, abs=0.015)
    assert figures["supervised"]["token_f1"] == pytest.approx(0.9146, abs=0.015)
