import json
import subprocess
import sys

import pytest

from spanloop.formats import jsonl
from spanloop.formats.lines import Document
from tests.corpus import sentences

RECORDS = [
    {"text": "😀 Alice flew to Oslo yesterday.", "id": 7},
    {"text": ""},
    {"text": "Vlorp Quux sued Blee Holdings in Zanthor."},
    {"text": "😀 Alice flew to Oslo yesterday!"},
    {"text": "It rained last spring, so we left the map indoors."},
]


def records_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, spanloop):
    folder = tmp_path_factory.mktemp("cli")
    lines = [jsonl.dump(Document(example.text), example.spans) for example in sentences(40)]
    (folder / "train.jsonl").write_text("\n".join([*lines, '{"text": "Alice in Oslo"}']), encoding="utf-8")
    (folder / "new.jsonl").write_text("\n".join(map(json.dumps, RECORDS)))
    done = spanloop("train", folder / "train.jsonl", "--out", folder / "model")
    assert done.stdout == "" and "from 40 texts" in done.stderr and "left out" in done.stderr
    return folder


def test_tag_keeps_the_order_and_other_fields(spanloop, folder):
    # The model names its own encoder.
    tagged = records_of(spanloop("tag", folder / "model", folder / "new.jsonl", env={"SPANLOOP_ENCODER": "other"}))
    assert [record["text"] for record in tagged] == [record["text"] for record in RECORDS]
    spans = [{"start": 2, "end": 7, "label": "PER"}, {"start": 16, "end": 20, "label": "LOC"}]
    assert tagged[:2] == [RECORDS[0] | {"spans": spans}, {"text": "", "spans": []}]


@pytest.mark.parametrize("strategy", ["mix", "mnlp"])
def test_rank_puts_the_doubtful_text_first(spanloop, folder, strategy):
    ranked = records_of(spanloop("rank", folder / "model", folder / "new.jsonl", "--strategy", strategy))
    order, scores = [record["index"] for record in ranked], [record["score"] for record in ranked]
    assert sorted(order) == [0, 1, 2, 3, 4] and (order[0], order[-1]) == (2, 1)
    assert scores == sorted(scores, reverse=True)
    assert all(record["text"] == RECORDS[record["index"]]["text"] and "spans" in record for record in ranked)
    assert strategy != "mix" or order[-2] in (0, 3)  # the near-copy


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        ("tag {0}/model {0}/missing.txt", {}, "Cannot read"),
        ("tag {0} {0}/new.jsonl", {}, "not a model"),
        ("rank {0}/model {0}/new.jsonl --strategy best", {}, "mix, mnlp"),
        ("train {0}/new.jsonl --out {0}/x", {}, "no spans"),
        ("train {0}/train.jsonl --out {0}/x --tagger best", {}, "neural-crf"),
        ("start {0}/train.jsonl --labels PER,ORG", {}, "'LOC'"),
        ("serve --tagger missing:Tagger", {}, "PYTHONPATH"),
        ("serve --tagger json:dumps", {}, "subclass of spanloop.Tagger"),
        ("serve --strategy math:pi", {}, "not a strategy"),
        ("serve --preset best", {}, "'default' or 'paper'"),
        ("rank {0}/model {0}/new.jsonl --strategy operator:is_", {}, "1 value(s) for 4 candidates"),
        ("simulate {0}/new.jsonl", {}, "no spans"),
        ("simulate {0}/train.jsonl --strategy mix@best", {}, "no forecaster 'best'"),
        ("serve --host 0.0.0.0", {}, "BASIC_AUTH_USER"),
        ("serve", {"BASIC_AUTH_USER": "u"}, "Set both"),
        ("serve", {"SPANLOOP_BATCH": "many"}, "SPANLOOP_BATCH"),
        ("status", {"LABEL_STUDIO_API_KEY": "Token hunter2"}, "LABEL_STUDIO_API_KEY"),
        ("status", {"LABEL_STUDIO_HOST": "localhost:8080"}, "LABEL_STUDIO_URL"),
        ("status", {}, "holds no project"),
        ("connect --project 1", {}, "LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY"),
    ],
)
def test_a_failure_names_its_cause(spanloop, folder, arguments, env, message):
    done = spanloop(*(argument.format(folder) for argument in arguments.split()), env=env, status=1)
    assert message in done.stderr and "hunter2" not in done.stderr and done.stdout == ""


@pytest.mark.parametrize(
    ("modules", "slow"),
    [
        ("cli.main server.serve launch.start service.embedded", "torch"),
        ("cli.main service.status_text service.export service.backups service.connection", "numba"),
    ],
)
def test_slow_libraries_are_imported_only_where_they_are_used(modules, slow):
    script = (
        f"import sys, {', '.join(f'spanloop.{name}' for name in modules.split())}; sys.exit({slow!r} in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
