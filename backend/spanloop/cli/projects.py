"""Commands about a project in Label Studio."""

import dataclasses
import json
from typing import TYPE_CHECKING, Annotated

import typer

from spanloop.cli.options import (
    PROJECT_HELP,
    BackendUrl,
    Labels,
    OptionalFile,
    ProjectNumber,
    Relabel,
    read_settings,
    say,
    split_labels,
)
from spanloop.cli.reading import reads_files
from spanloop.formats.options import ReadOptions

if TYPE_CHECKING:
    from spanloop.service.status import Status


@reads_files
def create(
    file: OptionalFile = None,
    labels: Labels = "",
    relabel: Relabel = False,
    backend_url: BackendUrl = None,
    *,
    reading: ReadOptions,
) -> None:
    """Make and connect a project on FILE in your Label Studio. Safe to repeat."""
    from spanloop.launch.new_project import ProjectPlan, ensure_project
    from spanloop.studio.client import Studio

    plan = ProjectPlan.read(file, reading, split_labels(labels), relabel)
    connect(ensure_project(Studio(read_settings()), plan, say), backend_url)


def connect(project: ProjectNumber, backend_url: BackendUrl = None) -> None:
    """Let the running backend pre-label and order a project. Safe to repeat."""
    from spanloop.service import connection
    from spanloop.service.store import Store
    from spanloop.studio.client import Studio

    settings = read_settings()
    studio = Studio(settings)
    if notice := connection.connect(Store(settings), studio, project, backend_url):
        say(notice)
    typer.echo(f"Project {project} is connected: {studio.url}/projects/{project}/data")


def passages(
    project: ProjectNumber,
    count: Annotated[int, typer.Option(min=1, max=10**6, metavar="N", help="How many passages to choose from.")] = 5000,
) -> None:
    """Label the most useful passages of a project's long texts, in a companion project. Safe to repeat."""
    from spanloop.launch.companion import ensure_companion
    from spanloop.service.status import find_projects
    from spanloop.service.store import Store
    from spanloop.studio.client import Studio

    store = Store(read_settings())
    connect(*ensure_companion(store, Studio(store.settings), find_projects(store, project)[0], count, say))


def disconnect(project: ProjectNumber) -> None:
    """Remove the backend and restore the project's settings. Annotations are not touched."""
    from spanloop.service import connection
    from spanloop.service.store import Store
    from spanloop.studio.client import Studio

    settings = read_settings()
    connection.disconnect(Store(settings), Studio(settings), project)
    typer.echo(f"Project {project} is disconnected.")


def status(
    project: Annotated[
        int | None, typer.Option(min=0, max=10**18, metavar="N", help=f"{PROJECT_HELP} Else all.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each project.")] = False,
) -> None:
    """Show a project's progress, model and experts."""
    from spanloop.service.status import find_projects, status_of
    from spanloop.service.store import Store

    store = Store(read_settings())
    statuses = [status_of(store, stored) for stored in find_projects(store, project)]
    if as_json:
        typer.echo("\n".join(json.dumps(dataclasses.asdict(found)) for found in statuses))
    else:
        typer.echo("\n\n".join(map(_describe, statuses)))


def _describe(found: "Status") -> str:
    model = f"trained on {found.trained_on:,} tasks" if found.model_folder else "waiting for the first annotation"
    weights = ", ".join(f"{name} {weight:.0%}" for name, weight in found.experts.items())
    times = ", ".join(f"{seconds:.2f} s for each {name}" for name, seconds in (found.seconds or {}).items())
    more = [f"Time:     {times}"] * bool(times)
    more += [f"Tuning:   the last fine-tuned model {found.fine_tuning}"] * bool(found.fine_tuning)
    more += [f"Problem:  {problem}" for problem in found.problems]
    return (
        f"Project {found.project}: {found.phase}\n"
        f"Labelled: {found.labelled:,} of {found.tasks:,} ({found.skipped:,} skipped, {len(found.queue)} queued)\n"
        f"Edits:    {found.edits:,} spans added to or removed from pre-labels\n"
        f"Model:    {found.model_version} ({found.tagger}), {model}\n"
        f"Experts:  {weights} ({found.forecaster}, {found.rounds} rounds rewarded)"
    ) + "".join(f"\n{line}" for line in more)
