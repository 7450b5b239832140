"""The log on disk: checkpoints, damage, and what VACUUM and CHECK TABLE make of it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace
from support import fails, rows, value

import msq
from segments.table import leases, log_format

pytestmark = pytest.mark.usefixtures("events")


def log_file(folder, version, kind="commit"):
    [path] = folder.glob(f"tables/t-*/log/{version:020}.{kind}")
    return path


def failure_on_opening(folder, sql="SELECT * FROM t"):
    with msq.connect(folder, ray="off") as fresh:
        return fails(fresh, sql)


def pass_a_checkpoint(db):
    db.sql("SET idempotencyKey = 'early'; DELETE FROM t WHERE id = 0")
    db.sql("ALTER TABLE t RENAME COLUMN v TO w; ALTER TABLE t RENAME COLUMN w TO v;" * 50)


def test_a_checkpoint_holds_all_that_the_commits_do(db, other, folder):
    pass_a_checkpoint(db)
    assert log_file(folder, 100, "checkpoint")
    db.sql("UPDATE t SET v = 0.5 WHERE id = 30")
    repeat = other.sql("SET idempotencyKey = 'early'; DELETE FROM t")
    assert "already committed" in repeat.report.message
    assert rows(other, "SELECT id FROM t WHERE v < 1") == [(30,)]
    counts = [value(other, f"SELECT COUNT(*) FROM t FOR VERSION AS OF {n}") for n in (1, 99, 101)]
    assert counts == [72, 71, 71]
    other.sql("RESTORE TABLE t TO VERSION 1; VACUUM t RETAIN 0 HOURS; CHECK TABLE t")
    assert rows(db, "SELECT COUNT(*), SUM(v) FROM t") == [(72, 72)]


def test_a_damaged_checkpoint_can_be_deleted(db, folder):
    pass_a_checkpoint(db)
    checkpoint = log_file(folder, 100, "checkpoint")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-1])
    assert "Delete it" in failure_on_opening(folder).message
    checkpoint.unlink()
    with msq.connect(folder, ray="off") as fresh:
        assert value(fresh, "SELECT COUNT(*) FROM t") == 71


def test_any_damage_to_a_commit_is_named(folder):
    path = log_file(folder, 1)
    sound = path.read_bytes()
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in (0, 6, 9, 40, -2)]
    for damaged in [b"", sound[:10], sound[:-1], sound + b"\0", *flipped]:
        path.write_bytes(damaged)
        error = failure_on_opening(folder)
        assert error.code == "CorruptTable"
        assert str(path) in error.message


@pytest.mark.parametrize("version", [1, 2])
def test_a_missing_commit_is_not_taken_for_the_end_of_the_log(db, folder, version):
    db.sql("DELETE FROM t WHERE id = 1; DELETE FROM t WHERE id = 2")
    log_file(folder, version).unlink()
    assert "is missing" in failure_on_opening(folder).message
    assert "is missing" in failure_on_opening(folder, "SHOW TABLES").message


def test_a_newer_format_is_refused_by_name(folder):
    path = log_file(folder, 1)
    path.write_bytes(b"MSQLOG\x07\x00" + path.read_bytes()[8:])
    error = failure_on_opening(folder)
    assert error.code == "UnsupportedFormat"
    assert "format version 7" in error.message


def test_check_finds_a_damaged_or_missing_segment(db, folder):
    path = min(folder.rglob("*.seg"))
    sound = path.read_bytes()
    for at in range(0, len(sound), 7):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 16]) + sound[at + 1 :])
        assert path.name in fails(db, "CHECK TABLE t").message
    path.unlink()
    assert path.name in fails(db, "CHECK TABLE t").message


def test_check_covers_the_versions_that_are_retained(db, folder):
    path = min(folder.rglob("*.seg"))
    db.sql("REPLACE INTO t OVERWRITE ALL SELECT 'text' AS id PARTITIONED BY ALL; CHECK TABLE t")
    path.write_bytes(path.read_bytes()[:-1])
    assert "An earlier version" in fails(db, "CHECK TABLE t").message
    db.sql("VACUUM t RETAIN 0 HOURS; CHECK TABLE t")


@pytest.mark.parametrize(
    "falsified",
    [
        lambda file: replace(file, rows=file.rows + 1),
        lambda file: replace(file, last_key=(2,)),
        lambda file: replace(file, start=file.start + 1),
        lambda file: replace(
            file, stats={i: replace(s, high=s.low) for i, s in file.stats.items()}
        ),
    ],
)
def test_check_finds_a_false_statistic(folder, falsified):
    path = log_file(folder, 1)
    commit = log_format.decode_commit(path.read_bytes(), "")
    added = tuple(replace(entry, file=falsified(entry.file)) for entry in commit.added)
    path.write_bytes(log_format.encode_commit(replace(commit, added=added)))
    assert failure_on_opening(folder, "CHECK TABLE t").code == "CorruptSegment"


def test_vacuum_frees_versions_past_the_retention_and_no_foreign_file(db, folder, monkeypatch):
    segment = min(folder.rglob("*.seg"))
    foreign = [segment.with_name(name) for name in ("notes.txt", "a.seg", f"{segment.name}.bak")]
    foreign += [log_file(folder, 1).with_name("notes.draft"), folder / "leases" / "mine.lease"]
    foreign.insert(0, segment.with_name(f"{'a' * 32}-1-0.seg"))
    for path in foreign:
        path.write_text("mine")
        os.utime(path, (0, 0))
    link, subfolder = (segment.with_name(f"{digit * 32}-1-0.seg") for digit in "bc")
    link.symlink_to(max(set(folder.rglob("*.seg")) - {segment, *foreign}))
    subfolder.mkdir()
    db.sql("DELETE FROM t WHERE id = 1")
    in_a_week = leases.now() + 169 * 3_600_000_000
    monkeypatch.setattr(leases, "now", lambda: in_a_week)
    db.sql("DELETE FROM t WHERE id = 2")

    assert db.sql("VACUUM t RETAIN 170 HOURS").report.segments_removed == 0
    assert db.sql("SET dryRun = true; VACUUM t").report.segments_removed == 1
    assert value(db, "SELECT COUNT(*) FROM t FOR VERSION AS OF 1") == 72
    assert db.sql("SET dryRun = false; VACUUM t").report.segments_removed == 1
    assert "freed by VACUUM" in fails(db, "RESTORE TABLE t TO VERSION 1").message
    assert value(db, "SELECT SUM(v) FROM t FOR VERSION AS OF 2") == 71
    db.sql("DROP TABLE t; VACUUM t RETAIN 0 HOURS")
    assert sorted(segment.parent.iterdir()) == sorted([*foreign[:4], link, subfolder])
    assert all(path.exists() for path in foreign)


KILLED_AT_THE_COMMIT = """
import os, signal, sys, msq
from segments.table.log import TableLog
TableLog.append = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
msq.connect(sys.argv[1], ray="off").sql("UPDATE t SET v = 2")
"""


def test_vacuum_frees_what_a_killed_writer_left(db, folder):
    files = set(filter(Path.is_file, folder.rglob("*")))
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_COMMIT, folder])
    assert killed.returncode == -signal.SIGKILL
    assert value(db, "SELECT SUM(v) FROM t") == 72
    assert db.sql("VACUUM t").report.segments_removed == 3
    assert set(filter(Path.is_file, folder.rglob("*"))) == files | {log_file(folder, 2)}


def test_any_name_stays_inside_the_warehouse(db, tmp_path, folder):
    names = ["../../x", "/etc/x", ".", "..", "T", "a/b", "a\\b", "日本語", 'a"b', " ", "n" * 5000]
    for number, name in enumerate(names):
        quoted = '"' + name.replace('"', '""') + '"'
        db.sql(f"INSERT INTO {quoted} SELECT {number} AS {quoted} PARTITIONED BY ALL")
        assert value(db, f"SELECT {quoted} FROM {quoted}") == number
    assert [row[0] for row in rows(db, "SHOW TABLES")] == sorted([*names, "t"])
    assert list(tmp_path.iterdir()) == [folder]


def test_a_warehouse_in_another_kind_of_store_is_refused_by_name():
    with pytest.raises(msq.Error, match="gs://"):
        msq.connect("gs://bucket/prefix", ray="off").sql("SELECT 1")
