"""What every request must pass: its Host, its Origin, the token and the limit on size."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import hmac
import re
from collections.abc import Iterable
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from msq.server.errors import error_reply
from segments.errors import Error

MAX_BODY_BYTES = 8 << 20
HEALTH = "/status/health"
_BODY_SECONDS = 60
_LINGER_SECONDS = 5
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::(\d+))?")
_REPLY_HEADERS = (
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
)


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, names: Iterable[str]) -> None:
        """`names` are those that clients may know the server by, besides its own addresses."""
        self._app = app
        self._digest = None if token is None else _digest(token.encode())
        self._names = {*_LOOPBACK_NAMES, *(name.lower().strip("[]") for name in names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, has_more = Headers(scope=scope), True

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *_REPLY_HEADERS]}
            await send(message)

        async def next_part() -> Message:
            nonlocal has_more
            part = await receive()
            has_more = part.get("more_body", False)
            return part

        try:
            self._check_site(scope, headers)
            if scope["path"] != HEALTH:
                self._check_token(headers.get("authorization", ""))
            unread = [await _whole_body(headers, next_part)]
        except Error as error:
            reply = error_reply(error)
            start = {"status": reply.status_code, "headers": reply.raw_headers}
            await send_marked({"type": "http.response.start", **start})
            await send({"type": "http.response.body", "body": reply.body, "more_body": True})
            # Most clients send all before they read, and would see a reset and not the refusal.
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while has_more:
                        await next_part()
            await send({"type": "http.response.body"})
            return

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        if unread[0]["type"] != "http.disconnect":
            path = scope["path"].rstrip("/") or "/"  # pydruid ends its path with a slash.
            await self._app({**scope, "path": path}, replay, send_marked)

    def _check_site(self, scope: Scope, headers: Headers) -> None:
        """A page of another site can make a browser post here, or point its own name here."""
        names = {*self._names, scope["server"][0].removeprefix("::ffff:")}
        hosts = [_name_and_port(host) for host in headers.getlist("host")]
        if len(hosts) != 1 or hosts[0][0] not in names:
            advice = "Whoever starts the server can add a name with --allow-host."
            raise Error("Forbidden", f"The Host header does not name this server. {advice}")
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not (
            scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"  # A link.
        )
        for origin in headers.getlist("origin"):
            scheme, _, authority = origin.partition("://")
            name, port = _name_and_port(authority)
            is_foreign |= scheme not in ("http", "https") or name not in names
            is_foreign |= port != hosts[0][1] or (
                name != hosts[0][0] and not {name, hosts[0][0]} <= set(_LOOPBACK_NAMES)
            )
        if is_foreign:
            raise Error("Forbidden", "Requests from the pages of other sites are refused.")

    def _check_token(self, authorization: str) -> None:
        if self._digest is None:
            return
        scheme, _, given = authorization.partition(" ")
        token = b""
        if scheme.lower() == "bearer":
            token = given.strip().encode("latin-1")
        elif scheme.lower() == "basic":
            with suppress(ValueError):
                token = base64.b64decode(given).partition(b":")[2]
        if not hmac.compare_digest(_digest(token), self._digest):
            message = "Send the server's token as Bearer, or as the password of Basic."
            raise Error("Unauthorized", message)


def _digest(token: bytes) -> bytes:
    """Digests are compared, so that the time taken does not tell the token's length either."""
    return hashlib.sha256(token).digest()


def _name_and_port(authority: str) -> tuple[str | None, str | None]:
    found = _AUTHORITY.fullmatch(authority.lower())
    return (found[1] or found[2], found[3]) if found else (None, None)


async def _whole_body(headers: Headers, receive: Receive) -> Message:
    body, size = bytearray(), int(headers.get("content-length", 0))
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while max(size, len(body)) <= MAX_BODY_BYTES:
                part = await receive()
                body += part.get("body", b"")
                if not part.get("more_body") and len(body) <= MAX_BODY_BYTES:
                    return {**part, "body": bytes(body)}
    except TimeoutError:
        raise Error("RequestTimeout", f"The request took over {_BODY_SECONDS} s to come.") from None
    advice = "Put the data in a file, and read that with EXTERN."
    raise Error("RequestTooLarge", f"A request can have {MAX_BODY_BYTES >> 20} MiB. {advice}")
