"""Where a warehouse's files live.

Files are written once and never renamed, and only `create_if_absent` needs to be atomic, so an
object store with conditional puts can offer the same operations as a folder.
"""

from __future__ import annotations

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from segments.errors import Error

DRAFT_SUFFIX = ".draft"


class OutcomeUnknown(Error):
    """The file may have been created, or may yet be."""


class FileInfo(NamedTuple):
    size: int
    modified: int  # Microseconds.


@dataclass(frozen=True, slots=True)
class Store:
    """A local folder. Paths are relative to it, with `/` between their parts."""

    root: str
    is_local = True  # Only the machines that mount it can see it.

    @staticmethod
    def at(location: str | os.PathLike[str]) -> Store:
        scheme, is_url, _ = os.fspath(location).partition("://")
        if is_url:
            raise Error(
                "QueryNotSupported",
                f"A warehouse at {scheme}:// is not supported. Give the path of a local folder.",
            )
        return Store(os.path.abspath(os.path.expanduser(location)))

    def open(self, path: str) -> pa.NativeFile:
        """A segment."""
        with self._explained("read", path), suppress(FileNotFoundError):
            return pa.memory_map(self.locate(path))
        raise Error(
            "StorageError",
            f"The segment {self.locate(path)} is missing. If VACUUM freed it while this statement "
            "ran, run it again, and RETAIN for longer. If not, restore it from a backup.",
        )

    def read(self, path: str) -> bytes | None:
        """The whole file, or None if there is none."""
        with (
            self._explained("read", path),
            suppress(FileNotFoundError),
            open(self.locate(path), "rb", buffering=0) as file,
        ):
            return file.readall()
        return None

    def first_bytes(self, path: str, count: int) -> bytes | None:
        """None unless it is a plain file."""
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

    def list(self, folder: str) -> list[str]:
        """The names directly within a folder, in order."""
        with self._explained("list", folder), suppress(FileNotFoundError):
            return sorted(os.listdir(self.locate(folder)))
        return []

    @contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        """A new file. Its bytes are durable on exit, and its name once the folder is settled."""
        target = self.locate(path)
        with self._explained("write", path):
            _make_folder(os.path.dirname(target))
            with open(target, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())

    def settle(self, folder: str) -> None:
        with self._explained("write", folder):
            _sync_folder(self.locate(folder))

    def create_if_absent(self, path: str, content: bytes) -> bool:
        """Publish a whole file at once, unless the name is taken.

        Any `Error` but `OutcomeUnknown` means that nothing was created.
        """
        draft = f"{path}.{uuid.uuid4().hex}{DRAFT_SUFFIX}"
        try:
            with self.create(draft) as file:
                file.write(content)
            return self._link(draft, path)
        finally:
            with suppress(Error):
                self.delete(draft)

    def touch(self, path: str) -> None:
        with self._explained("write", path):
            os.utime(self.locate(path))

    def delete(self, path: str) -> None:
        with self._explained("delete", path), suppress(FileNotFoundError):
            os.unlink(self.locate(path))

    def locate(self, path: str) -> str:
        if ".." in path.split("/"):
            raise Error("StorageError", f"The path {path} leads out of the warehouse.")
        return f"{self.root}/{path}"

    def _link(self, draft: str, path: str) -> bool:
        target, created = self.locate(path), False
        with self._explained("publish", path, OutcomeUnknown):
            with suppress(FileExistsError):
                os.link(self.locate(draft), target)
                created = True
            _sync_folder(os.path.dirname(target))
        return created

    @contextmanager
    def _explained(self, verb: str, path: str, kind: type[Error] = Error) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else str(error)
            raise kind("StorageError", f"Cannot {verb} {self.root}/{path}: {reason}.") from error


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
