"""The web console: its files, and the routes for what Druid's API cannot give it."""

from __future__ import annotations

from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ingest.errors import invalid
from msq.server.console import results
from msq.server.console.scripts import outline
from msq.server.console.segment_map import segment_map
from msq.server.errors import json_reply
from msq.server.queries import answer_query
from msq.server.service import service_of

T = TypeVar("T")

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # With Trusted Types on and no policy, the browser refuses to parse any string as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "same-origin",
}


class _Script(msgspec.Struct):
    query: str


class _Table(msgspec.Struct):
    table: str


@cache
def _files() -> dict[str, Path]:
    found = (path for path in _STATIC.rglob("*") if path.suffix in _MEDIA_TYPES)
    return {path.relative_to(_STATIC).as_posix(): path for path in found}


def _file(request: Request) -> Response:
    path = _files().get(request.path_params.get("name", "index.html"))
    if path is None:
        raise HTTPException(404)
    return Response(path.read_bytes(), headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])


async def _body(request: Request, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.body(), type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise invalid(f"The request is not valid: {error}.") from None


async def _script(request: Request) -> Response:
    service, body = service_of(request), await _body(request, _Script)
    return json_reply(await service.off_loop(outline, body.query, service.with_variables))


async def _segments(request: Request) -> Response:
    service, body = service_of(request), await _body(request, _Table)

    def reply() -> Response:
        table = service.warehouse.require(body.table)
        return json_reply(segment_map(table, service.statements.recent()))

    return await service.off_loop(reply)


async def _readable(request: Request) -> Response:
    return json_reply(service_of(request).access.readable)


ROUTES = [
    Route("/", _file),
    Route("/console/readable", _readable),
    Route("/console/script", _script, methods=["POST"]),
    Route("/console/segments", _segments, methods=["POST"]),
    *(
        Route(f"/console/{name}", partial(answer_query, writer_of), methods=["POST"])
        for name, writer_of in results.WRITERS.items()
    ),
    Route("/console/{name:path}", _file),
]
