"""DELETE trusts statistics both to skip a segment and to drop it, so they must never mislead it."""

import random

import pyarrow as pa
import pytest
from support import AWKWARD_VALUES, load, rows

from segments.types import BIGINT, BOOLEAN, DOUBLE, VARCHAR

TYPES = {"n": BIGINT, "x": DOUBLE, "s": VARCHAR, "b": BOOLEAN}
TAGS = [["a"], ["b"], ["a", "b"], ["a", "c"], ["a", None], []]
CONSTANTS = {
    "n": ["0", "1", "0.5", "9007199254740993", "9223372036854775807", "NULL"],
    "x": ["0", "-0.0", "0.1", "CAST('NaN' AS DOUBLE)", "CAST('Infinity' AS DOUBLE)", "NULL"],
    "s": ["''", "'a'", "'é'", f"'{'x' * 300}'", f"'{'x' * 200}'", "NULL"],
    "b": ["TRUE", "FALSE"],
    "tags": ["'a'", "'b'", "'c'"],
    "FLOOR(x)": ["0", "-3"],
}


def predicate(rng, depth=2):
    if depth and rng.random() < 0.6:
        first, second = predicate(rng, depth - 1), predicate(rng, depth - 1)
        joined = [f"({first} AND {second})", f"({first} OR {second})"]
        return rng.choice([*joined, f"NOT ({first})", f"(({first}) IS NOT FALSE)"])
    name = rng.choice(list(CONSTANTS))
    one, another = rng.choices(CONSTANTS[name], k=2)
    operator = rng.choice(["=", "<>", "<", ">=", "IS DISTINCT FROM"])
    tests = [f"{operator} {one}"] * 3 + ["IS NULL", f"IN ({one}, {another})", f"NOT IN ({one})"]
    if name in ("s", "tags"):
        tests += ["LIKE 'a%'", "LIKE 'x%y'", "NOT LIKE 'a_'"]
    return f"{name} {rng.choice(tests)}"


@pytest.mark.parametrize("seed", range(3))
def test_delete_removes_exactly_the_rows_that_its_condition_selects(db, seed):
    rng, count = random.Random(seed), 24
    table = {
        name: pa.array(rng.choices([None, *AWKWARD_VALUES[kind]], k=count), kind.arrow)
        for name, kind in TYPES.items()
    }
    load(db, "raw", pa.table({"id": range(count), "tags": rng.choices(TAGS, k=count), **table}))
    db.sql(
        f"""INSERT INTO t SELECT id, n, x, s, b, ARRAY_TO_MV(tags) AS tags FROM raw
        PARTITIONED BY ALL CLUSTERED BY {", ".join(rng.sample(list(TYPES), 2))}""",
        context={"rowsPerSegment": 1 + seed % 3},
    )
    for _ in range(25):
        where = predicate(rng)
        kept = f"SELECT id FROM t WHERE ({where}) IS NOT TRUE ORDER BY 1"
        expected = rows(db, kept, usePruning=False, useIndexes=False)
        db.sql(f"DELETE FROM t WHERE {where}")
        assert rows(db, "SELECT id FROM t ORDER BY 1") == expected, where
        db.sql("RESTORE TABLE t TO VERSION 1")
