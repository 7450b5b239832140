"""Runs on disk. The segment format's bit packing makes them a third of their size in memory."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from msq.plan.runs import RunFile
from segments.batch import Batch, LazyColumns
from segments.kernel import Vector
from segments.segment.encoder import Encoder, Output
from segments.segment.format import Stored
from segments.segment.reader import Segment
from segments.types import type_holding


def write_run(batch: Batch, file: BinaryIO, node: str) -> RunFile:
    start, output = file.tell(), Output(file.write, batch.rows)
    for column_id, column in enumerate(batch.columns.values()):
        kind = type_holding(column.type)
        output.describe(column_id, Stored(kind, Encoder(output).column(kind, column)))
    output.finish()
    return RunFile(node, file.name, start, output.size, batch.rows, tuple(batch.columns))


@dataclass(frozen=True, slots=True)
class _RunBytes:
    """Read, not mapped: a task takes a little of very many runs, and would keep it all resident."""

    run: RunFile

    def __len__(self) -> int:
        return self.run.size

    def __getitem__(self, span: slice) -> Vector:
        descriptor = os.open(self.run.path, os.O_RDONLY)
        try:
            data = os.pread(descriptor, span.stop - span.start, self.run.offset + span.start)
        finally:
            os.close(descriptor)
        return np.frombuffer(data, np.uint8)


def open_run(run: RunFile) -> Callable[[int, int], Batch]:
    """A function that gives a range of the rows, whose columns are decoded on demand."""
    segment = Segment(_RunBytes(run), run.path)
    ids = {name: column_id for column_id, name in enumerate(run.names)}

    def rows(start: int, stop: int) -> Batch:
        def column(name: str) -> pa.Array:
            return segment.read(ids[name], None, start, stop)

        return Batch(LazyColumns(ids, column), stop - start)

    return rows
