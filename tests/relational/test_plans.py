"""The plan of each query in plans.txt, and plans that must not grow out of bounds.

After a change of rule, run with MSQ_UPDATE_PLANS=1 and read the difference.
"""

import os
from pathlib import Path

import pyarrow as pa
import pytest
from relational.planning import optimized, plan_text
from support import fails, load, rows

import msq
from msq.plan.estimates import estimate
from msq.plan.expr import Call, Literal, walk
from msq.plan.nodes import Filter, Join, Project, Scan
from msq.plan.physical import KEY_FILTER
from msq.plan.rules import push_filter
from msq.plan.rules.sharing import distinct_nodes
from segments.types import BIGINT, BOOLEAN

PLANS = Path(__file__).with_name("plans.txt")
SEPARATOR = "\n----\n"
# Each table's rows, and how many values each of its columns cycles through.
TABLES = {
    "visits": (120_000, {"visitor": 600, "pages": 7}),
    "sales": (6000, {"buyer": 600, "item": 100, "units": 10}),
    "buyers": (600, {"buyer_id": 600, "land": 20, "age": 60}),
    "items": (100, {"item_id": 100, "size": 10, "origin": 20}),
    "lands": (20, {"land_id": 20, "zone": 4}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    with msq.connect(folder, ray="off") as db:
        for name, (count, cycles) in TABLES.items():
            columns = {column: [n % size for n in range(count)] for column, size in cycles.items()}
            load(db, name, pa.table(columns))
    return folder


def test_golden_plans(folder):
    queries = [case.split(SEPARATOR)[0].strip() for case in PLANS.read_text().split("\n\n")]
    found = "\n".join(f"{sql}{SEPARATOR}{plan_text(optimized(folder, sql))}\n" for sql in queries)
    if os.environ.get("MSQ_UPDATE_PLANS"):
        PLANS.write_text(found)
    assert found == PLANS.read_text()


def with_key_filter(folder, sql, *positions):
    plan = optimized(folder, sql)
    keys = (plan.fields[position] for position in positions)
    return push_filter(plan, Call(KEY_FILTER, (Literal(1, BIGINT), *keys), BOOLEAN))


def test_a_key_filter_reaches_both_sides_of_a_join(folder):
    plan = with_key_filter(
        folder, "SELECT buyer, SUM(age) FROM sales JOIN buyers ON buyer = buyer_id GROUP BY 1", 0
    )
    scans = [node for node in distinct_nodes(plan) if isinstance(node, Scan)]
    assert [scan.predicate.function for scan in scans] == [KEY_FILTER] * 2


def test_a_key_filter_on_two_tables_is_dropped(folder):
    sql = "SELECT units, age FROM sales JOIN buyers ON buyer = buyer_id"
    plan = with_key_filter(folder, sql, 0, 1)
    assert plan_text(plan) == plan_text(optimized(folder, sql))


@pytest.mark.parametrize(
    "link", ["t{previous}.land_id", "t0.zone", "t{previous}.zone / t{previous}.land_id"]
)
def test_fifty_tables_need_no_cross_product(folder, link):
    tables = ", ".join(f"lands t{n}" for n in [*range(0, 50, 2), *range(1, 50, 2)])
    links = " AND ".join(f"t{n}.land_id = {link.format(previous=n - 1)}" for n in range(1, 50))
    plan = optimized(folder, f"SELECT COUNT(*) FROM {tables} WHERE {links}")
    joins = [node for node in distinct_nodes(plan) if isinstance(node, Join)]
    assert len(joins) == 49
    assert all(join.keys for join in joins)


def test_a_vast_cross_product_is_planned(folder):
    tables = ", ".join(f"sales t{n}" for n in range(100))
    assert estimate(optimized(folder, f"SELECT 1 FROM {tables}")).rows > 2**63


def test_a_join_key_overflows_only_on_rows_that_match(folder):
    sql = """
        SELECT COUNT(*) FROM (VALUES (1, 1), (2, 9223372036854775807)) AS a(k, n)
        JOIN (VALUES (1, 2), (3, -9223372036854775808)) AS b(k, n) ON a.k = b.k AND a.n + 1 = b.n
    """
    with msq.connect(folder, ray="off") as db:
        assert rows(db, sql) == [(1,)]
        assert "overflow" in fails(db, sql.replace("(3, ", "(2, ")).message


def test_nested_subqueries_do_not_multiply_expressions(folder):
    sql = "SELECT zone AS x FROM lands"
    for _ in range(50):
        sql = f"SELECT GREATEST(x, LEAST(x, 2)) AS x FROM ({sql}) WHERE x > 0"
    exprs = []
    for node in distinct_nodes(optimized(folder, sql)):
        exprs += [node.predicate] if isinstance(node, Filter | Scan) else []
        exprs += [output.expr for output in node.outputs] if isinstance(node, Project) else []
    assert sum(1 for expr in exprs for _ in walk(expr)) < 100_000


def test_a_chain_of_shared_plans_stays_a_chain(folder):
    steps = ["w0 AS (SELECT land_id AS x FROM lands)"]
    steps += [
        f"w{n} AS (SELECT a.x FROM w{n - 1} a JOIN w{n - 1} b ON a.x = b.x WHERE b.x <> {n})"
        for n in range(1, 31)
    ]
    with msq.connect(folder, ray="off") as db:
        assert rows(db, f"WITH {', '.join(steps)} SELECT x FROM w30") == [(0,)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 12 / x FROM (SELECT zone AS x FROM lands WHERE zone <> 0) WHERE 12 / x > 0",
        "SELECT 1 FROM lands JOIN items ON zone = item_id + 1 WHERE 12 / zone > 0",
        "SELECT 1 FROM lands JOIN items ON zone = size AND size > 0 WHERE 12 / zone = origin + 1",
        "SELECT 1 FROM lands LEFT JOIN items ON zone <> 0 AND 12 / zone = item_id",
        "SELECT 1 FROM lands, items, buyers WHERE zone - 1 <> 0 AND 12 / (zone - 1) = item_id"
        " AND item_id = buyer_id",
        "SELECT 1 FROM (SELECT zone FROM lands WHERE zone IN (SELECT size + 1 FROM items))"
        " WHERE 12 / zone > 0",
        "SELECT 1 FROM (SELECT zone, MAX(land_id) AS m FROM lands GROUP BY 1 HAVING m > 16)"
        " WHERE 12 / zone > 0",
        "SELECT 1 FROM (SELECT zone FROM lands ORDER BY zone DESC LIMIT 3) WHERE 12 / zone > 0",
        "SELECT 1 FROM lands, UNNEST(CASE WHEN zone > 0 THEN ARRAY[1] END) AS u(x)"
        " WHERE 12 / zone > 0",
        "SELECT 1 FROM lands JOIN items ON zone IS NOT DISTINCT FROM item_id + 1"
        " JOIN buyers ON land IS NOT DISTINCT FROM size AND 12 / zone = age - 8",
        "SELECT COUNT(DISTINCT 12 / zone) FILTER (WHERE zone > 0), COUNT(*) FROM lands",
    ],
)
def test_a_division_meets_no_zero_that_was_filtered_out(folder, sql):
    with msq.connect(folder, ray="off") as db:
        assert rows(db, sql)


def test_two_multi_value_strings_still_give_every_pairing(db):
    db.sql("INSERT INTO t SELECT STRING_TO_MV('a,b', ',') AS m PARTITIONED BY ALL")
    both = "SELECT m AS x, UPPER(m) AS y FROM t"
    assert rows(db, f"SELECT MV_LENGTH(CONCAT(x, y)) FROM ({both}) WHERE x || y = 'aB'") == [(4,)]


def test_distinct_counts_the_values_of_a_multi_value_string(db):
    texts = "(VALUES (1, 'a,b'), (1, 'b,c'), (2, NULL)) AS v(k, s)"
    db.sql(f"INSERT INTO t SELECT k, STRING_TO_MV(s, ',') AS m FROM {texts} PARTITIONED BY ALL")
    sql = "SELECT k, COUNT(DISTINCT m), COUNT(*) FROM t GROUP BY k ORDER BY k"
    assert rows(db, sql) == [(1, 3, 2), (2, 0, 1)]


def test_a_filter_that_tells_zeros_apart_does_not_cross_an_equality(db):
    sql = """
        SELECT COUNT(*) FROM (VALUES (0e0)) AS a(x) JOIN (VALUES (CAST('-0.0' AS DOUBLE))) AS b(y)
        ON x = y WHERE CAST(x AS VARCHAR) = '0.0'
    """
    assert rows(db, sql) == [(1,)]
