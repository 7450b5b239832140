"""Helpers that the tests share."""

import math
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import msq
from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOAT,
    TIMESTAMP,
    VARCHAR,
    array_of,
)

AWKWARD_VALUES = {
    BOOLEAN: [True, False],
    BIGINT: [0, 1, -1, 1000, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)],
    DOUBLE: [0.0, -0.0, 0.1, -2.5, 1e300, 5e-324, math.inf, -math.inf, math.nan],
    FLOAT: [0.0, -0.0, 0.5, -2.25, math.inf, math.nan],
    VARCHAR: ["", " ", "a", "a\x01", "seven77", "eight888", "é", "日本語", "\U0010ffff", "x" * 300],
    TIMESTAMP: [0, -1, 1, 86_400_000_000, -2_000_000_000_000_000, 4_000_000_000_000_001],
    DATE: [0, -1, 20_000, -30_000],
    array_of(BIGINT): [(), (None,), (1,), (1, None), (1, 2), (-5, 2**63 - 1)],
    array_of(VARCHAR): [(), (None,), ("",), ("a", "b"), ("ab",), ("é", None)],
}


def random_values(rng, kind, count):
    """A column that is all edge cases, all ordinary values, or both, perhaps with NULLs."""
    awkward, nulls = rng.choice([0, 0.1, 1]), rng.choice([0, 0, 0.2, 0.2, 1])
    spread = rng.choice([3, 100, 10**6])
    ordinary = {
        BIGINT: lambda n: n * 7,
        DOUBLE: lambda n: n / 100,
        VARCHAR: lambda n: f"https://example.test/{n}",
        TIMESTAMP: lambda n: n * 1_000_000,
        array_of(BIGINT): lambda n: tuple(range(n, n + n % 4)),
        array_of(VARCHAR): lambda n: tuple(map(str, range(n, n + n % 4))),
    }.get(kind)

    def one():
        if rng.random() < nulls:
            return None
        if ordinary is None or rng.random() < awkward:
            return rng.choice(AWKWARD_VALUES[kind])
        return ordinary(rng.randint(-spread, spread))

    return [one() for _ in range(count)]


def rows(db, sql, **context):
    table = db.sql(sql, context=context).to_arrow()
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def value(db, sql, **context):
    [(only,)] = rows(db, sql, **context)
    return only


def fails(db, sql, **context):
    with pytest.raises(msq.Error) as caught:
        db.sql(sql, context=context).to_arrow()
    return caught.value


def parquet_source(path):
    return f"""TABLE(EXTERN('{{"type":"local","files":["{path}"]}}', '{{"type":"parquet"}}'))"""


def load(db, name, table, layout="PARTITIONED BY ALL", **context):
    """Append an Arrow table to a stored one."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        pq.write_table(table, path, row_group_size=max(table.num_rows // 7, 100))
        sql = f'INSERT INTO "{name}" SELECT * FROM {parquet_source(path)} {layout}'
        return db.sql(sql, context=context)
