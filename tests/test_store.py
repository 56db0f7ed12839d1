import json
import shutil
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from spanloop import load
from spanloop.errors import SpanloopError, Unavailable
from spanloop.learning.working_set import WorkingSet
from spanloop.service import history
from spanloop.service.backups import back_up, restore
from spanloop.service.history import StoredPool
from spanloop.service.leases import SWEEP, Leases, count_workers
from spanloop.service.removal import remove_old_models
from spanloop.service.status import status_of
from spanloop.service.store import Store
from spanloop.service.tables import Prelabel, Table, Task
from spanloop.settings import Settings

# A backup of each released format, with what that release said of it. Never change or remove one.
STORED = Path(__file__).parent / "stored"
FORMATS = sorted(STORED.glob("format-*"))


@pytest.fixture
def store(tmp_path, database_url):
    return Store(Settings(model_dir=tmp_path / "data", database_url=database_url))


def rows_of(store):
    with store.engine.connect() as db:
        return {
            name: repr(db.execute(table.select().order_by(*table.primary_key)).all())
            for name, table in Table.metadata.tables.items()
        }


def test_the_migrations_make_the_tables_that_the_code_expects(store):
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Table.metadata) == []


def test_a_newer_database_is_refused(store):
    with store.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(SpanloopError, match="newer release"):
        Store(store.settings)


def test_a_newer_folder_is_refused(store):
    (store.folder / "format.json").write_text('{"format": 2}')
    with pytest.raises(SpanloopError, match=r"has format 2.*Upgrade"):
        Store(store.settings)


@pytest.mark.parametrize("backup", FORMATS, ids=lambda folder: folder.name)
def test_what_each_release_stored_opens_whole(store, backup):
    assert restore(store.settings, backup) == 1
    expected, project = json.loads((backup / "expected.json").read_bytes()), store.find(1)
    status = status_of(store, project).model_dump(mode="json")
    assert status["experts"] == pytest.approx(expected["status"].pop("experts"))
    assert {name: status[name] for name in expected["status"]} == expected["status"]
    [spans] = load(store.served_model(project)).tag([expected["text"]])
    assert [[span.start, span.end, span.label] for span in spans] == expected["spans"]


def test_a_status_is_of_one_moment(store, monkeypatch):
    restore(store.settings, FORMATS[-1])
    before, picks = status_of(store, store.find(1)), history.picks

    def after_a_deletion(*arguments):
        with store.begin() as db:
            db.query(Task).delete()
        return picks(*arguments)

    monkeypatch.setattr(history, "picks", after_a_deletion)
    assert status_of(store, store.find(1)) == before


def test_a_backup_holds_every_row_and_new_rows_follow_on(store, tmp_path):
    restore(store.settings, FORMATS[-1])
    (studio := store.settings.folder("label-studio")).joinpath("logins.env").write_text("A=b")
    shutil.copy(FORMATS[-1] / "state/spanloop.sqlite3", studio / "label_studio.sqlite3")
    assert back_up(store, tmp_path / "backup") == 1
    with pytest.raises(SpanloopError, match="not empty"):
        back_up(store, tmp_path / "backup")
    with pytest.raises(SpanloopError, match="overwrites nothing"):
        restore(store.settings, tmp_path / "backup")
    with pytest.raises(SpanloopError, match="not a backup"):
        restore(store.settings, studio)

    restore(other := Settings(model_dir=tmp_path / "other"), tmp_path / "backup")
    assert rows_of(Store(other)) == rows_of(store) and "Oslo" in rows_of(store)["tasks"]
    assert {file.name for file in other.folder("label-studio").iterdir()} >= {"logins.env", "label_studio.sqlite3"}
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0
    with store.begin() as db:
        old = db.query(Prelabel).order_by(Prelabel.id.desc()).first()
        db.add(new := Prelabel(**{one.name: getattr(old, one.name) for one in list(Prelabel.__table__.c)[1:]}))
    assert new.id == old.id + 1 and store.add(2, 100, "").id == 2


def test_a_folder_moves_from_sqlite_to_postgresql_and_is_not_opened_without_it(tmp_path, postgres):
    restore(alone := Settings(model_dir=tmp_path), FORMATS[-1])
    before = rows_of(old := Store(alone))
    old.engine.dispose()
    Store(busy := Settings(model_dir=tmp_path / "busy", database_url=postgres.new_database())).add(1, 1, "")
    with pytest.raises(SpanloopError, match="hold projects"):
        Store(Settings(model_dir=tmp_path, database_url=busy.database_url))
    assert rows_of(Store(Settings(model_dir=tmp_path, database_url=postgres.new_database()))) == before
    with pytest.raises(SpanloopError, match="Set SPANLOOP_DATABASE_URL"):
        Store(alone)


def test_a_recreated_project_inherits_nothing(store):
    old, new = store.add(1, 100, ""), store.add(1, 200, "")
    assert old.id != new.id == store.find(1).id and old.model_version != new.model_version
    assert store.add(1, 100, "").id == old.id


def test_any_text_is_stored(store):
    text, same = "a\0b\r\n😀", {"position": 0, "in_pool": True, "updated_at": 1, "text_hash": "", "origins": []}
    key = {"project_id": store.add(1, 100, "").id, "id": 2**40}
    with store.begin() as db:
        db.add(Task(**key, **same, text=text, contents=[text]))
    with store.begin() as db:
        assert (db.get(Task, key).text, db.get(Task, key).contents) == (text, [text])


def test_data_is_private(store):
    assert store.folder.stat().st_mode & 0o077 == 0


def test_a_project_has_one_worker_and_one_that_lost_it_commits_nothing(tmp_path, postgres, monkeypatch):
    monkeypatch.setattr("spanloop.service.leases._BALANCE_SECONDS", 0)
    settings = Settings(model_dir=tmp_path, database_url=postgres.new_database())
    store, fenced, projects = Store(settings), Store(settings), [1, 2, 3, 4]
    first, second = Leases(fenced), Leases(Store(settings))
    first.renew()
    assert first.balance(projects, []) == {SWEEP, *projects}
    second.renew()
    assert second.balance(projects, []) == set() and count_workers(store) == 2
    assert first.balance(projects, resting=[2, 3, 4]) == {SWEEP, 1, 4}
    assert second.balance(projects, []) == {2, 3}

    with store.engine.connect() as db:
        db.exec_driver_sql(f"SELECT pg_terminate_backend({first._session.info.backend_pid}, 5000)")
    with pytest.raises(Unavailable):
        fenced.add(1, 100, "")
    assert first.lost and not store.projects() and second.balance(projects, []) == {SWEEP, *projects}


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"database_url": "mysql://a:secret@b/c"}, "SPANLOOP_DATABASE_URL: must be like"),
        ({"database_url": "postgresql://a:p@secret@127.0.0.1/c"}, "write @ as %40"),
        ({"database_url": "postgresql://a:secret@127.0.0.1:1/c"}, "PostgreSQL failed"),
        ({"redis_url": "redis://:secret@127.0.0.1"}, "set SPANLOOP_DATABASE_URL as well"),
        ({"disk_budget": "4"}, "as in 4GB"),
    ],
)
def test_a_bad_setting_is_named_without_its_password(tmp_path, given, named):
    with pytest.raises(SpanloopError, match=named) as refusal:
        Store(Settings.read(model_dir=tmp_path, **given))
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(("megabytes", "kept"), [(1, [3, 4, 5]), (3, [4, 5]), (6, [5])])
def test_old_models_stay_within_a_projects_share_of_the_budget(tmp_path, megabytes, kept):
    store = Store(Settings(model_dir=tmp_path, disk_budget="100MB"))
    project, _ = store.add(1, 100, ""), store.add(2, 100, "")
    for number in range(1, 6):
        (folder := store.model_folder(project, number)).mkdir(parents=True)
        (folder / "weights").write_bytes(bytes(megabytes * 10**6))
    remove_old_models(store, project, served=5)
    assert sorted(int(one.name) for one in folder.parent.iterdir()) == kept


def test_every_stored_task_becomes_a_candidate_in_time(store):
    restore(store.settings, FORMATS[-1])
    pool, seen = StoredPool(store, store.find(1).id), set()
    working_set = WorkingSet(pool, lambda texts: iter(()), 40, lambda key: True)
    for _ in range(30):
        list(working_set.grow())
        assert len(working_set.members) < 12
        seen |= working_set.members.keys()
        working_set.rotate()
    assert seen == pool.texts(range(100)).keys() and len(seen) == 28


def test_a_postgresql_that_is_read_only_is_named(postgres, tmp_path):
    url = f"{postgres.new_database()}?options=-cdefault_transaction_read_only%3Don"
    with pytest.raises(SpanloopError, match=r"read-only.*SPANLOOP_DATABASE_URL"):
        Store(Settings(model_dir=tmp_path, database_url=url))
