import json
import re
from itertools import takewhile

import pytest
import typer

import spanloop as package
from spanloop.cli.main import app
from spanloop.settings import Settings, read_params, variable
from tests.corpus import sentences, write_jsonl
from tests.manual import PAGES, ROOT, blocks, commands


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/commands.md", "python")[0], {})
    assert (tmp_path / "places").is_dir()


def test_the_fragment_example_runs():
    names = {}
    exec(blocks("docs/projects.md", "python")[0], names)
    assert names["end"] - names["start"] < 40
    assert names["learner"].tag(names["texts"][1:]) == [[package.Span(49, 53, "Place")]]


def test_the_plug_in_example_runs(spanloop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(blocks("docs/extending.md", "python")[0], encoding="utf-8")
    write_jsonl(tmp_path / "labelled.jsonl", sentences(100))
    lines = commands("docs/extending.md")
    _, ranked, simulated = (spanloop(*command, env={"PYTHONPATH": "."}).stdout for command in lines)
    rows = [json.loads(line) for line in ranked.splitlines()]
    assert rows[0]["picked_by"] == "mine:most_spans" and len(rows[0]["spans"]) == 3 and rows[-1]["spans"] == []
    assert "mix+mine:most_spans" in simulated

    # A model's folder does not choose what is imported.
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(package.SpanloopError, match="If you trust that code"):
        package.load("model")
    assert package.load("model", Settings(tagger="mine:Lexicon")).tag(["to Oslo"]) == [[package.Span(3, 7, "LOC")]]


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert [name for name in Settings.model_fields if f"`{variable(name)}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_names_exists(page, tmp_path, monkeypatch):
    """The live tests run these commands, but for the servers and the simulations that take minutes."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "DIR").mkdir()
    text, known = page.read_text(encoding="utf-8"), typer.main.get_command(app).commands
    for name, *arguments in commands(page):
        known[name].make_context(name, list(takewhile(">".__ne__, arguments)))
    for name, options in re.findall(r"`spanloop (\w+)([^`]*)`", text):
        offered = {flag for option in known[name].params for flag in option.opts} if name != "COMMAND" else {"--help"}
        assert set(re.findall(r"--[\w-]+", options)) <= offered, name
    assert set(re.findall(r"SPANLOOP_[A-Z_]+", text)) <= {"SPANLOOP_ENV_FILE", *map(variable, Settings.model_fields)}
    for extra_params in blocks(page, "json"):
        assert Settings().for_project(read_params(extra_params)) != Settings()
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (file or page.name)
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], target


def test_every_command_is_documented():
    page, known = (ROOT / "docs/commands.md").read_text(encoding="utf-8"), typer.main.get_command(app).commands
    assert [name for name, command in known.items() if not (command.hidden or f"`{name}" in page)] == []
