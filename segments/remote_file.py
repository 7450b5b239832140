"""A segment that is read by range: few requests, several at once, and ahead of their use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from segments.kernel import Vector
from segments.segment_cache import BLOCK_BYTES, Copy
from segments.waiting import check_canceled, result_of

T = TypeVar("T")
Span: TypeAlias = tuple[int, int]
_GAP_BYTES = 32 << 10  # Reading through a gap this small is cheaper than another request.
_REQUEST_BYTES = 4 << 20
_WINDOW_BYTES = 16 << 20
_HELD_BYTES = 2 * _WINDOW_BYTES
_TAIL_BYTES, _TAIL_SHARE = 16 << 10, 512  # Enough for most footers.


class _Piece(NamedTuple):
    start: int
    stop: int
    data: Future[bytes]


class RemoteFile:
    """What it fetches is held in memory for a while, so it does not depend on the cache."""

    def __init__(
        self, size: int, fetch: Callable[[int, int], bytes], threads: Executor, copy: Copy | None
    ) -> None:
        self._size = size
        self._fetch = fetch
        self._threads = threads
        self._copy = copy
        self._pieces: list[_Piece] = []
        self._prefetch([(max(size - max(_TAIL_BYTES, size // _TAIL_SHARE), 0), size)])

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice, /) -> Vector:
        start, stop = span.start, span.stop
        if start >= stop:
            return np.frombuffer(b"", np.uint8)
        piece = self._piece_with(start, stop)
        if piece is None and self._copy and (data := self._copy.read(start, stop)):
            return np.frombuffer(data, np.uint8)
        piece = piece or self._request([(start, stop)])[0]
        return np.frombuffer(result_of(piece.data), np.uint8, stop - start, start - piece.start)

    def fetch_again(self, start: int, stop: int) -> None:
        """Take bytes that were wrong from the store anew, and mend the cache with them."""
        self._pieces = [p for p in self._pieces if p.stop <= start or stop <= p.start]
        self._request([(start, stop)])

    def ahead(self, items: Iterable[T], spans_of: Callable[[T], Iterable[Span]]) -> Iterator[T]:
        """The items, each once its spans have been asked for, and those of the next few."""
        ready: list[T] = []
        for window, spans in _windows(items, spans_of):
            self._prefetch(spans)
            yield from ready
            ready = window
        yield from ready

    def _prefetch(self, spans: Iterable[Span]) -> None:
        if missing := [span for span in spans if not self._is_at_hand(*span)]:
            self._request(missing)

    def _is_at_hand(self, start: int, stop: int) -> bool:
        is_copied = self._copy is not None and self._copy.holds(start, stop)
        return start >= stop or is_copied or self._piece_with(start, stop) is not None

    def _piece_with(self, start: int, stop: int) -> _Piece | None:
        return next((p for p in self._pieces if p.start <= start and stop <= p.stop), None)

    def _request(self, spans: Iterable[Span]) -> list[_Piece]:
        held = sum(piece.stop - piece.start for piece in self._pieces)
        while held > _HELD_BYTES:
            oldest = self._pieces.pop(0)
            held -= oldest.stop - oldest.start
        pieces = [
            _Piece(start, stop, self._threads.submit(self._fetched, start, stop))
            for start, stop in _coalesced(spans, self._size)
        ]
        self._pieces += pieces
        return pieces

    def _fetched(self, start: int, stop: int) -> bytes:
        check_canceled()
        data = self._fetch(start, stop)
        if self._copy:
            self._copy.write(start, data)
        return data


def _windows(
    items: Iterable[T], spans_of: Callable[[T], Iterable[Span]]
) -> Iterator[tuple[list[T], set[Span]]]:
    """What one item needs beyond twice a window's bytes is left to be read on demand."""
    window: list[T] = []
    spans: set[Span] = set()
    size = 0
    for item in items:
        window.append(item)
        for span in spans_of(item):
            if span not in spans and size < 2 * _WINDOW_BYTES:
                spans.add(span)
                size += span[1] - span[0]
        if size >= _WINDOW_BYTES:
            yield window, spans
            window, spans, size = [], set(), 0
    yield window, spans


def _coalesced(spans: Iterable[Span], size: int) -> list[Span]:
    """Ranges of whole blocks, such that each span lies within one of them."""
    ranges: list[Span] = []
    for start, stop in sorted(spans):
        start, stop = start - start % BLOCK_BYTES, min(stop + -stop % BLOCK_BYTES, size)
        if (
            ranges
            and start <= ranges[-1][1] + _GAP_BYTES
            and stop <= ranges[-1][0] + _REQUEST_BYTES
        ):
            ranges[-1] = ranges[-1][0], max(stop, ranges[-1][1])
        else:
            ranges.append((start, stop))
    return ranges
