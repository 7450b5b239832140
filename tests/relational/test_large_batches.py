"""The short cuts that only many rows earn give DuckDB's answers."""

import random

import numpy as np
import pyarrow as pa
import pytest
from relational.oracle import Pair

import msq

ROWS = 50_000
CONTEXTS = [{}, {"rowsPerTask": 21_000}]
PIECES = ["a", "ab", "b", "é", "/", ".", "ba", "c", "abcabcabc", "x7", "-"]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    rng = np.random.default_rng(0)

    def some_null(values):
        return pa.array(values, mask=rng.random(ROWS) < 0.03)

    text = rng.choice(["", *PIECES], ROWS)
    for _ in range(7):
        text = np.char.add(text, rng.choice(["", *PIECES], ROWS))
    run = np.repeat(rng.integers(0, 40, ROWS // 100), 100)
    columns = {
        "id": pa.array(range(ROWS)),
        "run": pa.array(run * 10**13),
        "run_word": pa.array(np.char.add("r", (np.arange(ROWS) // 777 % 5).astype(str))),
        "order_id": pa.array(rng.integers(0, ROWS // 8, ROWS // 4).repeat(4) * 10**11),
        "wide": pa.array(rng.integers(0, ROWS, ROWS) * 123_456_789_012_345),
        "huge": pa.array(rng.choice([2**62, -(2**62)], ROWS // 2).repeat(2) * ([1, -1] * 25_000)),
        "n": some_null(rng.integers(-99, 99, ROWS)),
        "x": pa.array(rng.integers(-400, 400, ROWS) / 4),
        "colour": some_null(rng.choice(["red", "", "green", "7"], ROWS)),
        "size": some_null(rng.choice(["1", "20", "0", "red"], ROWS)),
        "text": some_null(text),
    }
    with msq.connect(tmp_path_factory.mktemp("large"), ray="off") as db:
        pair = Pair(db)
        pair.add("t", pa.table(columns))
        pair.duck.execute("CREATE MACRO regexp_like(s, p) AS regexp_matches(s, p)")
        yield pair


KEYS = [
    *("", "run", "run_word", "run, run_word", "run, colour", "n"),
    *("order_id", "order_id, id % 2 = 9"),
    *("n * 6000000, size", "x > 0, n > 0"),
    "id % 7 * 1000000 + CASE WHEN id = 777 THEN 1 ELSE 0 END",
    *("huge", "LEFT(colour || 'r', 1), id % 9000", "id * 0, colour"),
]  # fmt: skip


@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("where", ["TRUE", "id % 3 > 0"])
def test_groups_in_runs_and_grids(pair, keys, where):
    calls = (
        "COUNT(*), COUNT(n), SUM(id), SUM(n), SUM(x), MIN(id), MAX(wide), MAX(x), MIN(colour), "
        "SUM(id) FILTER (WHERE x > 0), AVG(id), VAR_POP(id % 2) > 0.1"
    )
    grouped = f"GROUP BY {keys}" if keys else ""
    pair.check(f"SELECT {keys or 1}, {calls} FROM t WHERE {where} {grouped}", CONTEXTS)


def test_a_sum_in_runs_may_pass_the_ends_of_its_type_on_the_way(pair):
    pair.check("SELECT run, SUM(huge) FROM t GROUP BY 1", [{}])
    with pytest.raises(msq.Error, match="overflows"):
        pair.db.sql("SELECT run, SUM(ABS(huge)) FROM t GROUP BY 1")


@pytest.mark.parametrize("operator", "+-*/%")
def test_arithmetic(pair, operator):
    operands = [("id", "7"), ("-9", "id + 1"), ("n", "id - 50000"), ("id", "NULLIF(n, 0)")]
    operands += [("wide / 999", "-3"), ("x", "0.5e0"), ("id", "x + 101")]
    results = (f"MIN(({a}) {operator} ({b})), AVG(({a}) {operator} ({b}))" for a, b in operands)
    pair.check(f"SELECT id % 3, {', '.join(results)} FROM t GROUP BY 1", [{}])


@pytest.mark.parametrize(
    "value",
    [
        "huge + huge",
        "-huge - huge",
        "id * wide",
        "9 / n",
        "id % n",
        "ABS(-ABS(huge) * 2)",
        "-(-ABS(huge) * 2)",
    ],
)
def test_arithmetic_fails_among_many_rows_as_among_few(pair, value):
    with pytest.raises(msq.Error, match=r"overflows|by zero"):
        pair.db.sql(f"SELECT COUNT({value}) FROM t")


@pytest.mark.parametrize("value", ["wide", "wide + n", "-wide / 2", "text", "SUBSTR(text, 1, 4)"])
def test_many_distinct_values(pair, value):
    pair.check(f"SELECT COUNT(DISTINCT {value}) FROM t", CONTEXTS)
    pair.check(f"SELECT MIN(v), MAX(v) FROM (SELECT DISTINCT {value} AS v FROM t)", CONTEXTS)


@pytest.mark.parametrize(
    "value",
    [
        "colour || '/' || size",
        "colour = size",
        "UPPER(colour || size) || run_word",
        "STRPOS(colour, size)",
        "colour IS DISTINCT FROM size",
        "COALESCE(colour, size) || COALESCE(size, 'none')",
        "CASE WHEN size <> '0' THEN 100 / (LENGTH(colour || size) - LENGTH(colour)) END",
        "CASE WHEN colour <> size THEN 9 / (LENGTH(colour) - LENGTH(size) + 100) END",
    ],
)
def test_functions_of_several_few_valued_texts(pair, value):
    pair.check(f"SELECT {value}, COUNT(*), SUM(id) FROM t GROUP BY 1", CONTEXTS)


def random_regex(rng, depth=2):
    def atom():
        if depth and rng.random() < 0.2:
            return f"({rng.choice(['', '?:', '?i:'])}{random_regex(rng, depth - 1)})"
        return rng.choice([*"aabbcé/-.", r"\.", "[ab]", r"\d", r"\x61", "abc", r"\Qa.\E", "x7"])

    def repeat():
        return rng.choice(["*", "+", "?", "{0,2}", "*?"]) if rng.random() < 0.25 else ""

    branches = [
        "".join(atom() + repeat() for _ in range(rng.randint(1, 5)))
        for _ in range(rng.choice([1, 1, 1, 1, 2]))
    ]
    return rng.choice(["", "", "^"]) + "|".join(branches) + rng.choice(["", "", "$"])


@pytest.mark.parametrize("seed", range(10))
def test_searches_in_plain_text(pair, seed):
    rng = random.Random(seed)
    word = "".join(rng.choices(PIECES, k=rng.randint(0, 4)))
    tests = [
        *(f"REGEXP_LIKE(text, '{random_regex(rng)}')" for _ in range(10)),
        *(f"text {test}" for test in (f"= '{word}'", f"<> '{word}'", f"LIKE '%{word}%'")),
        *(f"text LIKE '{pattern}'" for pattern in (f"{word}%", f"%{word}", f"%b%{word}%a%", "%%")),
    ]
    sums = (f"SUM(id) FILTER (WHERE {test}), COUNT({test})" for test in tests)
    pair.check(f"SELECT {', '.join(sums)} FROM t", [{}])
