"""What several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from spanloop.settings import Settings


class FileFormat(StrEnum):
    JSONL = "jsonl"
    CONLL = "conll"
    LINES = "lines"


_FILE_HELP = "JSONL, two-column CoNLL or one text a line; gzipped or not."

File = Annotated[Path, typer.Argument(metavar="FILE", help=_FILE_HELP)]
OptionalFile = Annotated[Path | None, typer.Argument(metavar="[FILE]", help=f"{_FILE_HELP} Else a bundled sample.")]
Format = Annotated[
    FileFormat | None, typer.Option("--format", case_sensitive=False, help="FILE's format, where it cannot be told.")
]
Labels = Annotated[
    str, typer.Option(metavar="A,B", help="The labels. Else those in FILE, or Person, Organization and Location.")
]
Relabel = Annotated[bool, typer.Option("--relabel", help="Leave FILE's spans out, and label its texts afresh.")]
BackendUrl = Annotated[
    str | None, typer.Option(help="The backend's address as Label Studio sees it. At first, http://127.0.0.1:9090.")
]


def split_labels(labels: str) -> list[str]:
    return [label.strip() for label in re.split("[,;，、]", labels) if label.strip()]


def read_settings(**overrides: Any) -> "Settings":
    from spanloop.settings import Settings

    return Settings.read(**overrides)


def say(message: str) -> None:
    typer.echo(message, err=True)
