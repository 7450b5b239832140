"""Pieces of text that are still in the buffer they were read into."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segments import columns
from segments.instructions import copy_bytes
from segments.kernel import Vector, leaf_kernel

PADDING = 64  # Readable bytes after the last cell, so that kernels may load whole words.
_UTF8 = (
    r"^(?:[\x00-\x7f]|[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]"
    r"|[\xe1-\xec\xee\xef][\x80-\xbf]|(?:\xf0[\x90-\xbf]|\xf4[\x80-\x8f]"
    r"|[\xf1-\xf3][\x80-\xbf])[\x80-\xbf])[\x80-\xbf])*$"
)


@dataclass(frozen=True, slots=True)
class Spelling:
    """How a column of a text file writes its values."""

    decimal_mark: str = "."
    grouped: bool = False  # Whether the other mark is known to separate thousands.
    list_delimiter: str | None = None
    numbers_in_json: bool = False
    known_numbers: bool = False  # Whether 12E34 is sure to be a number, and not an identifier.


PLAIN = Spelling()


@dataclass(frozen=True, slots=True, eq=False)
class Cells:
    data: Vector  # Read-only, so that each kernel is compiled once.
    starts: Vector  # int64
    lengths: Vector  # int32; -1 is NULL.
    spelling: Spelling = PLAIN

    @staticmethod
    def of(text: pa.Array, spelling: Spelling = PLAIN) -> Cells:
        offsets, data = columns.text_parts(columns.decoded(text))
        lengths = np.diff(offsets).astype(np.int32)
        if (valid := columns.validity(text)) is not None:
            lengths[~valid] = -1
        padded = np.concatenate([data[offsets[0] : offsets[-1]], np.zeros(PADDING, np.uint8)])
        padded.flags.writeable = False
        return Cells(padded, offsets[:-1] - offsets[0], lengths, spelling)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: Vector) -> Cells:
        return replace(self, starts=self.starts[rows], lengths=self.lengths[rows])

    def unchecked_text(self) -> pa.Array:
        """Text that may not be UTF-8."""
        offsets = np.empty(len(self) + 1, np.int64)
        data = np.empty(int(self.lengths.sum()) + len(self) + PADDING, np.uint8)
        nulls = _gather(self.data, self.starts, self.lengths, offsets, data)
        valid = self.lengths >= 0 if nulls else None
        return columns.from_text_parts(offsets, data[: offsets[-1]], valid)

    def checked_text(self) -> tuple[pa.Array, Vector | None]:
        """The text, and which cells are not UTF-8. Those are NULL in it."""
        return checked_utf8(self.unchecked_text())

    def trimmed(self) -> pa.Array:
        """The text without the spaces around it; NULL where it is not UTF-8."""
        return pc.utf8_trim_whitespace(self.checked_text()[0])


def checked_utf8(text: pa.Array) -> tuple[pa.Array, Vector | None]:
    if columns.text_parts(text)[1].max(initial=0) < 0x80:
        return text, None
    try:
        text.validate(full=True)
    except pa.ArrowInvalid:
        broken = columns.truth(
            pc.invert(pc.match_substring_regex(text.view("large_binary"), _UTF8))
        )
        return columns.take_or_null(text, np.where(broken, -1, np.arange(len(text)))), broken
    return text, None


def matching(text: pa.Array, pattern: str) -> Vector:
    """Which texts match a regular expression from end to end."""
    return columns.truth(pc.match_substring_regex(text, f"^(?:{pattern})$"))


@leaf_kernel
def _gather(data: Vector, starts: Vector, lengths: Vector, offsets: Vector, out: Vector) -> int:
    total = nulls = offsets[0] = 0
    for row in range(len(starts)):
        length = lengths[row] + 0  # As 64 bits.
        if length <= PADDING:
            copy_bytes(out, total, data, starts[row], PADDING)  # One move beats a call to memcpy.
        else:
            copy_bytes(out, total, data, starts[row], length)
        nulls += length < 0
        total += max(length, 0)
        offsets[row + 1] = total
    return nulls
