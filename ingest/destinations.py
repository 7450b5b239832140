"""The folders that exports write to."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

from ingest.access import Access
from ingest.errors import invalid
from ingest.sources import local
from ingest.sources.options import S3Options
from ingest.sources.s3 import s3fs_options
from ingest.sources.stores import ObjectStore, store_of
from ingest.specs import checked
from ingest.table_functions import S3_SETTINGS, s3_source
from segments.errors import Error
from segments.waiting import abandonable

DRAFTS = ".drafts-"  # Starts the name of a folder of unfinished files, which readers skip.
_REQUIRED = {"local": ("exportPath",), "s3": ("bucket", "prefix")}
ARGUMENTS = _REQUIRED | {"s3": (*_REQUIRED["s3"], *S3_SETTINGS)}


@dataclass(frozen=True, slots=True)
class Folder:
    """Names are relative to it. Nothing here replaces a file."""

    path: str
    access: Access

    def uri(self, name: str = "") -> str:
        path = os.path.join(self.path, name).rstrip("/")
        self.access.check_write(path)  # A link may have changed, or differ on this machine.
        return path

    def manifest_entry(self, name: str) -> str:
        return f"file:{self.uri(name)}"

    def names(self) -> list[str]:
        with _explained(self.uri()):
            return os.listdir(self.path) if os.path.lexists(self.path) else []

    @contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        with _explained(self.uri(name)):
            os.makedirs(os.path.dirname(self.uri(name)), exist_ok=True)
            with open(self.uri(name), "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())

    def create_only(self, name: str, content: bytes) -> None:
        """Of several callers, only one succeeds."""
        with self.create(name) as file:
            file.write(content)

    def publish(self, draft: str, name: str) -> None:
        with _explained(self.uri(name)):
            os.makedirs(os.path.dirname(self.uri(name)), exist_ok=True)
            os.link(self.uri(draft), self.uri(name))

    def remove(self, name: str) -> None:
        """A file, or a folder of files."""
        path = self.uri(name)
        with _explained(path), suppress(FileNotFoundError, NotADirectoryError):
            (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)


@dataclass(frozen=True, slots=True)
class Prefix:
    """A `Folder` in S3."""

    store: ObjectStore
    path: str

    def uri(self, name: str = "") -> str:
        return f"s3://{self.path}/{name}".rstrip("/")

    def manifest_entry(self, name: str) -> str:
        return self.uri(name)

    def names(self) -> list[str]:
        bucket, _, prefix = f"{self.path}/".partition("/")
        where, keys = {"Bucket": bucket, "Prefix": prefix, "Delimiter": "/"}, []
        while True:
            with _explained(self.uri(), Exception):
                listing = abandonable(self.store.filesystem.call_s3, "list_objects_v2", **where)
            keys += [entry["Key"] for entry in listing.get("Contents", ())]
            keys += [entry["Prefix"] for entry in listing.get("CommonPrefixes", ())]
            if not listing["IsTruncated"]:
                break
            where["ContinuationToken"] = listing["NextContinuationToken"]
        return [key.removeprefix(prefix).removesuffix("/") for key in keys if key != prefix]

    @contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        """A draft's name is unique, and a condition would fail the retry after a lost reply."""
        with _explained(self.uri(name)), self.store.filesystem.open(self.uri(name), "wb") as file:
            yield file

    def create_only(self, name: str, content: bytes) -> None:
        filesystem, uri = self.store.filesystem, self.uri(name)
        with _explained(uri, Exception):
            try:
                filesystem.pipe_file(uri, content, mode="create")
            except OSError:
                if not filesystem.exists(uri) or filesystem.cat_file(uri) != content:
                    raise

    def publish(self, draft: str, name: str) -> None:
        """S3 cannot copy only if absent, but a name holds its statement's id."""
        with _explained(self.uri(name), Exception):
            self.store.filesystem.cp_file(self.uri(draft), self.uri(name))

    def remove(self, name: str) -> None:
        with _explained(self.uri(name), Exception):
            for path in abandonable(self.store.filesystem.find, self.uri(name)):
                abandonable(self.store.filesystem.rm_file, path)


@contextmanager
def _explained(uri: str, failures: type[Exception] = OSError) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except failures as error:
        cause = getattr(error, "strerror", None) or error
        raise Error("StorageError", f"Cannot export to {uri}: {cause}.") from error


def destination_of(
    kind: str, given: Mapping[str, Any], directory: str, access: Access
) -> Folder | Prefix:
    for name in _REQUIRED[kind]:
        if not given.get(name):
            raise invalid(f"An export to {kind} needs the argument {name}.")
    if kind == "local":
        return Folder(local.absolute(given["exportPath"], directory, access.check_write), access)
    settings = s3_source({name: given[name] for name in S3_SETTINGS if name in given})
    uri = f"s3://{given['bucket']}/{given['prefix'].strip('/')}"
    access.check_write(uri)
    options = s3fs_options(checked(settings, S3Options, "destination"), access, access.check_write)
    store, path = store_of(uri, options)
    return Prefix(store, path.rstrip("/"))
