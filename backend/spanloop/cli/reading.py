"""The options of every command that reads a file."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from spanloop.formats.options import FileFormat, ReadOptions

_OPTIONS: dict[str, Any] = {
    "format": Annotated[
        FileFormat | None, typer.Option(case_sensitive=False, help="FILE's format, where it cannot be told.")
    ],
    "text_column": Annotated[
        str | None,
        typer.Option(metavar="C", help="The field or column of the texts or tokens: a name, or a number from 1."),
    ],
    "tag_column": Annotated[str | None, typer.Option(metavar="C", help="The column of a CoNLL file's tags.")],
    "config": Annotated[
        Path | None,
        typer.Option(metavar="XML", exists=True, dir_okay=False, help="The labeling config of an export's project."),
    ],
    "texts": Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="The files that an export gives by address."),
    ],
    "encoding": Annotated[
        str, typer.Option(metavar="E", show_default=False, help="Such as cp1252 or utf-16. Else UTF-8.")
    ],
    "replace_bad_bytes": Annotated[
        bool, typer.Option("--replace-bad-bytes", help="Read each damaged character as U+FFFD.")
    ],
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Offer those options, and hand them to the command as its keyword argument `reading`."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        reading = ReadOptions(**{name: arguments.pop(name) for name in _OPTIONS})
        command(**arguments, reading=reading)

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "reading"]
    added = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=getattr(ReadOptions, name), annotation=annotation
        )
        for name, annotation in _OPTIONS.items()
    ]
    vars(with_options)["__signature__"] = inspect.Signature([*own, *added])
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
    return with_options
