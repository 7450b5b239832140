"""A statement's rows and report."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from html import escape
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from msq.client.result_rows import Rows
from msq.cluster.faults import explained
from msq.output import frames
from msq.output.arrow import ArrowOutput, unique_names
from msq.output.prefetch import map_ahead
from msq.report import Report
from segments.batch import BATCH_ROWS
from segments.errors import Error

if TYPE_CHECKING:
    import pandas
    import polars

    from msq.cluster.datasets import Dataset

_SHOWN_ROWS = 20
_PLAN_ROWS = 1000  # A part of a plan is of little use.
_PYTHON_ROWS = 4096  # Python's objects are many times the size of Arrow's values.


class Result:
    """It can be read any number of times. A large one stays in scratch files until it is read."""

    def __init__(
        self, report: Report, output: ArrowOutput, rows: Rows, join_ray: Callable[[], object]
    ) -> None:
        self.report = report
        self.names = output.names
        self.row_count = rows.count
        self._output = output
        self._rows = rows
        self._join_ray = join_ray

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the rows now, and not when the result is collected. The report stays."""
        self._rows.close()

    @property
    def schema(self) -> pa.Schema:
        """Each field's metadata has its `sql_type`."""
        return self._output.schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows in order, with only a few batches in memory at a time."""
        runs = range(len(self._rows.runs))
        if self.row_count <= BATCH_ROWS:
            return chain.from_iterable(map(self._read, runs))
        return chain.from_iterable(map_ahead(self._read, runs))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader = pa.RecordBatchReader.from_batches(self.schema, self.batches())
        return reader.__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """Each row as a tuple of Python values."""
        for batch in self.batches():
            for start in range(0, batch.num_rows, _PYTHON_ROWS):
                columns = batch.slice(start, _PYTHON_ROWS).columns
                yield from zip(*map(_python_values, self.names, columns), strict=True)

    def __len__(self) -> int:
        return self.row_count

    def __bool__(self) -> bool:
        return True  # A statement that gives no rows has still succeeded.

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema)

    def to_pandas(self) -> pandas.DataFrame:
        with explained():
            return frames.to_pandas(self.to_arrow())

    def to_polars(self) -> polars.DataFrame:
        with explained():
            return frames.to_polars(self.to_arrow())

    def to_ray_dataset(self) -> Dataset:
        """Rows that lie with Ray's workers go from there straight to the object store."""
        self._join_ray()
        from msq.cluster import datasets

        output = replace(self._output, names=tuple(unique_names(self.names)))
        runs, pool = self._rows.runs, self._rows.pool
        with explained():
            if pool is None or not self._rows.on_ray:
                return datasets.dataset_of_batches(output.schema, self.batches())
            return datasets.dataset_of_runs(runs, pool, output)

    def __repr__(self) -> str:
        from msq.output.display import as_text

        head = self._head()
        return head if isinstance(head, str) else as_text(head, self.row_count)

    def _repr_html_(self) -> str:
        from msq.output.display import as_html

        head = self._head()
        return f"<pre>{escape(head)}</pre>" if isinstance(head, str) else as_html(head, len(self))

    def _head(self) -> pa.Table | str:
        """The rows to show, or the words that stand for them."""
        if not self.names:
            written = self.report.rows_written
            return (self.report.message or "Done.") + bool(written) * f" Rows written: {written:,}."
        shown = (
            self.row_count
            if self.names == ("PLAN",) and self.row_count < _PLAN_ROWS
            else _SHOWN_ROWS
        )
        batches: list[pa.RecordBatch] = []
        try:
            for run in range(len(self._rows.runs)):
                if (lacking := shown - sum(map(len, batches))) > 0:
                    batches += self._output.record_batches(self._rows.read(run).slice(0, lacking))
        except Error as error:
            return error.message
        return pa.Table.from_batches(batches, self.schema)

    def _read(self, run: int) -> list[pa.RecordBatch]:
        with explained():
            return self._output.record_batches(self._rows.read(run))


def _python_values(name: str, column: pa.Array) -> list[Any]:
    try:
        values: list[Any] = column.to_pylist()
    except (OverflowError, ValueError) as fault:
        message = f'Python cannot hold a value of "{name}": {fault}.'
        raise Error("InvalidInput", f"{message} Cast it, or use to_arrow().") from None
    return values
