"""The end of a load: rows get their time chunk, and a sorted partition becomes segment files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from ingest.chunks import format_instant
from msq.operators.context import TaskContext
from msq.plan.expr import Column
from msq.plan.physical import CHUNK, WriteSegments
from msq.plan.sinks import SegmentSink
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch
from segments.errors import Error
from segments.json.splitting import add_column
from segments.kernel import Vector
from segments.metadata import SegmentFile, StoredColumn
from segments.segment.writer import SegmentWriter
from segments.sorting import sort_order
from segments.transaction import new_segments
from segments.types import BIGINT, BOOLEAN, DATE, DOUBLE, FLOAT, TIMESTAMP, Value

_MAX_KEY_LENGTH = 1024
_OPEN_FILES = 64
_FIXED_WIDTH = (BOOLEAN, BIGINT, FLOAT, DOUBLE, DATE, TIMESTAMP)
_KeyRange: TypeAlias = tuple[tuple[int, ...], tuple[Value, ...], tuple[Value, ...]]


def assign_chunks(sink: SegmentSink, batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in batches:
        column = batch[sink.time.name]
        if column.null_count:
            row = _first_row(sink, batch, cols.numbers(column.is_null()))
            raise Error(
                "InsertTimeNull",
                f"__time is NULL in the row {row}. "
                "If it comes from TIME_PARSE, the text may not fit the pattern; correct the "
                "expression, or filter such rows out.",
            )
        times = cols.numbers(column)
        if sink.allowed_times is not None:
            _check_range(sink, batch, times, sink.allowed_times)
        chunks = cols.from_numbers(sink.grain.starts(times), pa.int64())
        yield batch.with_columns({CHUNK.name: chunks})


def _check_range(
    sink: SegmentSink, batch: Batch, times: Vector, allowed: Sequence[tuple[int, int]]
) -> None:
    low, high = times.min(), times.max()
    if any(start <= low and high < end for start, end in allowed):
        return
    outside = np.array(allowed).ravel().searchsorted(times, "right") % 2 == 0
    if outside.any():
        ranges = ", ".join("/".join(map(format_instant, ends)) for ends in allowed)
        raise Error(
            "InsertTimeOutOfBounds",
            f"__time is {format_instant(int(times[outside.argmax()]))} in the row "
            f"{_first_row(sink, batch, outside)}, which is outside the OVERWRITE range {ranges}. "
            "Filter the query with WHERE, or widen the range.",
        )


def _first_row(sink: SegmentSink, batch: Batch, wanted: Vector) -> str:
    row = int(wanted.argmax())
    shown = [(column, stored) for column, stored in sink.columns if column != sink.time][:6]
    cells = (f"{stored.name}={str(batch[column.name][row])[:40]}" for column, stored in shown)
    return f"({', '.join(cells)})"


@dataclass(frozen=True, slots=True)
class _Planned:
    """A segment that is yet to be written."""

    path: str
    chunk: int
    rows: Vector  # Of the partition, in the segment's order.
    key_range: _KeyRange


def write_segments(
    work: WriteSegments, batches: Iterable[Batch], task: TaskContext
) -> list[SegmentFile]:
    """The rows stay in their runs, from which a column is decoded only when its turn comes."""
    runs = list(batches)
    if not runs:
        return []
    sink = work.sink
    task.output.rows = sum(run.rows for run in runs)
    held = {key: _whole(runs, key) for key in {CHUNK, *sink.cluster_keys, *sink.sort_keys}}
    planned = _plan_segments(work, held, task.name)
    # Text is dear to decode again, and numbers are dear to keep.
    held = {key: values for key, values in held.items() if cols.is_text(values)}

    def values_of(column: Column) -> pa.Array:
        task.check_canceled()
        return held[column] if column in held else _whole(runs, column)

    return [
        file
        for first in range(0, len(planned), _OPEN_FILES)
        for file in _write(sink, values_of, planned[first : first + _OPEN_FILES])
    ]


def _whole(runs: Sequence[Batch], column: Column) -> pa.Array:
    return cols.concat([run[column.name] for run in runs])


def _plan_segments(work: WriteSegments, keys: dict[Column, pa.Array], name: str) -> list[_Planned]:
    sink = work.sink
    # Where the sort order continues the clustering, one sort both cuts and orders the segments.
    continues = sink.sort_keys[: len(sink.cluster_keys)] == sink.cluster_keys
    cut_keys = sink.sort_keys if continues else sink.cluster_keys
    order = sort_order([keys[key] for key in (CHUNK, *cut_keys)], len(keys[CHUNK]))
    chunks = cols.numbers(keys[CHUNK])[order]
    planned = []
    for number, (start, stop) in enumerate(_segment_spans(chunks, work.segments)):
        rows = order[start:stop].astype(np.int32 if len(order) < 2**31 else np.int64)
        key_range = _key_range(sink, keys, rows[[0, -1]])
        if not continues:
            rows = rows[sort_order([cols.take(keys[k], rows) for k in sink.sort_keys], len(rows))]
        planned.append(
            _Planned(f"{sink.prefix}{name}_{number}.seg", int(chunks[start]), rows, key_range)
        )
    return planned


def _write(
    sink: SegmentSink, values_of: Callable[[Column], pa.Array], planned: Sequence[_Planned]
) -> list[SegmentFile]:
    def add(column: Column, stored: StoredColumn) -> None:
        values = values_of(column)
        for writer, segment in zip(writers, planned, strict=True):
            add_column(writer, stored, cols.take(values, segment.rows))

    with new_segments(sink.store, [each.path for each in planned]) as files:
        writers = [SegmentWriter(f, len(each.rows)) for f, each in zip(files, planned, strict=True)]
        # Segments are few and large, so a load ends with idle cores that a second thread can use.
        is_large = len(planned[0].rows) >= BATCH_ROWS
        slow_first = sorted(sink.columns, key=lambda pair: pair[0].type in _FIXED_WIDTH)
        with ThreadPoolExecutor(2 if is_large else 1) as threads:
            list(threads.map(add, *zip(*slow_first, strict=True)))
        for writer in writers:
            writer.finish()
    return [
        SegmentFile(
            each.path,
            writer.size,
            len(each.rows),
            each.chunk,
            sink.grain.end_of(each.chunk),
            writer.stats,
            *each.key_range,
        )
        for each, writer in zip(planned, writers, strict=True)
    ]


def _segment_spans(chunks: Vector, counts: Sequence[int]) -> Iterator[tuple[int, int]]:
    edges = [0, *(np.flatnonzero(chunks[1:] != chunks[:-1]) + 1).tolist(), len(chunks)]
    for (start, stop), wanted in zip(pairwise(edges), counts, strict=True):
        count = min(wanted, stop - start)
        yield from pairwise(start + (stop - start) * part // count for part in range(count + 1))


def _key_range(sink: SegmentSink, keys: dict[Column, pa.Array], ends: Vector) -> _KeyRange:
    """The ids of the leading keys that the log can hold, and their first and last values."""
    stored = dict(sink.columns)
    ids, first, last = [], [], []
    for key in sink.cluster_keys:
        if key not in stored or key.type.element is not None:
            break
        low, high = cols.to_values(cols.take(keys[key], ends))
        if any(isinstance(end, str | bytes) and len(end) > _MAX_KEY_LENGTH for end in (low, high)):
            break
        ids.append(stored[key].id)
        first.append(low)
        last.append(high)
    return tuple(ids), tuple(first), tuple(last)
