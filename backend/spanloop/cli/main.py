"""The `spanloop` command."""

import gc
import os
import sys
from typing import Any

import typer

from spanloop.cli import backups, doctor, files, models, projects, review, servers, simulate, status
from spanloop.errors import SpanloopError

# Pretty exceptions can show local variables, and so tokens.
_STYLE: dict[str, Any] = {"add_completion": False, "pretty_exceptions_enable": False, "rich_markup_mode": None}

app = typer.Typer(help="Active learning for text spans in Label Studio.", no_args_is_help=True, **_STYLE)
for command in (
    servers.start,
    servers.serve,
    servers.worker,
    projects.create,
    projects.connect,
    projects.passages,
    projects.disconnect,
    status.status,
    doctor.doctor,
    review.review,
    models.prelabel,
    models.export,
    models.forget,
    backups.backup,
    backups.restore,
    files.train,
    files.tag,
    files.rank,
    files.convert,
    simulate.simulate,
):
    app.command()(command)
app.command(hidden=True)(servers.logins)


def main() -> None:
    _run(app, "spanloop")


def serve_model(model_class: type) -> None:
    """`spanloop serve` around model.py's class, with this process's arguments."""
    alone = typer.Typer(**_STYLE)
    alone.command()(servers.serve)
    _run(alone, "_wsgi.py", model_class)


def _run(commands: typer.Typer, name: str, model_class: type | None = None) -> None:
    os.umask(0o077)  # texts may be confidential
    # Most objects are the libraries', and stay. Collecting as often as usual slows their import by a fifth.
    gc.set_threshold(20_000)
    try:
        commands(prog_name=name, obj=model_class)
    except (SpanloopError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)


if __name__ == "__main__":
    main()
