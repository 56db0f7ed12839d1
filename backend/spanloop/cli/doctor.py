"""`spanloop doctor`."""

import json
from typing import Annotated

import typer

from spanloop.cli.options import BackendUrl, OptionalProject, read_settings
from spanloop.errors import SpanloopError


def doctor(
    project: OptionalProject = None,
    backend_url: BackendUrl = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each check.")] = False,
) -> None:
    """Check each link between Label Studio and the backend, and name the fixes. It changes nothing."""
    from spanloop.service.doctor import examine

    failed = []
    for check in examine(read_settings(), project, backend_url):
        name = check.name if check.project is None else f"project {check.project}: {check.name}"
        text = f"FAIL  {name}\n      {' '.join(check.fix.split())}" if check.fix else f"ok    {name}"
        typer.echo(json.dumps(check._asdict() | {"ok": not check.fix}) if as_json else text)
        failed += [name] if check.fix else []
    if failed:
        raise SpanloopError(f"These checks failed: {'; '.join(failed)}.")
