"""Time and memory for a document and for a file, at the usual size and at ten times it. See docs/figures.md.

python -m benchmarks.sizes CORPUS
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path

import typer

from spanloop.formats import writers
from spanloop.formats.documents import read_documents
from spanloop.formats.lines import Document
from spanloop.text.spans import Span


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes of one command."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "spanloop.cli.main", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    # Its own high-water mark: that of getrusage starts at ours.
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max([peak, *(int(line.split()[1]) for line in status.splitlines() if line.startswith("VmHWM"))])
        time.sleep(0.02)
    assert process.returncode == 0, command
    return time.perf_counter() - began, peak / 1000


def report(name: str, usual: tuple[float, float], tenfold: tuple[float, float]) -> None:
    cells = [f"{seconds:.1f} s, {megabytes:,.0f} MB" for seconds, megabytes in (usual, tenfold)]
    print(f"| {name} | {' | '.join(cells)} | {tenfold[0] / usual[0]:.1f}x, {tenfold[1] / usual[1]:.1f}x |", flush=True)


def joined(sentences: Iterator[Document], characters: int) -> Document:
    text, spans = "", []
    while len(text) < characters:
        sentence = next(sentences)
        spans += [Span(span.start + len(text), span.end + len(text), span.label) for span in sentence.spans]
        text += sentence.text + "\n"
    return Document(text, tuple(spans))


def write(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def write_csv(path: Path, documents: Iterable[Document]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(document.text for document in documents)])
    return path


def main(corpus: Path, sentences: int = 10_000, characters: int = 100_000) -> None:
    documents = list(read_documents(corpus))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["MODEL_DIR"] = str(folder / "data")
        files = {
            "CoNLL": lambda some: write(folder / "a.conll", writers.ConllWriter(lossy=True)(some)),
            "JSONL": lambda some: write(folder / "a.jsonl", writers.to_jsonl(some)),
            "Label Studio JSON": lambda some: write(folder / "a.json", writers.to_label_studio(some)),
            "CSV": lambda some: write_csv(folder / "a.csv", some),
        }
        for kind, save in files.items():
            counts = sentences, 10 * sentences
            runs = (measure("convert", save(islice(cycle(documents), count)), "--to", "jsonl") for count in counts)
            report(f"`convert`, {kind} of {sentences:,} sentences", *runs)

        unused, model = cycle(documents), folder / "model"
        long = [
            write(folder / f"{size}.jsonl", writers.to_jsonl([joined(unused, size)]))
            for size in (characters, 10 * characters)
        ]
        measure("train", write(folder / "train.jsonl", writers.to_jsonl(documents[-250:])), "--out", model)
        report(f"`tag`, one new text of {characters:,} characters", *(measure("tag", model, file) for file in long))
        report("`train` on that text, once it is encoded", *(measure("train", file, "--out", model) for file in long))


if __name__ == "__main__":
    typer.run(main)
