"""Files on a disk that every worker sees at the same path."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from ingest.errors import invalid, unreadable
from ingest.sources import globs
from ingest.sources.files import File, changed
from segments.errors import suggestion


@dataclass(frozen=True, slots=True)
class Disk:
    is_remote = False

    def open(self, file: File) -> IO[bytes]:
        stream = open(file.address, "rb")  # noqa: SIM115
        if _version(os.fstat(stream.fileno())) != file.version:
            stream.close()
            raise changed(file)
        return stream


_DISK = Disk()


def _version(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"


def check_unchanged(file: File) -> None:
    """A file on disk can be rewritten while it is open, so readers ask again when they finish."""
    if file.origin == _DISK:
        try:
            if _version(os.stat(file.address)) != file.version:
                raise changed(file)
        except FileNotFoundError:
            raise changed(file) from None


def absolute(path: str, directory: str) -> str:
    if "\0" in path:
        raise invalid("A path cannot hold a NUL character.")
    joined = os.path.join(directory, os.path.expanduser(path))
    return os.path.realpath(joined) if ".." in joined.split("/") else os.path.normpath(joined)


def file_at(path: str) -> File:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        folder, name = os.path.split(path)
        neighbours = os.listdir(folder) if os.access(folder, os.R_OK) else []
        raise invalid(f"There is no file {path}.{suggestion(name, neighbours)}") from None
    except OSError as error:
        raise unreadable(path, error.strerror) from None
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder; give it as baseDir" if stat.S_ISDIR(status.st_mode) else "not a file"
        raise invalid(f"{path} is {kind}.")
    return File(_DISK, path, path, path, status.st_size, _version(status))


def files_under(folder: str, pattern: str) -> list[File]:
    """The files whose path within the folder matches, in order. As in Druid, not empty ones."""
    if not os.path.isdir(folder):
        raise invalid(f"There is no folder {folder}.")
    matches = globs.matcher(pattern)
    depth = None if "**" in pattern else pattern.count("/")
    names = sorted(filter(matches, _walk(folder, "", depth, frozenset())))
    return [file for name in names if (file := file_at(os.path.join(folder, name))).size]


def files_named(path: str, directory: str) -> list[File]:
    """A file, the files in a folder, or those that match a pattern."""
    whole = absolute(path, directory)
    if os.path.isdir(whole):
        return files_under(whole, "**")
    if os.path.lexists(whole) or not globs.has_wildcard(path):
        return [file_at(whole)]
    folder = globs.fixed_folder(path)
    return files_under(absolute(folder, directory), path[len(folder) :])


def _walk(folder: str, prefix: str, depth: int | None, above: frozenset[str]) -> Iterator[str]:
    """Unlike `os.walk`, this fails on a folder that it cannot list, and survives a link loop."""
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        entries = [entry for entry in os.scandir(folder) if not globs.is_hidden(entry.name)]
    except OSError as error:
        raise unreadable(folder, error.strerror) from None
    for entry in entries:
        if not entry.is_dir():
            yield prefix + entry.name
        elif depth != 0:
            below = None if depth is None else depth - 1
            yield from _walk(entry.path, f"{prefix}{entry.name}/", below, above | {real})
