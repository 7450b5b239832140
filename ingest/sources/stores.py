"""Objects in S3, and in any other store that fsspec has a package for."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO, Any

from ingest.errors import invalid
from ingest.sources import globs
from ingest.sources.files import File, blamed_on, changed
from ingest.sources.s3 import s3fs_for
from segments.s3.policy import aws_environment
from segments.waiting import abandonable

_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "modify", "last_modified")
# The others wrap local files or other URLs, run code, or are read through another source.
_PROTOCOLS = "s3 s3a gs gcs az abfs abfss adl hdfs webhdfs oss oci ftp sftp smb memory".split()  # noqa: SIM905
_AZURE = ("az", "abfs", "abfss")


@dataclass(frozen=True, slots=True, repr=False)
class ObjectStore:
    protocol: str
    options: str = "{}"  # fsspec's, as JSON so that the store is hashable.
    host: str = ""  # As the URI gave it, where the paths leave it out.
    is_remote = True

    @property
    def filesystem(self) -> Any:
        return _filesystem(self.protocol, self.options, aws_environment())

    def place_of(self, file: File) -> str:
        if not self.host:
            return file.uri
        path = file.address.lstrip("/")
        if self.protocol in _AZURE:  # Its paths start with the container.
            path = path.partition("/")[2]
        return f"{self.protocol}://{self.host}/{path}"

    def open(self, file: File) -> IO[bytes]:
        # s3fs holds every later request of this stream to the ETag that it sees here.
        stream: IO[bytes] = abandonable(self.filesystem.open, file.address, "rb", 8 << 20)
        details = getattr(stream, "details", None) or self.filesystem.info(file.address)
        if _version(details) != file.version:
            stream.close()
            raise changed(file)
        if (cache := getattr(stream, "cache", None)) is not None:
            cache.fetcher = partial(_fetched, file, cache.fetcher)
        return stream

    def file_at(self, path: str) -> File:
        found = self._object_at(path)
        if found is None:
            raise invalid(f"There is no object {self.protocol}://{path}.")
        return found

    def files_with_prefix(self, prefix: str) -> list[File]:
        """As in S3, a prefix need not end at a slash."""
        folder, _, start = prefix.rpartition("/") if "/" in prefix else (prefix, "", "")
        narrowing = {"prefix": start} if start and self.protocol == "s3" else {}
        with blamed_on(f"{self.protocol}://{prefix}"):
            listing = abandonable(self.filesystem.find, folder, detail=True, **narrowing)
        found = {name.lstrip("/"): details for name, details in listing.items()}
        folder = folder.strip("/")
        return [
            self._file(details)
            for name, details in sorted(found.items())
            if name.startswith(f"{folder}/{start}")
            and details["size"]
            and not globs.is_hidden(name[len(folder) + 1 :])
        ]

    def files_named(self, path: str) -> list[File]:
        """An object, the objects in a folder, or those that match a pattern."""
        if not globs.has_wildcard(path):
            found = self._object_at(path)
            return [found] if found else self.files_with_prefix(path.rstrip("/") + "/")
        folder = globs.fixed_folder(path)
        if not folder:
            raise invalid("The name of a bucket cannot hold a wildcard.")
        matches = globs.matcher(path.lstrip("/"))
        return [
            file for file in self.files_with_prefix(folder) if matches(file.address.lstrip("/"))
        ]

    def _object_at(self, path: str) -> File | None:
        with blamed_on(f"{self.protocol}://{path}"):
            try:
                details = abandonable(self.filesystem.info, path)
            except FileNotFoundError:
                return None
        return self._file(details) if details["type"] == "file" else None

    def _file(self, details: Mapping[str, Any]) -> File:
        name = details["name"]
        bucket, _, key = name.lstrip("/").partition("/")
        uri = f"{self.protocol}://{bucket}/{key}"
        return File(self, name, uri, key, details["size"], _version(details), bucket)


def store_of(uri: str, options: Mapping[str, Any] | None = None) -> tuple[ObjectStore, str]:
    """The store that a URI names, and the path within it."""
    protocol, separator, path = uri.partition("://")
    if not separator or protocol not in _PROTOCOLS:
        known = ", ".join(f"{name}://" for name in _PROTOCOLS)
        raise invalid(f"The URI of an object must start with one of {known}.")
    if protocol in ("s3", "s3a"):
        if "@" in path.partition("/")[0]:
            raise invalid('An S3 URI cannot hold credentials: give them in "properties".')
        return ObjectStore("s3", json.dumps(options or {})), path
    kind = _filesystem_class(protocol)
    settings = {**kind._get_kwargs_from_urls(uri), **(options or {})}  # The host and the login.
    within = kind._strip_protocol(uri)
    host = "" if within.strip("/") == path.strip("/") else _host_of(protocol, path)
    return ObjectStore(protocol, json.dumps(settings), host), within


def place_of(uri: str) -> str:
    protocol, _, path = uri.partition("://")
    return f"{protocol}://{_host_of(protocol, path)}/{path.partition('/')[2]}"


def _host_of(protocol: str, path: str) -> str:
    """Without a login. In Azure's URIs, what comes before the @ is the container."""
    host = path.partition("/")[0]
    has_login = protocol in ("ftp", "sftp", "smb") and not {"?", "#"} & set(host)
    return host.rpartition("@")[2] if has_login else host


def _fetched(file: File, fetch: Callable[[int, int], bytes], start: int, stop: int) -> bytes:
    try:
        return abandonable(fetch, start, stop)
    except OSError as error:
        if "PreconditionFailed" in str(error):
            raise changed(file) from None
        raise


def _version(details: Mapping[str, Any]) -> str:
    stamp = next((details[key] for key in _VERSION_KEYS if key in details), "")
    return f"{details['size']}:{stamp}"


def _filesystem_class(protocol: str) -> Any:
    import fsspec

    try:
        return fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        raise invalid(f"{protocol}:// needs a package that is not installed. {error}") from None


@lru_cache(maxsize=16)
def _filesystem(protocol: str, options: str, environment: frozenset[tuple[str, str]]) -> Any:
    settings = json.loads(options) | {"use_listings_cache": False, "skip_instance_cache": True}
    return s3fs_for(settings) if protocol == "s3" else _filesystem_class(protocol)(**settings)
