"""`spanloop status`."""

from typing import Annotated

import typer

from spanloop.cli.options import OptionalProject, print_lines, read_settings


def status(
    project: OptionalProject = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each project.")] = False,
) -> None:
    """Show a project's progress, how good its model is, and whether to stop."""
    from spanloop.formats.jsonl import one_line
    from spanloop.service.status import status_of
    from spanloop.service.status_text import describe
    from spanloop.service.store import Store

    store = Store(read_settings())
    statuses = [status_of(store, stored) for stored in store.named(project)]
    if as_json:
        print_lines(one_line(found.model_dump(mode="json")) for found in statuses)
    else:
        typer.echo("\n\n".join(map(describe, statuses)))
