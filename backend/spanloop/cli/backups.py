"""Commands that save and bring back all that Spanloop has stored."""

from pathlib import Path
from typing import Annotated

import typer

from spanloop.cli.options import read_settings


def backup(folder: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)]) -> None:
    """Copy the database and the served models to a new folder. The backend may be running."""
    from spanloop.service.backups import back_up
    from spanloop.service.store import Store

    (store := Store(read_settings())).named(None)
    typer.echo(f"{back_up(store, folder.resolve())} project(s) are in {folder}. It holds their texts.")


def restore(folder: Annotated[Path, typer.Argument(metavar="DIR", exists=True, file_okay=False)]) -> None:
    """Fill an empty MODEL_DIR and database from a backup. Start the backend afterwards."""
    from spanloop.service.backups import restore as bring_back

    settings = read_settings()
    typer.echo(f"{bring_back(settings, folder)} project(s) are restored to {settings.model_dir}.")
