"""Label Studio in an environment of its own, since it pins older RQ, Redis and NumPy releases than ours."""

import subprocess
import sys
from pathlib import Path

import platformdirs
from filelock import FileLock

from spanloop.errors import SpanloopError

RELEASE = "1.23.2"
_PYTHON = "3.14"  # its pyarrow has no build for a later one; uv finds or fetches this
# The first of its own pins fails to import on Python 3.14, and the second needs a NumPy that has no build for it.
_OVERRIDES = "django-environ>=0.14,<0.15", "opencv-python-headless>=4.13,<5"


def studio_python() -> Path:
    """The interpreter that has it. The first call installs it."""
    cache = platformdirs.user_cache_path("spanloop", ensure_exists=True)
    folder = cache / f"label-studio-{RELEASE}-python-{_PYTHON}"
    python, complete = folder / "bin/python", folder / "complete"
    with FileLock(cache / "install.lock"):
        # The link is broken once the Python that made it is removed.
        if not (complete.exists() and python.exists()):
            _uv(cache, "venv", "--clear", "--python", _PYTHON, folder)
            (overrides := folder / "overrides.txt").write_text("\n".join(_OVERRIDES))
            _uv(folder, "pip", "install", "--python", python, "--overrides", overrides.name, f"label-studio=={RELEASE}")
            complete.touch()
    return python


def _uv(folder: Path, *arguments: str | Path) -> None:
    """Run in that folder, so that the settings of the user's own project do not apply."""
    command = [sys.executable, "-P", "-m", "uv", "--quiet", "--system-certs", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SpanloopError(
            f"Label Studio could not be installed:\n{done.stderr.strip()}\n"
            f"The first start needs Python {_PYTHON}, and PyPI or a mirror of it in UV_DEFAULT_INDEX. "
            "Check those, and start again."
        )
