"""Files behind HTTP and HTTPS addresses."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import requests
import urllib3

from ingest.access import Access
from ingest.errors import invalid, unreadable
from ingest.sources import compression
from ingest.sources.files import File, changed
from segments.waiting import abandonable

_TIMEOUT_SECONDS = 60
_TRIES = 4
_UNKNOWN_SIZE = 1 << 20  # Stands in, for estimates, where the server states none.
_REROUTING_HEADER = re.compile(r"host|forwarded|^x.*(ur[li]|path|method)", re.IGNORECASE)
_FAILURES = (requests.RequestException, urllib3.exceptions.HTTPError)
_PASSING_FAULTS = urllib3.Retry(
    total=_TRIES - 1,
    backoff_factor=0.1,
    status_forcelist=(429, 500, 502, 503, 504),
    raise_on_status=False,
    respect_retry_after_header=False,
)


@dataclass(frozen=True, slots=True, repr=False)
class Web:
    access: Access
    credentials: tuple[str, str] | None = None
    headers: tuple[tuple[str, str], ...] = ()
    is_remote = True

    def place_of(self, file: File) -> str:
        return file.uri

    def file_at(self, address: str) -> File:
        uri, path = _public_parts(address)
        self.access.check_read(uri)
        for name, _ in self.headers:
            if _REROUTING_HEADER.search(name):
                self.access.refuse(f"the header {name}, which could lead to another address")
        # Signed addresses allow GET alone, and its answer shows whether ranges work.
        with _Session(self) as session, session.fetch(address, uri, (0, 1)) as response:
            total = re.fullmatch(r"bytes .*/(\d+)", response.headers.get("Content-Range", ""))
            length = response.headers.get("Content-Length", "")
            size = int(total[1]) if total else int(length) if length.isdigit() else _UNKNOWN_SIZE
            seekable = bool(total) and "Content-Encoding" not in response.headers
            return File(self, address, uri, path, size, _version(response), seekable=seekable)

    def open(self, file: File) -> IO[bytes]:
        return io.BufferedReader(_Download(_Session(self), file))


def _public_parts(address: str) -> tuple[str, str]:
    """The address without its password and query, either of which may be secret; and its path."""
    try:
        parts = urlsplit(address)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise invalid("The addresses of an http source must start with http:// or https://.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}", unquote(parts.path)


def _version(response: requests.Response) -> str:
    """A page that is made for each request has no ranges, and a time that means nothing."""
    modified = (
        response.headers.get("Last-Modified", "") if "Content-Range" in response.headers else ""
    )
    return response.headers.get("ETag") or modified


@contextmanager
def _without_secrets(uri: str) -> Iterator[None]:
    """The libraries' messages quote the whole address and the headers."""
    try:
        yield
    except _FAILURES as error:
        raise unreadable(uri, f"the transfer failed ({type(error).__name__})") from None


class _Session(requests.Session):
    def __init__(self, web: Web) -> None:
        super().__init__()
        self.auth = web.credentials
        self._access = web.access
        self._private_headers = dict(web.headers)
        for scheme in ("http://", "https://"):
            self.mount(scheme, requests.adapters.HTTPAdapter(max_retries=_PASSING_FAULTS))

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Every request comes by here as it will be sent, those of redirects too."""
        if self._access.is_restricted:
            self._access.check_read(_public_parts(request.url or "")[0])
        return super().send(request, **options)

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        """Like the password, the user's headers do not follow a redirect to another host."""
        if self.should_strip_auth(response.request.url, prepared_request.url):
            for name in self._private_headers:
                prepared_request.headers.pop(name, None)
        super().rebuild_auth(prepared_request, response)

    def fetch(self, address: str, uri: str, span: tuple[int, int] | None) -> requests.Response:
        headers = {**self._private_headers, "Accept-Encoding": "identity"}
        if span:
            headers["Range"] = f"bytes={span[0]}-{span[1] - 1}"
        with _without_secrets(uri):
            response = abandonable(
                self.get, address, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS
            )
        if not response.ok and response.status_code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            response.close()
            raise unreadable(uri, f"the server answered {response.status_code} {response.reason}")
        return response


class _Download(io.RawIOBase):
    """Reads on from one response until a seek, and resumes a cut one if the server has ranges."""

    def __init__(self, session: _Session, file: File) -> None:
        self._session = session
        self._file = file
        self._position = 0
        self._response: requests.Response | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position != self._position:
            self._hang_up()
            self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        with _without_secrets(self._file.uri):
            for _ in range(_TRIES - 1 if self._file.seekable else 0):
                try:
                    return self._receive(buffer)
                except _FAILURES:
                    self._hang_up()
            return self._receive(buffer)

    def _receive(self, buffer: Any) -> int:
        file = self._file
        if file.seekable and self._position >= file.size:
            return 0
        if self._response is None:
            self._response = self._request()
        # A .gz file that is also labelled as gzip-encoded is compressed once, not twice.
        decode = not compression.suffix_of(file.path)
        data = self._response.raw.read1(len(buffer), decode_content=decode)
        if file.seekable and not data:
            raise urllib3.exceptions.ProtocolError
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _request(self) -> requests.Response:
        file = self._file
        span = (self._position, file.size) if file.seekable else None
        response = self._session.fetch(file.address, file.uri, span)
        expected = f"bytes {self._position}-{file.size - 1}/{file.size}" if span else None
        if _version(response) != file.version or response.headers.get("Content-Range") != expected:
            response.close()
            raise changed(file)
        return response

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None

    def close(self) -> None:
        self._hang_up()
        self._session.close()
        super().close()
