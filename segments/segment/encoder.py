"""The segment format's basic encodings, which are quick enough for scratch files too."""

from __future__ import annotations

import threading
from collections.abc import Callable

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from segments import columns as cols
from segments.kernel import Vector, leaf_kernel
from segments.keys import float_order
from segments.packing import BLOCK_ROWS, pack
from segments.segment import format as fmt
from segments.types import SqlType

_MAX_DECIMALS = 12


class Output:
    """A file in the segment format, to which several threads may add columns."""

    def __init__(self, write: Callable[[bytes | memoryview], object], rows: int) -> None:
        self._write = write
        self._lock = threading.Lock()
        self._footer = fmt.Footer(rows, {})
        self.size = 0
        self.append(fmt.MAGIC)

    def append(self, data: bytes | memoryview) -> int:
        """Gives the offset at which the bytes start."""
        with self._lock:
            self._write(data)
            self.size += len(data)
            return self.size - len(data)

    def describe(self, column_id: int, stored: fmt.Stored) -> None:
        self._footer.columns[column_id] = msgspec.Raw(msgspec.msgpack.encode(stored))

    def finish(self) -> int:
        """Gives the checksum of the footer, which holds those of all else."""
        footer = msgspec.msgpack.encode(self._footer)
        checksum = xxhash.xxh3_64_intdigest(footer)
        self.append(footer)
        self.append(fmt.TRAILER.pack(len(footer), checksum, fmt.FORMAT_VERSION, fmt.MAGIC))
        return checksum


class Encoder:
    """Writes a column's extents, with no compression or index."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def _extent(self, raw: Vector, worthwhile: float) -> fmt.Extent:
        data = self._compressed(raw, worthwhile)
        checksum = xxhash.xxh3_64_intdigest(data)
        return fmt.Extent(self._output.append(data), len(data), len(raw), checksum)

    def _compressed(self, raw: Vector, worthwhile: float) -> bytes | memoryview:
        """Compression pays if it shrinks the bytes to the `worthwhile` share."""
        return raw.data

    def column(self, sql_type: SqlType, column: pa.Array) -> fmt.Encoded:
        if column.null_count == len(column):
            return fmt.Encoded(None, None)
        valid = cols.validity(column)
        nulls = None if valid is None else self._integers(valid)
        if sql_type.element is not None:
            offsets, elements = cols.list_parts(column)
            lengths, items = self._lengths(offsets), self.column(sql_type.element, elements)
            return fmt.Encoded(fmt.Lists(lengths, items), nulls)
        if cols.is_dictionary(column) or cols.is_text(column):
            return fmt.Encoded(self._text_column(column, valid), nulls)
        numbers = _filled(column, valid)
        encode = self._floats if numbers.dtype.kind == "f" else self._integers
        return fmt.Encoded(encode(numbers), nulls)

    def _text_column(self, column: pa.Array, valid: Vector | None) -> fmt.Texts | fmt.Dictionary:
        if not cols.is_dictionary(column) or len(column.dictionary) > len(column):
            return self._texts(cols.decoded(column))
        codes, values = self._integers(_filled(column, valid)), column.dictionary
        return fmt.Dictionary(codes, len(values), self._texts(values), None)

    def _integers(self, values: Vector) -> fmt.Integers:
        frames, pages = [], []
        for start in range(0, len(values), fmt.PAGE_ROWS):
            page_frames, packed = pack(values[start : start + fmt.PAGE_ROWS])
            frames.append(page_frames.tobytes())
            # Packed values can be read where they lie, so LZ4 has to save a lot to pay.
            pages.append(self._extent(packed, worthwhile=0.6))
        return fmt.Integers(b"".join(frames), pages)

    def _floats(self, values: Vector) -> fmt.Floats:
        scaled = np.empty(len(values), np.int64)
        for decimals in range(_MAX_DECIMALS + 1):
            factor = 10.0**decimals
            if _scale(values[:512], factor, scaled) and _scale(values, factor, scaled):
                return fmt.Floats(self._integers(scaled), decimals)
        return fmt.Floats(self._integers(float_order(values)), None)

    def _lengths(self, offsets: Vector) -> fmt.Lengths:
        starts = np.append(offsets[:-1:BLOCK_ROWS], offsets[-1]) - offsets[0]
        return fmt.Lengths(self._integers(np.diff(offsets)), starts.tolist())

    def _texts(self, column: pa.Array) -> fmt.Texts:
        offsets, data = cols.text_parts(column)
        data = data[offsets[0] : offsets[-1]]
        chunks = [
            self._extent(data[start : start + fmt.CHUNK_BYTES], worthwhile=1.0)
            for start in range(0, len(data), fmt.CHUNK_BYTES)
        ]
        return fmt.Texts(self._lengths(offsets), chunks)


def _filled(column: pa.Array, valid: Vector | None) -> Vector:
    return (
        cols.numbers(column) if valid is None else cols.numbers(column).take(nearest_valid(valid))
    )


def nearest_valid(valid: Vector) -> Vector:
    """For each row, itself or a row nearby that is not NULL, so that NULLs widen no frame."""
    rows = np.empty(len(valid), np.int64)
    _last_valid(valid, int(valid.argmax()), rows)
    return rows


@leaf_kernel
def _last_valid(valid: Vector, last: int, rows: Vector) -> None:
    for row in range(len(valid)):
        rows[row] = last = max(last, row * valid[row])


@leaf_kernel
def _scale(values: Vector, factor: float, scaled: Vector) -> bool:
    """Whether dividing the scaled integers by the factor gives back every value's very bits."""
    wrong = 0
    for row in range(len(values)):
        value = values[row]
        whole = np.rint(value * factor)
        fits = abs(whole) < 2.0**52
        scaled[row] = np.int64(whole if fits else 0.0)
        negative_zero = (value == 0) & (np.copysign(1.0, value) < 0)
        wrong += (values.dtype.type(whole / factor) != value) | negative_zero | (not fits)
    return wrong == 0
