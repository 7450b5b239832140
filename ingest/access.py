"""What a statement may read and write outside the warehouse.

A place is a path, a URL or `env:NAME`. It is checked before anything is asked of it, so a refusal
is the same whether or not the place exists.
"""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias
from urllib.parse import unquote

from ingest.errors import invalid
from segments.errors import Error

# The kind of place, then each step down to it. A prefix covers the places that start as it does.
_Steps: TypeAlias = tuple[str, ...]

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://([^/]*)(.*)", re.DOTALL)
_SAME_SCHEME = {"s3a": "s3", "gcs": "gs", "postgres": "postgresql"}
_USUAL_PORTS = {"http": ":80", "https": ":443", "postgresql": ":5432"}
_STEP_UP = re.compile(r"(^|[/\\])\.\.[\s.]*($|[/\\;?#\0])|\ufffd")
_MAX_DECODINGS = 4


@dataclass(frozen=True, slots=True)
class Access:
    """The prefixes that are allowed. None allows everything."""

    readable: tuple[str, ...] | None = None
    writable: tuple[str, ...] | None = None

    @staticmethod
    def within(readable: Iterable[str], writable: Iterable[str]) -> Access:
        return Access(tuple(map(_prefix, readable)), tuple(map(_prefix, writable)))

    @property
    def is_restricted(self) -> bool:
        return self.readable is not None

    def may_read(self, place: str) -> bool:
        return _covers(self.readable, place)

    def check_read(self, place: str, shown: str | None = None) -> None:
        if not self.may_read(place):
            raise _outside("read", shown or place)

    def check_write(self, place: str, shown: str | None = None) -> None:
        if not _covers(self.writable, place):
            raise _outside("write", shown or place)

    def refuse(self, what: str) -> None:
        """For what could lead anywhere, so that no prefix can allow it."""
        if self.is_restricted:
            raise Error("Forbidden", f"This server does not allow {what}.")


UNRESTRICTED = Access()


def _outside(verb: str, place: str) -> Error:
    if url := _URL.fullmatch(place):  # Its login and its query may be secret.
        place = f"{url[1]}://{url[2].rpartition('@')[2]}{url[3]}".partition("?")[0]
    message = f"This server may not {verb} {place}. Whoever starts it can pass --allow-{verb}."
    return Error("Forbidden", message)


def _prefix(text: str) -> str:
    """A folder's links are resolved now, so that changing them later allows nothing new."""
    text = text.removeprefix("jdbc:")
    if text.startswith("file://"):
        text = unquote(text.removeprefix("file://"))
    url = _URL.fullmatch(text)
    if text in ("", "env:") or (url and (not url[2] or "?" in text or _steps(text) is None)):
        examples = "/data, https://example.com/files, s3://bucket/prefix or env:NAME"
        raise invalid(f"A prefix has no query and no step up. It looks like {examples}.")
    # It would match nothing, and the console lists the prefixes. Azure names a container so.
    if url and "@" in url[2] and not url[1].startswith(("az", "abfs")):
        raise invalid("A prefix has no login. Give that in the statement.")
    if url or text.startswith("env:"):
        return text
    return os.path.realpath(os.path.expanduser(text))


def _covers(prefixes: tuple[str, ...] | None, place: str) -> bool:
    if prefixes is None:
        return True
    steps = _steps(os.path.realpath(place) if place.startswith("/") else place) or ()
    return any(start and steps[: len(start)] == start for start in map(_steps, prefixes))


def _steps(place: str) -> _Steps | None:
    """None if it is not certain where the place is."""
    if place.startswith("/"):
        return "file", *filter(None, place.split("/"))
    if place.startswith("env:"):
        return (place,)
    if not (url := _URL.fullmatch(place)):
        return None
    scheme, host, path = _SAME_SCHEME.get(url[1].lower(), url[1].lower()), url[2], url[3]
    steps, host = path.rstrip("/").split("/")[1:], host.removesuffix(_USUAL_PORTS.get(scheme, ""))
    if scheme in ("http", "https"):
        steps, host = [unquote(step) for step in steps], host.lower()
    return None if _may_climb(path) else (f"{scheme}://{host}", *steps)


def _may_climb(path: str) -> bool:
    """Servers differ in how often they decode a path, and in what they take for a slash."""
    for _ in range(_MAX_DECODINGS):
        if _STEP_UP.search(path):
            return True
        if path == (path := unicodedata.normalize("NFKC", unquote(path))):
            return False
    return True
