"""How joins and scans are cut into tasks, and that the rows are the same however they are cut."""

import math
import random
import re

import pyarrow as pa
import pytest
from relational.oracle import Pair
from support import rows

import msq
from msq.cluster.pool import ThreadPool
from msq.operators import shuffle_read
from msq.plan import flow

SHUFFLED = {"sqlJoinAlgorithm": "sortMerge", "rowsPerTask": 60}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    rng = random.Random(0)

    def table(keys):
        texts = [rng.choice([None, "", f"text {n}"]) for n in range(len(keys))]
        return pa.table({"id": range(len(keys)), "k": keys, "s": texts})

    with msq.connect(tmp_path_factory.mktemp("stages"), ray="off") as db:
        pair = Pair(db)
        hot = [rng.choice([1, 1, None, rng.randrange(30)]) for _ in range(600)]
        pair.add("hot", table(hot))
        pair.add("cool", table([1, 1, None, None, *range(20, 40)]))
        yield pair


@pytest.mark.parametrize("kind", ["INNER", "LEFT", "RIGHT", "FULL"])
@pytest.mark.parametrize("sides", ["hot a {} JOIN cool b", "cool b {} JOIN hot a"])
@pytest.mark.parametrize("more", ["", "AND a.id % 300 = b.id + 7", "AND a.id < b.id"])
def test_a_hot_key_is_shared_among_tasks(pair, kind, sides, more):
    sql = f"SELECT a.id, a.s, b.id, b.s FROM {sides.format(kind)} ON a.k = b.k {more}"
    pair.check(sql, [{}, SHUFFLED, SHUFFLED | {"memoryLimit": 2000}])


@pytest.mark.parametrize("sides", ["hot a FULL JOIN cool b", "cool b FULL JOIN hot a"])
def test_one_task_finds_the_rows_that_no_share_of_a_hot_key_matches(pair, sides):
    plan = rows(pair.db, f"EXPLAIN ANALYZE SELECT a.s FROM {sides} ON a.k = b.k", **SHUFFLED)
    assert any("unmatched rows only" in line for (line,) in plan)


@pytest.mark.parametrize(
    ("condition", "keys", "matches", "segments"),
    [
        ("n = x", [3.0, 4.5, 950.0], 2, 2),
        ("d = x", [-0.0, math.nan], 2, 2),
        ("d = x", [*(n / 4 for n in range(3200, 3500)), math.nan], 76, 2),
        ("FLOOR(d) = x", [450.0], 1, 1),
    ],
    ids=["integers", "zero and NaN", "a range and NaN", "a function"],
)
def test_the_keys_of_a_join_prune_segments(db, condition, keys, matches, segments):
    double = "CASE WHEN n < 999 THEN CAST(n AS DOUBLE) ELSE CAST('NaN' AS DOUBLE) END"
    load = f"INSERT INTO t SELECT n, {double} AS d FROM range(1000) n, range(10) copy"
    db.sql(f"{load} PARTITIONED BY ALL CLUSTERED BY n", context={"rowsPerSegment": 1000})
    sql = f"SELECT COUNT(*) FROM t JOIN (SELECT x FROM UNNEST(?) AS u(x)) ON {condition}"
    result = db.sql(sql, [keys])
    assert result.to_arrow()[0].to_pylist() == [10 * matches]
    assert result.report.segments_read == segments


def test_a_segment_is_not_shared_out_for_a_few_of_its_keys(db):
    db.sql("INSERT INTO t SELECT n, -n AS m FROM range(300000) n PARTITIONED BY ALL CLUSTERED BY n")

    def tasks(where):
        return db.sql(f"SELECT COUNT(*) FROM t WHERE {where}").report.stages[0].tasks

    assert tasks("n IN (5, 250000)") == 1
    assert tasks("m = -5") == tasks("n > 5") == tasks("TRUE")


@pytest.mark.parametrize("limit", [4000, 1 << 30], ids=["files", "memory"])
@pytest.mark.parametrize("stride", [2, 5])
def test_a_share_is_found_from_every_few_rows_of_a_run(pair, monkeypatch, stride, limit):
    monkeypatch.setattr(shuffle_read, "_SEARCHED_ROWS", stride)
    monkeypatch.setattr(shuffle_read, "_STRIDE", stride)
    modes = [SHUFFLED | {"memoryLimit": limit}]
    for keys in ("k, id", "k DESC, s, id DESC", "s DESC NULLS FIRST, id"):
        pair.check(f"SELECT id, k, s FROM hot ORDER BY {keys}", modes, ordered=True)
    pair.check("SELECT a.id, b.s FROM hot a JOIN hot b ON a.id = b.k", modes)


def scanned(db, sql):
    """The tables, in the order in which they are read."""
    plan = "\n".join(line for (line,) in rows(db, f"EXPLAIN {sql}"))
    return re.findall(r"scan (\w+)", plan)


def test_wide_columns_are_joined_last(db):
    tables = {
        "lines": "n / 2 AS sale FROM range(4000) n",
        "sales": "n AS sale, n % 300 AS buyer, n % 30 AS day FROM range(3000) n",
        "buyers": "n AS buyer, RPAD(CAST(n AS VARCHAR), 900, 'x') AS notes FROM range(300) n",
    }
    for name, query in tables.items():
        db.sql(f"INSERT INTO {name} SELECT {query} PARTITIONED BY ALL")
    joins = "FROM lines JOIN sales USING (sale) JOIN buyers USING (buyer) WHERE day = 1"
    assert scanned(db, f"SELECT buyer {joins}") == ["sales", "buyers", "lines"]
    assert scanned(db, f"SELECT notes {joins}") == ["sales", "lines", "buyers"]


@pytest.mark.parametrize(("groups", "hashed"), [(3, False), (900, True)])
def test_groups_are_hashed_only_if_they_turn_out_to_be_many(db, groups, hashed):
    union = " UNION ALL ".join(["SELECT n FROM range(1) a, UNNEST(?) n"] * 2)
    sql, numbers = f"SELECT n, COUNT(*) FROM ({union}) GROUP BY n", [list(range(groups))] * 2
    context = {"rowsPerTask": 100}
    found = db.sql(sql, numbers, context).to_arrow()
    assert sorted(zip(*found.to_pydict().values(), strict=True)) == [(n, 2) for n in numbers[0]]
    plan = db.sql(f"EXPLAIN ANALYZE {sql}", numbers, context).to_arrow()["PLAN"].to_pylist()
    assert any("hash shuffle" in line for line in plan) == hashed


def test_tasks_grow_once_a_stage_has_the_most_that_it_may(db, monkeypatch):
    monkeypatch.setattr(flow, "_MOST_TASKS", 5)
    sql = "SELECT COUNT(*), SUM(n) FROM (SELECT DISTINCT n FROM RANGE(1000) AS t(n))"
    result = db.sql(sql, context={"rowsPerTask": 1})
    assert list(result) == [(1000, 499500)]
    scan, grouping, _ = result.report.stages
    assert scan.tasks == 5 and grouping.tasks <= 6  # Hash buckets do not divide evenly.


@pytest.mark.parametrize(
    ("build", "stages_on_workers"),
    [
        ("few", 1),
        ("(SELECT a.n FROM few a JOIN few b ON a.n = b.n)", 2),
        ("(SELECT n FROM few, UNNEST(ARRAY[1]) AS u(x))", 2),
        ("(SELECT n FROM few WHERE n IN (SELECT n FROM few WHERE n < 3))", 1),
    ],
    ids=["a scan", "a join that could be large", "unnest", "a small join"],
)
def test_a_tiny_build_side_needs_no_worker(db, monkeypatch, build, stages_on_workers):
    db.sql("INSERT INTO few SELECT n FROM range(3000) n PARTITIONED BY ALL")
    stages, start = set(), ThreadPool.start

    def counted(pool, worker, task):
        stages.add(task.stage)
        return start(pool, worker, task)

    monkeypatch.setattr(ThreadPool, "start", counted)
    sql = f"SELECT MIN(n) FROM range(500000) a JOIN {build} ON n = a"
    assert rows(db, sql) == [(0,)]
    assert len(stages) == stages_on_workers
