"""Filters on packed integers and codes of every width give DuckDB's answers."""

import random

import numpy as np
import pyarrow as pa
import pytest
from relational.oracle import Pair

import msq

ROWS = 20_000
WIDTHS = [*range(1, 19), 29, 30, 41, 56, 57]


@pytest.fixture(scope="module")
def values():
    rng = np.random.default_rng(0)
    return {
        f"c{bits}": rng.integers(0, 1 << bits, ROWS) * rng.choice([1, 1, 3, 10]) - rng.choice(99)
        for bits in WIDTHS
    }


@pytest.fixture(scope="module")
def pair(tmp_path_factory, values):
    with msq.connect(tmp_path_factory.mktemp("packed"), ray="off") as db:
        pair = Pair(db)
        texts = {f"t{bits}": values[f"c{bits}"].astype(str) for bits in (1, 3, 5, 6, 9)}
        pair.add("t", pa.table({"id": np.arange(ROWS), **values, **texts}))
        yield pair


@pytest.mark.parametrize("bits", WIDTHS)
def test_numbers(pair, values, bits):
    rng, name = random.Random(bits), f"c{bits}"
    a, b, c = sorted(int(rng.choice(values[name])) + rng.randint(-1, 1) for _ in range(3))
    for test in (
        *(f"{operator} {b}" for operator in ("=", "<>", "<", ">=")),
        *(f"{negation} BETWEEN {a} AND {c}" for negation in ("", "NOT")),
        *(f"{negation} IN ({a}, {b}, {c}, {a + 2})" for negation in ("", "NOT")),
        f"BETWEEN {b} AND {b + 1} AND c7 > 20",
    ):
        pair.check(f"SELECT COUNT(*), SUM(id), MAX({name}) FROM t WHERE {name} {test}", [{}])


@pytest.mark.parametrize("name", ["t1", "t3", "t5", "t6", "t9"])
@pytest.mark.parametrize("test", ["LIKE '%1%'", "NOT LIKE '%2'", "> '-3'"])
def test_codes(pair, name, test):
    pair.check(f"SELECT COUNT(*), SUM(id) FROM t WHERE {name} {test}", [{}])
