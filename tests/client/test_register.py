"""Data of the program as a table."""

import datetime as dt
import decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from pyarrow import feather
from support import fails, rows, value

import msq
from ingest import held

SMALL = pa.table({"id": [1, 2, 2**62], "name": ["a", None, "a name of over twelve bytes"]})
ROWS = list(zip(*SMALL.to_pydict().values(), strict=True))
KINDS = {
    "table": lambda: SMALL,
    "batch": lambda: SMALL.to_batches()[0],
    "reader": lambda: SMALL.to_reader(1),
    "generator": lambda: (batch for batch in SMALL.to_batches(2)),
    "tables": lambda: [SMALL.slice(0, 1), SMALL.slice(1)],
    "frames": lambda: (batch.to_pandas() for batch in SMALL.to_batches(2)),
    "dataset": lambda: pyarrow.dataset.dataset(SMALL),
    "dict": SMALL.to_pydict,
    "pandas": lambda: SMALL.to_pandas().set_axis([7, 5, 3]),
    "pandas index": lambda: SMALL.to_pandas().set_index("id"),
    "polars": lambda: pl.from_arrow(SMALL),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_can_be_read_again_and_again(db, kind):
    db.register('my "data"', KINDS[kind]())
    assert [rows(db, 'SELECT * FROM "my ""data"""') for _ in range(2)] == [ROWS] * 2


@pytest.mark.parametrize("form", ["table", "spooled", "polars", "spooled polars"])
def test_types_convert_as_in_an_arrow_file(db, tmp_path, monkeypatch, form):
    table = pa.table(
        {
            "small": pa.array([1, None], pa.int8()),
            "huge": pa.array([1, 2**64 - 1], pa.uint64()),
            "money": [decimal.Decimal("1.25"), None],
            "time": pa.array([1000, None], pa.timestamp("ns", "Asia/Tokyo")),
            "day": [dt.date(2026, 1, 2), None],
            "coded": pa.array(["x", None]).dictionary_encode(),
            "tags": [["a", None], None],
            "nested": [{"k": ["v"]}, None],
            "bytes": [b"\xff", None],
            "nothing": [None, None],
        }
    )
    feather.write_feather(table, tmp_path / "t.arrow")
    data = pl.from_arrow(table) if "polars" in form else table
    monkeypatch.setattr(held, "_BLOCK_BYTES", 1)
    db.register("t", pa.RecordBatchReader.from_stream(data) if "spooled" in form else data)
    expected = db.sql(f"SELECT * FROM '{tmp_path}/t.arrow'").to_arrow()
    assert db.sql("SELECT * FROM t").to_arrow().equals(expected, check_metadata=True)


def test_a_statement_that_starts_over_reads_a_whole_stream(db, monkeypatch):
    monkeypatch.setattr(held, "_BLOCK_BYTES", 4000)
    numbers = [*range(2000), 2**64 - 1]  # The last one makes the statement widen the column.
    db.register("s", pa.table({"n": pa.array(numbers, pa.uint64())}).to_reader(100))
    assert rows(db, "SELECT n FROM s", rowsPerTask=500) == [(str(n),) for n in numbers]


def test_it_feeds_loads_merges_and_joins(db):
    db.register("people", SMALL)
    db.sql("INSERT INTO t SELECT * FROM people PARTITIONED BY ALL")
    db.sql("REPLACE INTO t OVERWRITE ALL SELECT * FROM people WHERE id < 3 PARTITIONED BY ALL")
    db.register("people", {"id": [2, 3], "name": ["b", "c"]})
    db.sql("""MERGE INTO t USING people ON t.id = people.id
              WHEN MATCHED THEN UPDATE SET name = people.name
              WHEN NOT MATCHED THEN INSERT (id, name) VALUES (people.id, people.name)""")
    joined = "SELECT t.name, p.id FROM t LEFT JOIN people p ON t.id = p.id ORDER BY 1"
    assert rows(db, joined) == [("a", None), ("b", 2), ("c", 3)]


def test_a_name_that_is_also_stored_must_be_qualified(db):
    db.register("t", SMALL)
    db.sql("INSERT INTO t SELECT * FROM t WHERE id = 1 PARTITIONED BY ALL")
    replace = "REPLACE INTO t OVERWRITE ALL SELECT * FROM t PARTITIONED BY ALL"
    assert "both registered and a stored table" in fails(db, replace).message
    assert value(db, "SELECT COUNT(*) FROM registered.t") == 3
    assert value(db, "SELECT COUNT(*) FROM druid.t") == 1
    assert value(db, "WITH t AS (SELECT 7) SELECT * FROM t") == 7
    db.unregister("t")
    assert value(db, "SELECT COUNT(*) FROM t") == 1
    assert "Nothing is registered" in fails(db, "SELECT * FROM registered.t").message
    with pytest.raises(msq.Error, match="Nothing is registered"):
        db.unregister("t")


@pytest.mark.parametrize("sql", ["DELETE FROM t WHERE id = 1", "SELECT * FROM TABLE(APPEND('t'))"])
def test_it_is_no_stored_table(db, sql):
    db.register("t", SMALL)
    assert "is registered data" in fails(db, sql).message


def test_a_statement_reads_the_data_as_it_was_registered(db):
    frame = pd.DataFrame({"n": [1, 2]})
    db.register("frame", frame)
    frame.loc[0, "n"] = 100
    handle = db.submit("SELECT SUM(n) FROM frame")
    db.unregister("frame")
    assert list(handle.result()) == [(3,)]


def test_numbers_are_not_copied(db):
    db.register("t", SMALL)
    read = db.sql("SELECT id FROM t").to_arrow()["id"].chunk(0)
    assert read.buffers()[1].address == SMALL["id"].chunk(0).buffers()[1].address


@pytest.mark.parametrize("stream", [False, True])
def test_an_empty_table_has_its_columns(db, stream):
    db.register("t", SMALL.slice(0, 0).to_reader() if stream else SMALL.slice(0, 0))
    assert rows(db, "SELECT COUNT(name), SUM(id) FROM t") == [(0, None)]


def test_a_bad_row_is_named_by_its_number(db, monkeypatch):
    monkeypatch.setattr(held, "_BLOCK_BYTES", 16)
    db.register("t", {"at": pa.array([0, 0, 0, 0, 1], pa.timestamp("ns"))})
    assert 'the registered table "t", line 5' in fails(db, "SELECT * FROM t").message


@pytest.mark.parametrize("column", [pa.array([1], "timestamp[ns]"), [decimal.Decimal(10**20 + 1)]])
def test_the_advice_for_a_bad_row_can_be_followed(db, column):
    db.register("t", {"c": column})
    assert "before registering it" in fails(db, "SELECT * FROM t").message


def test_a_period_is_its_start(db):
    frame = pd.DataFrame({"month": pd.PeriodIndex(["2026-02", None], freq="M")})
    db.register("t", frame)
    assert rows(db, "SELECT * FROM t") == [(dt.datetime(2026, 2, 1, tzinfo=dt.UTC),), (None,)]
    assert frame["month"].dtype == "period[M]"


def breaking():
    yield from SMALL.to_batches()
    raise ConnectionResetError(104, "the source went away")


REFUSED = {
    "not this int": lambda: 5,
    "not this str": lambda: "file.parquet",
    "collect": lambda: pl.LazyFrame({"n": [1]}),
    "to_frame": lambda: pd.Series([1]),
    "Python objects": lambda: pl.DataFrame({"n": [object()]}),
    "no columns": pd.DataFrame,
    'two columns named "id"': lambda: SMALL.rename_columns(["id", "id"]),
    "column mixed": lambda: pd.DataFrame({"mixed": [1, "a"]}),
    "went away": breaking,
    "different": lambda: [*SMALL.to_batches(), pa.record_batch({"other": [1]})],
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_what_is_refused_leaves_the_earlier_table(db, complaint):
    db.register("t", SMALL)
    with pytest.raises(msq.Error, match=f'InvalidInput: Cannot register "t".*{complaint}'):
        db.register("t", REFUSED[complaint]())
    assert rows(db, "SELECT * FROM t") == ROWS
