"""What statistics are asked, for each kind of predicate."""

import math
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from relational.planning import optimized
from support import load

import msq
from msq.plan.conditions import condition_of
from msq.plan.nodes import Scan, nodes_in
from segments.conditions import ALWAYS, NEVER, AllOf, AnyOf, Range, Within


def micros(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * 1_000_000


def at(*values):
    return tuple(Range(value, value) for value in values)


def below(value):
    return Range(None, value, high_included=False)


def above(value):
    return Range(value, None, low_included=False)


def span(low, high):
    return Range(low, high, high_included=False)


@pytest.fixture(scope="module")
def condition(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conditions")
    columns = {"i": [1], "d": [0.5], "s": ["a"], "b": [True], "t": [datetime(2020, 1, 1)]}
    with msq.connect(folder, ray="off") as db:
        load(db, "source", pa.table(columns))
        db.sql(
            "INSERT INTO t SELECT i, d, s, b, t, STRING_TO_MV(s, ',') AS m "
            "FROM source PARTITIONED BY ALL"
        )

    def of(where, **context):
        plan = optimized(folder, f"SELECT 1 FROM t WHERE {where}", **context)
        [scan] = [node for node in nodes_in(plan) if isinstance(node, Scan)]
        return condition_of(scan.predicate, scan.reads)

    return of


CASES = {
    "i = 3": Within("i", at(3)),
    "3 < i": Within("i", (above(3),)),
    "i <> 3": Within("i", (below(3), above(3))),
    "i BETWEEN 1 AND 5 AND i <> 5": Within("i", (span(1, 5),)),
    "i < 2 OR i >= 2 OR i IS NULL": ALWAYS,
    "i < 2 AND i > 2": NEVER,
    "i = 2.5": NEVER,
    "i IN (5, 1, NULL, 5)": Within("i", at(1, 5)),
    "i NOT IN (1, NULL)": NEVER,
    "i IS DISTINCT FROM 3": Within("i", (below(3), above(3)), null=True),
    "NOT b": Within("b", (below(True), above(True))),
    "s IS NULL": Within("s", (), null=True),
    "s LIKE 'ab%'": Within("s", (span("ab", "ac"),)),
    "s LIKE 'ab_c'": Within("s", (span("ab", "ac"),)),
    "s LIKE 'a!%%' ESCAPE '!'": Within("s", (span("a%", "a&"),)),
    "s LIKE 'a\U0010ffff%'": Within("s", (span("a\U0010ffff", "b"),)),
    "s LIKE '\ud7ff%'": Within("s", (span("\ud7ff", "\ue000"),)),
    "s NOT LIKE 'ab%'": Within("s", (below("ab"), Range("ac"))),
    "s NOT LIKE 'ab%c'": Within("s", (Range(),)),
    "i = 1 OR s = 'a'": AnyOf((Within("i", at(1)), Within("s", at("a")))),
    "i = 1 AND UPPER(s) = 'A'": Within("i", at(1)),
    "i = 1 OR UPPER(s) = 'A'": ALWAYS,
    "m = 'a' AND m = 'b'": AllOf((Within("m", at("a")), Within("m", at("b")))),
    "m <> 'a'": ALWAYS,
    "NOT (m < 'a')": ALWAYS,
    "i / 10 = 4": Within("i", (span(40, 50),)),
    "d * 2 >= 3": Within("d", (Range(1.5),)),
    "TIME_FLOOR(t, 'P1M') = TIMESTAMP '2020-02-01'": Within(
        "t", (span(micros(2020, 2, 1), micros(2020, 3, 1)),)
    ),
    "TIME_FLOOR(t, 'P1M') = TIMESTAMP '2020-02-02'": NEVER,
    "CAST(t AS DATE) <= DATE '1969-12-30'": Within("t", (below(micros(1969, 12, 31)),)),
    "EXTRACT(YEAR FROM t) IN (2001, 2002)": Within(
        "t", (span(micros(2001, 1, 1), micros(2003, 1, 1)),)
    ),
    "EXTRACT(MONTH FROM t) = 2": ALWAYS,
    # The rows that a DELETE keeps.
    "(i >= 1 AND i < 5) IS NOT TRUE": Within("i", (below(1), Range(5)), null=True),
    "(i IN (1, NULL)) IS NOT TRUE": Within("i", (below(1), above(1)), null=True),
    "(i IS NULL OR i > 1) IS NOT TRUE": Within("i", (Range(None, 1),)),
    "(i = 1 AND s IS NULL) IS NOT TRUE": AnyOf(
        (Within("i", (below(1), above(1)), null=True), Within("s", (Range(),)))
    ),
    "(CAST(t AS DATE) = DATE '2020-02-01') IS NOT TRUE": Within(
        "t", (below(micros(2020, 2, 1)), Range(micros(2020, 2, 2))), null=True
    ),
}


@pytest.mark.parametrize("where", CASES)
def test_condition(condition, where):
    assert condition(where) == CASES[where]


def test_a_day_follows_its_time_zone(condition):
    found = condition("CAST(t AS DATE) = DATE '2024-03-31'", sqlTimeZone="Europe/Berlin")
    assert found == Within("t", (span(micros(2024, 3, 30, 23), micros(2024, 3, 31, 22)),))


def test_nan_is_above_every_number(condition):
    first, last = condition("d IN (CAST('NaN' AS DOUBLE), 1e300)").ranges
    assert first == Range(1e300, 1e300)
    assert math.isnan(last.low) and math.isnan(last.high)
