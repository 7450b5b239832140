"""Seeded subqueries of every shape, correlated at any depth, against DuckDB."""

import itertools
import random
from collections import Counter

import duckdb
import pyarrow as pa
import pytest
from support import load, rows

import msq

TABLES = ("r", "s", "t", "none")


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    rng, oracle = random.Random(1), duckdb.connect()
    oracle.execute("SET threads = 1; SET default_null_order = 'nulls_first_on_asc_last_on_desc'")
    with msq.connect(tmp_path_factory.mktemp("subqueries"), ray="off") as db:
        for name, count in zip(TABLES, (9, 7, 5, 1), strict=True):
            values = {c: [rng.choice([None, 0, 1, 2, 3, 4]) for _ in range(count)] for c in "abc"}
            table = pa.table(values, pa.schema([(c, pa.int64()) for c in "abc"]))
            load(db, name, table)
            oracle.from_arrow(table).create(name)
        for engine in (db, oracle):
            engine.sql("DELETE FROM none")
        yield db, oracle


class Queries:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.numbers = itertools.count()

    def pick(self, *choices):
        return self.rng.choice(choices)

    def column(self, aliases):
        return f"{self.pick(*aliases)}.{self.pick(*'abc')}"

    def comparison(self, own, outer):
        other = self.column(outer) if outer and self.rng.random() < 0.75 else self.pick("1", "3")
        operator = self.pick("=", "=", "=", "<", "<>", ">=", "IS NOT DISTINCT FROM")
        return f"({self.column([own])} {operator} {other})"

    def source(self, outer, depth):
        """FROM and WHERE, and the alias that they give."""
        alias, table = f"x{next(self.numbers)}", self.pick(*TABLES, "r", "s")
        if outer and self.rng.random() < 0.35:
            table = f"({self.derived(outer)})"
        conditions = [self.comparison(alias, outer) for _ in range(self.pick(1, 1, 2))]
        if depth and self.rng.random() < 0.5:
            conditions.append(self.condition([alias, *outer], depth - 1))
        where = self.pick(" AND ", " AND ", " OR ").join(conditions)
        return f"FROM {table} {alias} WHERE {where}", alias

    def derived(self, outer):
        source, x = self.source(outer, 0)
        other, _ = self.source(outer, 0)
        first, second = f"SELECT a, b, c {source}", f"SELECT a, b, c {other}"
        return self.pick(
            f"SELECT {x}.a, {x}.b + {self.column(outer)} AS b, {x}.c {source}",
            f"SELECT DISTINCT a, b, 1 AS c {source}",
            f"SELECT a, COUNT(*) AS b, MAX(c) AS c {source} GROUP BY a",
            f"SELECT MIN(a) AS a, COUNT(*) AS b, COUNT(DISTINCT c) AS c {source}",
            f"SELECT a, b, RANK() OVER (ORDER BY c) AS c {source}",
            f"{first} ORDER BY a DESC, b, c LIMIT 2 OFFSET {self.pick(0, 1)}",
            f"{first} {self.pick('UNION', 'UNION ALL', 'EXCEPT', 'INTERSECT')} {second}",
            f"SELECT p.a, q.b, q.c FROM ({first}) p {self.pick('', 'LEFT')} JOIN ({second}) q "
            "ON p.a = q.a",
            f"WITH w AS ({first}) SELECT p.a, q.b, q.c FROM w p, w q WHERE p.b <= q.b",
        )

    def scalar(self, outer, depth):
        source, x = self.source(outer, depth)
        value = self.column([x])
        return self.pick(
            f"(SELECT COUNT(*) {source})",
            f"(SELECT COUNT({value}) + {self.column(outer)} {source})",
            f"(SELECT COALESCE(SUM({value}), -1) {source})",
            f"(SELECT BIT_OR({value}) {source})",
            f"(SELECT MAX({value} + {self.column(outer)}) {source})",
            f"(SELECT COUNT(*) {source} HAVING COUNT(*) <> 1)",
            f"(SELECT {value} {source} ORDER BY 1 DESC LIMIT 1)",
        )

    def condition(self, outer, depth):
        source, x = self.source(outer, depth)
        left, value = self.column(outer), self.column([x])
        return self.pick(
            f"({self.pick('', 'NOT ')}EXISTS (SELECT 1 {source}))",
            f"({left} {self.pick('IN', 'NOT IN')} (SELECT {value} {source}))",
            f"({left} {self.pick('IN', 'NOT IN')} (SELECT COUNT(*) {source} GROUP BY {value}))",
            f"({left} {self.pick('< ANY', '>= ALL', '= ALL')} (SELECT {value} {source}))",
            f"({left} {self.pick('=', '>')} {self.scalar(outer, depth)})",
        )

    def query(self):
        condition = self.condition(["o"], 1)
        return self.pick(
            f"SELECT a, b, c FROM r o WHERE {condition}",
            f"SELECT a, b, c FROM r o WHERE NOT ({condition} OR c = 1)",
            f"SELECT a, b, c, {condition} FROM r o",
            f"SELECT a, b, c, {self.scalar(['o'], 1)} FROM r o",
            f"SELECT a, b, c, COUNT(*) FROM r o GROUP BY a, b, c HAVING {condition}",
            f"SELECT a, SUM({self.scalar(['o'], 0)}) FROM r o GROUP BY a",
        )


@pytest.mark.parametrize("seed", range(150))
def test_subqueries_give_the_oracles_rows(engines, seed):
    db, oracle = engines
    sql = Queries(seed).query()
    assert Counter(rows(db, sql)) == Counter(oracle.sql(sql).fetchall()), sql


@pytest.mark.parametrize("negation", ["", "NOT"])
@pytest.mark.parametrize("where", ["TRUE", "c > 9", "c IS NOT NULL", "c = o.c", "c < o.c"])
def test_in_of_a_row_is_the_or_of_its_comparisons(engines, negation, where):
    db, oracle = engines
    equal = f"FROM s WHERE {where} AND (a = o.a AND b = o.b)"
    meaning = f"""{negation} CASE WHEN EXISTS (SELECT 1 {equal}) THEN TRUE
        WHEN NOT EXISTS (SELECT 1 {equal} IS NULL) THEN FALSE END"""
    written = f"(a, b) {negation} IN (SELECT a, b FROM s WHERE {where})"
    for query in ("SELECT a, b, c, {} FROM r o", "SELECT a, b, c FROM r o WHERE {}"):
        expected = oracle.sql(query.format(meaning)).fetchall()
        assert Counter(rows(db, query.format(written))) == Counter(expected)


@pytest.mark.parametrize(
    "form",
    [
        "SELECT ABS(n + 0) AS n FROM ({})",
        "SELECT n FROM range(9) n WHERE n IN ({})",
        "SELECT ({}) AS n",
    ],
)
def test_fifty_subqueries_can_be_nested(db, form):
    sql = "SELECT n FROM range(9) n WHERE n + 1 = 4"
    for _ in range(50):
        sql = form.format(sql)
    assert db.sql(sql).to_arrow()["n"].to_pylist() == [3]
