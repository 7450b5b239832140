"""The layout of a segment file, as its footer describes it."""

from __future__ import annotations

import struct
from typing import TypeAlias

from msgspec import Raw, Struct

from segments.packing import BLOCK_ROWS, PAGE_BLOCKS
from segments.types import SqlType

FORMAT_VERSION = 1
MAGIC = b"MSQS"
TRAILER = struct.Struct("<QQI4s")  # The footer's size and checksum, the version, the magic.

PAGE_ROWS = PAGE_BLOCKS * BLOCK_ROWS
CHUNK_BYTES = 1 << 18


class Extent(Struct, array_like=True, frozen=True, gc=False):
    """Bytes of the file. They are an LZ4 block if `size` differs from `raw_size`."""

    offset: int
    size: int
    raw_size: int
    checksum: int


class Integers(Struct, tag="integers", gc=False):
    frames: bytes  # Three int64s for each block; see `segments.packing`.
    pages: list[Extent]


class Floats(Struct, tag="floats", gc=False):
    integers: Integers
    decimals: int | None  # Each value is its integer / 10**decimals; if None, its ordered bits.


class Lengths(Struct, gc=False):
    """How a stream of bytes or of elements divides into rows."""

    lengths: Integers
    starts: list[int]  # Where each block's first row starts, and then the stream's length.


class Texts(Struct, tag="texts", gc=False):
    rows: Lengths
    chunks: list[Extent]
    lows: list[str | None] = []  # Bounds for each block, of VARCHAR columns only.
    highs: list[str | None] = []


class Dictionary(Struct, tag="dictionary", gc=False):
    codes: Integers
    count: int
    values: Texts  # Sorted and distinct.
    bitmaps: Texts | None  # For each value, its rows as a Roaring bitmap; empty if it is common.


class Lists(Struct, tag="lists", gc=False):
    rows: Lengths
    elements: Encoded


Values: TypeAlias = Integers | Floats | Texts | Dictionary | Lists


class Encoded(Struct, gc=False):
    values: Values | None  # None if every row is NULL.
    valid: Integers | None  # 0 for each NULL row; None if `values` says it all.


class Stored(Struct, gc=False):
    type: SqlType
    column: Encoded


class Footer(Struct, gc=False):
    rows: int
    columns: dict[int, Raw]  # Each is a `Stored`, decoded when it is first read.
