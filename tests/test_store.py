import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from spanloop.errors import SpanloopError
from spanloop.service.store import Store
from spanloop.service.tables import Table
from spanloop.settings import Settings


@pytest.fixture
def store(tmp_path):
    return Store(Settings(model_dir=tmp_path))


def test_the_migrations_make_the_tables_that_the_code_expects(store):
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Table.metadata) == []


def test_a_newer_database_is_refused(store):
    with store.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(SpanloopError, match="newer release"):
        Store(store.settings)


def test_a_recreated_project_inherits_nothing(store):
    old, new = store.add(1, 100, ""), store.add(1, 200, "")
    assert old.id != new.id == store.find(1).id and old.model_version != new.model_version
    assert store.add(1, 100, "").id == old.id


def test_data_is_private(store):
    assert store.folder.stat().st_mode & 0o077 == 0
