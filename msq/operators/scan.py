"""The inputs that are not an earlier stage's: segments, external files and generated rows."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from msq.operators import subcolumns
from msq.operators.context import TaskContext
from msq.operators.filter import RowFilter
from msq.operators.sifting import Sifter
from msq.plan.nodes import Series
from msq.plan.physical import FileInput, SegmentInput
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch
from segments.json.subcolumns import SubColumn
from segments.kernel import Vector
from segments.metadata import SEGMENT_PATH, SEGMENT_ROW
from segments.segment.format import PAGE_ROWS
from segments.segment.reader import Segment
from segments.types import VARCHAR

_MIN_BATCH_BYTES = 2 << 20
_MAX_BATCH_BYTES = 64 << 20
_CACHED_BYTES = 8 << 20  # Narrow rows come in larger batches, which spreads Python's cost.
_MAX_BATCH_ROWS = 4 * BATCH_ROWS
_MIN_BATCH_ROWS = 16


def scan_segments(
    scan: SegmentInput, task: TaskContext, may_end_early: bool = False
) -> Iterator[Batch]:
    row_filter = RowFilter(scan.predicate, (field.name for field in scan.fields), task)
    batch_bytes = min(max(task.budget // 8, _MIN_BATCH_BYTES), _MAX_BATCH_BYTES)
    reads = {read.column.name: read for read in scan.reads}

    def read(start: int, stop: int, name: str, picked: Vector | None) -> pa.Array:
        source = reads[name].source
        if source == SEGMENT_ROW:
            rows = np.arange(start, stop) if picked is None else start + picked
            return cols.from_numbers(rows, pa.int64())
        if source == SEGMENT_PATH:
            count = stop - start if picked is None else len(picked)
            return cols.repeated(segment.path, VARCHAR, count)
        column = columns[source]
        if isinstance(column, SubColumn):
            return subcolumns.derive(segment, column, start, stop, picked, task.evaluator)
        return segment.read(column.id, column.type, start, stop, picked)

    sifter = Sifter(row_filter, reads)
    segments = Segment.open_each(scan.store, scan.pieces, keep_bytes=task.budget // 4)
    for piece, segment in zip(scan.pieces, segments, strict=True):
        segment.require_rows(piece.total_rows)
        task.output.source_rows += len(piece.rows)
        task.check_canceled()
        condition, columns = subcolumns.locate(segment, scan.condition, scan.columns)
        for selection, made in sifter.selections(segment, piece.rows, condition, columns):
            names = row_filter.names_left(made)
            if not names and not row_filter.has_tests_left(made):
                yield from Batch({}, selection.count).pieces(_MAX_BATCH_ROWS)
                continue
            used = (columns[source] for name in names if (source := reads[name].source) in columns)
            ids = [subcolumns.source_of(segment, column)[0] for column in used]
            rows, span = _limits([segment.bytes_per_row(each) for each in ids], batch_bytes)
            # A remote file's ranges are fetched whole, so they must not span unwanted pages.
            ranges = selection.ranges(rows, span if scan.store.is_local else min(span, PAGE_ROWS))
            for start, stop, picked in segment.prefetching(ranges, ids, may_end_early):
                task.check_canceled()
                if batch := row_filter.apply(
                    partial(read, start, stop), stop - start, picked, made
                ):
                    yield batch


def _limits(widths: Sequence[float], batch_bytes: int) -> tuple[int, int]:
    """The most rows in a batch, and in its range, of which all the text may be decompressed."""
    row_bytes, text_bytes = max(sum(widths), 8), max(sum(widths) - 8 * len(widths), 1)
    rows = min(max(_CACHED_BYTES / row_bytes, BATCH_ROWS), _MAX_BATCH_ROWS, batch_bytes / row_bytes)
    return max(int(rows), _MIN_BATCH_ROWS), max(int(batch_bytes / text_bytes), _MIN_BATCH_ROWS)


def scan_files(scan: FileInput, task: TaskContext) -> Iterator[Batch]:
    row_filter = RowFilter(scan.predicate, (field.name for field in scan.fields), task)
    sources = list(dict.fromkeys(read.source for read in scan.reads))
    for raw in scan.split.read(sources, task.bad_rows, task.check_canceled):
        task.check_canceled()
        task.output.source_rows += raw.rows
        named = Batch({read.column.name: raw[read.source] for read in scan.reads}, raw.rows)
        if batch := row_filter.of_batch(named):
            yield batch


def generate(series: Series, task: TaskContext) -> Iterator[Batch]:
    for start in range(0, len(series.numbers), BATCH_ROWS):
        task.check_canceled()
        part = series.numbers[start : start + BATCH_ROWS]
        values = np.arange(len(part)) * part.step + part.start
        yield Batch({series.column.name: cols.from_numbers(values, pa.int64())}, len(part))
