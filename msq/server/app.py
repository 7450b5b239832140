"""The routes, behind the guard."""

from __future__ import annotations

from collections.abc import Iterable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from msq.server import console, queries, task_routes
from msq.server.errors import error_reply, json_reply
from msq.server.guard import HEALTH, Guard
from msq.server.service import Service
from segments.errors import Error


def app_of(service: Service, token: str | None, names: Iterable[str]) -> ASGIApp:
    routes = [
        *task_routes.ROUTES,
        *queries.ROUTES,
        *console.ROUTES,
        Route(HEALTH, _health),
    ]
    handlers = dict.fromkeys((Error, HTTPException, Exception), _refusal)
    app = Starlette(routes=routes, exception_handlers=handlers)
    app.router.redirect_slashes = False
    app.state.service = service
    return Guard(app, token, names)


async def _health(request: Request) -> Response:
    return json_reply(True)


async def _refusal(request: Request, fault: Exception) -> Response:
    if isinstance(fault, Error):
        return error_reply(fault)
    if not isinstance(fault, HTTPException):
        return error_reply(Error("UnknownError", "The server failed. Its log has the cause."))
    code = "MethodNotAllowed" if fault.status_code == 405 else "NotFound"
    error = Error(code, f"There is no route {request.method} {request.scope['path']}.")
    return error_reply(error, fault.headers)
