"""An input file, wherever it is kept."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import IO, Protocol, TypeVar
from urllib.parse import quote

from ingest.errors import unreadable
from ingest.sources import compression
from segments.errors import Error
from segments.waiting import Threads, abandonable, map_on

T = TypeVar("T")
R = TypeVar("R")


class Origin(Protocol):
    """A place that holds files. It is a small value that travels to workers."""

    @property
    def is_remote(self) -> bool: ...

    def place_of(self, file: File) -> str | None:
        """What `Access` must allow for the file to be read. None if it lies in the SQL itself."""

    def open(self, file: File) -> IO[bytes]:
        """The stored bytes. Raises `changed(file)` unless they are those that were planned."""


@dataclass(frozen=True, slots=True)
class File:
    origin: Origin = field(repr=False)
    address: str = field(repr=False)  # What the origin opens. It may hold a secret.
    uri: str  # What users are shown.
    path: str
    size: int
    version: str = ""  # Changes when the content does.
    bucket: str | None = None
    seekable: bool = True

    @property
    def full_uri(self) -> str:
        return f"file:{quote(os.fsencode(self.path))}" if self.uri == self.path else self.uri

    @property
    def is_plain(self) -> bool:
        """Whether the content can be read from any offset."""
        return self.seekable and not compression.suffix_of(self.path)

    @property
    def estimated_size(self) -> int:
        """Of the content."""
        return self.size * (compression.TYPICAL_RATIO if compression.suffix_of(self.path) else 1)

    @contextmanager
    def open(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        """The decompressed content. A library's failure to read it is reported as the file's."""
        suffix = compression.suffix_of(self.path)
        with blamed_on(self.uri), ExitStack() as stack:
            stream = stack.enter_context(self.origin.open(self))
            if suffix == ".zip" and not self.seekable:
                stream = stack.enter_context(_spooled(stream))
            if suffix:
                stream = stack.enter_context(compression.decompressed(stream, suffix))
            if seekable and not self.is_plain:
                stream = stack.enter_context(_spooled(stream))
            yield stream


@contextmanager
def _spooled(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


@contextmanager
def blamed_on(uri: str) -> Iterator[None]:
    """Codecs, decoders and stores share no exception type, so any failure in them is caught."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise unreadable(uri, cause) from error


def changed(file: File) -> Error:
    advice = "Run the statement again once nothing is writing to it."
    return Error("InputChanged", f"{file.uri} changed while it was being read. {advice}")


def fetched_ahead(fetch: Callable[[T], R], items: Iterable[T], remote: bool) -> Iterator[R]:
    """`map`, with a bounded number of requests in flight where each one waits on a network."""
    if not remote:
        yield from map(fetch, items)
        return
    with Threads() as threads:
        yield from map_on(threads, lambda item: abandonable(fetch, item), items)


@dataclass(frozen=True, slots=True)
class Inline:
    data: bytes
    is_remote = False

    def place_of(self, file: File) -> None:
        return None

    def open(self, file: File) -> IO[bytes]:
        return io.BytesIO(self.data)


def inline_file(text: str) -> File:
    data = text.encode()
    return File(Inline(data), "", "the inline data", "", len(data))
