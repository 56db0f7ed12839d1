import pytest

from spanloop.launch.logins import add_worker_logins, ensure_logins
from spanloop.settings import Settings, read_params


def methods(settings):
    return settings.tagger, settings.forecaster, settings.audit_share


def test_a_preset_gives_way_to_what_is_set_by_name(monkeypatch):
    monkeypatch.setenv("SPANLOOP_PRESET", " Paper")
    assert methods(Settings.read()) == ("crfsuite", "paper", 0)
    monkeypatch.setenv("SPANLOOP_FORECASTER", "EXP3")
    assert methods(Settings.read(tagger="auto")) == ("auto", "exp3", 0)


@pytest.mark.parametrize(
    ("operator", "params", "expected"),
    [
        ({"tagger": "bert"}, '{"preset": "paper"}', ("crfsuite", "paper", 0)),
        ({}, '{"preset": "paper", "Tagger": "auto"}', ("auto", "paper", 0)),
        ({"preset": "paper"}, '{"preset": "default"}', ("auto", "ewaf", 0.1)),
        ({"preset": "paper", "tagger": "bert"}, '{"batch": 5}', ("bert", "paper", 0)),
    ],
)
def test_a_projects_params_win(operator, params, expected):
    assert methods(Settings(**operator).for_project(read_params(params))) == expected


def test_a_child_process_gets_the_same_settings(monkeypatch):
    settings = Settings(preset="paper", tagger="auto", budget=9)
    for name, value in settings.as_environment().items():
        monkeypatch.setenv(name, value)
    assert Settings.read().model_dump() == settings.model_dump()


def test_the_logins_of_composes_workers_are_made_once(spanloop, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANLOOP_ENV_FILE", str(file := tmp_path / "logins.env"))
    spanloop("logins", file, "--workers")
    first, logins = Settings.read(), ensure_logins(file)
    add_worker_logins(file)
    assert Settings.read() == first and first.credentials
    assert f":{logins['POSTGRES_PASSWORD']}@postgres/" in first.database_url.get_secret_value()
    assert first.redis_url.get_secret_value() == f"redis://:{logins['QUEUE_PASSWORD']}@redis"
