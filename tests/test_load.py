"""The main job through SQL: what is loaded reads back, in even segments with ordered keys."""

import json
import random
from itertools import pairwise

import pyarrow as pa
import pytest
from support import AWKWARD_VALUES, fails, load, random_values, rows, value

from msq.plan import load_stages
from segments import columns
from segments.types import TIMESTAMP

HOUR = 3_600_000_000


def series(count, select, layout, table="t"):
    source = f"TABLE(GENERATE_SERIES(0, {count - 1})) AS s(n)"
    return f"REPLACE INTO {table} OVERWRITE ALL SELECT {select} FROM {source} {layout}"


def segment_rows(db):
    query = 'SELECT "start", num_rows FROM sys.segments ORDER BY "start", partition_num'
    by_chunk = {}
    for start, count in rows(db, query):
        by_chunk.setdefault(start, []).append(count)
    return list(by_chunk.values())


@pytest.mark.parametrize("seed", range(25))
def test_any_table_reads_back_equal(db, seed):
    rng = random.Random(seed)
    count = rng.choice([1, 30, 2_000, 20_000])
    times = [rng.randrange(-50 * HOUR, 50 * HOUR) for _ in range(count)]
    data = {"id": pa.array(range(count)), "__time": columns.from_values(times, TIMESTAMP)}
    for at, kind in enumerate(AWKWARD_VALUES):
        data[f"c{at}"] = columns.from_values(random_values(rng, kind, count), kind)
    keys = ", ".join(rng.sample(list(data), rng.randint(0, 3)))
    layout = f"PARTITIONED BY {rng.choice(['DAY', 'YEAR', 'ALL'])}" + (
        keys and f" CLUSTERED BY {keys}"
    )
    context = {"rowsPerSegment": count // rng.randint(1, 9) + 1, "rowsPerTask": count // 5 + 1}
    report = load(db, "t", pa.table(data), layout, **context).report
    assert report.rows_written == count

    found = db.sql("SELECT * FROM t ORDER BY id", context=context).to_arrow()
    for name, written in data.items():
        read = found[name].combine_chunks().cast(written.type)
        assert repr(columns.to_values(read)) == repr(columns.to_values(written)), name


@pytest.mark.parametrize(
    "key",
    [
        "n",
        "-n",
        "MOD(n * 7919, 1009)",
        "CASE WHEN MOD(n, 2) = 0 THEN 7 ELSE n END",
        "CASE WHEN n < 300000 THEN NULL ELSE CAST(n AS VARCHAR) END",
        "'same'",
    ],
)
@pytest.mark.parametrize("rows_per_segment", [200_000, 7_000])
def test_segments_of_a_chunk_are_even_and_hold_ranges(db, key, rows_per_segment):
    layout = "PARTITIONED BY ALL CLUSTERED BY k"
    db.sql(series(600_000, f"{key} AS k, n", layout), context={"rowsPerSegment": rows_per_segment})
    [sizes] = segment_rows(db)
    assert len(sizes) == round(600_000 / rows_per_segment)
    assert max(sizes) <= 1.1 * min(sizes)
    assert rows(db, "SELECT COUNT(*), SUM(n) FROM t") == [(600_000, 599_999 * 300_000)]
    stored = db.sql("SELECT k FROM t").to_arrow()["k"]
    assert stored.equals(db.sql("SELECT k FROM t ORDER BY k").to_arrow()["k"])


def test_each_chunk_gets_its_own_number_of_segments(db):
    day = "CASE WHEN n < 3 THEN 0 WHEN n < 2403 THEN 1 WHEN n < 3803 THEN 2 ELSE 3 END"
    select = f"MILLIS_TO_TIMESTAMP({day} * 86400000) AS __time, n"
    context = {"rowsPerSegment": 1000, "rowsPerTask": 500}
    db.sql(series(6403, select, "PARTITIONED BY DAY CLUSTERED BY n"), context=context)
    assert segment_rows(db) == [[3], [1200, 1200], [1400], [867, 866, 867]]


def test_a_load_writes_the_same_bytes_each_time(db, tmp_path):
    select = ", ".join(
        f"CAST(MOD(n * 31, {7**power}) AS VARCHAR) AS c{power}" for power in range(8)
    )
    for table in "ab":
        db.sql(series(140_000, select, "PARTITIONED BY ALL CLUSTERED BY c1", table))
    first, second = tmp_path.rglob("*.seg")
    assert first.read_bytes() == second.read_bytes()


def test_many_small_segments_each_have_their_own_bounds(db):
    select = """MILLIS_TO_TIMESTAMP(MOD(n, 150) * 3600000) AS __time, MOD(n, 150) AS h,
        CASE WHEN MOD(n, 3) > 0 AND n > 500 THEN MOD(n, 150) + n / 1e5 END AS d,
        CONCAT(LPAD(CAST(MOD(n, 150) AS VARCHAR), 3, '0'), MOD(n, 7)) AS few,
        CONCAT(LPAD(CAST(MOD(n, 150) AS VARCHAR), 3, '0'), n) AS many"""
    db.sql(series(6000, select, "PARTITIONED BY HOUR CLUSTERED BY few"))
    assert segment_rows(db) == [[40]] * 150
    for test in ("h = 77", "d >= 77 AND d < 78 OR h = 77", "few LIKE '077%'", "many LIKE '077%'"):
        result = db.sql(f"SELECT COUNT(*) FROM t WHERE {test}")
        assert (result.to_arrow()[0].to_pylist(), result.report.segments_read) == ([40], 1)


def test_wide_rows_are_capped_by_bytes(db, monkeypatch):
    monkeypatch.setattr(load_stages, "_MAX_SEGMENT_COLUMN_BYTES", 100_000)
    db.sql(series(1000, "n, CONCAT(n, REPEAT('x', 280)) AS text", "PARTITIONED BY ALL"))
    [sizes] = segment_rows(db)
    assert len(sizes) == 3
    assert sum(sizes) == 1000


@pytest.mark.parametrize(
    ("context", "order"),
    [({}, [3, 1, 2, 0]), ({"segmentSortOrder": "__time"}, [3, 2, 1, 0])],
)
def test_rows_sort_by_keys_and_then_time(db, context, order):
    select = "MILLIS_TO_TIMESTAMP(10 - n) AS __time, MOD(n + 1, 2) AS k, n"
    db.sql(series(4, select, "PARTITIONED BY DAY CLUSTERED BY k"), context=context)
    assert rows(db, "SELECT n FROM t") == [(n,) for n in order]


def test_a_second_key_prunes_within_the_first(db):
    select = "CAST(MOD(n, 2) AS VARCHAR) AS a, n / 2 AS b"
    db.sql(
        series(1000, select, "PARTITIONED BY ALL CLUSTERED BY a, b"),
        context={"rowsPerSegment": 200},
    )
    result = db.sql("SELECT COUNT(*) FROM t WHERE a = '1' AND b = 450")
    assert result.to_arrow()[0].to_pylist() == [1]
    assert (result.report.segments_read, result.report.segments_total) == (1, 5)
    plan = [
        line for (line,) in rows(db, "EXPLAIN SELECT COUNT(*) FROM t WHERE a = '1' AND b = 450")
    ]
    assert "  scan t: 1 of 5 segments" in plan


@pytest.mark.parametrize(
    ("time", "code", "part"),
    [
        ("CASE WHEN n <> 77777 THEN TIMESTAMP '2020-01-01' END", "InsertTimeNull", "n=77777"),
        ("MILLIS_TO_TIMESTAMP(1577836800000 + n * 1000)", "InsertTimeOutOfBounds", "2020-01-02T"),
    ],
)
def test_a_bad_time_leaves_the_table_as_it_was(db, tmp_path, time, code, part):
    db.sql(series(10, "TIMESTAMP '2020-01-01' AS __time, n", "PARTITIONED BY DAY"))
    before = sorted(tmp_path.rglob("*.seg"))
    day = "WHERE __time >= TIMESTAMP '2020-01-01' AND __time < TIMESTAMP '2020-01-02'"
    replace = series(200_000, f"{time} AS __time, n", "PARTITIONED BY DAY").replace("ALL", day)
    error = fails(db, replace)
    assert error.code == code
    assert part in error.message
    assert value(db, "SELECT COUNT(*) FROM t") == 10
    assert sorted(tmp_path.rglob("*.seg")) == before


def test_a_damaged_segment_is_an_error_even_after_it_was_read(db, tmp_path):
    db.sql(series(1000, "n", "PARTITIONED BY ALL"))
    assert value(db, "SELECT SUM(n) FROM t") == 499_500
    [path] = tmp_path.rglob("*.seg")
    content = bytearray(path.read_bytes())
    content[100] ^= 1
    path.write_bytes(content)
    assert fails(db, "SELECT SUM(n) FROM t").code == "CorruptSegment"


def test_shard_ranges_do_not_overlap(db):
    layout = "PARTITIONED BY ALL CLUSTERED BY k"
    db.sql(series(900, "MOD(n * 31, 900) AS k", layout), context={"rowsPerSegment": 300})
    specs = [json.loads(spec) for (spec,) in rows(db, "SELECT shard_spec FROM sys.segments")]
    assert len(specs) == 3
    assert all(first["end"] < second["start"] for first, second in pairwise(specs))


def test_a_load_of_many_runs_and_partitions_regroups_its_runs_first(db):
    report = db.sql(
        """REPLACE INTO t OVERWRITE ALL
           SELECT MILLIS_TO_TIMESTAMP(MOD(n, 3) * 86400000) AS __time, n,
                  CASE WHEN MOD(n, 5) = 0 THEN 0 ELSE MOD(n * 7919, 10007) END AS k
           FROM TABLE(GENERATE_SERIES(0, 5999)) AS s(n) PARTITIONED BY DAY CLUSTERED BY k""",
        context={"rowsPerTask": 20, "rowsPerSegment": 20},
    ).report
    assert [stage.inputs for stage in report.stages] == [(), (0,), (1,)]
    assert rows(db, "SELECT COUNT(DISTINCT n), COUNT(*) FROM t") == [(6000, 6000)]
    assert rows(db, "SELECT DISTINCT num_rows FROM sys.segments") == [(20,)]
    assert db.sql("SELECT n FROM t WHERE k = 7919").report.segments_read <= 3
