"""`spanloop review`."""

from pathlib import Path
from typing import Annotated

import typer

from spanloop.cli.options import PROJECT_HELP, Encoder, print_lines, read_settings, say
from spanloop.cli.progress import progress
from spanloop.cli.reading import reads_files
from spanloop.errors import SpanloopError
from spanloop.formats.options import ReadOptions


@reads_files
def review(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Labelled texts, in any format.")] = None,
    project: Annotated[
        int | None,
        typer.Option(
            min=0, max=10**18, metavar="N", help=f"{PROJECT_HELP} With a FILE that was exported from it, for the links."
        ),
    ] = None,
    encoder: Encoder = None,
    *,
    reading: ReadOptions,
) -> None:
    """Print the texts whose labels are likely to be wrong, as JSONL, worst first."""
    if file is None and project is None:
        raise SpanloopError("Give a FILE, or --project N.")
    settings = read_settings(encoder=encoder)
    with progress() as show:
        if file:
            from spanloop.formats.documents import read_documents
            from spanloop.quality.review_lines import review_documents

            lines = list(review_documents(list(read_documents(file, reading)), project, settings, say, show))
        else:
            from spanloop.service.assessing import review_project
            from spanloop.service.store import Store

            store = Store(settings)
            lines = list(review_project(store, store.named_one(project), show))
    print_lines(lines)
    say(f"{len(lines):,} texts to check, the likeliest errors first.")
