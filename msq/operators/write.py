"""The end of a load: rows get their time chunk, and a sorted partition becomes segment files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ingest.chunks import format_instant
from msq.operators.context import TaskContext
from msq.plan.expr import Column
from msq.plan.physical import CHUNK, WriteSegments
from msq.plan.sinks import SegmentSink
from segments import columns as cols
from segments.batch import Batch
from segments.errors import Error
from segments.json.splitting import add_column
from segments.kernel import Vector
from segments.metadata import SegmentFile
from segments.segment.writer import SegmentWriter
from segments.sorting import sort_order
from segments.types import Value

_MAX_KEY_LENGTH = 1024
_OPEN_FILES = 64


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


def write_segments(
    work: WriteSegments, batches: Iterable[Batch], task: TaskContext
) -> list[SegmentFile]:
    """Only one column is in memory at a time; the others stay in the mapped runs."""
    pieces, sink = list(batches), work.sink
    if not pieces:
        return []

    def whole(column: Column) -> pa.Array:
        return cols.concat([piece[column.name] for piece in pieces])

    keys = {key: whole(key) for key in (CHUNK, *work.keys, *sink.sort_keys)}
    order = sort_order([keys[key] for key in (CHUNK, *work.keys)], len(keys[CHUNK]))
    chunks = cols.numbers(keys[CHUNK])[order]
    spans = list(_segment_spans(chunks, work.segments))
    described = [
        (int(chunks[start]), _key_range(sink, keys, order[[start, stop - 1]]))
        for start, stop in spans
    ]
    orders = [order[start:stop] for start, stop in spans]
    if sink.sort_keys != work.keys:
        orders = [
            rows[sort_order([cols.take(keys[key], rows) for key in sink.sort_keys], len(rows))]
            for rows in orders
        ]
    del keys, chunks

    files = []
    for first in range(0, len(orders), _OPEN_FILES):
        group = orders[first : first + _OPEN_FILES]
        paths = [f"{sink.prefix}{task.name}_{first + at}.seg" for at in range(len(group))]
        with ExitStack() as opened:
            writers = [
                SegmentWriter(opened.enter_context(sink.store.create(path)).write, len(rows))
                for path, rows in zip(paths, group, strict=True)
            ]
            for column, stored in sink.columns:
                values = whole(column)
                for writer, rows in zip(writers, group, strict=True):
                    task.check_canceled()
                    add_column(writer, stored, cols.take(values, rows))
            for writer in writers:
                writer.finish()
        for path, writer, rows, (start, key_range) in zip(
            paths, writers, group, described[first:], strict=False
        ):
            end = sink.grain.end_of(start)
            files.append(
                SegmentFile(path, writer.size, len(rows), start, end, writer.stats, *key_range)
            )
    task.output.rows = len(order)
    return files


def _segment_spans(chunks: Vector, counts: Sequence[int]) -> Iterator[tuple[int, int]]:
    edges = [0, *(np.flatnonzero(chunks[1:] != chunks[:-1]) + 1).tolist(), len(chunks)]
    for (start, stop), wanted in zip(pairwise(edges), counts, strict=True):
        count = min(wanted, stop - start)
        yield from pairwise(start + (stop - start) * part // count for part in range(count + 1))


def _key_range(
    sink: SegmentSink, keys: dict[Column, pa.Array], ends: Vector
) -> tuple[tuple[int, ...], tuple[Value, ...], tuple[Value, ...]]:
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
