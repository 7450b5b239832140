"""The tables and streams of other libraries, as blocks of Arrow rows."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from ingest.held import Block


def is_ray_dataset(data: object) -> bool:
    return _is(data, "ray.data", "Dataset")


def blocks_from(data: Any) -> list[Block]:
    from ingest.held import blocks_of, spooled_blocks

    if is_ray_dataset(data):
        from msq.cluster.datasets import dataset_blocks

        return dataset_blocks(data)
    if _is(data, "pandas", "Series") or _is(data, "polars", "Series"):
        raise TypeError("it is a Series. Call its to_frame() first.")
    if _is(data, "polars", "LazyFrame"):
        raise TypeError("it is a LazyFrame. Call its collect() first.")
    if _is_table(data) or isinstance(data, Mapping):
        # While a second frame lives, pandas copies a column before it changes it.
        keep = data.copy(deep=False) if _is(data, "pandas", "DataFrame") else None
        return blocks_of(_in_arrow(data), keep)
    if _is(data, "pyarrow.dataset", "Dataset") or _is(data, "pyarrow.dataset", "Scanner"):
        data = data.scanner().to_reader() if hasattr(data, "scanner") else data.to_reader()
    if hasattr(data, "__arrow_c_stream__"):
        stream = pa.RecordBatchReader.from_stream(data)
        return spooled_blocks(stream.schema, stream)
    if hasattr(data, "__arrow_c_array__"):
        return blocks_of(pa.table(data))
    parts = iter(data if isinstance(data, Iterable) else ())
    if not _is_table(first := next(parts, None)):
        kinds = "a pyarrow, pandas or Polars table, an Arrow stream or a Ray Dataset"
        raise TypeError(f"give {kinds}, not this {type(data).__name__}.")
    first = _in_arrow(first)
    tables = chain([first], map(_in_arrow, parts))
    return spooled_blocks(first.schema, (batch for each in tables for batch in each.to_batches()))


def _is(data: object, module: str, name: str) -> bool:
    """Without importing the library, which the program has done if it has such an object."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _is_table(data: object) -> bool:
    is_frame = _is(data, "pandas", "DataFrame") or _is(data, "polars", "DataFrame")
    return is_frame or isinstance(data, pa.Table | pa.RecordBatch)


def _in_arrow(table: Any) -> pa.Table:
    if _is(table, "pandas", "DataFrame"):
        return _from_pandas(table)
    if _is(table, "polars", "DataFrame"):
        for name, kind in table.schema.items():
            if kind.is_object():  # Polars would hand over their addresses in memory.
                raise TypeError(f'the column "{name}" holds Python objects. Cast or drop it.')
    return pa.table(table)


def _from_pandas(frame: Any) -> pa.Table:
    levels = [name for name in frame.index.names if name not in (None, *frame.columns)]
    frame = frame.reset_index(levels) if levels else frame.copy(deep=False)
    for at, kind in enumerate(frame.dtypes):
        if _is(kind, "pandas", "PeriodDtype"):  # Arrow would hold a count of periods since 1970.
            frame.isetitem(at, frame.iloc[:, at].dt.start_time)
    return pa.Table.from_pandas(frame, preserve_index=False)
