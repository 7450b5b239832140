"""The end of a load: rows get their time chunk, and a sorted partition becomes segment files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise, takewhile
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
from segments.json.splitting import encode_column
from segments.kernel import Vector
from segments.metadata import SegmentFile, StoredColumn
from segments.segment.encoder import Bytes
from segments.segment.spans import Spans
from segments.segment.writer import EncodedColumn, SegmentWriter
from segments.sorting import sort_order
from segments.store import Store, Writer
from segments.table.facts import KEY_TYPES
from segments.table.transaction import new_segments
from segments.types import BIGINT, BOOLEAN, DATE, DOUBLE, FLOAT, TIMESTAMP, Value
from segments.waiting import Threads, map_on

_MAX_KEY_LENGTH = 128  # Characters.
_FILES_AT_ONCE = 32
_MAX_COLUMNS_AT_ONCE = 16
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
class _Plan:
    """The segments that a partition is to become."""

    order: Vector  # The partition's rows, segment by segment.
    spans: Spans
    chunks: Vector
    key_ranges: list[_KeyRange]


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
    plan = _plan_segments(work, held)
    # Text is dear to decode again, and numbers are dear to keep.
    held = {key: values for key, values in held.items() if cols.is_text(values)}

    def encoded(names: tuple[Column, StoredColumn]) -> list[EncodedColumn]:
        task.check_canceled()
        column, stored = names
        values = cols.take(held.pop(column) if column in held else _whole(runs, column), plan.order)
        return list(encode_column(stored, values, plan.spans))

    paths = [f"{sink.prefix}{task.name}_{number}.seg" for number in plan.spans.segments]
    slow_first = sorted(sink.columns, key=lambda pair: pair[0].type in _FIXED_WIDTH)
    # Large segments are few, so a load ends with idle cores that a second thread can use.
    is_large = len(plan.order) >= BATCH_ROWS * len(paths)
    # Columns are placed in order, so that the bytes do not depend on timing. Some wait their turn.
    at_once = min(max(task.budget // 8 // (8 * len(plan.order)), 2), _MAX_COLUMNS_AT_ONCE)
    with _created(sink.store, paths) as files, Threads(2) as threads:
        writers = list(map(SegmentWriter, files, plan.spans.lengths.tolist()))
        apply = partial(map_on, threads, at_once=at_once) if is_large else map
        for column in chain.from_iterable(apply(encoded, slow_first)):
            for segment in column.encoded:
                writers[segment].place(column, segment)
        for writer in writers:
            writer.finish()
    starts, ends = plan.chunks.tolist(), sink.grain.ends(plan.chunks).tolist()
    described = zip(paths, writers, starts, ends, plan.key_ranges, strict=True)
    return [
        SegmentFile(path, writer.size, writer.rows, start, end, writer.stats, *keys)
        for path, writer, start, end, keys in described
    ]


def _whole(runs: Sequence[Batch], column: Column) -> pa.Array:
    return cols.concat([run[column.name] for run in runs])


@contextmanager
def _created(store: Store, paths: Sequence[str]) -> Iterator[Sequence[Writer]]:
    """A lone segment may be huge, and is written as it is made. Several are small together."""
    if len(paths) == 1:
        with new_segments(store, paths) as files:
            yield files
        return
    contents: dict[str, list[Bytes]] = {path: [] for path in paths}
    yield [pieces.append for pieces in contents.values()]

    def create(some: Sequence[str]) -> None:
        with new_segments(store, some) as files:
            for path, write in zip(some, files, strict=True):
                write(b"".join(contents.pop(path)))

    # One thread writes while the other waits for the store.
    starts = range(0, len(paths), _FILES_AT_ONCE)
    with Threads(2) as threads:
        list(map_on(threads, create, (paths[at : at + _FILES_AT_ONCE] for at in starts)))


def _plan_segments(work: WriteSegments, keys: Mapping[Column, pa.Array]) -> _Plan:
    sink, rows = work.sink, len(keys[CHUNK])
    # Where the sort order continues the clustering, one sort both cuts and orders the segments.
    continues = sink.sort_keys[: len(sink.cluster_keys)] == sink.cluster_keys
    cut_keys = sink.sort_keys if continues else sink.cluster_keys
    order = sort_order([keys[key] for key in (CHUNK, *cut_keys)], rows)
    chunks = cols.numbers(keys[CHUNK])[order]
    spans = Spans.of(_segment_rows(chunks, work.segments))
    key_ranges = _key_ranges(sink, keys, order[spans.first_and_last])
    if not continues:
        segments = cols.from_numbers(np.repeat(spans.segments, spans.lengths), pa.int64())
        within = (cols.take(keys[key], order) for key in sink.sort_keys)
        order = order[sort_order([segments, *within], rows)]
    narrow = order.astype(np.int32 if rows < 2**31 else np.int64)
    return _Plan(narrow, spans, chunks[spans.ends[:, 0]], key_ranges)


def _segment_rows(chunks: Vector, counts: Sequence[int]) -> Iterator[int]:
    edges = [0, *(np.flatnonzero(chunks[1:] != chunks[:-1]) + 1).tolist(), len(chunks)]
    for (start, stop), wanted in zip(pairwise(edges), counts, strict=True):
        rows, count = stop - start, min(wanted, stop - start)
        yield from (rows * (part + 1) // count - rows * part // count for part in range(count))


def _key_ranges(
    sink: SegmentSink, keys: Mapping[Column, pa.Array], ends: Vector
) -> list[_KeyRange]:
    """The ids of the leading keys that the log can hold, and each segment's first and last."""
    stored = dict(sink.columns)
    logged = [*takewhile(lambda k: k in stored and k.type in KEY_TYPES, sink.cluster_keys)]
    ids = tuple(stored[key].id for key in logged)
    columns = [cols.to_values(cols.take(keys[key], ends)) for key in logged]
    rows = [tuple(takewhile(_is_short, row)) for row in zip(*columns, strict=True)]
    rows = rows or [()] * ends.size
    return [
        (ids[: (count := min(len(first), len(last)))], first[:count], last[:count])
        for first, last in zip(rows[::2], rows[1::2], strict=True)
    ]


def _is_short(value: Value) -> bool:
    return not isinstance(value, str) or len(value) <= _MAX_KEY_LENGTH
