import os
import subprocess
import sys

import pytest
from hypothesis import settings as hypothesis_settings

from benchmarks.services import Postgres, Redis, find_program
from spanloop.settings import Settings
from spanloop.taggers.neural_crf import NeuralCRF
from tests.corpus import LABELS, SMALL_ENCODER, sentences

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--workers", action="store_true", help="run the live tests on PostgreSQL, Redis and RQ workers")
    parser.addoption("--faults", type=int, default=0, help="how many random faults to inject, beyond one of each kind")
    parser.addoption("--fault-seed", type=int, default=0)


def pytest_collection_modifyitems(config, items):
    if not config.option.workers:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("workers")])
        items[:] = [item for item in items if not item.get_closest_marker("workers")]


def service(kind, program):
    if not find_program(program):
        pytest.skip(f"{program} is not installed")
    with kind() as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    yield from service(Postgres, "initdb")


@pytest.fixture(scope="session")
def redis():
    yield from service(Redis, "redis-server")


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """No test sees the developer's own settings or data."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("SPANLOOP_", "LABEL_STUDIO_", "BASIC_AUTH_", "LOG_LEVEL")):
                patch.delenv(name)
        patch.setenv("MODEL_DIR", str(tmp_path_factory.mktemp("model-dir")))
        patch.setenv("SPANLOOP_ENCODER", SMALL_ENCODER)
        yield


@pytest.fixture(scope="session")
def tagger(environment):
    trained = NeuralCRF(Settings())
    trained.fit(sentences(40), LABELS)
    return trained


@pytest.fixture(scope="session")
def shallow_encoder(tmp_path_factory):
    """The small encoder's first two layers, which are fine-tuned in a third of the time."""
    import transformers

    folder = tmp_path_factory.mktemp("shallow-encoder")
    transformers.AutoModel.from_pretrained(SMALL_ENCODER, num_hidden_layers=2).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(SMALL_ENCODER).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def spanloop():
    """Runs the command in a process of its own."""

    def run(*arguments, env=None, status=0):
        command = [sys.executable, "-m", "spanloop.cli.main", *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, encoding="utf-8", timeout=300)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
