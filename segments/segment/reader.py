"""Decodes the wanted rows of a segment's columns, checking every byte that it reads."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Protocol, TypeVar

import lz4.block
import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from segments import columns as cols
from segments.conditions import Zones
from segments.errors import Error
from segments.kernel import Vector
from segments.metadata import SegmentFile
from segments.packing import BLOCK_ROWS, accumulate, highs, keep, unpack, unpack_flags
from segments.remote_file import RemoteFile
from segments.segment import format as fmt
from segments.segment.bounds import as_floats, frames_of, zone_bounds
from segments.segment.extents import extents_of
from segments.segment.writer import SegmentWriter
from segments.store import Store, corrupt_segment
from segments.types import BOOLEAN, MULTI_VALUE, NULL, SqlType

T = TypeVar("T")
_OPENED_AHEAD = 8
_EVERY_ROW = np.empty(0, np.int64)
_DENSE_SHARE = 0.5  # From here, unpacking every row is quicker than finding the picked ones.


class Content(Protocol):
    """A file's bytes: a mapping of it, or something that reads each range when it is asked."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> Vector: ...


class Located(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def size(self) -> int: ...


@dataclass
class _DecodedParts:
    """What is kept of a segment between reads. The file is not, so that deleting it frees it."""

    footer: fmt.Footer | None = None
    columns: dict[int, fmt.Stored] = field(default_factory=dict)
    dictionaries: dict[int, pa.Array] = field(default_factory=dict)  # By offset in the file.


@lru_cache(64)
def _decoded_parts(path: str, footer_checksum: int) -> _DecodedParts:
    return _DecodedParts()


class Segment:
    """Rows are named by a range and, optionally, ascending offsets into it that are `picked`."""

    def __init__(self, content: Content, path: str, remember: bool = False) -> None:
        self.path = path
        self._bytes = content
        footer = self._footer_extent()
        self._decoded = _decoded_parts(path, footer.checksum) if remember else _DecodedParts()
        if self._decoded.footer is None:
            self._decoded.footer = msgspec.msgpack.decode(
                self._extent(footer).tobytes(), type=fmt.Footer
            )
        self._footer = self._decoded.footer
        self.rows = self._footer.rows
        self.column_ids = self._footer.columns.keys()

    @staticmethod
    def open(store: Store, file: Located, cached: bool = True) -> Segment:
        return Segment._of(store.open(file.path, file.size, cached), file.path)

    @staticmethod
    def open_each(store: Store, files: Iterable[Located]) -> Iterator[Segment]:
        """Opening a remote file asks for its footer, so the next few are opened early."""
        opened: deque[tuple[Content, str]] = deque()
        for file in files:
            opened.append((store.open(file.path, file.size), file.path))
            if store.is_local or len(opened) > _OPENED_AHEAD:
                yield Segment._of(*opened.popleft())
        while opened:
            yield Segment._of(*opened.popleft())

    @staticmethod
    def _of(content: Content, path: str) -> Segment:
        try:
            return Segment(content, path, remember=True)
        except Error as error:
            if not isinstance(content, RemoteFile) or error.code == "StorageError":
                raise
            content.fetch_again(len(content) - fmt.TRAILER.size, len(content))
        return Segment(content, path, remember=True)

    def prefetching(
        self, ranges: Iterable[tuple[int, int, T]], column_ids: Iterable[int]
    ) -> Iterable[tuple[int, int, T]]:
        """The ranges of rows. From a remote file, their columns are fetched ahead of them."""

        def needed(rows: tuple[int, int, T]) -> Iterator[fmt.Extent]:
            for stored in filter(None, map(self.stored, ids)):
                yield from extents_of(stored.column, rows[0], rows[1])

        ids = tuple(column_ids)
        return self._ahead(ranges, needed)

    def _ahead(
        self, items: Iterable[T], needed: Callable[[T], Iterable[fmt.Extent]]
    ) -> Iterable[T]:
        if not isinstance(self._bytes, RemoteFile):
            return items
        return self._bytes.ahead(
            items, lambda item: ((e.offset, e.offset + e.size) for e in needed(item))
        )

    def _footer_extent(self) -> fmt.Extent:
        end = len(self._bytes) - fmt.TRAILER.size
        size, checksum, version, magic = fmt.TRAILER.unpack(
            self._bytes[end : len(self._bytes)].data
        )
        if magic != fmt.MAGIC or size > end:
            raise corrupt_segment(self.path, "it is not a segment file")
        if version != fmt.FORMAT_VERSION:
            raise Error(
                "UnsupportedFormat",
                f"Segment {self.path} has format version {version}, and this msq reads version "
                f"{fmt.FORMAT_VERSION}. Upgrade msq.",
            )
        return fmt.Extent(end - size, size, size, checksum)

    def _extent(self, extent: fmt.Extent) -> Vector:
        data = self._bytes[extent.offset : extent.offset + extent.size]
        if xxhash.xxh3_64_intdigest(data.data) != extent.checksum:
            data = self._fetched_again(extent)
        if extent.size == extent.raw_size:
            return data
        return np.frombuffer(lz4.block.decompress(data, extent.raw_size), np.uint8)

    def _fetched_again(self, extent: fmt.Extent) -> Vector:
        """The fault may be the cache's or the network's, and not the segment's."""
        if isinstance(self._bytes, RemoteFile):
            self._bytes.fetch_again(extent.offset, extent.offset + extent.size)
            data = self._bytes[extent.offset : extent.offset + extent.size]
            if xxhash.xxh3_64_intdigest(data.data) == extent.checksum:
                return data
        raise corrupt_segment(self.path, f"the checksum of the bytes at {extent.offset} is wrong")

    def stored(self, column_id: int) -> fmt.Stored | None:
        if column_id not in self._decoded.columns and column_id in self._footer.columns:
            raw = self._footer.columns[column_id]
            self._decoded.columns[column_id] = msgspec.msgpack.decode(raw, type=fmt.Stored)
        return self._decoded.columns.get(column_id)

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
        stored = self.stored(column_id)
        if stored is None:
            return pa.nulls(
                stop - start if picked is None else len(picked), (sql_type or NULL).arrow
            )
        column = self._column(stored.type, stored.column, start, stop, picked)
        return _widened(column, sql_type) if sql_type and sql_type != stored.type else column

    def zones(self, column_id: int, sql_type: SqlType) -> Zones | None:
        """What is known of the column in each block."""
        stored, blocks = self.stored(column_id), -(-self.rows // BLOCK_ROWS)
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
        if self.rows != file.rows:
            raise corrupt_segment(
                self.path, f"it has {self.rows} rows, and the log says {file.rows}"
            )
        if self._bytes[0 : len(fmt.MAGIC)].tobytes() != fmt.MAGIC:
            raise corrupt_segment(self.path, "it is not a segment file")
        self._extent(self._footer_extent())
        rewritten = SegmentWriter(lambda data: None, self.rows)
        for column_id, logged in file.stats.items():
            for extent in self._ahead(_extents(self.stored(column_id)), lambda each: [each]):
                self._extent(extent)
            rewritten.add(column_id, logged.type, self.read(column_id, logged.type, 0, self.rows))
            found, said = (
                repr((s.low, s.high, s.nulls)) for s in (rewritten.stats[column_id], logged)
            )
            if found != said:
                raise corrupt_segment(
                    self.path, f"column {column_id} has {found}, and the log says {said}"
                )

    def dictionary(self, layout: fmt.Dictionary) -> pa.Array:
        """The same array each time, so that work on it can be remembered across batches."""
        known, key = self._decoded.dictionaries, layout.codes.pages[0].offset
        if key not in known:
            known[key] = self.texts(layout.values, 0, layout.count, None)
        return known[key]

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
                offsets = self._offsets(rows, start, stop)
                first, last, chosen = int(offsets[0]), int(offsets[-1]), None
                offsets -= first
                if picked is not None:
                    starts, lengths = offsets[picked], offsets[picked + 1] - offsets[picked]
                    offsets = cols.offsets_from(lengths)
                    chosen = cols.runs(starts, offsets)
                items = self._column(sql_type.element, elements, first, last, chosen)
                return cols.from_list_parts(offsets, items, valid)

    def _integers(
        self, integers: fmt.Integers, start: int, stop: int, picked: Vector | None, dtype: type
    ) -> Vector:
        if picked is not None and len(picked) > _DENSE_SHARE * (stop - start):
            every = self._integers(integers, start, stop, None, dtype)
            keep(every, picked)
            return every[: len(picked)]
        out: Vector = np.empty(stop - start if picked is None else len(picked), dtype)
        self._unpack(integers, start, stop, picked, out)
        return out

    def _unpack(
        self, integers: fmt.Integers, start: int, stop: int, picked: Vector | None, out: Vector
    ) -> None:
        done = 0
        for page in range(start // fmt.PAGE_ROWS, -(-stop // fmt.PAGE_ROWS)):
            first = page * fmt.PAGE_ROWS
            end = min(first + fmt.PAGE_ROWS, stop) - start
            if picked is None:
                rows, origin = _EVERY_ROW, start + done - first
            else:
                end = len(picked) if start + end == stop else int(picked.searchsorted(end))
                rows, origin = picked[done:end], start - first
            if end > done:
                unpack(*self._page(integers, page), origin, rows, out[done:end])
            done = end

    def _flags(
        self, integers: fmt.Integers, start: int, stop: int, picked: Vector | None
    ) -> pa.Buffer:
        """Zeros and ones as a bitmap, which is how the blocks that hold both are packed."""
        if picked is not None or start % 8:
            flags = self._integers(integers, start, stop, picked, np.int32) != 0
            return pa.py_buffer(np.packbits(flags, bitorder="little"))
        bitmap = np.empty(-(-(stop - start) // 8), np.uint8)
        for page in range(start // fmt.PAGE_ROWS, -(-stop // fmt.PAGE_ROWS)):
            unpack_flags(*self._page(integers, page), start - page * fmt.PAGE_ROWS, bitmap)
        return pa.py_buffer(bitmap)

    def _page(self, integers: fmt.Integers, page: int) -> tuple[Vector, Vector]:
        frames = frames_of(integers)[page * fmt.PAGE_BLOCKS : (page + 1) * fmt.PAGE_BLOCKS]
        return frames, self._extent(integers.pages[page])

    def _offsets(self, rows: fmt.Lengths, start: int, stop: int) -> Vector:
        block, skipped = divmod(start, BLOCK_ROWS)
        offsets = np.empty(1 + stop - start + skipped, np.int64)
        offsets[0] = rows.starts[block]
        self._unpack(rows.lengths, start - skipped, stop, None, offsets[1:])
        accumulate(offsets)
        return offsets[skipped:]

    def texts(self, texts: fmt.Texts, start: int, stop: int, picked: Vector | None) -> pa.Array:
        offsets = self._offsets(texts.rows, start, stop)
        first = int(offsets[0]) // fmt.CHUNK_BYTES
        offsets -= first * fmt.CHUNK_BYTES
        count = -(-int(offsets[-1]) // fmt.CHUNK_BYTES)
        needed = np.arange(count)
        if picked is not None:
            edges = needed * fmt.CHUNK_BYTES
            begun = offsets[picked].searchsorted(edges + fmt.CHUNK_BYTES)
            needed = needed[begun > offsets[picked + 1].searchsorted(edges, "right")]
        data = np.empty(min(count * fmt.CHUNK_BYTES, texts.rows.starts[-1]), np.uint8)
        for chunk in self._ahead(needed.tolist(), lambda each: [texts.chunks[first + each]]):
            piece = self._extent(texts.chunks[first + chunk])
            data[chunk * fmt.CHUNK_BYTES :][: len(piece)] = piece
        column = cols.from_text_parts(offsets, data)
        return column if picked is None else cols.take(column, picked)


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
