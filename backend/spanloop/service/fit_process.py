"""A slow fit, in a process of its own.

Fine-tuning takes minutes, and CRFsuite holds the GIL and can crash. The worker goes on syncing and serving meanwhile.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from spanloop.errors import SpanloopError
from spanloop.settings import Settings
from spanloop.taggers import catalog
from spanloop.text.spans import Example

_JOB = TypeAdapter(tuple[list[Example], list[str]])
_PREFIX = "unfinished-"
_NICENESS = 10  # whoever is annotating comes first


class FitProcess:
    def __init__(self, settings: Settings, examples: Sequence[Example], labels: Sequence[str], parent: Path) -> None:
        """It works in a new folder under `parent`, and ends if the worker does."""
        parent.mkdir(exist_ok=True)
        for abandoned in parent.glob(f"{_PREFIX}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        self._folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        (self._folder / "job.json").write_bytes(_JOB.dump_json((list(examples), list(labels))))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, self._folder],
            stdin=subprocess.PIPE,
            env=os.environ | settings.as_environment(),
        )

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def deliver(self, folder: Path) -> None:
        """Move the finished model there, or raise why there is none."""
        status, reason = self._process.wait(), self._folder / "error.txt"
        if reason.exists():
            raise SpanloopError(reason.read_text(encoding="utf-8"))
        if status:
            raise SpanloopError(f"Its process ended with status {status}; the backend's log has any details.")
        shutil.rmtree(folder, ignore_errors=True)
        (self._folder / "model").rename(folder)

    def close(self) -> None:
        with self._process:
            self._process.kill()
        shutil.rmtree(self._folder, ignore_errors=True)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(folder: Path) -> None:
    os.nice(_NICENESS)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        tagger = catalog.make_tagger(Settings.read())
        tagger.fit(*_JOB.validate_json((folder / "job.json").read_bytes()))
        catalog.save(tagger, folder / "model")
    except SpanloopError as error:
        (folder / "error.txt").write_text(str(error), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
