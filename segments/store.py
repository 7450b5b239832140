"""Where a warehouse's files live: a folder, or a prefix in S3.

Files are written once and never renamed, and only `create_if_absent` needs to be atomic.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeAlias, TypeVar

from segments.errors import Error

if TYPE_CHECKING:
    from segments.kernel import Vector
    from segments.remote_file import RemoteFile

DRAFT_SUFFIX = ".draft"
Writer: TypeAlias = Callable[[bytes | memoryview], object]
T = TypeVar("T")
R = TypeVar("R")


class OutcomeUnknown(Error):
    """The file may have been created, or may yet be."""


class FileInfo(NamedTuple):
    size: int
    modified: int  # Microseconds.
    tag: str = ""  # Tells contents apart where `modified` is too coarse to.


class Store(ABC):
    """Paths are relative to `root`, with `/` between their parts. Tasks carry a store along, so it
    holds no connection and no secret."""

    __slots__ = ()
    root: str
    is_local: ClassVar[bool]  # Whether only the machines that mount it can see it.

    @staticmethod
    def at(location: str | os.PathLike[str]) -> Store:
        scheme, is_url, _ = os.fspath(location).partition("://")
        if not is_url:
            from segments.folder_store import FolderStore

            return FolderStore(os.path.abspath(os.path.expanduser(location)))
        if scheme.lower() not in ("s3", "s3a"):
            raise Error(
                "QueryNotSupported",
                f"A warehouse at {scheme}:// is not supported. "
                "Give the path of a folder, or s3://bucket/prefix.",
            )
        from segments.s3.store import S3Store

        return S3Store.of_url(os.fspath(location))

    @property
    def address(self) -> str:
        """What `at` takes to give this store in any process."""
        return self.root

    @abstractmethod
    def open(self, path: str, size: int, cached: bool = True) -> Vector | RemoteFile:
        """The bytes of a segment, which must have that size."""

    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """The whole file, or None if there is none."""

    @abstractmethod
    def first_bytes(self, path: str, count: int) -> bytes | None:
        """None unless it is a plain file."""

    @abstractmethod
    def info(self, path: str) -> FileInfo | None: ...

    @abstractmethod
    def list(self, folder: str, start: str = "") -> Sequence[str]:
        """The names directly within a folder that have the given start, in order."""

    @abstractmethod
    def create_all(self, paths: Sequence[str]) -> AbstractContextManager[Sequence[Writer]]:
        """New files. Their bytes are durable on exit, and their names once they are settled."""

    @abstractmethod
    def settle(self, folder: str) -> None: ...

    @abstractmethod
    def create_if_absent(self, path: str, content: bytes) -> bool:
        """Publish a whole file at once, unless the name is taken.

        Any `Error` but `OutcomeUnknown` means that nothing was created.
        """

    @abstractmethod
    def confirm_exclusive(self, path: str, content: bytes) -> None:
        """Given a file that exists, raise if the store would let it be created again."""

    @abstractmethod
    def touch(self, path: str, content: bytes) -> None:
        """Renew the time of a file that has this content."""

    @abstractmethod
    def delete(self, path: str) -> None: ...

    def unfinished(self, folder: str) -> Sequence[tuple[str, Callable[[], None]]]:
        """The files that take up room but are not yet listed, each with a way to discard it."""
        return ()

    def map(self, action: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """The results in order. Where a request has to travel, several are under way at once."""
        return map(action, items)

    def delete_all(self, paths: Iterable[str]) -> None:
        for _ in self.map(self.delete, paths):
            pass

    def locate(self, path: str) -> str:
        if ".." in path.split("/"):
            raise Error("StorageError", f"The path {path} leads out of the warehouse.")
        return f"{self.root}/{path}"


def missing_segment(where: str) -> Error:
    return Error(
        "StorageError",
        f"The segment {where} is missing. If VACUUM freed it while this statement ran, run it "
        "again, and RETAIN for longer. If not, restore it from a backup.",
    )


def corrupt_segment(path: str, reason: str) -> Error:
    advice = "Restore it from a backup, or REPLACE its time range."
    return Error("CorruptSegment", f"Segment {path} is damaged: {reason}. {advice}")
