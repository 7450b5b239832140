"""Time functions against DuckDB, and the filters on them that must skip segments."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from support import load, rows

UNITS = ["SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "QUARTER", "YEAR"]
PARTS = ["MINUTE", "HOUR", "DAY", "ISODOW", "DOY", "WEEK", "MONTH", "QUARTER", "YEAR", "ISOYEAR"]
PAIRS = {
    **{f"FLOOR(t TO {unit})": f"date_trunc('{unit}', t)" for unit in UNITS},
    **{f"TIMESTAMPDIFF({unit}, t, u)": f"date_sub('{unit}', t, u)" for unit in UNITS},
    **{f"EXTRACT({part} FROM {of})": f"EXTRACT({part} FROM {of})" for part in PARTS for of in "td"},
    "TIME_FLOOR(t, 'PT7M', u)": "time_bucket(INTERVAL 7 MINUTE, t, u)",
    "TIMESTAMPADD(MONTH, n, t)": "t + to_months(n::INT)",
    "TIMESTAMPADD(YEAR, n, d)": "(d + to_years(n::INT))::DATE",
    "TIME_SHIFT(t, 'P1DT1H', n)": "t + to_hours(25 * n)",
    "CAST(t AS DATE)": "CAST(t AS DATE)",
    "CAST(d AS VARCHAR)": "CAST(d AS VARCHAR)",
    "TIME_FORMAT(t, 'MMMM yyyy')": "strftime(t, '%B %Y')",
    "TIME_PARSE(TIME_FORMAT(t, 'd/M/yyyy H'), 'd/M/yyyy H')": "date_trunc('hour', t)",
}


@pytest.mark.parametrize("days", [400, 150_000])
def test_time_functions_agree_with_duckdb(db, days):
    rng, count = np.random.default_rng(days), 3000

    def times():
        micros = rng.integers(-days, days, count) * 86_400 * 10**6
        micros += rng.integers(0, 86_400 * 10**6, count)
        return pa.array(micros, pa.timestamp("us"), mask=rng.random(count) < 0.1)

    sample = pa.table(
        {
            "id": np.arange(count),
            "t": times(),
            "u": times(),
            "d": pa.array(rng.integers(-days, days, count, np.int32), pa.date32()),
            "n": pa.array(rng.integers(-30, 30, count), mask=rng.random(count) < 0.1),
        }
    )
    load(db, "sample", sample)
    ours = db.sql(f"SELECT {', '.join(PAIRS)} FROM sample ORDER BY id").to_arrow()
    theirs = duckdb.sql(
        f"SELECT {', '.join(PAIRS.values())} FROM sample ORDER BY id"
    ).to_arrow_table()
    for sql, actual, expected in zip(PAIRS, ours.columns, theirs.columns, strict=True):
        assert actual.cast(expected.type).equals(expected), sql


@pytest.mark.parametrize(
    ("condition", "zone", "hours", "segments"),
    [
        ("TIME_IN_INTERVAL(__time, '2023-12-30/P1D')", "UTC", 24, 1),
        ("TIME_FLOOR(__time, 'P1D') = TIMESTAMP '2023-12-30 00:00:00'", "UTC", 24, 1),
        ("TIME_CEIL(__time, 'PT6H') < TIMESTAMP '2023-12-29 12:00:00'", "UTC", 7, 1),
        ("FLOOR(__time TO MONTH) >= DATE '2024-01-01'", "Asia/Tokyo", 57, 3),
        ("CAST(__time AS DATE) = DATE '2023-12-31'", "America/New_York", 24, 2),
        ("EXTRACT(YEAR FROM __time) = 2024", "Europe/Berlin", 49, 3),
        ("TIMESTAMP_TO_MILLIS(__time) >= 1704153600000", "UTC", 24, 1),
        ("__time + INTERVAL '1' DAY < TIMESTAMP '2023-12-31 00:00:00'", "Europe/Berlin", 23, 1),
        ("EXTRACT(HOUR FROM __time) = 3", "UTC", 5, 5),
    ],
)
def test_filters_on_time_skip_segments(db, condition, zone, hours, segments):
    times = np.datetime64("2023-12-29", "us") + np.arange(5 * 24) * np.timedelta64(1, "h")
    load(db, "hours", pa.table({"__time": times}), "PARTITIONED BY DAY")
    sql = f"SELECT __time FROM hours WHERE {condition}"
    result = db.sql(sql, context={"sqlTimeZone": zone})
    assert (result.to_arrow().num_rows, result.report.segments_read) == (hours, segments)
    assert len(rows(db, sql, sqlTimeZone=zone, usePruning=False)) == hours
