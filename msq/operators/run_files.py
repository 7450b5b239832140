"""Runs on disk. The segment format's bit packing makes them a third of their size in memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import BinaryIO

import pyarrow as pa

from msq.plan.runs import RunFile
from segments.batch import Batch
from segments.segment.encoder import Encoder
from segments.segment.reader import Segment
from segments.types import type_holding


def write_run(batch: Batch, file: BinaryIO, node: str) -> RunFile:
    start, encoder = file.tell(), Encoder(file.write, batch.rows)
    for column_id, column in enumerate(batch.columns.values()):
        encoder.add(column_id, type_holding(column.type), column)
    encoder.finish()
    return RunFile(node, file.name, start, encoder.size, tuple(batch.columns))


def open_run(run: RunFile) -> Batch:
    """A mapping of its own for each run, so that its pages are let go when its rows are."""
    with pa.memory_map(run.path) as file:
        file.seek(run.offset)
        segment = Segment(file.read_buffer(run.size), run.path)
    ids = {name: column_id for column_id, name in enumerate(run.names)}
    return Batch(_EncodedColumns(segment, ids, 0, segment.rows), segment.rows)


def slice_of(run: Batch, start: int, stop: int) -> Batch:
    """`Batch.slice` of a whole run, which leaves a file's columns encoded."""
    if isinstance(run.columns, _EncodedColumns):
        return Batch(replace(run.columns, start=start, stop=stop), stop - start)
    return run.slice(start, stop)


@dataclass(frozen=True, slots=True, eq=False)
class _EncodedColumns(Mapping[str, pa.Array]):
    segment: Segment
    ids: dict[str, int]
    start: int
    stop: int

    def __getitem__(self, name: str) -> pa.Array:
        stored = self.segment.stored(self.ids[name])
        assert stored is not None
        return self.segment.read(self.ids[name], stored.type, self.start, self.stop)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)
