"""Label Studio and the backend as child processes on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from spanloop.errors import SpanloopError
from spanloop.launch.studio_install import studio_python
from spanloop.settings import Settings

_START_SECONDS = 600
# Collecting less often takes a sixth off its first start.
_STUDIO_MAIN = "import gc; gc.set_threshold(50_000); from label_studio.server import main; main()"
# Without it, each request of `prelabel` has Label Studio count the whole project again.
QUICK_IMPORT = "fflag_fix_back_4620_memory_efficient_predictions_import_08012025_short"
_STUDIO_ENVIRONMENT = {
    "DISABLE_SIGNUP_WITHOUT_LINK": "true",
    # Nothing is reported to anyone.
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    # It needs both off to call a backend on this machine.
    "ML_BLOCK_LOCAL_IP": "false",
    "SSRF_PROTECTION_ENABLED": "false",
    QUICK_IMPORT: "true",
    # It also reads these without the prefix, and shells often have them set for other reasons.
    "DEBUG": "false",
    "LOG_LEVEL": "WARNING",
}


@dataclass(frozen=True)
class Child:
    name: str
    url: str
    process: subprocess.Popen[bytes]
    log: Path | None

    def check(self) -> None:
        if (status := self.process.poll()) is not None:
            raise SpanloopError(f"{self.name} ended with status {status}. See {self.log or 'its output above'}.")

    def wait_until_up(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        with httpx.Client(trust_env=False) as http:
            while time.monotonic() < deadline:
                self.check()
                with suppress(httpx.TransportError):
                    if http.get(f"{self.url}/health").is_success:
                        return
                time.sleep(0.1)
        raise SpanloopError(f"{self.name} did not answer in {_START_SECONDS} s. See {self.log or 'its output above'}.")


def free_port(preferred: int = 0) -> int:
    """That port if it is free, else any."""
    with suppress(OSError), socket.create_server(("127.0.0.1", preferred)) as probe:
        return probe.getsockname()[1]
    return free_port()


@contextmanager
def run_child(
    name: str, command: Sequence[str], port: int, environment: Mapping[str, str], log: Path | None = None
) -> Iterator[Child]:
    """Run a command until the block ends. Without a log, it writes to our standard error."""
    with log.open("ab") if log else open(2, "wb", closefd=False) as output:
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield Child(name, f"http://127.0.0.1:{port}", process, log)
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()


def run_studio(
    folder: Path, port: int, logins: Mapping[str, str], python: str | None = None
) -> AbstractContextManager[Child]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LABEL_STUDIO_")}
    chosen = _STUDIO_ENVIRONMENT | {"BASE_DATA_DIR": str(folder), "HOST": f"http://127.0.0.1:{port}"}
    environment |= {f"LABEL_STUDIO_{name}": value for name, value in chosen.items()} | dict(logins)
    # The login goes by the environment: other users of the machine can read a command line.
    command = [python or str(studio_python()), "-P", "-c", _STUDIO_MAIN, "start", "--no-browser"]
    command += ["--internal-host", "127.0.0.1", "--port", str(port), "--enable-legacy-api-token"]
    return run_child("Label Studio", command, port, environment, folder / "label-studio.log")


def run_backend(settings: Settings, port: int, log: Path | None = None) -> AbstractContextManager[Child]:
    command = [sys.executable, "-P", "-m", "spanloop.cli.main", "serve", "--port", str(port)]
    return run_child("The backend", command, port, os.environ | settings.as_environment(), log)
