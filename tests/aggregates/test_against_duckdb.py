"""Random aggregates and windows give DuckDB's answers, however the work is cut up."""

import math
import random

import duckdb
import pyarrow as pa
import pytest
from support import load, random_values, rows

import msq
from segments.types import BIGINT, DOUBLE, TIMESTAMP, VARCHAR, array_of

ROWS = 240
CONTEXTS = [{}, {"memoryLimit": 6000}, {"rowsPerTask": 50}]
# msq's spelling, and DuckDB's where it differs.
AGGREGATES = [
    *["COUNT(*)", "COUNT(s)", "SUM(i)", "SUM(x)", "AVG(i)", "AVG(x)", "AVG(wide)"],
    *[f"{f}({c})" for f in ("MIN", "MAX") for c in ("wide", "odd", "s", "few", "i > 0", "words")],
    *[f"{f}(x)" for f in ("VAR_POP", "VAR_SAMP", "STDDEV_POP", "STDDEV_SAMP")],
    *["BIT_AND(i)", "BIT_OR(wide)", "BIT_XOR(wide)"],
    *["COUNT(DISTINCT s)", "COUNT(DISTINCT odd)", "SUM(DISTINCT i)", "AVG(DISTINCT x)"],
    ("EARLIEST_BY(s, t)", "arg_min_null(s, t)"),
    ("LATEST_BY(odd, t)", "arg_max_null(odd, t)"),
    ("ARRAY_AGG(DISTINCT i)", "list_sort(array_agg(DISTINCT i){})"),
    ("STRING_AGG(DISTINCT few, '|')", "list_string_agg_sorted(array_agg(DISTINCT few){})"),
    ("APPROX_COUNT_DISTINCT_DS_THETA(s)", "count(DISTINCT s)"),
    ("APPROX_COUNT_DISTINCT(i)", "count(DISTINCT i)"),
    ("APPROX_QUANTILE_DS(x, 0.25)", "coalesce(quantile_disc(x, 0.25){}, 'nan')"),
]
FILTERS = ["", "", " FILTER (WHERE i > 0)", " FILTER (WHERE few = 'none')"]
KEYS = ["few", "i", "s", "odd", "words", "id / 100", "x > 0"]


@pytest.fixture(scope="module", params=range(2))
def engines(request, tmp_path_factory):
    rng = random.Random(request.param)

    def some(choices):
        return [None if rng.random() < 0.15 else rng.choice(choices) for _ in range(ROWS)]

    def awkward(kind):
        pool = [value for _ in range(8) for value in random_values(rng, kind, 4)]
        return pa.array(some(pool), kind.arrow)

    table = pa.table(
        {
            "id": range(ROWS),
            "t": pa.array(rng.sample(range(0, 10**9, 10**6), ROWS), TIMESTAMP.arrow),
            "few": some(["a", "b", ""]),
            "i": some(range(-9, 9)),
            "x": some([n / 4 for n in range(-20, 40)]),
            "wide": awkward(BIGINT),
            "odd": awkward(DOUBLE),
            "s": awkward(VARCHAR),
            "words": pa.array(some([[], ["a"], ["a", "b"], ["b"]]), array_of(VARCHAR).arrow),
        }
    )
    duck = duckdb.connect(config={"threads": 1, "integer_division": True})
    duck.execute("SET default_null_order = 'nulls_first_on_asc_last_on_desc'")
    duck.execute("PRAGMA disable_optimizer")  # Its statistics leave NaN out.
    duck.execute(
        "CREATE MACRO list_string_agg_sorted(a) AS list_aggr(list_sort(a), 'string_agg', '|')"
    )
    duck.from_arrow(table).create("t")
    with msq.connect(tmp_path_factory.mktemp("warehouse"), ray="off") as db:
        load(db, "t", table, rowsPerSegment=80)
        yield db, duck, rng


def same(found, expected):
    if isinstance(expected, float) and found is not None:
        both_nan = math.isnan(found) and math.isnan(expected)
        return both_nan or math.isclose(found, expected, rel_tol=1e-9, abs_tol=1e-9)
    return found == expected


def check(engines, template, calls):
    db, duck, _ = engines
    ours, theirs = (template.format(", ".join(spellings)) for spellings in zip(*calls, strict=True))
    expected = duck.execute(theirs).fetchall()
    for context in CONTEXTS:
        found = rows(db, ours, **context)
        assert len(found) == len(expected), (ours, context)
        for row, wanted in zip(found, expected, strict=True):
            for (call, _), cell, right in zip(calls, row, wanted, strict=True):
                assert same(cell, right), (call, template, context)


def spelled(call, suffix):
    ours, theirs = (call, call) if isinstance(call, str) else call
    return ours + suffix, theirs.format(suffix) if "{}" in theirs else theirs + suffix


@pytest.mark.parametrize("key_count", [0, 1, 1, 1, 2, 3])
def test_group_by(engines, key_count):
    rng = engines[2]
    keys = ", ".join(rng.sample(KEYS, key_count))
    grouping = f"GROUP BY {keys} ORDER BY MIN(id)" if keys else ""
    for calls in (AGGREGATES, rng.sample(AGGREGATES, 2)):
        calls = [spelled(call, rng.choice(FILTERS)) for call in calls]
        check(engines, f"SELECT {{}} FROM t {grouping}", calls)


def test_no_rows(engines):
    check(engines, "SELECT {} FROM t WHERE i + id > 9999", [spelled(c, "") for c in AGGREGATES])


def random_frame(rng, unit, offsets):
    def bound(offset):
        side = "PRECEDING" if offset < 0 else "FOLLOWING"
        return (
            f"{'UNBOUNDED' if abs(offset) == math.inf else abs(offset)} {side}"
            if offset
            else "CURRENT ROW"
        )

    signed = [0, *offsets, *(-offset for offset in offsets)]
    start, end = sorted(
        [rng.choice([-math.inf, -math.inf, *signed]), rng.choice([math.inf, *signed])]
    )
    return f"{unit} BETWEEN {bound(start)} AND {bound(end)}"


def random_window(rng, order, frame):
    partition = rng.choice(["", "", "PARTITION BY few", "PARTITION BY i, x > 0", "PARTITION BY s"])
    direction = rng.choice(["", " DESC", " NULLS LAST", " DESC NULLS FIRST"])
    window = f"{partition} ORDER BY {order.format(direction)} {frame}"
    return f"SELECT {{}} FROM t WINDOW w AS ({window}) ORDER BY id"


@pytest.mark.parametrize(
    ("order", "unit", "offsets"),
    [
        ("i{}, id", "ROWS", [1, 3]),
        ("s{}, id", "ROWS", [2, 70, 1000]),
        ("few{}, odd", "RANGE", []),
        ("i{}", "RANGE", [1, 4]),
        ("x{}", "RANGE", [0.25, 2.6]),
    ],
)
def test_aggregates_over_frames(engines, order, unit, offsets):
    rng = engines[2]
    for _ in range(3):
        calls = [
            spelled(call, rng.choice(FILTERS) + " OVER w") for call in rng.sample(AGGREGATES, 9)
        ]
        check(engines, random_window(rng, order, random_frame(rng, unit, offsets)), calls)


def test_distinct_over_sliding_frames(engines):
    rng = engines[2]
    calls = [f"COUNT(DISTINCT {c}){only}" for c in ("s", "odd", "id / 3") for only in FILTERS[1:3]]
    for frame in ("ROWS 9 PRECEDING", "ROWS BETWEEN 90 PRECEDING AND 2 PRECEDING", ""):
        check(engines, random_window(rng, "x{}, id", frame), [spelled(c, " OVER w") for c in calls])


def test_ranks_and_offsets(engines):
    rng = engines[2]
    tied = ["RANK()", "DENSE_RANK()", "PERCENT_RANK()", "CUME_DIST()"]
    untied = ["ROW_NUMBER()", "NTILE(7)", "NTILE(500)", "LAG(s)", "LEAD(words, 3)", "LAG(x, 0)"]
    untied += ["LEAD(i, 90, id)", "FIRST_VALUE(s)", "LAST_VALUE(odd)", "NTH_VALUE(i, 3)"]
    calls = [spelled(call, " OVER w") for call in untied]
    for call in ("LAG(s, 2)", "LEAD(i)", "FIRST_VALUE(s)", "LAST_VALUE(x)", "NTH_VALUE(i, 2)"):
        calls.append((f"{call} IGNORE NULLS OVER w", f"{call[:-1]} IGNORE NULLS) OVER w"))
    for key in ("odd", "s", "i", "words"):
        check(engines, random_window(rng, key + "{}", ""), [spelled(c, " OVER w") for c in tied])
        check(
            engines, random_window(rng, key + "{}, id", random_frame(rng, "ROWS", [1, 40])), calls
        )
