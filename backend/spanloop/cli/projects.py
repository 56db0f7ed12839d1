"""Commands about a project in Label Studio."""

from typing import Annotated

import typer

from spanloop.cli.options import (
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
    from spanloop.service.store import Store
    from spanloop.studio.client import Studio

    store = Store(read_settings())
    connect(*ensure_companion(store, Studio(store.settings), store.named_one(project), count, say))


def disconnect(project: ProjectNumber) -> None:
    """Remove the backend and restore the project's settings. Annotations are not touched."""
    from spanloop.service import connection
    from spanloop.service.store import Store
    from spanloop.studio.client import Studio

    settings = read_settings()
    connection.disconnect(Store(settings), Studio(settings), project)
    typer.echo(f"Project {project} is disconnected.")
