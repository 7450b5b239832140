"""Scratch files that something else deletes while a statement needs them."""

import shutil
import tempfile

import pytest

import msq
from msq.cluster.pool import ThreadPool
from msq.cluster.scratch import ScratchFolder

MANY = "TABLE(GENERATE_SERIES(1, 300000)) AS s(n)"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_a_deleted_folder_is_made_private_and_held_again(scratch):
    folder = ScratchFolder(scratch, "mine")
    shutil.rmtree(scratch)
    folder.restore()
    ScratchFolder(scratch, "other").remove()
    assert folder.path.stat().st_mode & 0o777 == 0o700
    folder.remove()


def test_a_result_lost_as_it_is_fetched_is_made_again(scratch, tmp_path, monkeypatch):
    read, struck = ThreadPool.read, []

    def too_late(pool, runs):
        if not struck:
            struck.extend(scratch.rglob("*.runs"))
            shutil.rmtree(scratch)
        return read(pool, runs)

    monkeypatch.setattr(ThreadPool, "read", too_late)
    with msq.connect(tmp_path / "w", ray="off") as db:
        result = db.sql(f"SELECT n FROM {MANY}", context={"memoryLimit": 4_000_000})
        assert result.to_arrow()["n"].to_pylist() == list(range(1, 300_001))
    assert struck
