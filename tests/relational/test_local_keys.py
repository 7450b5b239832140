"""Keys of which segments hold separate ranges are grouped without a shuffle, to the same rows."""

import random

import pyarrow as pa
import pytest
from relational.oracle import Pair
from support import rows

import msq

SMALL_TASKS = {"rowsPerTask": 25}
LOCAL = [
    "SELECT k, COUNT(*), SUM(id) FROM t GROUP BY k",
    "SELECT s, other, MIN(id) FROM t WHERE other <> 1 GROUP BY other, s",
    "SELECT near, SUM(id) FROM t GROUP BY near",
    "SELECT j, COUNT(DISTINCT other) FROM (SELECT k AS j, other, id FROM t) GROUP BY j",
    "SELECT k, COUNT(u.n) FROM t LEFT JOIN u ON other = u.n GROUP BY k",
    "SELECT k, COUNT(*) FROM t, UNNEST(ARRAY[1, 2]) AS e(x) GROUP BY k, x",
    "SELECT id, SUM(id) OVER (PARTITION BY k ORDER BY id) FROM t",
    "SELECT other, COUNT(*) FROM (SELECT k, other FROM t GROUP BY 1, 2) GROUP BY 1",
    "SELECT id, COUNT(*) OVER (PARTITION BY k), COUNT(*) OVER (PARTITION BY near) FROM t",
]
SHUFFLED = [
    "SELECT scattered, COUNT(*) FROM t GROUP BY 1",
    "SELECT with_nulls, COUNT(*) FROM t GROUP BY 1",
    "SELECT k % 50 AS k, COUNT(*) FROM t GROUP BY 1",
    "SELECT k, COUNT(*) FROM t FULL JOIN u ON k = u.n + 300 GROUP BY k",
    "SELECT k, COUNT(*) FROM (SELECT k FROM t UNION ALL SELECT k FROM t) GROUP BY k",
    "SELECT k, other, COUNT(*) FROM t GROUP BY CUBE (k, other)",
]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    rng = random.Random(0)
    keys = sorted([*(rng.randrange(150) for _ in range(360)), *[70] * 40])
    columns = {
        "id": range(len(keys)),
        "k": keys,
        "s": [f"{key:03}" + "é" * 300 * (key % 2) for key in keys],
        "near": [key + (key == 30) * 9 for key in keys],
        "other": [rng.randrange(4) for _ in keys],
        "scattered": [rng.randrange(150) for _ in keys],
        "with_nulls": [None if key % 40 == 0 else key for key in keys],
    }
    with msq.connect(tmp_path_factory.mktemp("local"), ray="off") as db:
        pair = Pair(db)
        pair.add("t", pa.table(columns), "PARTITIONED BY ALL CLUSTERED BY k", rowsPerSegment=16)
        pair.add("u", pa.table({"n": [0, 1, 1, 9]}))
        yield pair


@pytest.mark.parametrize("sql", [*LOCAL, *SHUFFLED])
def test_agrees_with_duckdb(pair, sql):
    pair.check(sql, [SMALL_TASKS, {"rowsPerTask": 60, "memoryLimit": 4000}])
    plan = rows(pair.db, f"EXPLAIN {sql}", **SMALL_TASKS)
    assert any("for each task" in line for (line,) in plan) == (sql in LOCAL)
