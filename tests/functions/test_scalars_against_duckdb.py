"""Seeded random rows, on which scalar functions must agree with DuckDB."""

import math
import random

import duckdb
import pyarrow as pa
import pytest
from support import load, random_values, rows

import msq
from segments.types import BIGINT, DOUBLE, VARCHAR

ROWS = 1500
OPERATORS = ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]
SAME_SQL = [
    *(f"{a} {op} {b}" for op in OPERATORS for a, b in ["ij", "xy", "st", "wv", "ab"]),
    *(f"{a} {op} {b}" for op in OPERATORS for a, b in [("x", 0.0), (2.5, "m"), ("s", "'b'")]),
    *("m + n", "m - n", "m * n", "-m", "m % NULLIF(n, 0)", "x + y", "x * m", "ABS(x)", "ABS(m)"),
    *("m > 0 AND n > 0", "m > 0 OR n > 0", "NOT (m > 0 AND s LIKE '%a%' OR t < s)"),
    *("(m > n) IS TRUE", "(m > n) IS NOT FALSE", "s IS NULL", "a IS NOT NULL"),
    *("m IN (1, 2)", "m IN (1, 2, 3, 5, 8)", "m NOT IN (1, 2, 3, 4, NULL)", "m IN (n, 2, 2.5)"),
    *("i IN (0, 1, -1, 9223372036854775807)", "x IN (0.0, 0.1, -2.5, 7.0)"),
    *("s IN ('a', 'b', '', 'ab', 'é')", "m BETWEEN n AND 3"),
    "CASE WHEN m > 2 THEN s WHEN n > 2 THEN 'other' WHEN s LIKE 'a%' THEN t END",
    "CASE WHEN m > 2 THEN 'high' WHEN m < -2 THEN 'low' END",
    "CASE m WHEN 1 THEN x WHEN 2 THEN 0.5 ELSE y END",
    "CASE WHEN s LIKE 'ab%' THEN LENGTH(t) > 2 ELSE m > 0 END",
    "CASE WHEN m > 0 THEN a ELSE b END",
    "CASE WHEN n <> 0 THEN m % n ELSE -1 END",
    *("COALESCE(m, n, 0)", "COALESCE(s, t)", "COALESCE(s, 'none')", "COALESCE(a, b)"),
    *("NULLIF(s, t)", "NULLIF(m, 1)", "GREATEST(m, n, 0)", "LEAST(x, y)", "GREATEST(s, t, 'b')"),
    *("FLOOR(x)", "CEIL(x)", "SQRT(ABS(x))", "ATAN2(m, n + 0.5)", "EXP(m)", "POWER(m, 2)"),
    *("s || t || 'x'", "LENGTH(s)", "UPPER(s)", "LOWER(UPPER(s))", "REVERSE(s)", "REPEAT(s, 3)"),
    *("LEFT(s, 2)", "LEFT(s, ABS(m))", "RIGHT(s, 3)", "RIGHT(s, ABS(m))", "STRPOS(s, t)"),
    *("STRPOS(s, 'ab')", "REPLACE(s, 'a', 'xyz')", "REPLACE(s, 'ab', '')", "REPLACE(s, t, s)"),
    *(
        "TRIM(s)",
        "LTRIM(s, 'aé')",
        "RTRIM(s, t)",
        "LPAD(s, 7, 'é-')",
        "RPAD(s, CAST(ABS(m) AS INTEGER), 'xy')",
    ),
    *("s LIKE t", "CAST(i AS VARCHAR)", "CAST(CAST(i AS VARCHAR) AS BIGINT)"),
    *("CAST(CAST(x AS VARCHAR) AS DOUBLE)", "CAST(m AS DOUBLE)"),
]
TRANSLATED = {
    "m / NULLIF(n, 0)": "m // NULLIF(n, 0)",
    "SAFE_DIVIDE(m, n)": "m // NULLIF(n, 0)",
    "DIV(m, 3)": "m // 3",
    "BITWISE_AND(i, j)": "i & j",
    "BITWISE_XOR(i, j)": "xor(i, j)",
    "BITWISE_SHIFT_RIGHT(i, 7)": "i >> 7",
    "SUBSTRING(s, 3)": "CASE WHEN length(s) >= 3 THEN substring(s, 3) END",
    "SUBSTRING(s, 9, ABS(m))": "CASE WHEN length(s) >= 9 THEN substring(s, 9, abs(m)) END",
    "CONTAINS_STRING(s, 'ba')": "contains(s, 'ba')",
    "CONTAINS_STRING(s, t)": "contains(s, t)",
    "REGEXP_LIKE(s, 'a+b$')": "regexp_matches(s, 'a+b$')",
    "REGEXP_EXTRACT(s, '(a)(b+)', 2)": "nullif(regexp_extract(s, '(a)(b+)', 2), '')",
    "REGEXP_REPLACE(s, '(a)(b)', '$2$1')": r"regexp_replace(s, '(a)(b)', '\2\1', 'g')",
    "STRING_FORMAT('%5d|%-4s|', COALESCE(m, 0), COALESCE(t, ''))": (
        "lpad(coalesce(m, 0)::varchar, 5, ' ') || '|' || "
        "rpad(coalesce(t, ''), greatest(length(t), 4)::int, ' ') || '|'"
    ),
}


def random_table(seed):
    rng = random.Random(seed)
    letters = "aab " if seed % 2 else "aab é日"

    def column(make):
        pool = [make() for _ in range(ROWS if seed < 2 else 25)]
        return [rng.choice(pool) if seed == 1 or rng.random() < 0.9 else None for _ in range(ROWS)]

    def text(longest):
        return column(lambda: "".join(rng.choices(letters, k=rng.randint(0, longest))))

    def array():
        return column(lambda: rng.choices([1, 2, 3], k=rng.randint(0, 3)))

    named = {"id": range(ROWS), "s": text(20), "t": text(3), "a": array(), "b": array()}
    named |= {name: column(lambda: rng.randint(-6, 6)) for name in "mn"}
    for names, kind in [("ij", BIGINT), ("xy", DOUBLE), ("wv", VARCHAR)]:
        named |= {name: pa.array(random_values(rng, kind, ROWS), kind.arrow) for name in names}
    return pa.table(named)


@pytest.fixture(scope="module", params=range(3))
def engines(request, tmp_path_factory):
    table, oracle = random_table(request.param), duckdb.connect()
    oracle.register("source", table)
    oracle.sql("CREATE TABLE r AS FROM source")
    with msq.connect(tmp_path_factory.mktemp("warehouse"), ray="off") as db:
        load(db, "r", table)
        yield db, oracle


def agree(ours, theirs):
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-14) or (ours != ours and theirs != theirs)
    return ours == theirs


def check(engines, translated):
    db, oracle = engines
    ours = rows(db, f"SELECT {', '.join(translated)} FROM r ORDER BY id", rowsPerTask=601)
    theirs = oracle.sql(f"SELECT {', '.join(translated.values())} FROM r ORDER BY id").fetchall()
    wrong = {
        sql: (row, mine, expected)
        for row, both in enumerate(zip(ours, theirs, strict=True))
        for sql, mine, expected in zip(translated, *both, strict=True)
        if not agree(mine, expected)
    }
    assert wrong == {}


def test_expressions(engines):
    check(engines, {sql: sql for sql in SAME_SQL} | TRANSLATED)


def test_like_patterns(engines):
    rng = random.Random(0)
    patterns = ("".join(rng.choices("aab é%%%_", k=rng.randint(0, 7))) for _ in range(150))
    check(engines, {sql: sql for sql in (f"s LIKE '{pattern}'" for pattern in patterns)})
