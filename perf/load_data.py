"""Inputs for perf/load.py that TPC-H lacks, generated at first use."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import DATA, tpch

YEAR_START = np.datetime64("2023-01-01", "us")
YEAR_SECONDS = 365 * 86_400
GROUP_ROWS = 120_000


def _generated(name, tables):
    path = DATA / f"{name}.parquet"
    if not path.exists():
        partial, first = path.with_suffix(".partial"), next(tables)
        with pq.ParquetWriter(partial, first.schema, store_decimal_as_integer=True) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
        partial.rename(path)
    return path


def _times(rng, rows):
    return YEAR_START + rng.integers(0, YEAR_SECONDS, rows) * np.timedelta64(1, "s")


def timed_lineitem(scale):
    """lineitem with a `ts` at a random second of one year, so that any batch meets every hour."""

    def tables():
        rng, file = np.random.default_rng(0), pq.ParquetFile(tpch(scale) / "lineitem.parquet")
        for group in range(file.num_row_groups):
            table = file.read_row_group(group)
            yield table.append_column(
                pa.field("ts", pa.timestamp("us"), nullable=False),
                pa.array(_times(rng, len(table))),
            )

    return _generated(f"timed-lineitem-{scale:g}", tables())


def wide(scale):
    """100 columns of events, with about as many values as lineitem has at this scale."""

    def column(rng, number, rows):
        """By turns: integers, prices, measurements and labels. Every third has NULLs."""
        count = 10 ** (1 + number // 5 % 5)
        skewed = (count * rng.random(rows) ** 3).astype(np.int64)
        nulls = rng.random(rows) < 0.3 if number % 3 == 2 else None
        match number % 5:
            case 0 | 1:
                return pa.array(skewed, mask=nulls)
            case 2:
                return pa.array(skewed / 100 if number % 2 else rng.normal(size=rows), mask=nulls)
            case _:
                labels = pa.array([f"label {number} of kind {at}" for at in range(count)])
                return labels.take(pa.array(skewed, mask=nulls))

    def tables():
        rng, total = np.random.default_rng(0), int(1_000_000 * scale)
        for start in range(0, total, GROUP_ROWS):
            rows = min(GROUP_ROWS, total - start)
            columns = {f"c{number}": column(rng, number, rows) for number in range(99)}
            table = pa.table({"ts": _times(rng, rows), **columns})
            fields = (f.with_nullable(table[f.name].null_count > 0) for f in table.schema)
            yield table.cast(pa.schema(fields))

    return _generated(f"wide-{scale:g}", tables())
