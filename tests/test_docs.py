import json
import re
from pathlib import Path

import pytest

import spanloop as package
from spanloop.settings import Settings, variable
from tests.corpus import doc_example, sentences, write_jsonl

DOCS = Path(__file__).parents[1] / "docs"


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(doc_example("commands.md"), {})
    assert (tmp_path / "places").is_dir()


def test_the_fragment_example_runs():
    names = {}
    exec(doc_example("passages.md"), names)
    assert names["end"] - names["start"] < 40
    assert names["learner"].tag(names["texts"][1:]) == [[package.Span(49, 53, "Place")]]


def test_the_plug_in_example_runs(spanloop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(doc_example("extending.md"), encoding="utf-8")
    write_jsonl(tmp_path / "labelled.jsonl", sentences(100))
    [commands] = re.findall(r"```sh\n(.*?)```", (DOCS / "extending.md").read_text(encoding="utf-8"), re.DOTALL)
    commands = [line.split()[1:] for line in commands.splitlines() if line.startswith("spanloop")]
    _, ranked, simulated = (spanloop(*command, env={"PYTHONPATH": "."}).stdout for command in commands)
    rows = [json.loads(line) for line in ranked.splitlines()]
    assert rows[0]["picked_by"] == "mine:most_spans" and len(rows[0]["spans"]) == 3 and rows[-1]["spans"] == []
    assert "mix+mine:most_spans" in simulated

    # A model's folder does not choose what is imported.
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(package.SpanloopError, match="If you trust that code"):
        package.load("model")
    assert package.load("model", Settings(tagger="mine:Lexicon")).tag(["to Oslo"]) == [[package.Span(3, 7, "LOC")]]


def test_every_setting_is_documented():
    page = (DOCS / "settings.md").read_text(encoding="utf-8")
    assert [name for name in Settings.model_fields if f"`{variable(name)}`" not in page] == []
