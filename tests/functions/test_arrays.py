"""Array functions against plain Python lists."""

import random

import pyarrow as pa
import pytest
from support import load, rows


def unless_null(function, *arguments):
    return None if any(argument is None for argument in arguments) else function()


def sliced(array, start, end):
    if not 0 <= start <= min(len(array), end):
        return None
    return (array + [None] * end)[start:end]


@pytest.mark.parametrize("kind", [int, str])
def test_array_functions_agree_with_python(db, kind):
    rng = random.Random(11)
    constant = [kind(number) for number in (1, 2, 3, 2, 1)]
    literal = f"ARRAY{constant}"

    def element():
        return None if rng.random() < 0.15 else kind(rng.randrange(6))

    def array():
        return None if rng.random() < 0.1 else [element() for _ in range(rng.choice([0, 1, 2, 9]))]

    sample = [
        {"id": row, "a": array(), "b": array(), "x": element(), "i": rng.randrange(-1, 4)}
        for row in range(1500)
    ]
    load(db, "t", pa.Table.from_pylist(sample))

    def expected(id, a, b, x, i):
        return {
            "ARRAY[x, ARRAY_OFFSET(a, i)]": [x, a[i] if a and 0 <= i < len(a) else None],
            "ARRAY_OFFSET_OF(a, x)": a.index(x) if a and x in a else None,
            f"ARRAY_OFFSET_OF({literal}, x)": constant.index(x) if x in constant else None,
            "ARRAY_CONTAINS(a, x)": unless_null(lambda: x in a, a),
            "ARRAY_CONTAINS(a, b)": unless_null(lambda: set(a) >= set(b), a, b),
            f"ARRAY_CONTAINS(a, {literal})": unless_null(lambda: set(a) >= set(constant), a),
            f"ARRAY_CONTAINS({literal}, b)": unless_null(lambda: set(constant) >= set(b), b),
            "ARRAY_OVERLAP(a, b)": unless_null(lambda: bool(set(a) & set(b)), a, b),
            "SCALAR_IN_ARRAY(x, a)": unless_null(lambda: x in a, a, x),
            "ARRAY_PREPEND(x, a)": unless_null(lambda: [x, *a], a),
            f"ARRAY_APPEND({literal}, x)": [*constant, x],
            "ARRAY_CONCAT(a, b)": unless_null(lambda: a + b, a, b),
            "ARRAY_SLICE(a, i, 2)": unless_null(lambda: sliced(a, i, 2), a),
        }

    answers = [expected(**row) for row in sample]
    actual = rows(db, f"SELECT {', '.join(answers[0])} FROM t ORDER BY id")
    assert [dict(zip(answers[0], row, strict=True)) for row in actual] == answers


@pytest.mark.parametrize(
    "condition",
    [
        "MV_CONTAINS(tags, ARRAY['c', 'd'])",
        "MV_OVERLAP(tags, ARRAY['c', 'z'])",
        "ARRAY_CONTAINS(tags, 'c')",
        "ARRAY_OVERLAP(tags, ARRAY['c', 'z'])",
        "SCALAR_IN_ARRAY(n, ARRAY[1, 7])",
    ],
)
def test_searches_for_constants_skip_segments(db, condition):
    db.sql("""
        INSERT INTO t SELECT MILLIS_TO_TIMESTAMP(n * 86400000) AS __time, n,
          STRING_TO_MV(s, ',') AS tags
        FROM (VALUES (0, 'a,b'), (1, 'c,d'), (2, 'x,y')) AS v(n, s) PARTITIONED BY DAY""")
    result = db.sql(f"SELECT n FROM t WHERE {condition}")
    assert (result.to_arrow().to_pylist(), result.report.segments_read) == ([{"n": 1}], 1)
