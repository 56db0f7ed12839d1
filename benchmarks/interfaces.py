"""Time the commands and the Python calls on a small and a large input. docs/benchmarks.md explains the figures.

python -m benchmarks.interfaces CORPUS
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
import typer

import spanloop
from spanloop.formats import jsonl
from spanloop.formats.documents import read_documents
from spanloop.taggers.features import local_encoder
from spanloop.text.words import split_words


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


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
        time_encoding(spanloop.load(model), [document.text for document in unused][:1000])
        time_learner(documents[small : small + 2 * large])


def time_encoding(model, texts: list[str]) -> None:
    """Against the usual way to run the same encoder: all its layers in float32, a sentence at a time."""
    words = sum(len(split_words(text)) for text in texts)
    local_encoder(model.settings.encoder)
    ours = words / seconds(lambda: model.tag(texts))
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.settings.encoder)
    whole = transformers.AutoModel.from_pretrained(model.settings.encoder)
    with torch.inference_mode():
        usual = words / seconds(
            lambda: [whole(**tokenizer(text, return_tensors="pt", truncation=True)) for text in texts]
        )
    print(f"tag() on unseen text: {ours:.0f} words/s, {ours / usual:.1f}x a float32 pipeline's {usual:.0f}")
    print(f"tag() on cached text: {words / seconds(lambda: model.tag(texts)):.0f} words/s")


def time_learner(documents) -> None:
    labels = sorted({span.label for document in documents for span in document.spans})
    learner = spanloop.Learner([document.text for document in documents], labels)
    list(learner.working_set.grow())
    for key in range(250):
        learner.teach(key, documents[key].spans)
    cold, warm = seconds(learner.refit), 0.0
    for key in range(250, 260):
        learner.teach(key, documents[key].spans)
        warm += seconds(learner.refit) / 10
    list(learner.working_set.grow())
    candidates = len(learner.working_set.members)
    print(f"Learner at 250 sentences: cold fit {cold:.2f} s, refit after one more {warm:.3f} s ({cold / warm:.0f}x)")
    print(f"  a round over {candidates} candidates: {seconds(learner.pick):.2f} s")


if __name__ == "__main__":
    typer.run(main)
