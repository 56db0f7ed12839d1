"""A real Label Studio and a real backend, started once. With --workers, on PostgreSQL and Redis."""

import pytest

from benchmarks.stack import Backend, Site
from spanloop.launch.children import QUICK_IMPORT
from tests.live.harness import Project


@pytest.fixture(scope="session")
def site(request, tmp_path_factory, environment):
    services = request.config.option.workers and tuple(map(request.getfixturevalue, ["postgres", "redis"]))
    # It turns on the action "Rename Labels".
    features = {"EXPERIMENTAL_FEATURES": "1"}
    # A user's own Label Studio has it off, so each set-up tries one way.
    features[f"LABEL_STUDIO_{QUICK_IMPORT}"] = str(bool(services))
    with Site(tmp_path_factory.mktemp("label-studio"), services or None, **features) as running:
        yield running


@pytest.fixture(scope="session")
def backend(site, tmp_path_factory):
    """Its periodic sync is off, so whatever it learns it has learned from hints."""
    with Backend(site, tmp_path_factory.mktemp("backend"), sync_seconds=3600) as running:
        yield running


@pytest.fixture
def project(site, backend):
    return Project(site, backend).connect()
