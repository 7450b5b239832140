"""Writes one object: at once if it is small, or else in parts while the rest is being made."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from segments.errors import Error
from segments.s3.client import BadReply, Failure, threads
from segments.waiting import result_of

_PART_BYTES = 8 << 20
_PARTS_PER_SIZE = 1000  # Parts then double in size, as an object may have only 10,000.
_PARTS_UNDER_WAY = 3


class Upload:
    """The object's name must be its writer's alone, so that any request can be repeated."""

    def __init__(self, call: Callable[[Callable[..., Any]], Any], id: str | None = None) -> None:
        self._call = call
        self._id = id
        self._is_aborted = False
        self._buffer = bytearray()
        self._parts: list[Future[str]] = []  # Each gives its ETag.

    def write(self, data: bytes | memoryview) -> None:
        self._buffer += data
        # Some stores want all parts but the last to be of one size.
        while len(self._buffer) > (size := _PART_BYTES << len(self._parts) // _PARTS_PER_SIZE):
            if self._id is None:
                self._id = self._call(_begun)
            if len(self._parts) >= _PARTS_UNDER_WAY:
                result_of(self._parts[-_PARTS_UNDER_WAY])
            part, self._buffer = self._buffer, self._buffer[size:]
            del part[size:]
            self._parts.append(threads().submit(self._send, len(self._parts) + 1, part))

    def finish(self) -> None:
        if self._id is None:
            self._call(partial(self._publish, _put, Body=self._buffer))
            return
        last = self._send(len(self._parts) + 1, self._buffer)
        tags = [*map(result_of, self._parts), last]
        parts = [{"PartNumber": number, "ETag": tag} for number, tag in enumerate(tags, 1)]
        try:
            whole = {"UploadId": self._id, "MultipartUpload": {"Parts": parts}}
            self._call(partial(self._publish, _complete, **whole))
        except Failure as failure:
            if failure.reason != "NoSuchUpload":
                raise
            self._request("head_object")  # It is there if a try whose reply was lost completed it.
        self._id = None

    def abort(self) -> None:
        """Free the parts. If that fails, VACUUM or the bucket's lifecycle rule does."""
        self._is_aborted = True
        wait([part for part in self._parts if not part.cancel()])
        if self._id is not None:
            with suppress(Error):
                self._request("abort_multipart_upload", UploadId=self._id)

    def _publish(self, request: Callable[..., None], api: Any, **arguments: object) -> None:
        request(api, **arguments)
        if self._is_aborted:  # The request was left behind, and has outlasted the clean-up.
            api.delete_object(Bucket=arguments["Bucket"], Key=arguments["Key"])

    def _send(self, number: int, part: bytearray) -> str:
        return str(
            self._request("upload_part", UploadId=self._id, PartNumber=number, Body=part)["ETag"]
        )

    def _request(self, operation: str, **arguments: object) -> Any:
        return self._call(lambda api, **key: getattr(api, operation)(**key, **arguments))


def _begun(api: Any, **key: str) -> str:
    if id := api.create_multipart_upload(**key).get("UploadId"):
        return str(id)
    raise BadReply


def _put(api: Any, **arguments: object) -> None:
    api.put_object(**arguments)


def _complete(api: Any, **arguments: object) -> None:
    """S3 sends its 200 before the work is done, and botocore takes no body at all for success."""
    if "ETag" not in api.complete_multipart_upload(**arguments):
        raise BadReply
