"""Commands that work on files, with no Label Studio."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from spanloop.cli.options import File, Format, read_settings, say
from spanloop.errors import SpanloopError

if TYPE_CHECKING:
    from spanloop.formats.lines import Document
    from spanloop.text.spans import Example

ModelFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A saved model.")]
Encoder = Annotated[str | None, typer.Option(help="A Hugging Face name or folder. Else SPANLOOP_ENCODER.")]
Item = TypeVar("Item", "Document", "Example")


def train(
    file: File,
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Where to save the model.")],
    tagger: Annotated[str, typer.Option(help="neural-crf, which is also what auto chooses.")] = "auto",
    encoder: Encoder = None,
    file_format: Format = None,
) -> None:
    """Fit a model on the labelled texts of FILE, and save it."""
    from spanloop.formats.documents import read_documents
    from spanloop.taggers import catalog
    from spanloop.taggers.features import shared_featurizer
    from spanloop.text.spans import Example, count_overlaps

    documents = list(read_documents(file, file_format))
    examples = [Example(document.text, document.spans) for document in documents if document.spans is not None]
    labels = sorted({span.label for example in examples for span in example.spans})
    if not labels:
        raise SpanloopError(
            f'{file} has no spans to learn from. Give CoNLL, or JSONL with a "spans" list on each line.'
        )
    if len(examples) < len(documents):
        say(f'{len(documents) - len(examples):,} texts have no "spans" field, so they are left out as unlabelled.')
    if overlaps := sum(count_overlaps(example.spans) for example in examples):
        say(f"{overlaps:,} spans overlap another. Of each such group, the longest is learned.")
    featurizer = shared_featurizer(read_settings(encoder=encoder))
    model = catalog.make_tagger(tagger, featurizer)
    out.mkdir(parents=True, exist_ok=True)  # to fail before the work, not after it
    for chunk in _chunks_with_progress(examples, "Encoding", len(examples)):
        featurizer.features([example.text for example in chunk])
    say(f"Fitting {len(examples):,} texts.")
    model.fit(examples, labels)
    catalog.save(model, out)
    say(f"Learned {', '.join(labels)} from {len(examples):,} texts. The model is in {out}.")


def tag(folder: ModelFolder, file: File, file_format: Format = None) -> None:
    """Print FILE's texts with predicted spans, as JSONL."""
    from spanloop.formats import jsonl
    from spanloop.formats.documents import read_documents
    from spanloop.taggers import catalog

    model = catalog.load(folder)
    for chunk in _chunks_with_progress(read_documents(file, file_format), "Tagging"):
        _print(map(jsonl.dump, chunk, model.tag(document.text for document in chunk)))


def rank(
    folder: ModelFolder,
    file: File,
    strategy: Annotated[str, typer.Option(help="mix, mnlp, mnlp-density, coverage, egal, variety or random.")] = "mix",
    file_format: Format = None,
) -> None:
    """Like `tag`, with scores, the most useful to label first."""
    import numpy as np

    from spanloop.formats import jsonl
    from spanloop.formats.documents import read_documents
    from spanloop.learning import ranking
    from spanloop.strategies import find_experts
    from spanloop.taggers import catalog
    from spanloop.taggers.features import shared_featurizer

    settings, experts = read_settings(), find_experts(strategy)
    model, documents = catalog.load(folder, settings), list(read_documents(file, file_format))
    featurizer, rng = shared_featurizer(settings, model.encoder), np.random.default_rng(settings.seed)
    texts = (
        document.text for chunk in _chunks_with_progress(documents, "Scoring", len(documents)) for document in chunk
    )
    _print(
        jsonl.dump(documents[row.index], row.spans, index=row.index, score=row.score, picked_by=row.picked_by)
        for row in ranking.rank(texts, model, featurizer, experts, rng)
    )


def _chunks_with_progress(documents: Iterable[Item], activity: str, total: int | None = None) -> Iterator[list[Item]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from spanloop.taggers.features import chunks

    console = Console(stderr=True)
    # A bar would garble results that go to the same terminal.
    hidden = not console.is_terminal or (total is None and sys.stdout.isatty())
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, disable=hidden, transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task(activity, total=total)
        for chunk in chunks(documents, lambda document: len(document.text)):
            yield chunk
            progress.advance(bar, len(chunk))


def _print(lines: Iterable[str]) -> None:
    sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)
    sys.stdout.flush()
