"""What a process keeps of the segments that it has read: checked and decompressed, not decoded.

The bytes are bounded, the least recently used segment goes first, and one that is idle for a while
is let go, so that deleting its file frees the space.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from segments.kernel import Vector
from segments.segment import format as fmt

_MAX_SEGMENTS = 1 << 14  # Each may hold a memory map, of which a process can have only so many.
_IDLE_SECONDS = 120


@dataclass(eq=False)
class Kept:
    """Of one segment. Threads may make the same part twice, which is harmless."""

    room: int = 0  # The size up to which it takes parts that are not essential.
    size: int = 1 << 14  # For its objects, and the ends of its mapping.
    used: float = 0
    mapping: Vector | None = None
    footer: fmt.Footer | None = None
    columns: dict[int, fmt.Stored] = field(default_factory=dict)
    unchecked: dict[fmt.Extent, Callable[[Vector], None]] = field(default_factory=dict)
    owners: dict[int, int] = field(default_factory=dict)  # The column of each extent, by offset.
    parts: dict[Hashable, Any] = field(default_factory=dict)
    _mapped: set[int] = field(default_factory=set)

    def note_mapped(self, extent: fmt.Extent) -> None:
        """The pages of a mapping that have been read count as the process's memory."""
        if extent.offset not in self._mapped:
            self._mapped.add(extent.offset)
            self.size += extent.size

    def admits(self, size: int) -> bool:
        if fits := self.size + size <= self.room:
            self.size += size
        return fits


class _Shelf:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[Hashable, Kept] = {}  # The least recently used comes first.
        self._sweeper: threading.Timer | None = None

    def get(self, name: Hashable, max_bytes: int) -> Kept:
        with self._lock:
            kept = self._kept[name] = self._kept.pop(name) if name in self._kept else Kept()
            kept.used, kept.room = time.monotonic(), max_bytes // 2
            if len(self._kept) > _MAX_SEGMENTS:
                del self._kept[next(iter(self._kept))]
            self._sweep_later()
            return kept

    def trim(self, max_bytes: int) -> None:
        with self._lock:
            excess = sum(kept.size for kept in self._kept.values()) - max_bytes
            while excess > 0 and self._kept:
                excess -= self._kept.pop(next(iter(self._kept))).size

    def clear(self) -> None:
        with self._lock:
            if self._sweeper is not None:
                self._sweeper.cancel()
            self._kept, self._sweeper = {}, None

    def _sweep_later(self) -> None:
        if self._sweeper is None and self._kept:
            self._sweeper = threading.Timer(_IDLE_SECONDS / 4, self._sweep)
            self._sweeper.daemon = True
            self._sweeper.start()

    def _sweep(self) -> None:
        with self._lock:
            since, self._sweeper = time.monotonic() - _IDLE_SECONDS, None
            self._kept = {name: kept for name, kept in self._kept.items() if kept.used > since}
            self._sweep_later()


SHELF = _Shelf()
