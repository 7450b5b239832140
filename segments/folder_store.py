"""A warehouse in a folder, on a file system with hard links."""

from __future__ import annotations

import ctypes
import errno
import os
import stat
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from segments.errors import Error
from segments.kernel import Vector
from segments.store import (
    DRAFT_SUFFIX,
    FileInfo,
    OutcomeUnknown,
    Store,
    Writer,
    corrupt_segment,
    missing_segment,
)

_FULL = (errno.ENOSPC, errno.EDQUOT)
_REFUSED = (*_FULL, errno.EPERM, errno.EACCES, errno.EROFS, errno.ENOTSUP)
_WRITE_BACK_BYTES = 4 << 20
_SYNC_FILE_RANGE = getattr(ctypes.CDLL(None), "sync_file_range", None)  # Only Linux has it.
_SYNC_FILE_RANGE_WRITE = 2


@dataclass(frozen=True, slots=True)
class FolderStore(Store):
    root: str
    is_local = True

    def open(self, path: str, size: int, cached: bool = True) -> Vector:
        with self._explained("read", path), suppress(FileNotFoundError):
            with pa.memory_map(self.locate(path)) as mapped:
                content = mapped.read_buffer()
            if content.size != size:
                raise corrupt_segment(path, f"it has {content.size} bytes, not {size}")
            return np.frombuffer(content, np.uint8)
        raise missing_segment(self.locate(path))

    def read(self, path: str) -> bytes | None:
        with (
            self._explained("read", path),
            suppress(FileNotFoundError),
            open(self.locate(path), "rb", buffering=0) as file,
        ):
            return file.readall()
        return None

    def first_bytes(self, path: str, count: int) -> bytes | None:
        target = self.locate(path)
        with self._explained("read", path), suppress(FileNotFoundError):
            if stat.S_ISREG(os.lstat(target).st_mode):
                with open(target, "rb", buffering=0) as file:
                    return file.read(count)
        return None

    def info(self, path: str) -> FileInfo | None:
        with self._explained("read", path), suppress(FileNotFoundError):
            status = os.stat(self.locate(path))
            return FileInfo(status.st_size, status.st_mtime_ns // 1000)
        return None

    def list(self, folder: str, start: str = "") -> Sequence[str]:
        with self._explained("list", folder), suppress(FileNotFoundError):
            return sorted(n for n in os.listdir(self.locate(folder)) if n.startswith(start))
        return []

    @contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        target = self.locate(path)
        with self._explained("write", path):
            _make_folder(os.path.dirname(target))
            with open(target, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())

    @contextmanager
    def create_all(self, paths: Sequence[str]) -> Iterator[Sequence[Writer]]:
        with ExitStack() as opened:
            files = [opened.enter_context(self.create(path)) for path in paths]
            yield [partial(_write, file) for file in files]
            for file in files:  # So that the disk has them all before the first is waited for.
                _start_write_back(file)

    def settle(self, folder: str) -> None:
        with self._explained("write", folder):
            _sync_folder(self.locate(folder))

    def create_if_absent(self, path: str, content: bytes) -> bool:
        draft = f"{path}.{uuid.uuid4().hex}{DRAFT_SUFFIX}"
        try:
            with self.create(draft) as file:
                file.write(content)
            return self._link(draft, path)
        finally:
            with suppress(Error):
                self.delete(draft)

    def confirm_exclusive(self, path: str, content: bytes) -> None:
        """A hard link never replaces a file."""

    def touch(self, path: str, content: bytes) -> None:
        with self._explained("write", path):
            os.utime(self.locate(path))

    def delete(self, path: str) -> None:
        with self._explained("delete", path), suppress(FileNotFoundError):
            os.unlink(self.locate(path))

    def _link(self, draft: str, path: str) -> bool:
        target, created = self.locate(path), False
        with self._explained("publish", path, OutcomeUnknown):
            try:
                os.link(self.locate(draft), target)
                created = True
            except OSError as error:
                if error.errno in _REFUSED:
                    raise Error("StorageError", self._failure("publish", path, error)) from error
                if error.errno != errno.EEXIST:
                    raise
            _sync_folder(os.path.dirname(target))
        return created

    @contextmanager
    def _explained(self, verb: str, path: str, kind: type[Error] = Error) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise kind("StorageError", self._failure(verb, path, error)) from error

    def _failure(self, verb: str, path: str, error: OSError) -> str:
        reason = os.strerror(error.errno) if error.errno else str(error)
        advice = " The warehouse's disk is full: free some of it." if error.errno in _FULL else ""
        return f"Cannot {verb} {self.root}/{path}: {reason}.{advice}"


def _write(file: BinaryIO, data: bytes | memoryview) -> None:
    """The disk keeps up with a large file, which then has little left to sync."""
    if file.write(data) > file.tell() % _WRITE_BACK_BYTES:
        _start_write_back(file)


def _start_write_back(file: BinaryIO) -> None:
    """Only a hint: the file is durable once it is synced."""
    file.flush()
    if _SYNC_FILE_RANGE:
        whole = ctypes.c_int64(0)
        _SYNC_FILE_RANGE(file.fileno(), whole, whole, _SYNC_FILE_RANGE_WRITE)


def _make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        _make_folder(parent)
        with suppress(FileExistsError):
            os.mkdir(folder)
        _sync_folder(parent)


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
