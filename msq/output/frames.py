"""Results as the data frames of pandas and Polars, which msq does not itself require."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from msq.output.arrow import unique_names
from segments.errors import Error

if TYPE_CHECKING:
    import pandas
    import polars


def to_pandas(table: pa.Table) -> pandas.DataFrame:
    pd = _library("pandas")
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}

    def series(column: pa.ChunkedArray) -> Any:
        column = column.cast(_plain(column.type, keep_zone=True))
        # NumPy's integers and lists have no NULL, and would turn into inexact floats.
        if pa.types.is_list(column.type):
            return column.to_pandas(types_mapper=pd.ArrowDtype)
        mapper = nullable.get if column.null_count else None
        return column.to_pandas(types_mapper=mapper, date_as_object=False)

    frame = pd.DataFrame(dict(enumerate(map(series, table.columns))), copy=False)
    return frame.set_axis(table.column_names, axis=1)


def to_polars(table: pa.Table) -> polars.DataFrame:
    columns = [column.cast(_plain(column.type, keep_zone=False)) for column in table.columns]
    plain = pa.table(columns, unique_names(table.column_names))
    frame: polars.DataFrame = _library("polars").from_arrow(plain, rechunk=False)
    return frame


def _plain(kind: pa.DataType, keep_zone: bool) -> pa.DataType:
    """JSON becomes text. Polars knows zones by name only, so a bare offset becomes UTC."""
    if pa.types.is_list(kind):
        return pa.list_(_plain(kind.value_type, keep_zone))
    if pa.types.is_timestamp(kind) and not keep_zone and kind.tz.startswith(("+", "-")):
        return pa.timestamp(kind.unit, "UTC")
    return kind.storage_type if isinstance(kind, pa.JsonType) else kind


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as fault:
        raise Error("MissingDependency", f"This needs {name}: pip install {name}") from fault
