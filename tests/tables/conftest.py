import pytest

import msq
from segments.folder_store import FolderStore


@pytest.fixture
def folder(tmp_path):
    """The warehouse of the `db` fixture."""
    return tmp_path / "warehouse"


@pytest.fixture
def other(folder):
    """A second connection to it."""
    with msq.connect(folder, ray="off") as connection:
        yield connection


@pytest.fixture
def events(db):
    """Table `t`: a row for each hour of three days, with `id` from 0, `k` = id % 4 and `v` = 1."""
    db.sql(
        """INSERT INTO t
        SELECT MILLIS_TO_TIMESTAMP(n * 3600000) AS __time, n AS id, n % 4 AS k, 1 AS v
        FROM generate_series(0, 71) AS numbers(n) PARTITIONED BY DAY CLUSTERED BY k"""
    )


@pytest.fixture
def before_commit(monkeypatch):
    """Arrange for an action to run once, just before the next commit takes its number."""
    publish, pending = FolderStore.create_if_absent, []

    def delayed(store, path, content):
        if path.endswith(".commit") and pending:
            pending.pop()()
        return publish(store, path, content)

    monkeypatch.setattr(FolderStore, "create_if_absent", delayed)
    return pending.append
