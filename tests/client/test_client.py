"""`msq.connect`, in process."""

import datetime as dt
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import fails, rows, value

import msq

ENDLESS = "SELECT SUM(MOD(n, 7)) FROM TABLE(GENERATE_SERIES(1, 20000000000)) AS s(n)"


def test_results_have_ordinary_arrow_types_and_their_sql_types(db):
    values = "'a', ARRAY['a'], ARRAY_TO_MV(ARRAY['a']), PARSE_JSON('{}'), TIMESTAMP '2020-01-01'"
    schema = db.sql(f"SELECT {values}").to_arrow().schema
    texts = pa.list_(pa.string())
    assert schema.types == [pa.string(), texts, texts, pa.json_(), pa.timestamp("us", "UTC")]
    assert [field.metadata[b"sql_type"] for field in schema][:3] == [
        b"VARCHAR",
        b"VARCHAR ARRAY",
        b"VARCHAR",
    ]


def test_a_set_lasts_for_its_script_unless_it_stands_alone(db):
    hour = "SELECT EXTRACT(HOUR FROM MILLIS_TO_TIMESTAMP(0))"
    assert value(db, f"SET sqlTimeZone = '+03:00'; {hour}", sqlTimeZone="+01:00") == 3
    assert value(db, hour) == 0
    db.sql("SET sqlTimeZone = '+02:00'")
    assert value(db, hour) == 2


def test_a_lone_set_does_not_keep_the_context_of_its_call(db):
    db.sql("SET rowsPerSegment = 5", context={"dryRun": True})
    db.sql("INSERT INTO t SELECT 1 AS n PARTITIONED BY ALL")
    assert rows(db, "SELECT n FROM t") == [(1,)]


def test_an_unknown_setting_is_named_with_its_place(db):
    message = fails(db, "SELECT 1;\nSET rowsPerSegmnt = 5;\nSELECT 2").message
    assert '"rowsPerSegment"' in message
    assert "line 2, column 5" in message
    assert value(db, "SELECT 1", useApproximateCountDistinct=False) == 1


def test_a_syntax_error_stops_a_script_before_it_starts(db):
    fails(db, "INSERT INTO t SELECT 1 AS n PARTITIONED BY ALL; SELECT FROM WHERE")
    assert rows(db, "SELECT * FROM sys.segments") == []


def test_parameters_are_shared_out_among_statements(db):
    script = "INSERT INTO t SELECT ? AS n PARTITIONED BY ALL; SELECT n + ? FROM t"
    assert db.sql(script, [40, 2]).to_arrow()[0].to_pylist() == [42]
    with pytest.raises(msq.Error, match=r"2 \? parameters, and 1"):
        db.sql(script, [40])


def test_a_timeout_stops_the_work(db):
    assert fails(db, ENDLESS, timeout=50).code == "QueryTimeout"
    assert value(db, "SELECT 1") == 1


def test_threads_can_share_a_connection(db):
    def total(count):
        return value(db, f"SELECT SUM(n) FROM TABLE(GENERATE_SERIES(1, {count})) AS s(n)")

    counts = range(200_000, 200_016)
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(total, counts)) == [n * (n + 1) // 2 for n in counts]


def test_spilled_rows_leave_no_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with msq.connect(tmp_path / "warehouse", ray="off") as db:
        query = "SELECT n FROM TABLE(GENERATE_SERIES(1, 300000)) AS s(n) ORDER BY n DESC"
        result = db.sql(query, context={"memoryLimit": 400_000})
        assert [path.name[:4] for path in tmp_path.rglob("*")] == ["msq-"]
    assert result.to_arrow()[0].to_pylist() == list(range(300_000, 0, -1))
    assert list(tmp_path.iterdir()) == []


def test_a_killed_process_has_its_scratch_files_removed_by_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    program = (
        "import msq, os; db = msq.connect(ray='off'); db.sql('SELECT 1'); os.kill(os.getpid(), 9)"
    )
    with msq.connect(ray="off") as alive, msq.connect(ray="off") as later:
        alive.sql("SELECT 1")
        [held] = tmp_path.iterdir()
        subprocess.run([sys.executable, "-c", program])
        [abandoned] = set(tmp_path.iterdir()) - {held}
        later.sql("SELECT 1")
        assert held.exists() and not abandoned.exists()


@pytest.mark.parametrize(
    "arguments",
    [
        (None,),
        (b"SELECT 1",),
        ("SELECT ?", 5),
        ("SELECT ?", {5}),
        ("SELECT 1", None, ["timeout"]),
        ("SELECT 1", None, {1: 2}),
        ("SELECT 1", None, {"timeout": 10**400}),
        ("SELECT 1", None, None, "bars"),
    ],
)
def test_a_wrong_argument_is_refused(db, arguments):
    with pytest.raises(msq.Error, match=r"^InvalidInput"):
        db.sql(*arguments)


@pytest.mark.parametrize("arguments", [(5,), (b"w",), ("a\0b",), ("w", None), ("w", ["a:1"])])
def test_a_wrong_warehouse_or_mode_is_refused(arguments):
    with pytest.raises(msq.Error, match=r"^InvalidInput"):
        msq.connect(*arguments)


def test_numpy_values_serve_as_parameters_and_settings(db):
    result = db.sql("SELECT ? + ?", np.array([0, 2]), {"rowsPerSegment": np.int64(5)})
    assert result.to_arrow()[0].to_pylist() == [2]


def test_the_cells_of_a_frame_serve_as_parameters(db):
    noon = np.datetime64("2026-03-01T12:00", "ns")
    given = [np.True_, noon, np.array([1, 2]), pd.NaT, pd.NA, np.datetime64("NaT", "s")]
    expected = True, dt.datetime(2026, 3, 1, 12, tzinfo=dt.UTC), [1, 2], None, None, None
    assert list(db.sql("SELECT ?, ?, ?, ?, ?, ?", given)) == [expected]


@pytest.mark.parametrize(
    "value",
    [2**63, "\ud800", [sys], Decimal("sNaN"), np.timedelta64(1, "ns"), np.datetime64("20000")],
    ids=lambda value: type(value).__name__,
)
def test_a_parameter_that_sql_cannot_hold_is_named(db, value):
    with pytest.raises(msq.Error, match=r"^InvalidInput: Parameter 2 cannot be used"):
        db.sql("SELECT ?, ?", [1, value])


def test_a_closed_connection_refuses_statements(db):
    db.close()
    assert "closed" in fails(db, "SELECT 1").message
