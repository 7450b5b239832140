"""Comparisons between types are exact, and leave a column bare beside a literal."""

import itertools
import math
import operator
from datetime import date, datetime

import pyarrow as pa
import pytest
from support import load, rows

from msq.environment import Environment
from msq.functions import call
from msq.plan.expr import Column, Literal, walk
from msq.session import Session
from msq.settings import Settings
from segments.types import BIGINT, BOOLEAN, DATE, DOUBLE, FLOAT, TIMESTAMP, VARCHAR

OPERATORS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
INTEGERS = [-(2**63), -(2**53) - 1, -3, 0, 1, 2, 2**53, 2**53 + 1, 2**63 - 1, None]
DOUBLES = [-math.inf, -(2.0**63), -2.5, -0.0, 0.5, 1.0, 2.0**53, 2.0**63, math.nan, None]


def expected(symbol, left, right):
    if left is None or right is None:
        return None
    left, right = ((x != x, 0 if x != x else x) for x in (left, right))
    return OPERATORS[symbol](left, right)


def spelled(number):
    if isinstance(number, int):
        return f"CAST('{number}' AS BIGINT)"
    text = repr(number).replace("inf", "Infinity").replace("nan", "NaN")
    return f"CAST('{text}' AS DOUBLE)"


def check(db, values, column, literals, number=lambda value: value):
    """`literals` maps SQL to what it means beside `number(value)`."""
    load(db, "t", pa.table({"id": range(len(values)), "c": pa.array(values, column)}))
    tests = list(itertools.product(OPERATORS, literals))
    found = rows(db, f"SELECT {', '.join(f'c {op} {sql}' for op, sql in tests)} FROM t ORDER BY id")
    for value, answers in zip(values, found, strict=True):
        meant = None if value is None else number(value)
        wanted = {(op, sql): expected(op, meant, literals[sql]) for op, sql in tests}
        assert dict(zip(tests, answers, strict=True)) == wanted, value


NUMBERS = {spelled(number): number for number in INTEGERS + DOUBLES if number is not None}


@pytest.mark.parametrize(
    ("values", "column"),
    [(INTEGERS, pa.int64()), (DOUBLES, pa.float64()), ([False, True, None], pa.bool_())],
)
def test_a_number_against_literals(db, values, column):
    texts = {"'2'": 2, "'0.5'": 0.5, "'9007199254740993'": 2**53 + 1, "TRUE": 1}
    check(db, values, column, NUMBERS | texts)


def test_text_against_numbers(db):
    values = ["-3", "2.5", "9007199254740993", "9007199254740992", "9223372036854775807", None]
    literals = {"2": 2, "2.5": 2.5, "9007199254740993": 2**53 + 1, "9223372036854775807": 2**63 - 1}
    check(db, values, pa.string(), literals, lambda text: float(text) if "." in text else int(text))


def test_a_timestamp_is_its_milliseconds(db):
    micros = [-1001, -1000, -1, 0, 999, 1000, 1999, 2000, None]
    check(db, micros, pa.timestamp("us"), NUMBERS | {"-1": -1}, lambda time: time // 1000)


def test_a_date_is_the_start_of_its_day(db):
    literals = {
        "TIMESTAMP '2020-01-02 00:00:00'": datetime(2020, 1, 2),
        "TIMESTAMP '2020-01-02 00:00:01'": datetime(2020, 1, 2, 0, 0, 1),
        "'2020-01-02'": datetime(2020, 1, 2),
        "'2020-01-02T12:00'": datetime(2020, 1, 2, 12),
    }
    days = [date(2020, 1, 1), date(2020, 1, 2), date(2020, 1, 3), None]
    check(db, days, pa.date32(), literals, lambda day: datetime(day.year, day.month, day.day))


def test_integer_columns_against_double_columns(db):
    pairs = list(itertools.product(INTEGERS, DOUBLES))
    integers, doubles = zip(*pairs, strict=True)
    load(db, "t", pa.table({"id": range(len(pairs)), "i": integers, "d": doubles}))
    tests = ", ".join(f"i {op} d, d {op} i" for op in OPERATORS)
    assert rows(db, f"SELECT {tests} FROM t ORDER BY id") == [
        tuple(expected(op, *sides) for op in OPERATORS for sides in (pair, pair[::-1]))
        for pair in pairs
    ]


@pytest.mark.parametrize(
    ("column", "literal"),
    [
        (BIGINT, Literal(2.5, DOUBLE)),
        (BIGINT, Literal("7", VARCHAR)),
        (FLOAT, Literal(0.1, DOUBLE)),
        (DOUBLE, Literal(7, BIGINT)),
        (BOOLEAN, Literal(1, BIGINT)),
        (BOOLEAN, Literal("true", VARCHAR)),
        (DATE, Literal(5, TIMESTAMP)),
        (DATE, Literal("2020-01-01", VARCHAR)),
        (TIMESTAMP, Literal(5, DATE)),
        (TIMESTAMP, Literal(5, BIGINT)),
    ],
)
def test_the_column_is_not_cast(column, literal):
    session = Session(None, Settings(), "id", 0, Environment("."))
    for name in [*OPERATORS, "IN"]:
        bound = call(name, [Column("c", column), literal], session)
        assert {part.type for part in walk(bound)} <= {column, BOOLEAN}
