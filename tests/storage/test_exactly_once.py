"""Statements that are killed, raced and executed again, in a folder and in S3."""

import itertools
import json
import os
import signal
import subprocess
import sys

import pytest
import storage_support
from storage_support import EVENTS, execute, files_in, request_for
from support import rows, value

import msq
from ingest.destinations import Folder, Prefix
from segments.store import Store
from segments.table.log import TableLog
from segments.table.transaction import new_segments

UPDATE = "UPDATE t SET v = v + 1 WHERE k = 1 AND id < 24"
BAD_ROW = """TABLE(EXTERN('{"type":"inline","data":"1\\nx"}', '{"type":"csv","columns":["id"]}'))
    EXTEND (id BIGINT)"""
STATEMENTS = {
    "insert": f"INSERT INTO t SELECT id FROM {BAD_ROW} PARTITIONED BY ALL",
    "update": UPDATE,
    "delete": "DELETE FROM t WHERE k = 1",
    "compact": "COMPACT TABLE t PARTITIONED BY ALL",
    "rename": "ALTER TABLE t RENAME COLUMN v TO w",
    "drop": "DROP TABLE t",
    "drop if exists": "DROP TABLE IF EXISTS t",
    "restore": "RESTORE TABLE t TO VERSION 1",
    "create lookup": "CREATE LOOKUP other AS SELECT 'a', 'b'",
    "drop lookup": "DROP LOOKUP IF EXISTS names",
}


def facts(report):
    counts = (report.rows_written, report.rows_removed, report.rows_rejected)
    return (*counts, report.segments_written, report.segments_removed, report.message)


@pytest.fixture
def table(db):
    db.sql(f"{EVENTS}; DELETE FROM t WHERE id = 0; CREATE LOOKUP names AS SELECT 'a', 'b'")


@pytest.fixture(scope="module")
def forking():
    command = [sys.executable, "-W", "ignore", storage_support.__file__]
    keys = {"AWS_ACCESS_KEY_ID": "none", "AWS_SECRET_ACCESS_KEY": "none"}
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | keys, **options) as parent:
        yield parent


@pytest.fixture
def in_processes(forking, location):
    """Runs each list of requests in a process of its own, all at once, and gives the exit codes."""

    def run(*lists, killed_at=None):
        job = {"location": location, "environment": dict(os.environ), "step": killed_at}
        jobs = [job | {"requests": requests} for requests in lists]
        print(json.dumps(jobs), file=forking.stdin, flush=True)
        return json.loads(forking.stdout.readline())

    return run


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("name", STATEMENTS)
def test_a_second_execution_reports_the_first_and_does_nothing(location, name):
    request = request_for(STATEMENTS[name], maxParseExceptions=1)
    first = execute(location, request)
    files = files_in(location)
    assert "committed version" in first.message
    assert facts(execute(location, request)) == facts(first)
    assert files_in(location) == files


@pytest.mark.usefixtures("table")
def test_the_commit_is_found_behind_later_ones_and_before_its_key(db, location):
    request = request_for(UPDATE, idempotencyKey="once")
    first = execute(location, request)
    db.sql("ALTER TABLE t DROP COLUMN v")
    assert facts(execute(location, request)) == facts(first)
    db.sql("DROP TABLE t")
    assert facts(execute(location, request)) == facts(first)


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("name", ["insert", "update", "rename", "drop", "create lookup"])
def test_a_first_commit_that_lands_late_is_the_only_one(db, location, monkeypatch, name):
    request, append, held = request_for(STATEMENTS[name], maxParseExceptions=1), TableLog.append, []

    def in_flight(log, commit):
        held.append((log, commit))
        raise KeyboardInterrupt

    def overtaken(log, commit):
        monkeypatch.setattr(TableLog, "append", append)
        assert append(*held[0])
        return append(log, commit)

    before = files_in(location)
    monkeypatch.setattr(TableLog, "append", in_flight)
    with pytest.raises(KeyboardInterrupt):
        execute(location, request)
    monkeypatch.setattr(TableLog, "append", overtaken)
    report = execute(location, request)
    [(log, commit)] = held
    assert report.rows_written == commit.summary.rows_added
    new = {path for path in files_in(location) if path not in before and "rejects" not in path}
    assert new == {log.path(commit.summary.version), *(each.file.path for each in commit.added)}
    assert (
        value(db, "SELECT COUNT(*) FROM sys.rejects") == report.rows_rejected == (name == "insert")
    )


@pytest.mark.usefixtures("table")
def test_a_first_execution_reads_no_old_commit(db, monkeypatch):
    db.sql("SELECT * FROM t")
    monkeypatch.setattr(TableLog, "recent_commit", lambda *_: pytest.fail("It was read."))
    assert db.sql(UPDATE).report.rows_written == 6


def test_a_query_keeps_its_rejects_once(db, location):
    request = request_for(f"SELECT id FROM {BAD_ROW}", maxParseExceptions=1)
    assert [execute(location, request).rows_rejected for _ in range(2)] == [1, 1]
    assert value(db, "SELECT COUNT(*) FROM sys.rejects") == 1


@pytest.mark.usefixtures("table")
def test_a_second_vacuum_finishes_the_first_without_a_second_fence(db, location, monkeypatch):
    request = request_for("VACUUM t RETAIN 0 HOURS")
    with monkeypatch.context() as dying, pytest.raises(msq.Error):
        dying.delattr(Store, "delete_all")
        execute(location, request)
    assert execute(location, request).segments_removed == 1
    assert value(db, "SELECT COUNT(*) FROM sys.versions WHERE operation = 'VACUUM'") == 1
    db.sql("CHECK TABLE t")


@pytest.mark.parametrize("dies_in", ["publish", "create_only", "remove", "nothing"])
def test_an_export_that_is_executed_again_leaves_one_set_of_files(location, monkeypatch, dies_in):
    bucket = location.removeprefix("s3://").partition("/")[0]
    kind = Prefix if bucket else Folder
    target = f"local(exportPath => '{location}/out')"
    if bucket:
        target = f"s3(bucket => '{bucket}', prefix => 'warehouse/out')"
    query = "SELECT n FROM generate_series(1, 4) AS numbers(n)"
    request = request_for(f"INSERT INTO EXTERN({target}) AS CSV {query}", rowsPerPage=2)
    if dies_in == "nothing":
        execute(location, request)
    else:
        with monkeypatch.context() as dying, pytest.raises(msq.Error, match="AttributeError"):
            for name in {dies_in, "remove"}:
                dying.delattr(kind, name)
            execute(location, request)
    assert Store.at(location).list("out")
    assert execute(location, request).rows_written == 4
    manifest, *names = Store.at(location).list("out")
    assert [Store.at(location).read(f"out/{n}") for n in names] == [b"n\n1\n2\n", b"n\n3\n4\n"]
    assert Store.at(location).read(f"out/{manifest}/manifest").count(b"\n") == 2
    with pytest.raises(msq.Error, match="not empty"):
        execute(location, request_for(request["sql"]))


def test_a_backup_attempt_leaves_no_file_whenever_it_ends(db, location, monkeypatch):
    store, append, paths = Store.at(location), TableLog.append, []

    def backup():
        with new_segments(store, paths) as [write]:
            write(b"the same rows")

    def after_a_backup(log, commit):
        paths.append(commit.added[0].file.path.replace(".seg", "_1.seg"))
        backup()
        assert store.info(paths[0])
        return append(log, commit)

    monkeypatch.setattr(TableLog, "append", after_a_backup)
    db.sql(EVENTS)
    assert not store.info(paths[0])
    with pytest.raises(msq.Error, match="lease"):
        backup()
    assert (len(files_in(location, suffix=".seg")), value(db, "SELECT SUM(v) FROM t")) == (2, 48)


def test_a_client_killed_at_any_step_commits_all_or_nothing(db, location, in_processes):
    db.sql(EVENTS)
    landed = []
    for step in itertools.count():
        request = request_for(UPDATE)
        [code] = in_processes([request], killed_at=step)
        if code == 0:
            break
        assert code == -signal.SIGKILL
        landed.append(value(db, "SELECT SUM(v) FROM t") - 48 - 6 * step)
        assert execute(location, request).rows_written == 6
        assert value(db, "SELECT SUM(v) FROM t") == 48 + 6 * (step + 1)
        assert len(files_in(location, suffix=".seg")) == 2 + step + 1
    assert landed == sorted(landed) and set(landed) == {0, 6} and step >= 10
    db.sql("VACUUM t RETAIN 0 HOURS; CHECK TABLE t")
    assert (len(files_in(location, suffix=".seg")), files_in(location, suffix=".lease")) == (2, [])


def test_sixteen_racing_processes_lose_no_commit(db, in_processes):
    inserts = [request_for(f"INSERT INTO t SELECT {n} AS id PARTITIONED BY ALL") for n in range(32)]
    twice = request_for("INSERT INTO t SELECT 32 AS id PARTITIONED BY ALL")
    assert in_processes(*([*inserts[writer::16], twice] for writer in range(16))) == [0] * 16
    assert rows(db, "SELECT id FROM t ORDER BY 1") == [(n,) for n in range(33)]
    assert value(db, "SELECT MAX(version) FROM sys.versions") == 33
    db.sql("CHECK TABLE t")
