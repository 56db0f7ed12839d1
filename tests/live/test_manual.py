"""The manual's examples, as they are written, on a project of a real backend."""

from pathlib import Path

from typer.testing import CliRunner

from spanloop.cli.main import app
from tests.corpus import sentences, write_jsonl
from tests.manual import PAGES, blocks, commands

# Other tests start the servers, and run extending.md with its plug-in and its short simulation.
ELSEWHERE = "start", "serve", "worker", "simulate"


def test_the_commands_run(backend, project, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    project.teach(20)
    number, ran = str(project.project_id), set()
    write_jsonl(Path("labelled.jsonl"), sentences(20))
    Path("texts.txt").write_text("Alice flew to Oslo yesterday.")
    Path("export.json").write_bytes(project.studio.http.get(f"/api/projects/{number}/export").content)
    lines = [line for page in PAGES if page.name != "extending.md" for line in commands(page)]
    for line in lines:
        if line[0] in ELSEWHERE or "http://backend.internal:9090" in line:
            continue
        arguments = line[: line.index(">")] if ">" in line else line + ["--project", number] * (line[0] == "export")
        arguments = [number if word == "1" else word for word in arguments]
        environment = {"MODEL_DIR": "restored"} if line[0] == "restore" else backend.settings.as_environment()
        done = CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)
        assert done.exit_code == 0, (line, done.output)
        assert line[0] != "tag" or '"start": 14, "end": 18, "label": "LOC"' in done.stdout
        ran.add(line[0])
    assert ran >= {"connect", "export", "tag", "review", "convert", "passages", "backup", "restore"}

    [script] = blocks("README.md", "python")
    exec(script, {})
    assert "label='LOC'" in capsys.readouterr().out
