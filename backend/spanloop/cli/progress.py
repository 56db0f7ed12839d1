"""Progress, on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from spanloop.cli.options import say
from spanloop.text.chunks import Progress, chunks

if TYPE_CHECKING:
    from spanloop.formats.lines import Document

_LOG_SECONDS = 30


@contextmanager
def progress(hidden: bool = False) -> Iterator[Progress]:
    """Off a terminal, it writes a line now and then."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn
    from rich.progress import Progress as Bars

    console, logged = Console(stderr=True), time.monotonic()
    columns = *Bars.get_default_columns(), MofNCompleteColumn()
    off = hidden or not console.is_terminal
    with Bars(*columns, console=console, disable=off, transient=True, redirect_stdout=False) as bars:
        tasks = {}

        def show(activity: str, done: int, total: int | None) -> None:
            nonlocal logged
            if activity not in tasks:
                tasks[activity] = bars.add_task(activity, total=total)
            bars.update(tasks[activity], completed=done)
            if not console.is_terminal and time.monotonic() > logged + _LOG_SECONDS:
                logged = time.monotonic()
                say(f"{activity}: {done:,}" + (f" of {total:,}" if total else ""))

        yield show


def chunks_with_progress(
    documents: Iterable[Document], activity: str, total: int | None = None
) -> Iterator[list[Document]]:
    done = 0
    # A bar would garble results that go to the same terminal.
    with progress(hidden=total is None and sys.stdout.isatty()) as show:
        show(activity, done, total)
        for chunk in chunks(documents, lambda document: len(document.text)):
            yield chunk
            done += len(chunk)
            show(activity, done, total)
