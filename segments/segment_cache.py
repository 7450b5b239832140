"""Copies on this node's disk of the parts of remote segments that have been read.

A copy is a sparse file with each block in its place, followed by a byte for each block that says
whether it is there. Nothing is synced, and nothing is trusted: the reader checks every byte against
the segment's own checksums. Any fault of the disk only makes the cache hold less.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import stat
import tempfile
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass

from segments.errors import Error

BLOCK_BYTES = 4096
_DEFAULT_SIZE = "10GB"
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?) *(?:([KMGT])i?)?B?", re.IGNORECASE)
_DISK_SHARE = 4  # Of the room that the disk would have without it: shuffles need the rest.
_KEPT_SHARE = 0.75  # What an eviction leaves, so that the next is not due at once.
_SUFFIX = ".copy"
_LOCK_SECONDS = 2.0
_stuck: set[str] = set()  # The folders whose lock did not come free when it was last waited for.


@dataclass(frozen=True, slots=True)
class SegmentCache:
    folder: str
    limit: int

    @staticmethod
    def configured() -> SegmentCache:
        size = _SIZE.fullmatch(os.getenv("MSQ_CACHE_SIZE") or _DEFAULT_SIZE)
        if not size:
            raise Error("InvalidInput", "MSQ_CACHE_SIZE must be a size such as 500MB, 20GB or 0.")
        unit = 1024 ** " KMGT".index((size[2] or " ").upper())
        parent = os.path.expanduser(os.getenv("MSQ_CACHE_DIR") or tempfile.gettempdir())
        return SegmentCache(f"{parent}/msq-cache-{os.getuid()}", int(float(size[1]) * unit))

    def copy_of(self, name: str, size: int) -> Copy | None:
        """None if the cache is off, or its folder is not this user's alone."""
        path = f"{self.folder}/{hashlib.sha256(f'{size} {name}'.encode()).hexdigest()}{_SUFFIX}"
        if self.limit:
            with suppress(OSError):
                os.makedirs(self.folder, mode=0o700, exist_ok=True)
                status = os.lstat(self.folder)
                is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
                if is_private and stat.S_ISDIR(status.st_mode):
                    return Copy(self, path, size)
        return None

    def write(self, file: int, data: bytes, offset: int) -> bool:
        """Write into a copy if room can be made. The lock's file holds a count of the bytes in use,
        which may be too high, but is taken anew at each eviction."""
        lock = _opened(f"{self.folder}/lock")
        try:
            if not _took(lock, self.folder):
                return False
            count = os.pread(lock, 8, 0)
            used = int.from_bytes(count) if len(count) == 8 else self._evicted(self.limit)
            room = shutil.disk_usage(self.folder).free + min(used, self.limit)
            limit = min(self.limit, room // _DISK_SHARE)
            needed = len(data) + len(data) // BLOCK_BYTES + 3 * BLOCK_BYTES  # With its marks.
            if needed > limit or not os.fstat(file).st_nlink:
                return False
            if used + needed > limit:
                used = self._evicted(min(int(limit * _KEPT_SHARE), limit - needed))
            os.pwrite(lock, (used + needed).to_bytes(8), 0)
            return os.pwrite(file, data, offset) == len(data)
        finally:
            os.close(lock)

    def _evicted(self, target: int) -> int:
        """Delete the copies that were opened longest ago, and give the bytes that are left."""
        with os.scandir(self.folder) as entries:
            found = [(e.stat(), e.path) for e in entries if e.name.endswith(_SUFFIX)]
        copies = sorted((s.st_mtime_ns, s.st_blocks * 512, path) for s, path in found)
        used = sum(size for _, size, _ in copies)
        for _, size, path in copies:
            if used <= target:
                break
            os.unlink(path)
            used -= size
        return used


class Copy:
    """Several processes may fill one at once, as they all write the same bytes."""

    def __init__(self, cache: SegmentCache, path: str, size: int) -> None:
        self._cache = cache
        self._size = size
        self._file = _opened(path)
        weakref.finalize(self, os.close, self._file)
        os.utime(self._file)

    def holds(self, start: int, stop: int) -> bool:
        marks, offset = self._marks(start, stop)
        return self._read(len(marks), offset) == marks

    def read(self, start: int, stop: int) -> bytes | None:
        return self._read(stop - start, start) if self.holds(start, stop) else None

    def write(self, start: int, data: bytes) -> None:
        """Whole blocks, or the end of the segment."""
        with suppress(OSError):
            if self._cache.write(self._file, data, start):
                os.pwrite(self._file, *self._marks(start, start + len(data)))

    def _marks(self, start: int, stop: int) -> tuple[bytes, int]:
        first = start // BLOCK_BYTES
        return b"\1" * (-(-stop // BLOCK_BYTES) - first), self._size + first

    def _read(self, count: int, offset: int) -> bytes | None:
        with suppress(OSError):
            if len(data := os.pread(self._file, count, offset)) == count:
                return data
        return None


def _took(lock: int, folder: str) -> bool:
    """A process that is frozen while it holds the lock must not hold up the node's others."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _stuck.discard(folder)
            return True
        if folder in _stuck or time.monotonic() > deadline:
            _stuck.add(folder)
            return False
        time.sleep(0.001)


def _opened(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
