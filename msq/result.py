"""A statement's rows and report."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Self

import pyarrow as pa

from msq.arrow_output import ArrowOutput
from msq.cluster.faults import explained
from msq.prefetch import map_ahead
from msq.report import Report
from msq.result_rows import Rows


class Result:
    """It can be read any number of times. A large one stays in scratch files until it is read."""

    def __init__(self, report: Report, output: ArrowOutput, rows: Rows) -> None:
        self.report = report
        self.names = output.names
        self.row_count = rows.count
        self._output = output
        self._rows = rows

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
        return chain.from_iterable(map_ahead(self._read, range(len(self._rows.runs))))

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema)

    def _read(self, run: int) -> list[pa.RecordBatch]:
        with explained():
            return self._output.record_batches(self._rows.read(run))
