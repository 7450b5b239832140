"""ORDER BY with LIMIT gives DuckDB's rows, however many rows and groups are ruled out early."""

import random

import numpy as np
import pyarrow as pa
import pytest
from relational.oracle import Pair

import msq

ROWS = 90_000
COLUMNS = ["wide", "skewed", "even", "word", "label", "price", "rare", "__time"]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    rng = np.random.default_rng(0)
    skewed = np.exp(rng.random(ROWS) * 16).astype(np.int64)

    def some_null(values, share=0.02):
        return pa.array(values, mask=rng.random(ROWS) < share)

    columns = {
        "id": pa.array(range(ROWS)),
        "__time": pa.array(np.sort(rng.integers(0, 3000, ROWS)) * 10**8, pa.timestamp("us")),
        "wide": some_null(skewed * 987_654_321_012 % 2**62),
        "skewed": pa.array(skewed),
        "even": pa.array(rng.integers(-20_000, 20_000, ROWS)),
        "word": some_null(np.char.add("w", (skewed % 900).astype(str))),
        "label": pa.array(np.char.add("l", rng.integers(0, 10**6, ROWS).astype(str))),
        "price": some_null(rng.choice([*np.arange(-50, 50) / 4, np.nan, np.inf], ROWS), 0.0002),
        "rare": some_null(rng.integers(0, 3, ROWS), 0.9999),
    }
    with msq.connect(tmp_path_factory.mktemp("top"), ray="off") as db:
        pair = Pair(db)
        pair.add("t", pa.table(columns), "PARTITIONED BY DAY")
        yield pair


def check(pair, sql):
    found = pair.db.sql(sql)
    expected = pair.duck.sql(sql).to_arrow_table()
    assert repr(found.to_arrow().to_pylist()) == repr(expected.to_pylist()), sql
    return found.report


def random_order(rng, key):
    return f"{key} {rng.choice(['ASC', 'DESC'])} NULLS {rng.choice(['FIRST', 'LAST'])}"


def random_where(rng):
    return rng.choice(["TRUE", "TRUE", "even > 0", "word LIKE '%7'", "skewed = 77", "price < 3"])


@pytest.mark.parametrize("seed", range(60))
def test_top_rows(pair, seed):
    rng = random.Random(seed)
    keys = rng.sample([*COLUMNS, "even % 1000"], rng.randint(1, 3))
    order = ", ".join(random_order(rng, key) for key in [*keys, "id"])
    limit = f"LIMIT {rng.choice([1, 10, 300, 5000])} OFFSET {rng.choice([0, 7])}"
    check(pair, f"SELECT id, label FROM t WHERE {random_where(rng)} ORDER BY {order} {limit}")


@pytest.mark.parametrize("direction", ["ASC", "DESC"])
def test_tied_rows_keep_the_order_of_the_table(pair, direction):
    ordered = f"SELECT id FROM t ORDER BY even % 2 {direction}"
    assert pair.db.sql(f"{ordered} LIMIT 20").to_arrow() == pair.db.sql(ordered).to_arrow()[:20]


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr("msq.plan.heavy_groups._MIN_ROWS", 1000)
    monkeypatch.setattr("msq.plan.heavy_groups._MIN_GROUPS", 0)


@pytest.mark.parametrize("seed", range(40))
def test_top_groups(pair, any_size, seed):
    rng = random.Random(seed)
    keys = rng.sample(["wide", "skewed", "word", "skewed % 5000", "even"], rng.randint(1, 2))
    total = rng.choice(["COUNT(*)", "COUNT(*)", "COUNT(rare)", "SUM(even)", "SUM(id)", "SUM(rare)"])
    listed = ", ".join(f"{key} AS k{at}" for at, key in enumerate(keys))
    having = rng.choice(["TRUE", "TRUE", "COUNT(*) < 900", "MIN(id) % 2 = 0"])
    order = ", ".join(random_order(rng, f"k{at}") for at in range(len(keys)))
    check(
        pair,
        f"SELECT {listed}, CAST({total} AS BIGINT) AS n, MAX(label) AS m FROM t "
        f"WHERE {random_where(rng)} GROUP BY {', '.join(keys)} HAVING {having} "
        f"ORDER BY n DESC NULLS LAST, {order} LIMIT {rng.choice([1, 5, 40])}",
    )


def test_groups_that_cannot_be_on_top_are_not_made(pair, any_size):
    sql = "SELECT skewed, COUNT(*) AS n FROM t GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3"
    [(groups,)] = pair.duck.sql("SELECT COUNT(DISTINCT skewed) FROM t").fetchall()
    assert max(stage.rows for stage in check(pair, sql).stages[1:]) < groups / 2


def test_many_groups_are_finished_a_few_buckets_at_a_time(pair, monkeypatch):
    monkeypatch.setattr("msq.operators.aggregate._CACHED_ROWS", 1000)
    sql = "SELECT even, word, COUNT(*), MIN(label) FROM t GROUP BY 1, 2"
    pair.check(sql, [{"rowsPerTask": 30_000}])


@pytest.mark.parametrize("rest", ["FROM t", ", COUNT(*), MAX(id) FROM t", "FROM t WHERE id < 900"])
def test_first_and_last_time(pair, rest):
    listed = ", ".join(
        f"CAST(EXTRACT(EPOCH FROM {end}(__time)) AS BIGINT)" for end in ("MIN", "MAX")
    )
    pair.check(f"SELECT {listed} {rest}", [{}])


def test_a_tables_first_and_last_time_are_read_from_its_log(pair):
    assert pair.db.sql("SELECT MIN(__time), MAX(__time) FROM t").report.segments_read == 0
