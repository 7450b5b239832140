"""Statements that run at the same time."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import fails, rows, value

import msq
from segments.folder_store import FolderStore
from segments.store import OutcomeUnknown
from segments.table import leases

DAY_ONE = "__time >= TIMESTAMP '1970-01-01' AND __time < TIMESTAMP '1970-01-02'"
ONE_HOUR = "__time >= TIMESTAMP '1970-01-01 05:00:00' AND __time < TIMESTAMP '1970-01-01 06:00:00'"


def one_row(id, time="1970-01-01 05:30:00", more="7 AS v"):
    return f"SELECT TIMESTAMP '{time}' AS __time, {id} AS id, 1 AS k, {more}"


STATEMENTS = {
    "insert": f"INSERT INTO t {one_row(100)} PARTITIONED BY DAY",
    "insert later": f"""INSERT INTO t {one_row(101, "1971-01-01", "0.5 AS v, 1 AS a")}
        PARTITIONED BY DAY""",
    "insert own rows": "INSERT INTO t SELECT * FROM t WHERE id >= 70 PARTITIONED BY DAY",
    "replace hour": f"REPLACE INTO t OVERWRITE WHERE {ONE_HOUR} {one_row(102)} PARTITIONED BY HOUR",
    "replace all": f"""REPLACE INTO t OVERWRITE ALL {one_row(103, more="TRUE AS v")}
        PARTITIONED BY ALL""",
    "delete": f"DELETE FROM t WHERE k = 1 AND {DAY_ONE}",
    "update": "UPDATE t SET k = k + 10 WHERE id >= 71",
    "merge": f"""MERGE INTO t USING ({one_row(100)}) s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET k = 50
        WHEN NOT MATCHED THEN INSERT (__time, id, k) VALUES (s.__time, s.id, 60)""",
    "compact": "COMPACT TABLE t PARTITIONED BY MONTH",
    "rename": "ALTER TABLE t RENAME COLUMN v TO w",
    "restore": "RESTORE TABLE t TO VERSION 1",
    "drop": "DROP TABLE t",
    "vacuum": "VACUUM t RETAIN 0 HOURS",
}
# The first waits at its commit while the second runs.
MUST_BOTH_SUCCEED = {
    ("insert", "insert"),
    ("insert", "insert later"),
    ("insert", "delete"),
    ("insert", "replace hour"),
    ("compact", "insert"),
    ("compact", "insert later"),
    ("delete", "update"),
    ("replace hour", "update"),
    *((name, "vacuum") for name in STATEMENTS if name != "restore"),
    *(("vacuum", name) for name in STATEMENTS),
}


def contents(db):
    if not rows(db, "SHOW TABLES"):
        return None
    table = db.sql("SELECT * FROM t").to_arrow()
    return sorted(repr(sorted(row.items())) for row in table.to_pylist())


def succeeds(db, sql):
    try:
        db.sql(sql)
    except msq.Error as error:
        assert error.code in ("CommitConflict", "InvalidInput"), error
        return False
    return True


@pytest.mark.parametrize("first", STATEMENTS)
@pytest.mark.usefixtures("events")
def test_each_pair_is_serial_or_a_conflict(db, other, folder, tmp_path, before_commit, first):
    db.sql("DELETE FROM t WHERE id = 30")
    shutil.copytree(folder, tmp_path / "start")

    def start_over():
        shutil.rmtree(folder)
        shutil.copytree(tmp_path / "start", folder)

    def serially(*names):
        start_over()
        return all(succeeds(db, STATEMENTS[name]) for name in names) and [contents(db)]

    for second in STATEMENTS:
        start_over()
        ran = []
        before_commit(lambda second=second, ran=ran: ran.append(other.sql(STATEMENTS[second])))
        both = succeeds(db, STATEMENTS[first])
        assert ran
        assert both or (first, second) not in MUST_BOTH_SUCCEED, second
        result = [contents(db)]
        orders = [(second, first), (first, second)] if both else [(second,)]
        assert any(serially(*order) == result for order in orders), second


def test_racing_writers_lose_no_commit_and_use_a_key_once(db, folder):
    def append(number):
        with msq.connect(folder, ray="off") as own:
            own.sql(f"INSERT INTO t SELECT {number} AS id, 1 AS c{number} PARTITIONED BY ALL")
            own.sql("SET idempotencyKey = 'once'; INSERT INTO t SELECT -1 AS id PARTITIONED BY ALL")

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(append, range(8)))
    assert rows(db, "SELECT id FROM t ORDER BY 1") == [(id,) for id in range(-1, 8)]
    assert [value(db, f"SELECT id FROM t WHERE c{n} = 1") for n in range(8)] == list(range(8))
    assert len(list(folder.rglob("*.seg"))) == 9


def test_a_key_committed_meanwhile_makes_the_statement_do_nothing(db, other, before_commit):
    sql = f"SET idempotencyKey = 'a'; {STATEMENTS['insert']}"
    before_commit(lambda: other.sql(sql))
    report = db.sql(sql).report
    assert (report.rows_written, value(db, "SELECT COUNT(*) FROM t")) == (0, 1)
    assert "'a' was already committed, as version 1" in report.message


@pytest.mark.usefixtures("events")
def test_vacuum_spares_what_a_running_writer_reads(db, other, monkeypatch):
    create = FolderStore.create

    def overtaken(store, path):
        if path.endswith(".seg"):
            monkeypatch.undo()
            other.sql("DROP TABLE t; VACUUM t RETAIN 0 HOURS")
            assert value(other, "SELECT COUNT(*) FROM t FOR VERSION AS OF 1") == 72
        return create(store, path)

    monkeypatch.setattr(FolderStore, "create", overtaken)
    db.sql("INSERT INTO copy SELECT * FROM t PARTITIONED BY ALL")
    assert db.sql("VACUUM t RETAIN 0 HOURS").report.segments_removed == 3


@pytest.mark.usefixtures("events")
def test_a_writer_whose_lease_lapsed_fails_against_the_fence(db, other, before_commit, monkeypatch):
    monkeypatch.setattr(leases, "LAPSE_SECONDS", -1)
    before_commit(lambda: other.sql("VACUUM t"))
    error = fails(db, STATEMENTS["insert"])
    assert error.code == "CommitConflict"
    assert "lease lapsed" in error.message
    assert value(db, "SELECT SUM(v) FROM t") == 72


@pytest.mark.usefixtures("events")
def test_restore_and_vacuum_never_both_have_a_version(db, other, before_commit):
    db.sql("DELETE FROM t WHERE k = 0")
    before_commit(lambda: other.sql("RESTORE TABLE t TO VERSION 1"))
    assert db.sql("VACUUM t RETAIN 0 HOURS").report.segments_removed == 0
    assert value(db, "SELECT SUM(v) FROM t") == 72
    before_commit(lambda: other.sql("VACUUM t RETAIN 0 HOURS"))
    assert "freed by VACUUM" in fails(db, "RESTORE TABLE t TO VERSION 2").message


def lose_replies(monkeypatch, count, lands):
    publish, left = FolderStore.create_if_absent, iter(range(count))

    def unreliable(store, path, content):
        if not path.endswith(".commit") or next(left, None) is None:
            return publish(store, path, content)
        if lands:
            publish(store, path, content)
        raise OutcomeUnknown("StorageError", "The reply was lost.")

    monkeypatch.setattr(FolderStore, "create_if_absent", unreliable)


@pytest.mark.parametrize(("count", "lands"), [(1, True), (1, False), (3, True)])
def test_a_lost_reply_commits_exactly_once(db, monkeypatch, count, lands):
    lose_replies(monkeypatch, count, lands)
    db.sql(STATEMENTS["insert"])
    assert rows(db, "SELECT id FROM t") == [(100,)]


def test_files_are_kept_while_the_outcome_is_unknown(db, folder, monkeypatch):
    lose_replies(monkeypatch, 3, lands=False)
    assert fails(db, STATEMENTS["insert"]).code == "CommitUnknown"
    assert len(list(folder.rglob("*.seg"))) == 1
    db.sql("VACUUM t RETAIN 0 HOURS")
    assert len(list(folder.rglob("*.seg"))) == len(contents(db) or []) == 0


@pytest.mark.usefixtures("events")
@pytest.mark.parametrize("name", ["compact", "delete", "update"])
def test_a_rewrite_does_not_lose_a_column_that_was_restored(db, other, before_commit, name):
    db.sql("ALTER TABLE t DROP COLUMN v")
    before_commit(lambda: other.sql("RESTORE TABLE t TO VERSION 1"))
    assert fails(db, STATEMENTS[name]).code == "CommitConflict"
    assert value(db, "SELECT SUM(v) FROM t") == 72


def test_a_retyped_column_is_a_conflict_for_a_condition_on_it(db, other, before_commit):
    db.sql("INSERT INTO t SELECT 'a' AS s PARTITIONED BY ALL")
    retype = "REPLACE INTO t OVERWRITE ALL SELECT 1 AS s PARTITIONED BY ALL"
    before_commit(lambda: other.sql(retype))
    sql = "INSERT INTO t SELECT __time FROM t WHERE s = 'a' PARTITIONED BY ALL"
    assert fails(db, sql).code == "CommitConflict"


@pytest.mark.usefixtures("events")
def test_a_query_whose_version_is_freed_fails_and_says_why(db, other, monkeypatch):
    open_segment = FolderStore.open

    def overtaken(store, *arguments):
        monkeypatch.undo()
        other.sql("DELETE FROM t WHERE id >= 48; VACUUM t RETAIN 0 HOURS")
        return open_segment(store, *arguments)

    monkeypatch.setattr(FolderStore, "open", overtaken)
    assert "VACUUM freed it" in fails(db, "SELECT SUM(v) FROM t").message
