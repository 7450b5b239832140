"""Runs on disk. The segment format's bit packing makes them a third of their size in memory."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass
from typing import BinaryIO, Protocol

import numpy as np
import pyarrow as pa

from msq.plan.runs import InputLost, RunFile
from segments.batch import Batch, LazyColumns
from segments.kernel import Vector
from segments.segment.encoder import Output
from segments.segment.pages import Content
from segments.segment.reader import Segment
from segments.types import type_holding


def write_run(batch: Batch, file: BinaryIO, node: str) -> RunFile:
    start = file.tell()
    checksum = _encode(batch, file)
    size, names = file.tell() - start, tuple(batch.columns)
    return RunFile(node, file.name, start, size, batch.rows, names, checksum)


def packed(batch: Batch) -> Vector:
    """The rows as they cross the network."""
    _encode(batch, buffer := io.BytesIO())
    return np.frombuffer(buffer.getbuffer(), np.uint8)


def _encode(batch: Batch, file: BinaryIO) -> int:
    output = Output(file.write, batch.rows)
    for column_id, column in enumerate(batch.columns.values()):
        output.add(column_id, type_holding(column.type), column)
    return output.finish()


@dataclass(frozen=True, slots=True)
class RunBytes:
    """Read, not mapped: a task takes a little of very many runs, and would keep it all resident."""

    run: RunFile

    def __len__(self) -> int:
        return self.run.size

    def __getitem__(self, span: slice) -> Vector:
        try:
            descriptor = os.open(self.run.path, os.O_RDONLY)
        except FileNotFoundError:
            raise InputLost(self.run.node) from None
        try:
            data = os.pread(descriptor, span.stop - span.start, self.run.offset + span.start)
        finally:
            os.close(descriptor)
        return np.frombuffer(data, np.uint8)


class RowReader(Protocol):
    def __call__(self, start: int, stop: int, picked: Vector | None = None, /) -> Batch:
        """A range of rows, or those at some ascending offsets into it."""


def open_run(run: RunFile) -> RowReader:
    """The columns of what it reads are decoded on demand."""
    return _rows_of(Segment(RunBytes(run), run.path), run)


def unpacked(content: Content, run: RunFile) -> Batch:
    """The rows of the run that another node has sent."""
    segment = Segment(content, run.path)
    return _rows_of(segment, run)(0, segment.rows)


def _rows_of(segment: Segment, run: RunFile) -> RowReader:
    ids = {name: column_id for column_id, name in enumerate(run.names)}

    def rows(start: int, stop: int, picked: Vector | None = None) -> Batch:
        def column(name: str) -> pa.Array:
            return segment.read(ids[name], None, start, stop, picked)

        return Batch(LazyColumns(ids, column), stop - start if picked is None else len(picked))

    return rows
