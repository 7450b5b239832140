"""A stable sort by small codes. Sending each value to its place writes a few streams, which is
several times as quick as fetching each place's value from anywhere."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.instructions import copy_bytes, prefetch
from segments.kernel import Vector, leaf_kernel, read_only
from segments.lazy import lazy
from segments.packing import accumulate


class CodeSort:
    def __init__(self, codes: Vector, count: int) -> None:
        self.sizes, self._places = np.zeros(count, np.int64), np.empty(len(codes), np.uint32)
        _find_places(codes, self.sizes, np.empty(count, np.uint32), self._places)

    def sorted(self, pieces: Sequence[pa.Array]) -> pa.Array:
        kind = pieces[0].type
        if all(not piece.null_count and piece.type == kind for piece in pieces):
            if cols.is_fixed_width(pieces[0]) and kind != pa.bool_():
                return cols.from_numbers(
                    self._sent([cols.numbers(piece) for piece in pieces]), kind
                )
            if cols.is_text(pieces[0]):
                return self._sent_texts(pieces)
        whole = cols.concat(pieces)
        if cols.is_dictionary(whole) and not whole.null_count:
            return cols.from_codes(self._sent([cols.numbers(whole)]), whole.dictionary)
        return cols.take(whole, self.order)

    @lazy
    def order(self) -> Vector:
        """The row numbers, as int32."""
        return self._sent([np.arange(len(self._places), dtype=np.int32)])

    def _sent(self, pieces: Sequence[Vector]) -> Vector:
        sent, done = np.empty(len(self._places), f"u{pieces[0].itemsize}"), 0
        for piece in pieces:
            _send(read_only(piece.view(sent.dtype)), self._places[done:], sent)
            done += len(piece)
        return sent.view(pieces[0].dtype)

    def _sent_texts(self, pieces: Sequence[pa.Array]) -> pa.Array:
        parts = [cols.text_parts(piece) for piece in pieces]
        ends = np.append(0, self._sent([np.diff(offsets) for offsets, _ in parts]))
        accumulate(ends)
        sent, done = np.empty(ends[-1], np.uint8), 0
        for offsets, data in parts:
            _send_texts(offsets, data, self._places[done:], ends, sent)
            done += len(offsets) - 1
        return cols.from_text_parts(ends, sent, kind=pieces[0].type)


@leaf_kernel
def _find_places(codes: Vector, sizes: Vector, next_places: Vector, places: Vector) -> None:
    for row in range(len(codes)):
        sizes[np.uint32(codes[row])] += 1
    total = 0
    for code in range(len(sizes)):
        next_places[code] = total
        total += sizes[code]
    for row in range(len(codes)):
        own = np.uint32(codes[row])
        places[row] = next_places[own]
        next_places[own] += 1


@leaf_kernel
def _send(values: Vector, places: Vector, sent: Vector) -> None:
    for row in range(len(values)):
        prefetch(sent, np.int64(places[row]) * sent.itemsize + 64)
        sent[places[row]] = values[row]


@leaf_kernel
def _send_texts(offsets: Vector, data: Vector, places: Vector, ends: Vector, sent: Vector) -> None:
    for row in range(len(offsets) - 1):
        copy_bytes(sent, ends[places[row]], data, offsets[row], offsets[row + 1] - offsets[row])
