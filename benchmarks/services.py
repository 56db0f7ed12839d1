"""Real PostgreSQL and Redis servers on loopback, for the benchmarks and the tests."""

import os
import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import redis

from spanloop.launch.children import free_port

PASSWORD = "service-password"


def find_program(name: str) -> str | None:
    """Debian keeps PostgreSQL's off the PATH."""
    return shutil.which(name) or next(map(str, sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))[::-1]), None)


def kill_family(pid: int) -> None:
    """kill -9, of a process and all its descendants."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        root.suspend()
        for process in *root.children(recursive=True), root:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class _Service:
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None

    def __init__(self) -> None:
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="spanloop-service-"))
        if self.user:
            shutil.chown(self.folder, self.user)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_) -> None:
        self.kill()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        deadline, self._process = time.monotonic() + 60, None
        while not (self._process and self._answers()):
            if time.monotonic() > deadline:
                raise TimeoutError((self.folder / "log").read_text()[-2000:])
            # It refuses to start until the last one's processes are gone.
            if not self._process or self._process.poll() is not None:
                self._process = self._spawn(*self._command())
            time.sleep(0.1)

    def kill(self) -> None:
        kill_family(self._process.pid)
        self._process.wait()

    def _spawn(self, name: str, *arguments: str) -> subprocess.Popen:
        with (self.folder / "log").open("a") as log:
            command = [find_program(name) or name, *arguments]
            return subprocess.Popen(command, cwd=self.folder, user=self.user, stdout=log, stderr=log)


class Postgres(_Service):
    def __init__(self) -> None:
        super().__init__()
        self._spawn("initdb", "data", "--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync").wait()

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := 'db' + secrets.token_hex(4))}")
        return self.url(name)

    def _command(self) -> list[str]:
        return ["postgres", "-D", "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", ""]

    def _answers(self) -> bool:
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True
        return False


class Redis(_Service):
    """It saves nothing, so a restart loses all."""

    _databases = 0

    def new_database(self) -> str:
        self._databases += 1
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}/{self._databases}"

    def _command(self) -> list[str]:
        options = {"port": self.port, "bind": "127.0.0.1", "save": "", "databases": 200, "requirepass": PASSWORD}
        return ["redis-server", *(part for name, value in options.items() for part in (f"--{name}", str(value)))]

    def _answers(self) -> bool:
        with suppress(redis.RedisError):
            return redis.Redis("127.0.0.1", self.port, password=PASSWORD).ping()
        return False
