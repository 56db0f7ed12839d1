"""Progress, on standard error."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from spanloop.cli.options import say

if TYPE_CHECKING:
    from spanloop.formats.lines import Document
    from spanloop.text.spans import Example

Item = TypeVar("Item", "Document", "Example")

_LOG_SECONDS = 30


@contextmanager
def progress(hidden: bool = False) -> Iterator[Callable[[str, int, int | None], None]]:
    """Gives a function of an activity, the steps done and the steps in all. Off a terminal, a line now and then."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console, logged = Console(stderr=True), time.monotonic()
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    off = hidden or not console.is_terminal
    with Progress(*columns, console=console, disable=off, transient=True, redirect_stdout=False) as bars:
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


def chunks_with_progress(documents: Iterable[Item], activity: str, total: int | None = None) -> Iterator[list[Item]]:
    from spanloop.taggers.features import chunks

    done = 0
    # A bar would garble results that go to the same terminal.
    with progress(hidden=total is None and sys.stdout.isatty()) as show:
        show(activity, done, total)
        for chunk in chunks(documents, lambda document: len(document.text)):
            yield chunk
            done += len(chunk)
            show(activity, done, total)
