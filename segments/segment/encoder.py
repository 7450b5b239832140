"""The segment format's basic encodings, which are quick enough for scratch files too.

A column is encoded for many segments at once, as a small one would cost more in calls than in work.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import force_setattr
from xxhash import xxh3_64_intdigest

from segments import columns as cols
from segments.kernel import Vector, leaf_kernel
from segments.keys import float_order
from segments.packing import BLOCK_ROWS, filled, pack
from segments.segment import format as fmt
from segments.segment.spans import Spans
from segments.types import SqlType

_MAX_DECIMALS = 12
_FRAME_BYTES = 24
_encode = msgspec.msgpack.Encoder().encode

Bytes: TypeAlias = bytes | memoryview
Unplaced: TypeAlias = list[tuple[fmt.Extent, Bytes]]  # Extents that have no offset yet.


class Output:
    """A file in the segment format."""

    def __init__(self, write: Callable[[Bytes], object], rows: int) -> None:
        self._write = write
        self._footer = fmt.Footer(rows, {})
        self.rows, self.size = rows, len(fmt.MAGIC)
        write(fmt.MAGIC)

    def add(self, column_id: int, sql_type: SqlType, column: pa.Array) -> None:
        encoder = Encoder()
        [encoded] = encoder.column(sql_type, column, Spans.of([self.rows])).values()
        self._place(column_id, fmt.Stored(sql_type, encoded), encoder.extents[0])

    def _place(self, column_id: int, stored: fmt.Stored, extents: Unplaced) -> None:
        for extent, data in extents:
            force_setattr(extent, "offset", self.size)
            self._write(data)
            self.size += extent.size
        self._footer.columns[column_id] = msgspec.Raw(_encode(stored))

    def finish(self) -> int:
        """Gives the checksum of the footer, which holds those of all else."""
        footer = _encode(self._footer)
        checksum = xxh3_64_intdigest(footer)
        self._write(footer + fmt.TRAILER.pack(len(footer), checksum, fmt.FORMAT_VERSION, fmt.MAGIC))
        self.size += len(footer) + fmt.TRAILER.size
        return checksum


class Encoder:
    """Encodes one column, with no compression or index. Results are by segment."""

    def __init__(self) -> None:
        self.extents: dict[int, Unplaced] = defaultdict(list)

    def column(self, sql_type: SqlType, column: pa.Array, spans: Spans) -> dict[int, fmt.Encoded]:
        valid = cols.validity(column)
        present = spans.count(valid)
        holding, mixed = spans.where(present > 0), (present > 0) & (present < spans.lengths)
        nulls = {} if valid is None else self._integers(valid, spans.where(mixed))
        values = self._values(sql_type, column, valid, holding) if holding else {}
        return {at: fmt.Encoded(values.get(at), nulls.get(at)) for at in spans.segments}

    def _values(
        self, sql_type: SqlType, column: pa.Array, valid: Vector | None, spans: Spans
    ) -> Mapping[int, fmt.Values]:
        if sql_type.element is not None:
            offsets, elements = cols.list_parts(column)
            rows = self._lengths(offsets, spans)
            items = self.column(sql_type.element, elements, _spanned(offsets, spans))
            return {at: fmt.Lists(rows[at], items[at]) for at in rows}
        if cols.is_dictionary(column) or cols.is_text(column):
            return self._text_column(column, valid, spans)
        numbers = filled_numbers(column, valid, spans)
        return (self._floats if numbers.dtype.kind == "f" else self._integers)(numbers, spans)

    def _text_column(
        self, column: pa.Array, valid: Vector | None, spans: Spans
    ) -> Mapping[int, fmt.Texts | fmt.Dictionary]:
        if not cols.is_dictionary(column) or len(column.dictionary) > len(column):
            return self._texts(cols.decoded(column), spans)
        [(at, codes)] = self._integers(filled_numbers(column, valid, spans), spans).items()
        count = len(column.dictionary)
        values = self._texts(column.dictionary, Spans.of([count]))
        return {at: fmt.Dictionary(codes, count, values[at], None)}

    def _add_extents(
        self, raw: Vector, pieces: Spans, worthwhile: float, into: Mapping[int, list[fmt.Extent]]
    ) -> None:
        view = raw.data
        compress = self._compressor(view[pieces.items[0][1] : pieces.items[-1][2]], worthwhile)
        for at, start, stop in pieces:
            data = compress(view[start:stop]) if compress else view[start:stop]
            extent = fmt.Extent(0, len(data), stop - start, xxh3_64_intdigest(data))
            into[at].append(extent)
            self.extents[at].append((extent, data))

    def _compressor(self, raw: memoryview, worthwhile: float) -> Callable[[Bytes], Bytes] | None:
        """Compression pays if it shrinks such bytes to the `worthwhile` share."""
        return None

    def _integers(self, values: Vector, spans: Spans) -> dict[int, fmt.Integers]:
        pages: dict[int, list[fmt.Extent]] = {at: [] for at in spans.segments}
        frames = []
        for group in spans.pages:
            group_frames, packed, ends = pack(values, group.ends)
            frames.append(group_frames.tobytes())
            # Packed values can be read where they lie, so LZ4 has to save a lot to pay.
            self._add_extents(packed, group.at(ends), 0.6, pages)
        every, first, found = b"".join(frames), 0, {}
        for at, start, stop in spans:
            last = first - (start - stop) // BLOCK_ROWS * _FRAME_BYTES
            found[at], first = fmt.Integers(every[first:last], pages[at]), last
        return found

    def _floats(self, values: Vector, spans: Spans) -> dict[int, fmt.Floats]:
        scaled, decimals = _as_integers(values)
        integers = self._integers(scaled, spans)
        return {at: fmt.Floats(each, decimals) for at, each in integers.items()}

    def _lengths(self, offsets: Vector, spans: Spans) -> dict[int, fmt.Lengths]:
        lengths = self._integers(offsets[1:] - offsets[:-1], spans)
        starts: dict[int, list[int]] = {at: [0] for at in lengths}
        for at, start, stop in _spanned(offsets, spans.blocks):
            starts[at].append(starts[at][-1] + stop - start)
        return {at: fmt.Lengths(lengths[at], starts[at]) for at in lengths}

    def _texts(self, column: pa.Array, spans: Spans) -> dict[int, fmt.Texts]:
        offsets, data = cols.text_parts(column)
        chunks: dict[int, list[fmt.Extent]] = {at: [] for at in spans.segments}
        for group in _spanned(offsets, spans).groups(fmt.CHUNK_BYTES):
            self._add_extents(data, group, 1.0, chunks)
        return {
            at: fmt.Texts(rows, chunks[at]) for at, rows in self._lengths(offsets, spans).items()
        }


def _spanned(offsets: Vector, rows: Spans) -> Spans:
    return rows.at(offsets[rows.ends])


def _as_integers(floats: Vector) -> tuple[Vector, int | None]:
    scaled = np.empty(len(floats), np.int64)
    for decimals in range(_MAX_DECIMALS + 1):
        factor = 10.0**decimals
        if _scale(floats[:512], factor, scaled) and _scale(floats, factor, scaled):
            return scaled, decimals
    return float_order(floats), None


def filled_numbers(column: pa.Array, valid: Vector | None, spans: Spans) -> Vector:
    numbers = cols.numbers(column)
    return numbers if valid is None else filled(numbers, valid, spans.ends)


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
