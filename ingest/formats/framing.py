"""Where the records of a text file start, when a quoted field may hold line breaks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import IO

import numpy as np

from ingest.errors import MAX_RECORD_BYTES
from ingest.sources.files import File
from segments.kernel import Vector, leaf_kernel

STRIDE = 4 << 20  # The unit in which facts about a file's bytes are remembered.
QUOTE, LINE_FEED, RETURN, SPACE = b'"\n\r '
_FIRST_WINDOW = 1 << 11
_UNDECIDED = -1


@dataclass(frozen=True)
class Framing:
    """A record ends at a line break that is not inside quotes.

    Whether a place in the middle of a file is inside quotes is found without reading from the
    start: the text before it is scanned under both assumptions, until the two scans agree.
    """

    newline: int = LINE_FEED
    quotes_after: int | None = None  # The byte that a quoted field follows; None if there are none.

    def last_record_end(self, data: Vector) -> int:
        """The length of the whole records in data that starts with one."""
        window = _FIRST_WINDOW
        while 2 * window < len(data):
            if (end := self._agreed_end(data[-window:])) != _UNDECIDED:
                return len(data) - window + end
            if window == _FIRST_WINDOW and not (data == QUOTE).any():
                break
            window *= 8
        return self._end_from(data, quoted=False)

    def record_start_in(self, file: File, first: int, offset: int) -> int:
        """The last start of a record at or before an offset. The file's first is at `first`."""
        window = _FIRST_WINDOW
        if offset <= first:
            return first
        with file.open() as stream:
            while (start := offset - window) > first and window <= 2 * MAX_RECORD_BYTES:
                data = read_range(stream, start, offset)
                end = self._agreed_end(data)
                if (
                    end == _UNDECIDED
                    and not (data == QUOTE).any()
                    and _far_from_quotes(file, start)
                ):
                    end = self._end_from(data, quoted=False) or _UNDECIDED
                if end != _UNDECIDED:
                    return start + end
                window *= 8
            # Walk from the one place that is known.
            while True:
                stop = min(first + MAX_RECORD_BYTES + STRIDE, offset)
                end = self._end_from(read_range(stream, first, stop), quoted=False)
                if stop == offset or not end:  # The reader of a record past the limit refuses it.
                    return first + end
                first += end

    def _agreed_end(self, data: Vector) -> int:
        """`last_record_end` for data that starts anywhere."""
        if self.quotes_after is None:
            return self._end_from(data, quoted=False) or _UNDECIDED
        start = int((data == self.newline).argmax()) + 1
        outside, inside = (self._end_from(data[start:], quoted) for quoted in (False, True))
        too_long = not inside and len(data) - start > MAX_RECORD_BYTES
        return start + outside if outside and (outside == inside or too_long) else _UNDECIDED

    def _end_from(self, data: Vector, quoted: bool) -> int:
        if self.quotes_after is not None and (quoted or (data == QUOTE).any()):
            view = data.view()
            view.flags.writeable = False
            return _last_end(view, self.newline, self.quotes_after, quoted)
        for window in (256, len(data)):
            if (end := data[-window:].tobytes().rfind(self.newline)) >= 0:
                return max(len(data) - window, 0) + end + 1
        return 0


def read_range(stream: IO[bytes], start: int, stop: int) -> Vector:
    stream.seek(start)
    return np.frombuffer(stream.read(stop - start), np.uint8)


def _far_from_quotes(file: File, offset: int) -> bool:
    """Whether a field that was open at the offset would be longer than any record may be."""
    starts = range(max(offset - MAX_RECORD_BYTES, 0) // STRIDE * STRIDE, offset, STRIDE)
    return not any(_has_quote(file, start) for start in reversed(starts))


@lru_cache(maxsize=1 << 16)
def _has_quote(file: File, start: int) -> bool:
    with file.open() as stream:
        stream.seek(start)
        return QUOTE in stream.read(STRIDE)


@leaf_kernel
def _last_end(data: Vector, newline: int, delimiter: int, quoted: bool) -> int:
    """A quote opens a field only at its start, or after the spaces there; elsewhere it is text."""
    end, may_open, closed = 0, True, False
    for at in range(len(data)):
        byte = data[at]
        if quoted:
            quoted = byte != QUOTE
            may_open, closed = False, not quoted
        else:
            quoted = byte == QUOTE and (may_open or closed)
            may_open = byte in (newline, delimiter) or (may_open and byte == SPACE)
            closed = False
            if byte == newline:
                end = at + 1
    return end
