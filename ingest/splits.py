"""One task's share of an external source, and how it becomes batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ingest import file_columns
from ingest.bad_rows import BadRows
from ingest.errors import NeedsWiderTypes
from ingest.formats.base import Format, Piece, Records
from ingest.schema import Schema
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch
from segments.types import VARCHAR, SqlType

_BATCH_BYTES = 32 << 20
_LONG_STREAM_BYTES = 16 << 20
_MIN_CODED_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Split:
    key: str
    format: Format
    schema: Schema
    file_types: Mapping[str, SqlType]  # Of the columns that have one value for each file.
    pieces: tuple[Piece, ...]

    def read(
        self,
        columns: Sequence[str],
        bad_rows: BadRows,
        check_canceled: Callable[[], None] = lambda: None,
    ) -> Iterator[Batch]:
        types = self.schema.columns
        few_valued = {name for name in columns if types.get(name) == VARCHAR}
        for batch in joined_batches(self._converted(columns, bad_rows, check_canceled)):
            if batch.rows >= _MIN_CODED_ROWS:
                encoded = {name: cols.coded(batch[name]) for name in few_valued}
                few_valued = {
                    name for name, column in encoded.items() if cols.is_dictionary(column)
                }
                batch = batch.with_columns(encoded)
            yield batch

    def _converted(
        self, columns: Sequence[str], bad_rows: BadRows, check_canceled: Callable[[], None]
    ) -> Iterator[Batch]:
        stored = [name for name in columns if name not in self.file_types]
        wider: dict[str, SqlType] = {}
        for records in self._records(stored):
            check_canceled()
            batch, keep, bad = self.schema.converted(records, stored, wider)
            if wider:  # The rest is still looked at, so that one more try is enough.
                continue
            bad_rows.warnings |= self.schema.warnings_settled_by(records)
            bad_rows.add(bad)
            if len(stored) < len(columns):
                batch = batch.with_columns(self._file_columns(records, columns)).select(columns)
            yield batch if keep is None else batch.filter(keep)
        if wider:
            raise NeedsWiderTypes(self.key, wider)

    def _records(self, names: Sequence[str]) -> Iterator[Records]:
        records = self.format.read(self.pieces, self.schema.request(names))
        # One task has all of a long stream, so a second core takes on its unpacking and scanning.
        whole = (piece.file for piece in self.pieces if piece == Piece(piece.file))
        is_alone = any(
            file.estimated_size > _LONG_STREAM_BYTES
            and (len(self.pieces) == 1 or not file.is_plain)
            for file in whole
        )
        return _one_ahead(records) if is_alone else records

    def _file_columns(self, records: Records, columns: Sequence[str]) -> dict[str, pa.Array]:
        types = {name: self.file_types[name] for name in columns if name in self.file_types}
        values = file_columns.values_of(records.places.files, types, self.schema.rules.zone)
        numbers = records.places.file_numbers(np.arange(records.rows))
        return {
            name: cols.from_codes(numbers, column)
            if cols.is_text(column) and not column.null_count
            else column.take(numbers)
            for name, column in values.items()
        }


def _one_ahead(source: Iterator[Records]) -> Iterator[Records]:
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, source, None)
        while (records := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield records


def joined_batches(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Small neighbours as one batch of at most `BATCH_ROWS`."""
    waiting: list[Batch] = []
    rows = size = 0
    for batch in filter(lambda batch: batch.rows, batches):
        if waiting and rows + batch.rows > BATCH_ROWS:
            yield Batch.concat(waiting)
            waiting, rows, size = [], 0, 0
        waiting.append(batch)
        rows += batch.rows
        size += sum(column.get_total_buffer_size() for column in batch.columns.values())
        if 2 * batch.rows > BATCH_ROWS or size > _BATCH_BYTES:
            yield from Batch.concat(waiting).pieces()
            waiting, rows, size = [], 0, 0
    if waiting:
        yield Batch.concat(waiting)
