"""Time the commands and the Python calls on a small and a large input. docs/benchmarks.md explains the figures.

python -m benchmarks.interfaces CORPUS
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

import spanloop
from benchmarks.meters import seconds
from spanloop.formats import jsonl
from spanloop.formats.documents import read_documents
from spanloop.taggers.features import local_encoder
from spanloop.text.words import split_words


def main(corpus: Path, small: int = 50, large: int = 2000) -> None:
    documents = list({document.text: document for document in read_documents(corpus)}.values())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["MODEL_DIR"] = str(folder / "data")

        def command(*arguments: object) -> float:
            line = [sys.executable, "-m", "spanloop.cli.main", *map(str, arguments)]
            return seconds(lambda: subprocess.run(line, check=True, capture_output=True))

        print(f"spanloop --help: {command('--help'):.2f} s")
        model, unused = folder / "model", iter(documents)
        for size in small, large:
            for file in "train", "new":
                lines = (jsonl.dump(document := next(unused), document.spans) + "\n" for _ in range(size))
                (folder / file).write_text("".join(lines), encoding="utf-8")
            train, tag = ("train", folder / "train", "--out", model), ("tag", model, folder / "new")
            print(f"{size} sentences, unseen then cached:")
            print(f"  train {command(*train):.1f} s, {command(*train):.1f} s")
            print(f"  tag {command(*tag):.1f} s, {command(*tag):.1f} s")
            print(f"  rank, cached {command('rank', *tag[1:]):.1f} s")
        time_tagging(spanloop.load(model), [document.text for document in unused][:1000])


def time_tagging(model, texts: list[str]) -> None:
    words = sum(len(split_words(text)) for text in texts)
    local_encoder(model.settings.encoder)
    for kind in "unseen", "cached":
        print(f"tag() on {kind} text: {words / seconds(lambda: model.tag(texts)):.0f} words/s")


if __name__ == "__main__":
    typer.run(main)
