"""What a result turns into, and how long its rows last."""

import datetime as dt
import errno
import os
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import msq
from msq.client import connection, result_rows
from msq.output.text_formats import table_lines

BIG = 2**63 - 1
EVERY_TYPE = f"""
    SELECT i, i AS i, i > 0 AS b, CAST(i / i AS FLOAT) AS f, 0.5 * (i / i) AS d, s,
           TIME_PARSE(t) AS t, CAST(TIME_PARSE(t) AS DATE) AS day, ARRAY[i, NULL] AS a,
           STRING_TO_MV(s, ',') AS m, JSON_OBJECT('k': s) AS j, NULL AS n,
           ARRAY[TIME_PARSE(t)] AS ts, DS_HLL(s) OVER () AS h
    FROM (VALUES ({BIG}, 'x,y', '2026-03-01T12:00:00Z'), (NULL, NULL, NULL)) AS v(i, s, t)
"""
NOON = dt.datetime(2026, 3, 1, 12, tzinfo=dt.UTC)
ROWS = 300_000
MANY = f"SELECT n FROM TABLE(GENERATE_SERIES(1, {ROWS})) AS s(n)"


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris", "+05:30"])
def test_every_type_arrives_exactly(db, zone):
    result = db.sql(EVERY_TYPE, context={"sqlTimeZone": zone})
    first, second = result
    expected = BIG, BIG, True, 1.0, 0.5, "x,y", NOON, NOON.date(), [BIG, None], ["x", "y"]
    assert first[:-1] == (*expected, '{"k":"x,y"}', None, [NOON])
    assert second[:8] == (None,) * 8
    frame = result.to_polars()
    assert frame.rows() == [first, second]
    assert frame.columns[:2] == ["i", "i_"]
    frame = result.to_pandas()
    assert tuple(frame.columns) == result.names
    mine = [frame.iat[0, at] for at in range(len(first))]
    assert mine == [*first[:7], pd.Timestamp("2026-03-01"), *first[8:]]
    assert frame.iloc[1, :8].isna().all()


def test_an_empty_result_keeps_its_columns(db):
    full, empty = db.sql(EVERY_TYPE), db.sql(f"{EVERY_TYPE} LIMIT 0")
    assert empty.to_polars().schema == full.to_polars().schema
    assert empty.to_pandas().shape == (0, len(full.names))
    assert pa.table(empty).schema == full.schema
    assert list(empty) == [] and repr(empty).endswith("(0 rows)")


def test_a_statement_without_rows_converts_and_shows_its_message(db):
    done = db.sql("INSERT INTO t SELECT 1 AS n PARTITIONED BY ALL")
    assert done.to_pandas().empty and done.to_polars().is_empty() and list(done) == []
    assert str(done) == 'INSERT on "t" committed version 1. Rows written: 1.'


def test_a_time_that_python_cannot_hold_is_named(db):
    with pytest.raises(msq.Error, match='cannot hold a value of "far"'):
        list(db.sql("SELECT MILLIS_TO_TIMESTAMP(400000000000000) AS far"))


def test_the_display_is_short_and_shows_text_as_text(db):
    sql = f"""SELECT n, ? AS "<b>", REPEAT('x', 999) AS wide FROM ({MANY}) LIMIT 5000"""
    result = db.sql(sql, ["<script>\x1b\n"])
    lines = str(result).splitlines()
    assert lines[2] == f" 1  <script>\ufffd\\n  {'x' * 57}..."
    assert (len(lines), lines[-1]) == (23, "(first 20 of 5,000 rows)")
    page = result._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page
    result.close()
    assert repr(result) == "The result is closed."


def test_a_table_is_written_before_all_its_rows_are_read():
    batch = pa.record_batch({"n": range(20_000)})
    batches = iter([batch] * 3)
    assert bytes(next(table_lines(batch.schema, batches))) == b"    n\n"
    assert len(list(batches)) == 2


def test_wide_and_combining_characters_line_up():
    batch = pa.record_batch({"名": ["日本語", "e\u0301", "🙂"], "n": [1, 2, 3]})
    lines = b"".join(table_lines(batch.schema, [batch])).decode().splitlines()
    assert lines == ["名      n", "------  -", "日本語  1", "e\u0301       2", "🙂      3"]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Lists the scratch files."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(result_rows, "_READ_AT_ONCE_BYTES", 0)
    return lambda: [Path(at, name) for at, _, names in os.walk(folder) for name in names]


def spilled(db):
    return db.sql(MANY, context={"memoryLimit": 100_000, "rowsPerTask": 50_000})


def is_whole(batches):
    return pa.Table.from_batches(batches)["n"].to_pylist() == list(range(1, ROWS + 1))


def test_rows_stay_in_files_until_the_result_is_closed_or_collected(db, scratch):
    result = spilled(db)
    assert scratch() and is_whole(result.batches())
    assert duckdb.sql("SELECT SUM(n) FROM result").fetchall() == [(ROWS * (ROWS + 1) // 2,)]
    assert pl.DataFrame(result).height == len(result) == ROWS
    result.close()
    assert not scratch()
    with pytest.raises(msq.Error, match="closed"):
        result.to_arrow()
    batches = spilled(db).batches()
    assert scratch() and is_whole(batches)
    del batches
    assert not scratch()


def cannot_link(*paths):
    raise OSError(errno.EXDEV, "another machine")


@pytest.mark.parametrize("link", [os.link, cannot_link], ids=["linked", "copied"])
def test_a_result_outlasts_its_connection(db, scratch, monkeypatch, link):
    monkeypatch.setattr(os, "link", link)
    result = spilled(db)
    batches = result.batches()
    first = next(batches)
    db.close()
    assert is_whole([first, *batches]) and is_whole(result.batches())
    result.close()
    assert not scratch()


def test_a_result_too_large_to_bring_along_says_so(db, scratch, monkeypatch):
    monkeypatch.setattr(os, "link", cannot_link)
    monkeypatch.setattr(result_rows, "_MAX_COPIED_BYTES", 0)
    result = spilled(db)
    db.close()
    assert not scratch()
    with pytest.raises(msq.Error, match="read it before closing"):
        result.to_arrow()


def test_a_result_keeps_a_dropped_connection_working(tmp_path, scratch):
    result = spilled(msq.connect(tmp_path, "off"))
    assert is_whole(result.batches())
    del result
    assert not os.listdir(tempfile.gettempdir())


def test_results_that_pile_up_are_reported(db, scratch, monkeypatch):
    monkeypatch.setattr(connection, "_MANY_SCRATCH_BYTES", 1)
    with spilled(db) as first:
        assert not first.report.warnings
        assert "Earlier results hold" in spilled(db).report.warnings[0]
    assert not spilled(db).report.warnings
