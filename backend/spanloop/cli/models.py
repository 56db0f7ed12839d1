"""Commands that take a project's model elsewhere, or its data away."""

from pathlib import Path
from typing import Annotated

import typer

from spanloop.cli.options import OnlyProject, ProjectNumber, read_settings, say
from spanloop.cli.progress import progress
from spanloop.errors import SpanloopError


def export(
    project: OnlyProject = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Else a folder named after the model's version.")
    ] = None,
) -> None:
    """Save the project's model with a model card, and print the folder."""
    from spanloop.service.export import export as write
    from spanloop.service.store import Store

    store = Store(read_settings())
    typer.echo(write(store, store.named_one(project), out))


def prelabel(
    project: OnlyProject = None,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Also the tasks that an older model pre-labelled.")
    ] = False,
) -> None:
    """Add a prediction to each task that has no annotation. Run again, it resumes."""
    from spanloop.service.bulk import BulkRun
    from spanloop.service.fleet.bulk import run_on_workers
    from spanloop.service.store import Store
    from spanloop.studio.client import Studio

    store = Store(read_settings())
    bulk = BulkRun(store, Studio(store.settings), store.named_one(project), refresh)
    remaining, tally = bulk.remaining(), bulk.tally
    say(f"{remaining:,} tasks remain.")
    with bulk.begin(), progress() as show:
        show("Pre-labelling", 0, remaining)
        for _ in run_on_workers(store, bulk) if store.settings.redis_url else bulk.run_here():
            show("Pre-labelling", tally.written + tally.problems.total(), remaining)
    typer.echo(f"Pre-labelled {tally.written:,} tasks, under the model version {bulk.version}.")
    if tally.problems:
        raise SpanloopError(
            "\n".join(f"{count:,} task(s) left out: {why}" for why, count in tally.problems.most_common(5))
        )


def forget(project: ProjectNumber) -> None:
    """Delete Spanloop's data and models of a deleted or disconnected project. Label Studio is not touched."""
    from spanloop.service import removal
    from spanloop.service.store import Store

    store = Store(read_settings())
    removal.forget(store, store.named_one(project))
    typer.echo(f"Project {project} is forgotten.")
