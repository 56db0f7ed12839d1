"""A slow fit, in a process of its own.

Fine-tuning takes minutes, and CRFsuite holds the GIL and can crash. The worker goes on syncing and serving meanwhile.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import joblib
from pydantic import BaseModel

from spanloop.errors import SpanloopError
from spanloop.learning.contest import contest
from spanloop.service.drafts import PREFIX, move_into_place
from spanloop.settings import Settings
from spanloop.taggers import catalog
from spanloop.text.spans import Example

VERDICT = "verdict.json"
_PROGRESS = "progress.txt"
_NICENESS = 10  # whoever is annotating comes first


class Job(BaseModel):
    examples: list[Example]
    labels: list[str]
    picked: list[str] | None = None  # given for a contest, whose folder has a verdict, and a model only if that won
    unlabelled: list[str] = []
    terms: dict[str, list[str]] | str | None = None


class FitProcess:
    def __init__(self, settings: Settings, job: Job, parent: Path) -> None:
        """It works in a new folder under `parent`, and ends if the worker does."""
        parent.mkdir(parents=True, exist_ok=True)
        self._folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
        (self._folder / "job.json").write_bytes(
            job.model_copy(update={"terms": settings.terms}).model_dump_json().encode()
        )
        # Nobody waits for a contest, so it leaves the loop half of the cores.
        threads = {} if job.picked is None else {"OMP_NUM_THREADS": str(max(1, joblib.cpu_count(True) // 2))}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, self._folder],
            stdin=subprocess.PIPE,
            env=os.environ | settings.as_environment() | threads,
        )

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def progress(self) -> float | None:
        """From 0 to 1, if the tagger tells."""
        with suppress(OSError, ValueError):
            return float((self._folder / _PROGRESS).read_bytes())
        return None

    def deliver(self, folder: Path) -> None:
        """Move the finished model there, or raise why there is none."""
        status, reason = self._process.wait(), self._folder / "error.txt"
        if reason.exists():
            raise SpanloopError(reason.read_text(encoding="utf-8"))
        if status:
            raise SpanloopError(f"Its process ended with status {status}; the backend's log has any details.")
        move_into_place(self._folder / "model", folder)

    def close(self) -> None:
        with self._process:
            self._process.kill()
        shutil.rmtree(self._folder, ignore_errors=True)


def end_with_parent() -> None:
    """It holds our standard input open."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _work(job: Job, out: Path) -> None:
    settings = Settings.read(terms=job.terms)

    def show(done: int, total: int) -> None:
        (out.parent / _PROGRESS).write_text(f"{done / total:.2f}", encoding="utf-8")

    if job.picked is None:
        tagger = catalog.make_tagger(settings)
        tagger.on_progress = show
        tagger.learn(job.examples, job.labels)
        catalog.save(tagger, out)
        return
    verdict, winner = contest(job.examples, job.labels, settings, job.unlabelled, job.picked)
    out.mkdir()
    (out / VERDICT).write_text(json.dumps(verdict._asdict()), encoding="utf-8")
    if winner:
        catalog.save(winner, out)


def main(folder: Path) -> None:
    os.nice(_NICENESS)
    end_with_parent()
    try:
        _work(Job.model_validate_json((folder / "job.json").read_bytes()), folder / "model")
    except SpanloopError as error:
        (folder / "error.txt").write_text(str(error), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
