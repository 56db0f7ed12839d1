"""A real Label Studio and a real backend, started once."""

import os
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from spanloop.launch.children import free_port, run_studio
from spanloop.launch.logins import ensure_logins
from spanloop.settings import Settings
from spanloop.studio.client import Studio
from tests.live.harness import Backend, Project


@dataclass
class Site:
    url: str
    token: str
    api: Studio
    login: tuple[str, str]
    folder: Path


@pytest.fixture(scope="session")
def site(tmp_path_factory, environment):
    folder = tmp_path_factory.mktemp("label-studio")
    logins = ensure_logins(folder / "logins.env")
    token = logins["LABEL_STUDIO_API_KEY"]
    # It turns on the action "Rename Labels".
    with mock.patch.dict(os.environ, EXPERIMENTAL_FEATURES="1"), run_studio(folder, free_port(), logins) as child:
        child.wait_until_up()
        api = Studio(Settings(label_studio_url=child.url, label_studio_api_key=token))
        yield Site(child.url, token, api, (logins["LABEL_STUDIO_USERNAME"], logins["LABEL_STUDIO_PASSWORD"]), folder)


@pytest.fixture(scope="session")
def backend(site, tmp_path_factory):
    """Its periodic sync is off, so whatever it learns it has learned from hints."""
    with Backend(site, tmp_path_factory.mktemp("backend"), sync_seconds=3600) as running:
        yield running


@pytest.fixture
def project(site, backend):
    return Project(site, backend).connect()
