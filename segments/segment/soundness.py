"""What must hold of a segment before kernels, which check no index, may read it.

A column's layout is checked when it is decoded, and the content of an extent when it is loaded.
"""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias

import lz4.block
import msgspec
import numpy as np
import pyarrow as pa

from segments.kernel import Vector, read_only
from segments.packing import BLOCK_ROWS, PAGE_BLOCKS, unpack
from segments.segment import format as fmt
from segments.segment.bounds import frames_of
from segments.soundness import MAX_ROWS, check_type, require
from segments.store import corrupt_segment
from segments.types import BOOLEAN, VARCHAR, SqlType

Check: TypeAlias = Callable[[Vector], None]

_LZ4_MAX_RATIO = 255
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_EVERY_ROW = np.empty(0, np.int64)


@contextmanager
def decoding(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError, msgspec.DecodeError, lz4.block.LZ4BlockError) as fault:
        raise corrupt_segment(path, f"it cannot be decoded ({fault})") from fault


class ColumnLayout:
    """Raises `Unsound`, or else lists the column's extents with the check that each still needs."""

    def __init__(self, stored: fmt.Stored, rows: int, file_size: int) -> None:
        self.extents: dict[fmt.Extent, Check | None] = {}
        self._end = file_size - fmt.TRAILER.size  # Kernels read a few bytes past a page.
        check_type(stored.type)
        self._column(stored.type, stored.column, rows)
        if stored.type == VARCHAR and isinstance(texts := stored.column.values, fmt.Texts):
            require(len(texts.lows) == len(texts.highs) == -(-rows // BLOCK_ROWS), "text bounds")

    def _column(self, sql_type: SqlType, column: fmt.Encoded, rows: int) -> None:
        kind = sql_type.arrow
        is_text = kind == pa.large_string()
        if column.valid is not None:
            self._integers(column.valid, rows, range(2))
        match column.values:
            case fmt.Integers() as integers if sql_type == BOOLEAN:
                self._integers(integers, rows, range(2))
            case fmt.Integers() as integers if kind == pa.date32():
                self._integers(integers, rows, range(-(2**31), 2**31))
            case fmt.Integers() as integers if kind in (pa.int64(), pa.timestamp("us")):
                self._integers(integers, rows)
            case fmt.Floats(integers, decimals) if pa.types.is_floating(kind):
                require(0 <= (decimals or 0) <= 12, "count of decimals")
                self._integers(integers, rows)
            case fmt.Texts() as texts if is_text or kind == pa.large_binary():
                self._texts(texts, rows, is_text)
            case fmt.Dictionary(codes, count, values, bitmaps) if (
                is_text or kind == pa.large_binary()
            ):
                self._integers(codes, rows, range(count))
                self._check_pages(codes, partial(_check_codes, count), rows)
                self._texts(values, count, is_text)
                if bitmaps is not None:
                    self._texts(bitmaps, count, False)
            case fmt.Lists(lengths, elements) if sql_type.element is not None:
                self._lengths(lengths, rows)
                self._column(sql_type.element, elements, lengths.starts[-1])
            case other:
                require(other is None, "encoding for the type")

    def _integers(
        self, integers: fmt.Integers, rows: int, allowed: range = range(-(2**63), 2**63)
    ) -> None:
        blocks = -(-rows // BLOCK_ROWS)
        require(0 < rows <= MAX_ROWS and len(integers.frames) == 24 * blocks, "count of blocks")
        require(len(integers.pages) == -(-blocks // PAGE_BLOCKS), "count of pages")
        signed, unsigned = (memoryview(integers.frames).cast(code) for code in ("q", "Q"))
        sizes = [8] * len(integers.pages)
        for block, low, step, top in zip(
            range(blocks), signed[::3], unsigned[1::3], unsigned[2::3], strict=True
        ):
            require(step and allowed.start <= low <= low + step * top < allowed.stop, "frame")
            bits = 64 if top >> 56 else top.bit_length()
            sizes[block // PAGE_BLOCKS] += -(
                -min(BLOCK_ROWS, rows - block * BLOCK_ROWS) * bits // 8
            )
        for page, size in zip(integers.pages, sizes, strict=True):
            self._extent(page, size)

    def _lengths(self, layout: fmt.Lengths, rows: int) -> None:
        self._integers(layout.lengths, rows, range(2**32))
        starts, frames = layout.starts, memoryview(layout.lengths.frames).cast("q")
        require(len(starts) == len(frames) // 3 + 1 and starts[0] == 0, "count of starts")
        for block in range(len(starts) - 1):
            low, step, top = frames[3 * block : 3 * block + 3]
            count = min(BLOCK_ROWS, rows - block * BLOCK_ROWS)
            total = starts[block + 1] - starts[block]
            require(low * count <= total <= (low + step * top) * count, "start of a block")
        self._check_pages(layout.lengths, partial(_check_lengths, starts), rows)

    def _texts(self, texts: fmt.Texts, rows: int, is_text: bool) -> None:
        self._lengths(texts.rows, rows)
        size = texts.rows.starts[-1]
        require(len(texts.chunks) == -(-size // fmt.CHUNK_BYTES), "count of chunks")
        for at, chunk in enumerate(texts.chunks):
            self._extent(chunk, min(fmt.CHUNK_BYTES, size - at * fmt.CHUNK_BYTES))
            if is_text:
                self.extents[chunk] = partial(_check_utf8, at == 0, at == len(texts.chunks) - 1)

    def _extent(self, extent: fmt.Extent, raw_size: int) -> None:
        require(0 <= extent.offset <= self._end - extent.size, "place of an extent")
        is_possible = extent.size <= raw_size <= _LZ4_MAX_RATIO * extent.size
        require(is_possible and extent.raw_size == raw_size, "size of an extent")
        require(extent not in self.extents, "list of extents")
        self.extents[extent] = None

    def _check_pages(
        self, integers: fmt.Integers, check: Callable[[Vector, int], None], rows: int
    ) -> None:
        """A packed value can exceed its frame's top, so indexes are unpacked once and looked at."""

        def check_page(page: int, content: Vector) -> None:
            frames = frames_of(integers)[page * PAGE_BLOCKS :]
            values = np.empty(min(fmt.PAGE_ROWS, rows - page * fmt.PAGE_ROWS), np.int64)
            unpack(frames, np.zeros(1, np.int64), read_only(content), 0, _EVERY_ROW, values)
            check(values, page * PAGE_BLOCKS)

        for page, extent in enumerate(integers.pages):
            self.extents[extent] = partial(check_page, page)


def _check_codes(count: int, codes: Vector, first_block: int) -> None:
    require(codes.max() < count, "dictionary code")


def _check_lengths(starts: list[int], lengths: Vector, first_block: int) -> None:
    totals = np.add.reduceat(lengths, range(0, len(lengths), BLOCK_ROWS))
    ends = starts[first_block : first_block + len(totals) + 1]
    require(totals.tolist() == np.diff(ends).tolist(), "sum of lengths")


def _check_utf8(is_first: bool, is_last: bool, chunk: Vector) -> None:
    """A character can lie across two chunks."""
    head = b"" if is_first else chunk[:3].tobytes()
    skipped = len(head) - len(head.lstrip(_CONTINUATION_BYTES))
    codecs.utf_8_decode(chunk[skipped:].data, "strict", is_last)
