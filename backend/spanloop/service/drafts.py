"""Folders that are written aside, so that nobody opens half of one."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PREFIX = "unfinished-"


@contextmanager
def draft_in(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent) as folder:
        yield Path(folder)


def move_into_place(model: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # left by a worker that was killed before its commit
    model.rename(folder)


def remove_abandoned(parent: Path) -> None:
    """What a worker that was stopped left under that folder. It holds the annotated texts."""
    for abandoned in list(parent.rglob(f"{PREFIX}*")):
        shutil.rmtree(abandoned, ignore_errors=True)
