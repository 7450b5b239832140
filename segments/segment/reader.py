"""Decodes the wanted rows of a segment's columns, checking every byte that it reads."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count, islice, takewhile
from typing import Protocol, TypeVar
from weakref import WeakValueDictionary

import msgspec
import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.conditions import Zones
from segments.errors import Error
from segments.kernel import Vector
from segments.metadata import SegmentFile
from segments.packing import BLOCK_ROWS, accumulate, highs, locate, unpack, unpack_flags
from segments.remote_file import RemoteFile
from segments.schema import can_hold
from segments.segment import format as fmt
from segments.segment.bounds import as_floats, frames_of, zone_bounds
from segments.segment.extents import extents_of
from segments.segment.kept import SHELF, Kept
from segments.segment.pages import Content, Pages
from segments.segment.soundness import ColumnLayout, decoding
from segments.segment.writer import SegmentWriter
from segments.soundness import require
from segments.store import Store, corrupt_segment
from segments.types import BOOLEAN, MULTI_VALUE, NULL, SqlType

T = TypeVar("T")
_OPENED_AHEAD = 8
_EVERY_ROW = np.empty(0, np.int64)
_SETTLED_NS = 50_000_000  # A file's times are coarse: a younger one could change and keep them.
_DICTIONARIES: WeakValueDictionary[tuple[int, ...], pa.Array] = WeakValueDictionary()


class Located(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def size(self) -> int: ...


class Segment:
    """Rows are named by a range and, optionally, ascending offsets into it that are `picked`."""

    def __init__(self, content: Content, path: str, kept: Kept | None = None) -> None:
        self.path = path
        self._is_scratch = kept is None  # Written by this statement, and so trusted.
        self._kept = kept = kept or Kept()
        self.pages = Pages(content, path, kept)
        if kept.footer is None:
            footer = self.pages.extent(self._footer_extent()).tobytes()
            with decoding(path):
                kept.footer = msgspec.msgpack.decode(footer, type=fmt.Footer)
            kept.size += 4 * len(footer)  # With its columns, once they are decoded.
        self._footer = kept.footer
        self.rows = self._footer.rows
        self.column_ids = self._footer.columns.keys()

    @staticmethod
    def open(store: Store, file: Located, cached: bool = True) -> Segment:
        return Segment._of(store.open(file.path, file.size, cached), file.path, Kept())

    @staticmethod
    def open_each(store: Store, files: Iterable[Located], keep_bytes: int = 0) -> Iterator[Segment]:
        """Afterwards, the process keeps up to so many bytes of all the segments that it has read.

        Opening a remote file asks for its footer, so the next few are opened early.
        """
        opened: deque[tuple[Content, str, Kept]] = deque()
        added = 0  # Since the last trim, which looks at every segment that is kept.

        def next_one() -> Iterator[Segment]:
            nonlocal added
            content, path, kept = opened.popleft()
            before = kept.size if kept.footer else 0
            try:
                yield Segment._of(content, path, kept)
            finally:
                added += kept.size - before
            if added > keep_bytes // 8 > 0:
                SHELF.trim(keep_bytes)
                added = 0

        try:
            for file in files:
                kept = _kept_of(store, file, keep_bytes)
                content = store.open(file.path, file.size) if kept.mapping is None else kept.mapping
                kept.mapping = content if isinstance(content, np.ndarray) else None
                opened.append((content, file.path, kept))
                if store.is_local or len(opened) > _OPENED_AHEAD:
                    yield from next_one()
            while opened:
                yield from next_one()
        finally:
            if keep_bytes and added:
                SHELF.trim(keep_bytes)

    @staticmethod
    def _of(content: Content, path: str, kept: Kept) -> Segment:
        try:
            return Segment(content, path, kept)
        except Error as error:
            if not isinstance(content, RemoteFile) or error.code == "StorageError":
                raise
            content.fetch_again(len(content) - fmt.TRAILER.size, len(content))
        return Segment(content, path, kept)

    def prefetching(
        self,
        ranges: Iterable[tuple[int, int, T]],
        column_ids: Iterable[int],
        gradually: bool = False,
    ) -> Iterable[tuple[int, int, T]]:
        """The ranges of rows. From a remote file, their columns are fetched ahead of them:
        `gradually`, no further ahead than has been read."""

        def needed(rows: tuple[int, int, T]) -> Iterator[fmt.Extent]:
            for stored in filter(None, map(self.stored, ids)):
                yield from extents_of(stored.column, rows[0], rows[1])

        ids = tuple(column_ids)
        if not gradually:
            return self.pages.ahead(ranges, needed)
        rest = iter(ranges)
        groups = takewhile(bool, (list(islice(rest, 1 << doublings)) for doublings in count()))
        return (rows for group in groups for rows in self.pages.ahead(group, needed))

    def _footer_extent(self) -> fmt.Extent:
        content = self.pages.content
        end = len(content) - fmt.TRAILER.size
        if end < 0:
            raise corrupt_segment(self.path, "it is too short")
        size, checksum, version, magic = fmt.TRAILER.unpack(content[end : len(content)].data)
        if magic != fmt.MAGIC or size > end:
            raise corrupt_segment(self.path, "it is not a segment file")
        if version != fmt.FORMAT_VERSION:
            raise Error(
                "UnsupportedFormat",
                f"Segment {self.path} has format version {version}, and this msq reads version "
                f"{fmt.FORMAT_VERSION}. Upgrade msq.",
            )
        return fmt.Extent(end - size, size, size, checksum)

    def stored(self, column_id: int) -> fmt.Stored | None:
        if column_id not in self._kept.columns and column_id in self._footer.columns:
            with decoding(self.path):
                stored = msgspec.msgpack.decode(self._footer.columns[column_id], type=fmt.Stored)
                if not self._is_scratch:
                    self._check(column_id, stored)
            self._kept.columns[column_id] = stored
        return self._kept.columns.get(column_id)

    def _check(self, column_id: int, stored: fmt.Stored) -> None:
        layout = ColumnLayout(stored, self.rows, len(self.pages.content))
        for extent, check in layout.extents.items():
            owner = self._kept.owners.setdefault(extent.offset, column_id)
            require(owner == column_id, "list of extents")
            if check:
                self._kept.unchecked[extent] = check

    def _stored_as(self, column_id: int, sql_type: SqlType | None) -> fmt.Stored | None:
        stored = self.stored(column_id)
        if stored and sql_type and stored.type != sql_type and not can_hold(sql_type, stored.type):
            raise corrupt_segment(self.path, f"a column of {sql_type} holds {stored.type}")
        return stored

    def require_rows(self, logged: int) -> None:
        if self.rows != logged:
            raise corrupt_segment(self.path, f"it has {self.rows} rows, and the log says {logged}")

    def bytes_per_row(self, column_id: int) -> float:
        """About how much a column takes once it is decoded."""
        stored = self.stored(column_id)
        return _decoded_bytes(stored.column, self.rows) / self.rows if stored else 0

    def read(
        self,
        column_id: int,
        sql_type: SqlType | None,
        start: int,
        stop: int,
        picked: Vector | None = None,
    ) -> pa.Array:
        """The column as stored, or as the table's type, which may be wider."""
        stored = self._stored_as(column_id, sql_type)
        if stored is None:
            return pa.nulls(
                stop - start if picked is None else len(picked), (sql_type or NULL).arrow
            )
        column = self._column(stored.type, stored.column, start, stop, picked)
        return _widened(column, sql_type) if sql_type and sql_type != stored.type else column

    def zones(self, column_id: int, sql_type: SqlType) -> Zones | None:
        """What is known of the column in each block."""
        stored, blocks = self._stored_as(column_id, sql_type), -(-self.rows // BLOCK_ROWS)
        every, none = np.ones(blocks, bool), np.zeros(blocks, bool)
        kind = (sql_type.element if sql_type == MULTI_VALUE else None) or sql_type
        unknown = pa.nulls(blocks, kind.arrow)
        if stored is None or stored.column.values is None:
            return Zones(unknown, unknown, every, none)
        if stored.type == MULTI_VALUE:
            return None
        values = stored.column.values
        dictionary = self.dictionary(values) if isinstance(values, fmt.Dictionary) else None
        bounds = zone_bounds(stored.type, stored.column, dictionary) or (unknown, unknown)
        low, high = (_widened(end, kind) for end in bounds)
        if stored.column.valid is None:
            return Zones(low, high, none, every)
        frames = frames_of(stored.column.valid)
        return Zones(low, high, frames[:, 0] == 0, highs(frames) == 1)

    def verify(self, file: SegmentFile) -> None:
        """Raise unless every checksum holds and the log's statistics are true of the rows."""
        self.require_rows(file.rows)
        if self.pages.content[0 : len(fmt.MAGIC)].tobytes() != fmt.MAGIC:
            raise corrupt_segment(self.path, "it is not a segment file")
        self.pages.extent(self._footer_extent())
        rewritten = SegmentWriter(lambda data: None, self.rows)
        for column_id, logged in file.stats.items():
            for extent in self.pages.ahead(_extents(self.stored(column_id)), lambda each: [each]):
                self.pages.extent(extent)
            rewritten.add(column_id, logged.type, self.read(column_id, logged.type, 0, self.rows))
            found, said = (
                repr((s.low, s.high, s.nulls)) for s in (rewritten.stats[column_id], logged)
            )
            if found != said:
                raise corrupt_segment(
                    self.path, f"column {column_id} has {found}, and the log says {said}"
                )

    def dictionary(self, layout: fmt.Dictionary) -> pa.Array:
        """The same array each time, and for every segment with the same values, so that work on
        it can be remembered across batches."""
        name = "dictionary", layout.codes.pages[0]
        if name not in self._kept.parts:
            values = self.texts(layout.values, 0, layout.count, None, may_keep=False)
            sums = layout.count, *(chunk.checksum for chunk in layout.values.chunks)
            twin = _DICTIONARIES.setdefault(sums, values)
            values = twin if twin is values or twin.equals(values) else values
            if not self._is_scratch:  # Whose dictionaries are in no order.
                cols.mark_distinct(values, ascending=True)
            self._kept.parts[name] = values
            self._kept.size += values.nbytes + 16 * len(values)  # With room for their hashes.
        return self._kept.parts[name]

    def _column(
        self, sql_type: SqlType, encoded: fmt.Encoded, start: int, stop: int, picked: Vector | None
    ) -> pa.Array:
        count, kind = stop - start if picked is None else len(picked), sql_type.arrow
        if encoded.values is None or not count:
            return pa.nulls(count, kind)
        valid = encoded.valid and self._flags(encoded.valid, start, stop, picked)
        match encoded.values:
            case fmt.Integers() as integers if sql_type == BOOLEAN:
                flags = self._flags(integers, start, stop, picked)
                return pa.Array.from_buffers(kind, count, [valid, flags])
            case fmt.Integers() as integers:
                dtype = np.int64 if kind.bit_width == 64 else np.int32
                values = self._integers(integers, start, stop, picked, dtype)
                return cols.from_numbers(values, kind, valid)
            case fmt.Floats() as floats:
                values = self._integers(floats.integers, start, stop, picked, np.int64)
                return cols.from_numbers(as_floats(values, floats, sql_type), kind, valid)
            case fmt.Dictionary() as layout:
                codes = self._integers(layout.codes, start, stop, picked, np.int32)
                coded = cols.from_codes(codes, self.dictionary(layout), valid)
                return coded if kind == pa.large_string() else cols.decoded(coded).view(kind)
            case fmt.Texts() as texts:
                parts = cols.text_parts(self.texts(texts, start, stop, picked))
                return cols.from_text_parts(*parts, valid, kind)
            case fmt.Lists(rows, elements):
                assert sql_type.element is not None
                if picked is None:
                    offsets, chosen = self._offsets(rows, start, stop), None
                    first, last = int(offsets[0]), int(offsets[-1])
                    offsets -= first
                else:
                    starts, offsets = self._located(rows, start, picked)
                    first, last, chosen = 0, rows.starts[-1], cols.runs(starts, offsets)
                items = self._column(sql_type.element, elements, first, last, chosen)
                return cols.from_list_parts(offsets, items, valid)

    def _integers(
        self, integers: fmt.Integers, start: int, stop: int, picked: Vector | None, dtype: type
    ) -> Vector:
        out: Vector = np.empty(stop - start if picked is None else len(picked), dtype)
        self.pages.run(unpack, integers, start, _EVERY_ROW if picked is None else picked, out)
        return out

    def _flags(
        self, integers: fmt.Integers, start: int, stop: int, picked: Vector | None
    ) -> pa.Buffer:
        """Zeros and ones as a bitmap, which is how the blocks that hold both are packed."""
        if picked is not None or start % 8:
            flags = self._integers(integers, start, stop, picked, np.int32) != 0
            return pa.py_buffer(np.packbits(flags, bitorder="little"))
        bitmap = np.empty(-(-(stop - start) // 8), np.uint8)
        self.pages.run(unpack_flags, integers, start, bitmap)
        return pa.py_buffer(bitmap)

    def _offsets(self, rows: fmt.Lengths, start: int, stop: int) -> Vector:
        block, skipped = divmod(start, BLOCK_ROWS)
        offsets = np.empty(1 + stop - start + skipped, np.int64)
        offsets[0] = rows.starts[block]
        self.pages.run(unpack, rows.lengths, start - skipped, _EVERY_ROW, offsets[1:])
        accumulate(offsets)
        return offsets[skipped:]

    def _located(self, rows: fmt.Lengths, start: int, picked: Vector) -> tuple[Vector, Vector]:
        """Where the picked rows start in their stream, and their offsets if put together."""
        starts, ends = np.empty(len(picked), np.int64), np.empty(len(picked) + 1, np.int64)
        room = np.empty(BLOCK_ROWS + 1, np.int64)
        self.pages.run(
            locate, rows.lengths, np.array(rows.starts), start, picked, room, starts, ends
        )
        return starts, ends

    def texts(
        self, texts: fmt.Texts, start: int, stop: int, picked: Vector | None, may_keep: bool = True
    ) -> pa.Array:
        if picked is None:
            offsets = self._offsets(texts.rows, start, stop)
            data, origin = self.pages.stream(texts, offsets[:1], offsets[-1:], may_keep)
            data = data[offsets[0] - origin : offsets[-1] - origin]
            offsets -= offsets[0]
            return cols.from_text_parts(offsets, data)
        starts, ends = self._located(texts.rows, start, picked)
        data, origin = self.pages.stream(texts, starts, starts + np.diff(ends), may_keep)
        return cols.from_text_parts(ends, cols.joined(data, starts - origin, ends))


def _kept_of(store: Store, file: Located, keep_bytes: int) -> Kept:
    """A remote file never changes. A local one is watched, as it may be damaged or deleted."""
    place = store.locate(file.path)
    name: tuple[object, ...] = place, file.size
    if keep_bytes and store.is_local:
        try:
            status = os.stat(place)
        except OSError:  # Opening it will say why.
            return Kept()
        if abs(time.time_ns() - status.st_ctime_ns) < _SETTLED_NS:
            return Kept()
        name += status.st_ino, status.st_size, status.st_ctime_ns
    return SHELF.get(name, keep_bytes) if keep_bytes else Kept()


def _decoded_bytes(encoded: fmt.Encoded, rows: int) -> int:
    match encoded.values:
        case fmt.Texts(lengths):
            return 8 * rows + lengths.starts[-1]
        case fmt.Lists(lengths, elements):
            return 8 * rows + _decoded_bytes(elements, lengths.starts[-1])
        case _:
            return 8 * rows


def _widened(column: pa.Array, sql_type: SqlType) -> pa.Array:
    if sql_type.element is None or isinstance(column, pa.LargeListArray):
        return column.cast(sql_type.arrow, safe=False)
    valid = cols.validity(column)
    lengths = np.ones(len(column), bool) if valid is None else valid
    elements = _widened(cols.decoded(column).drop_null(), sql_type.element)
    return cols.from_list_parts(cols.offsets_from(lengths), elements, valid)


def _extents(node: object) -> Iterator[fmt.Extent]:
    if isinstance(node, fmt.Extent):
        yield node
    elif isinstance(node, msgspec.Struct | list):
        for child in node if isinstance(node, list) else msgspec.structs.astuple(node):
            yield from _extents(child)
