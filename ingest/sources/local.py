"""Files on a disk that every worker sees at the same path."""

import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

from ingest.access import Access
from ingest.errors import invalid, unreadable
from ingest.sources import globs
from ingest.sources.files import File, changed
from segments.errors import suggestion


@dataclass(frozen=True, slots=True)
class Disk:
    access: Access
    is_remote = False

    def place_of(self, file: File) -> str:
        return file.address

    def open(self, file: File) -> IO[bytes]:
        self.access.check_read(file.address)  # A link may have changed, or differ on this machine.
        stream = open(file.address, "rb")  # noqa: SIM115
        if _version(file.address, os.fstat(stream.fileno())) != file.version:
            stream.close()
            raise changed(file)
        return stream


def is_in_job_copy(path: str) -> bool:
    """Whether it lies in a job's working directory, which each node unpacks for itself."""
    return "/runtime_resources/working_dir_files/" in path


def _version(path: str, status: os.stat_result) -> str:
    return f"{status.st_size}:{0 if is_in_job_copy(path) else status.st_mtime_ns}"


def check_unchanged(file: File) -> None:
    """A file on disk can be rewritten while it is open, so readers ask again when they finish."""
    if isinstance(file.origin, Disk):
        try:
            if _version(file.address, os.stat(file.address)) != file.version:
                raise changed(file)
        except FileNotFoundError:
            raise changed(file) from None


def absolute(path: str, directory: str, check: Callable[[str, str], None]) -> str:
    """`check` is that of an `Access` for reading or for writing."""
    if "\0" in path:
        raise invalid("A path cannot hold a NUL character.")
    joined = os.path.join(directory, os.path.expanduser(path))
    whole = os.path.realpath(joined) if ".." in joined.split("/") else os.path.normpath(joined)
    check(whole, path)
    return whole


def file_at(path: str, disk: Disk) -> File:
    disk.access.check_read(path)
    try:
        status = os.stat(path)
    except FileNotFoundError:
        folder, name = os.path.split(path)
        is_listable = disk.access.may_read(folder) and os.access(folder, os.R_OK)
        neighbours = os.listdir(folder) if is_listable else []
        raise invalid(f"There is no file {path}.{suggestion(name, neighbours)}") from None
    except OSError as error:
        raise unreadable(path, error.strerror) from None
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder; give it as baseDir" if stat.S_ISDIR(status.st_mode) else "not a file"
        raise invalid(f"{path} is {kind}.")
    return File(disk, path, path, path, status.st_size, _version(path, status))


def files_under(folder: str, pattern: str, disk: Disk) -> list[File]:
    """The files whose path within the folder matches, in order. As in Druid, not empty ones."""
    if not os.path.isdir(folder):
        raise invalid(f"There is no folder {folder}.")
    matches = globs.matcher(pattern)
    depth = None if "**" in pattern else pattern.count("/")
    names = sorted(filter(matches, _walk(folder, "", depth, frozenset(), disk.access)))
    return [file for name in names if (file := file_at(os.path.join(folder, name), disk)).size]


def files_named(path: str, directory: str, access: Access) -> list[File]:
    """A file, the files in a folder, or those that match a pattern."""
    whole, disk = absolute(path, directory, access.check_read), Disk(access)
    if os.path.isdir(whole):
        return files_under(whole, "**", disk)
    if os.path.lexists(whole) or not globs.has_wildcard(path):
        return [file_at(whole, disk)]
    folder = globs.fixed_folder(path)
    return files_under(absolute(folder, directory, access.check_read), path[len(folder) :], disk)


def _walk(
    folder: str, prefix: str, depth: int | None, above: frozenset[str], access: Access
) -> Iterator[str]:
    """Unlike `os.walk`, this fails on a folder that it cannot list, and survives a link loop."""
    access.check_read(folder)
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
            yield from _walk(entry.path, f"{prefix}{entry.name}/", below, above | {real}, access)
