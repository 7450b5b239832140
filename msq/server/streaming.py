"""Sends a body as it is made, no faster than the client takes it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from msq.server.rendering import Chunk
from msq.server.service import Service, log
from segments.errors import Error
from segments.waiting import canceled

_PART_BYTES = 1 << 18
_STALL_SECONDS = 300


class BrokenOff(Error):
    """A failure after the reply has begun. Leaving it unfinished is all that can tell of it."""


@contextmanager
def on_disconnect(receive: Receive, stop: Callable[[], object]) -> Iterator[None]:
    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        stop()

    watcher = asyncio.create_task(watch())
    try:
        yield
    finally:
        watcher.cancel()


async def stream(
    service: Service,
    send: Send,
    chunks: Generator[Chunk],
    media_type: str,
    headers: Mapping[str, str],
    is_canceled: Callable[[], bool],
) -> None:
    """The first part is made before the status is sent, so most failures get a proper reply."""
    part, has_more = await service.off_loop(_next_part, chunks)
    reply = Response(part, headers=headers, media_type=media_type)
    if has_more:
        del reply.headers["content-length"]
    await send({"type": "http.response.start", "status": 200, "headers": reply.raw_headers})
    try:
        while has_more:
            await _deliver(send, part, has_more)
            if is_canceled():
                raise canceled()
            part, has_more = await service.off_loop(_next_part, chunks)
        await _deliver(send, part, has_more)
    except Error as error:
        if error.code != "Canceled":
            log.warning("A result was broken off. %s", error)
        await service.off_loop(chunks.close)
        raise BrokenOff(error.code, error.message) from None


def _next_part(chunks: Iterator[Chunk]) -> tuple[bytes, bool]:
    pieces, size = [], 0
    for chunk in chunks:
        pieces.append(chunk)
        if (size := size + len(chunk)) >= _PART_BYTES:
            break
    return b"".join(pieces), size >= _PART_BYTES


async def _deliver(send: Send, part: bytes, has_more: bool) -> None:
    try:
        async with asyncio.timeout(_STALL_SECONDS):
            await send({"type": "http.response.body", "body": part, "more_body": has_more})
    except TimeoutError:
        raise Error("QueryTimeout", f"The client read nothing for {_STALL_SECONDS} s.") from None


class Deferred(Response):
    """A reply that a coroutine gives, which sees it through to its last byte."""

    def __init__(self, give: Callable[[Receive, Send], Awaitable[None]]) -> None:
        self._give = give

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(BrokenOff):
            await self._give(receive, send)
