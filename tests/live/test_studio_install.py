import subprocess

import pytest

from spanloop.errors import SpanloopError
from spanloop.launch.studio_install import RELEASE, studio_python


def test_once_installed_it_needs_no_index(tmp_path, monkeypatch):
    python = studio_python()
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path))
    assert studio_python() == python
    asking = "from importlib.metadata import version; print(version('label-studio'))"
    assert subprocess.check_output([python, "-c", asking], text=True).strip() == RELEASE


def test_a_failed_install_names_the_next_step_and_is_not_taken_for_a_whole_one(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "empty"))
    for _ in range(2):
        with pytest.raises(SpanloopError, match=r"(?s)could not be installed.*label-studio.*UV_DEFAULT_INDEX"):
            studio_python()
