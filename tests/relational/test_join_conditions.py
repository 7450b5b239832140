"""Joins on ranges and ORs give DuckDB's rows, and do not try every pair."""

import math
import random

import pyarrow as pa
import pytest
from relational.oracle import Pair
from support import fails, value

import msq
from msq.operators.join_table import JoinTable

CONDITIONS = [
    "a.n BETWEEN b.n AND b.n + 3",
    "b.n BETWEEN a.n AND a.m",
    "a.n >= b.n AND a.n < b.m",
    "a.n > b.m AND a.m <= b.n",
    "a.k = b.k AND a.n < b.n",
    "a.k IS NOT DISTINCT FROM b.k AND a.x >= b.x AND a.n > b.n",
    "a.x < b.x AND a.n > b.x",
    "a.s BETWEEN b.s AND b.s || 'z' AND a.s > CAST(b.n AS VARCHAR)",
    "a.s < b.s",
    "a.x <= b.x AND a.x >= b.x",
    "a.k = b.k AND a.n <> b.n AND a.m + b.m = 70",
    "a.n = b.n OR a.m = b.m",
    "a.n = b.n OR a.s = b.s AND a.k = b.k OR a.x = b.x",
    "a.n = b.n OR b.n IS NULL OR a.m > 45",
    "(a.n IS NOT DISTINCT FROM b.m OR a.k = b.k) AND a.m < b.n",
]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    rng = random.Random(0)
    choices = {
        "k": [0, 1],
        "n": range(-5, 40),
        "m": range(50),
        "x": [-0.0, 0.0, 1.5, -2.0, 30.0, math.inf, math.nan],
        "s": ["", "1", "a", "ab", "b", "é", "\uffff", "\U00010000"],
    }
    with msq.connect(tmp_path_factory.mktemp("conditions"), ray="off") as db:
        pair = Pair(db)
        for name, count in (("a", 90), ("b", 120)):
            columns = {
                column: [rng.choice(values) if rng.random() < 0.9 else None for _ in range(count)]
                for column, values in choices.items()
            }
            pair.add(name, pa.table({"id": range(count), **columns}))
        yield pair


@pytest.mark.parametrize("condition", CONDITIONS)
def test_agrees_with_duckdb(pair, condition):
    modes = [{}, {"memoryLimit": 9000, "rowsPerTask": 40}]
    for kind in ("INNER", "LEFT", "FULL"):
        pair.check(f"SELECT a.id, b.id FROM a {kind} JOIN b ON {condition}", modes)
    pair.check(f"SELECT id, EXISTS (SELECT 1 FROM b WHERE {condition}) FROM a", modes)


@pytest.mark.parametrize(
    ("join", "count"),
    [
        ("JOIN range(3000) b ON a BETWEEN b AND b + 1", 5999),
        ("LEFT JOIN range(3000) b ON a % 2 = b % 2 AND a >= b AND a < b + 2", 3000),
        ("JOIN range(3000) b ON a = b OR a / 2.0 = b", 4499),
        ("JOIN range(3000) b ON a = b OR a = b + 1", 5999),
        ("SEMI JOIN range(3000) b ON a % 2 = b % 2 AND a <> b", 3000),
        ("ANTI JOIN range(3000) b ON a % 2 = b % 2 AND a < b", 2),
    ],
)
def test_few_pairs_are_tried(db, monkeypatch, join, count):
    tried, pairs = [], JoinTable.pairs

    def counted(*args):
        for probe, build in pairs(*args):
            tried.append(len(probe))
            yield probe, build

    monkeypatch.setattr(JoinTable, "pairs", counted)
    assert value(db, f"SELECT COUNT(*) FROM range(3000) a {join}") == count
    assert 0 < sum(tried) <= 20 * 3000


@pytest.mark.parametrize(
    "sides", ["range(50) a LEFT JOIN range(50) b", "range(50) b LEFT JOIN range(50) a"]
)
def test_a_bound_fails_only_where_it_is_reached(db, sides):
    sql = f"SELECT COUNT(a + b) FROM {sides} ON "
    assert value(db, sql + "a * b > 0 AND a <= 4 / b") == 8
    assert "zero" in fails(db, sql + "a <= 4 / b").message


def test_a_key_is_not_computed_if_nothing_could_match(db):
    nothing = "(SELECT b FROM range(5) b WHERE b % 7 = 6)"
    assert value(db, f"SELECT COUNT(*) FROM range(9) a LEFT JOIN {nothing} ON 12 / a = b") == 9
