"""Damaged segments and full disks give clear errors, and change nothing."""

import errno
import os

import pytest
from storage_support import EVENTS, files_in
from support import fails, value

import msq
from msq.operators import run_files
from segments.store import Store

DAMAGES = {
    "first byte": lambda content: content[:4] + bytes([content[4] ^ 1]) + content[5:],
    "footer": lambda content: content[:-30] + bytes([content[-30] ^ 1]) + content[-29:],
    "zeros": lambda content: bytes(len(content)),
    "truncated": lambda content: content[:-1],
    "empty": lambda content: b"",
    "longer": lambda content: content + b"\0",
    "missing": None,
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_segment_is_named(db, location, damage):
    db.sql(EVENTS)
    store, path = Store.at(location), files_in(location, suffix=".seg")[0]
    content = store.read(path)
    store.delete(path)
    if DAMAGES[damage]:
        store.create_if_absent(path, DAMAGES[damage](content))
    for sql in ("SELECT * FROM t", "UPDATE t SET v = id", "CHECK TABLE t"):
        error = fails(db, sql)
        assert error.code == ("CorruptSegment" if DAMAGES[damage] else "StorageError")
        assert path in error.message
    store.delete(path)
    store.create_if_absent(path, content)
    assert value(db, "SELECT SUM(v + id - id) FROM t") == 48


@pytest.mark.parametrize("call", ["fsync", "link"])
def test_a_full_disk_at_any_write_loses_nothing(tmp_path, monkeypatch, call):
    working, room = getattr(os, call), 0

    def filling(target, *others):
        nonlocal room
        if call == "link" or os.path.isfile(target):
            room -= 1
            if room < 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return working(target, *others)

    with msq.connect(tmp_path / "warehouse", ray="off") as db:
        db.sql(EVENTS)
        before = files_in(tmp_path / "warehouse")
        monkeypatch.setattr(os, call, filling)
        for allowed in range(2 if call == "link" else 4):  # The lease, the segments, the commit.
            room = allowed
            error = fails(db, EVENTS)
            assert error.code == "StorageError" and "disk is full" in error.message
            assert files_in(tmp_path / "warehouse") == before


def test_a_full_scratch_disk_is_named_and_loses_nothing(db, location, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    db.sql(EVENTS)
    before = files_in(location)
    monkeypatch.setattr(run_files, "Output", full)
    error = fails(db, EVENTS.replace("47", "200000").replace("3600000", "1"), memoryLimit=1 << 20)
    assert error.code == "NotEnoughTemporaryStorage" and "TMPDIR" in error.message
    assert files_in(location) == before
