"""Temporary folders that do not outlast their process for long, even if it is killed."""

from __future__ import annotations

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path

_PREFIX = "msq-tmp-"


class ScratchFolder:
    """Only its user can read it. Its holders lock it, so a folder with no lock is abandoned."""

    def __init__(self, parent: str, name: str) -> None:
        self.path = Path(parent, _PREFIX + name)
        self._lock = _held(self.path)
        for other in Path(parent).glob(f"{_PREFIX}*"):
            with suppress(OSError):  # It is in use, or gone.
                _remove_if_abandoned(other)

    def restore(self) -> None:
        """If it has been deleted. Made again without a lock, it would be taken for abandoned."""
        if not _is_at(self._lock, self.path):
            old, self._lock = self._lock, _held(self.path)
            os.close(old)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)


def _held(folder: Path) -> int:
    # Until it is locked, another process may take it for abandoned.
    while True:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            lock = _opened(folder)
            fcntl.flock(lock, fcntl.LOCK_SH)
            if _is_at(lock, folder):
                return lock
            os.close(lock)


def _is_at(lock: int, folder: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(lock), folder.stat())
    return False


def _remove_if_abandoned(folder: Path) -> None:
    lock = _opened(folder)
    try:
        if os.fstat(lock).st_uid == os.getuid():
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
    finally:
        os.close(lock)


def _opened(folder: Path) -> int:
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
