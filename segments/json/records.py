"""A stream of JSON records, split into the wanted fields."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from segments.batch import BATCH_ROWS
from segments.json import scanner
from segments.json.values import Malformed, Scan, Values
from segments.kernel import Vector, read_only

_MAX_CELLS = 1 << 22  # Wide records come in shorter batches.
_MAX_FAULTS = 1024
_BLANKS = re.compile(rb"[ \t\r\n]*")


class Layout(Enum):
    LINES = scanner.LINES  # One record a line. Scanning goes on after a malformed one.
    VALUES = scanner.VALUES  # Records one after another, with any white space.
    ARRAY = scanner.ITEMS  # The elements of one array.


@dataclass(frozen=True, eq=False)
class Records:
    """The well-formed records of a buffer's first `consumed` bytes, and the others."""

    whole: Values
    fields: dict[str, Values]
    malformed: list[Malformed]
    consumed: int

    @property
    def rows(self) -> int:
        return len(self.whole)

    @property
    def has_other_fields(self) -> Vector:
        """True for each record that has a key which was not asked for."""
        return self.whole.has_other_fields


class RecordScanner:
    """Scans one stream, a buffer at a time. Each buffer starts with what the last one left."""

    def __init__(self, layout: Layout, names: Sequence[str]) -> None:
        self._layout = layout
        self._names = names
        self._before_array = layout is Layout.ARRAY
        self._after_array = False
        self._record_bytes = 2 * len(names) + 2  # A guess, corrected by each scan.

    def scan(
        self, buffer: bytes | memoryview | Vector, final: bool, max_rows: int = BATCH_ROWS
    ) -> Records:
        """The next records. Unless the buffer is `final`, one that may be cut short is left.

        In any layout but LINES a malformed record ends the stream: nobody knows where it stops.
        """
        data = read_only(np.frombuffer(buffer, np.uint8))
        rows = min(max_rows, _MAX_CELLS // (len(self._names) + 1) + 1)
        rows = min(rows, 2 * len(data) // self._record_bytes + 1024)
        scan = Scan(data, np.empty((rows, 2), np.int64), self._names, _MAX_FAULTS)
        if self._layout is Layout.ARRAY:
            malformed = self._scan_array(scan, final)
        else:
            malformed = scan.run(self._layout.value, final).malformed()
        consumed, rows = (int(scan.progress[at]) for at in (scanner.POSITION, scanner.ROWS))
        if malformed and self._layout is not Layout.LINES:
            consumed = len(data)
        if rows:
            self._record_bytes = consumed // rows
        return Records(Values(data, scan.wholes[:rows]), scan.fields(), malformed, consumed)

    def _scan_array(self, scan: Scan, final: bool) -> list[Malformed]:
        data, size = scan.data, len(scan.data)
        if self._before_array:
            opening = _after_blanks(data, 0)
            if opening < size and data[opening] != ord("["):
                return [Malformed(opening, size, opening, "expected an array")]
            first = _after_blanks(data, opening + 1)
            if first >= size and not final:
                return []
            self._before_array = False
            self._after_array = opening == size or (first < size and data[first] == ord("]"))
            scan.progress[scanner.POSITION] = min(first + self._after_array, size)
        if not self._after_array:
            if malformed := scan.run(scanner.ITEMS, final).malformed():
                return malformed
            self._after_array = bool(scan.progress[scanner.ENDED])
        rest = scan.progress[scanner.POSITION] = _after_blanks(
            data, scan.progress[scanner.POSITION]
        )
        if self._after_array and rest < size:
            return [Malformed(rest, size, rest, "unexpected text after the array")]
        if final and rest == size and not self._after_array:
            return [Malformed(size, size, size, "the array is not closed")]
        return []


def _after_blanks(data: Vector, at: int) -> int:
    blanks = _BLANKS.match(data.data, at)
    return blanks.end() if blanks else at
