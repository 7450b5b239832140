"""The store's operations as S3 requests. Each is safe to repeat."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from segments.errors import Error
from segments.remote_file import RemoteFile
from segments.s3.client import BadReply, Failure, client_for, threads
from segments.s3.policy import own_endpoint
from segments.s3.upload import Upload
from segments.segment_cache import SegmentCache
from segments.store import (
    FileInfo,
    OutcomeUnknown,
    R,
    Store,
    T,
    Writer,
    corrupt_segment,
    missing_segment,
)
from segments.waiting import map_on

_URL = re.compile(r"\w+://(?P<bucket>[\w.-]+)(?P<prefix>/[^?]*)?(\?endpoint=(?P<endpoint>.+))?")
_ENDPOINT = re.compile(r"https?://[^@?#\s]+")
_TAKEN, _BEYOND_THE_END = 412, 416


@dataclass(frozen=True, slots=True)
class S3Store(Store):
    """The endpoint is part of it, so that no node takes another store's bucket for this one."""

    root: str
    endpoint: str | None
    is_local = False

    @staticmethod
    def of_url(url: str) -> S3Store:
        # No message quotes the URL, in case someone has put a key in it.
        match = _URL.fullmatch(url)
        parts = [part for part in (match["prefix"] or "").split("/") if part] if match else []
        if not match or {".", ".."} & set(parts) or not url.isprintable():
            raise Error(
                "InvalidInput",
                "A warehouse in S3 is written s3://bucket/prefix, with no login, '.' or '..'.",
            )
        endpoint = match["endpoint"] or own_endpoint()
        if endpoint and not _ENDPOINT.fullmatch(endpoint):
            raise Error(
                "InvalidInput",
                "The S3 endpoint must be an http:// or https:// URL with no credentials in it.",
            )
        return S3Store("/".join([f"s3://{match['bucket']}", *parts]), endpoint)

    @property
    def address(self) -> str:
        return f"{self.root}?endpoint={self.endpoint}" if self.endpoint else self.root

    def open(self, path: str, size: int, cached: bool = True) -> RemoteFile:
        # A segment's name is random, so a warehouse that is made anew meets no old copy.
        name = f"{self.endpoint} {self.locate(path)}"
        copy = SegmentCache.configured().copy_of(name, size) if cached else None
        return RemoteFile(size, partial(self._segment_range, path, size), threads(), copy)

    def read(self, path: str) -> bytes | None:
        return self._if_present(path, lambda api, **key: api.get_object(**key)["Body"].read())

    def first_bytes(self, path: str, count: int) -> bytes | None:
        found = self._if_present(path, partial(_ranged, 0, count))
        return None if found is None else found[0]

    def info(self, path: str) -> FileInfo | None:
        found = self._if_present(path, lambda api, **key: api.head_object(**key))
        if found is None:
            return None
        modified = int(found["LastModified"].timestamp() * 1_000_000)
        return FileInfo(found["ContentLength"], modified, found["ETag"])

    def list(self, folder: str, start: str = "") -> Sequence[str]:
        def page(api: Any, Bucket: str, Key: str) -> Any:
            reply = api.list_objects_v2(Bucket=Bucket, Prefix=Key + start, Delimiter="/", **after)
            if "IsTruncated" not in reply:  # botocore takes an empty body for an empty listing.
                raise BadReply
            return reply

        keys: set[str] = set()
        after: dict[str, str] = {}
        while True:
            reply = self._call("list", f"{folder}/", page)
            keys.update(entry["Key"] for entry in reply.get("Contents", ()))
            keys.update(entry["Prefix"][:-1] for entry in reply.get("CommonPrefixes", ()))
            if not reply["IsTruncated"]:
                return sorted({key.rpartition("/")[2] for key in keys} - {""})
            after = {"ContinuationToken": reply["NextContinuationToken"]}

    @contextmanager
    def create_all(self, paths: Sequence[str]) -> Iterator[Sequence[Writer]]:
        uploads = [Upload(partial(self._call, "write", path)) for path in paths]
        try:
            yield [upload.write for upload in uploads]
            for _ in self.map(Upload.finish, uploads):
                pass
        except BaseException:
            for upload in uploads:
                upload.abort()
            raise

    def settle(self, folder: str) -> None:
        """An object is durable, and listed, once its upload has been answered."""

    def create_if_absent(self, path: str, content: bytes) -> bool:
        tries = 0

        def create(api: Any, **key: str) -> bool:
            nonlocal tries
            tries += 1
            if tries > 1 and (found := self.read(path)) is not None:
                return found == content
            api.put_object(Body=content, IfNoneMatch="*", **key)
            return True

        try:
            try:
                return self._call("publish", path, create)
            except Failure as failure:
                if failure.status != _TAKEN:
                    raise
            # An earlier try may have landed late.
            return tries > 1 and self.read(path) == content
        except Error as error:
            may_land = error.may_pass if isinstance(error, Failure) else error.code == "Canceled"
            if tries <= 1 and not may_land:
                raise
            raise OutcomeUnknown(error.code, error.message) from None

    def confirm_exclusive(self, path: str, content: bytes) -> None:
        try:
            self._put(path, Body=content, IfNoneMatch="*")
        except Failure as failure:
            if failure.status == _TAKEN:
                return
            raise
        raise Error(
            "StorageError",
            f"The store at {self.root} ignores conditional writes (If-None-Match), so writers "
            "could overwrite each other's commits. Nothing was published. Use a store that "
            "honours them, and no proxy that drops the header.",
        )

    def touch(self, path: str, content: bytes) -> None:
        self._put(path, Body=content)

    def delete(self, path: str) -> None:
        self._call("delete", path, lambda api, **key: api.delete_object(**key))

    def unfinished(self, folder: str) -> Sequence[tuple[str, Callable[[], None]]]:
        def uploads(api: Any, Bucket: str, Key: str) -> Sequence[Any]:
            pages = api.get_paginator("list_multipart_uploads").paginate(Bucket=Bucket, Prefix=Key)
            return [upload for page in pages for upload in page.get("Uploads", ())]

        found = []
        for upload in self._call("list the uploads in", f"{folder}/", uploads):
            name = upload["Key"].rpartition("/")[2]
            call = partial(self._call, "delete", f"{folder}/{name}")
            found.append((name, Upload(call, upload["UploadId"]).abort))
        return found

    def map(self, action: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return map_on(threads(), action, items)

    def _segment_range(self, path: str, size: int, start: int, stop: int) -> bytes:
        found = self._if_present(path, partial(_ranged, start, stop))
        if found is None:
            raise missing_segment(self.locate(path))
        data, actual = found
        if actual != size:
            count = f"at most {start}" if actual is None else actual
            raise corrupt_segment(path, f"it has {count} bytes, not {size}")
        return data

    def _put(self, path: str, **arguments: object) -> None:
        self._call("write", path, lambda api, **key: api.put_object(**key, **arguments))

    def _if_present(self, path: str, request: Callable[..., T]) -> T | None:
        try:
            return self._call("read", path, request)
        except Failure as failure:
            if failure.is_no_such_key:
                return None
            raise

    def _call(self, verb: str, path: str, request: Callable[..., T]) -> T:
        """The request is given botocore's client, the `Bucket` and the `Key`."""
        url = self.locate(path)
        bucket, _, key = url.removeprefix("s3://").partition("/")
        client = client_for(self.endpoint)
        return client.call(f"{verb} {url}", partial(request, Bucket=bucket, Key=key))


def _ranged(start: int, stop: int, api: Any, **key: str) -> tuple[bytes, int | None]:
    """The bytes, and the size of the object unless it ends before they start."""
    try:
        reply = api.get_object(Range=f"bytes={start}-{stop - 1}", **key)
    except api.exceptions.ClientError as fault:
        if fault.response["ResponseMetadata"].get("HTTPStatusCode") == _BEYOND_THE_END:
            return b"", None
        raise
    data = reply["Body"].read()
    if "ContentRange" not in reply:  # HTTP lets a server send the whole instead.
        return data[start:stop], len(data)
    size = int(reply["ContentRange"].rpartition("/")[2])
    if len(data) != min(stop, size) - start:
        raise BadReply
    return data, size
