"""Druid's two APIs for tasks: that of the indexer, and /druid/v2/sql/statements."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Send

from ingest.errors import invalid
from msq.server import reports
from msq.server.errors import json_reply
from msq.server.records import Record
from msq.server.rendering import Rendering, format_named
from msq.server.service import service_of
from msq.server.streaming import Deferred, on_disconnect, stream
from msq.server.tasks import start_task
from segments.errors import Error

_TASK = "/druid/indexer/v1/task/{id}"
_STATEMENTS = "/druid/v2/sql/statements"
_FILE_NAME = re.compile(r"""[^\x00-\x1f\x7f/\\:*?"<>|]{1,255}""")


async def _record(request: Request) -> Record:
    service, task_id = service_of(request), request.path_params["id"]

    def find() -> Record | None:
        for running in service.statements.running_as(task_id, "task"):
            return running.so_far()
        stored = service.archive.find(task_id)
        if stored is not None and stored.state == "RUNNING":  # Perhaps its end could not be stored.
            known = service.statements.find(task_id)
            return known if known and known.kind == "task" else stored
        return stored

    record = await service.off_loop(find)
    if record is None:
        raise Error("NotFound", f'There is no task "{task_id}", or it is no longer kept.')
    return record


def _cancel(request: Request, record: Record) -> bool:
    statements = service_of(request).statements
    found = statements.running_as(record.id, "task")
    for running in found:
        running.cancel()
    if not found and record.state == "RUNNING" and not statements.find(record.id):
        raise invalid(f"The task runs on the server at {record.host}:{record.port}. Ask that one.")
    return bool(found)


async def _submit_task(request: Request) -> Response:
    record = await start_task(request, must_say_async=False)
    return json_reply({"taskId": record.id, "state": record.state})


async def _status(request: Request) -> Response:
    return json_reply(reports.task_status(await _record(request)))


async def _report(request: Request) -> Response:
    service, record = service_of(request), await _record(request)
    return json_reply(await service.off_loop(reports.task_report, record, service.archive))


async def _shut_down(request: Request) -> Response:
    record = await _record(request)
    if not _cancel(request, record):
        raise Error("NotFound", f"The task {record.id} has already ended.")
    return json_reply({"task": record.id})


async def _submit_statement(request: Request) -> Response:
    record = await start_task(request, must_say_async=True)
    return json_reply(reports.statement_status(record, service_of(request).archive))


async def _statement(request: Request) -> Response:
    service, record = service_of(request), await _record(request)
    detail = request.query_params.get("detail", "").lower() == "true"
    status = await service.off_loop(reports.statement_status, record, service.archive, detail)
    return json_reply(status)


async def _cancel_statement(request: Request) -> Response:
    return Response(status_code=202 if _cancel(request, await _record(request)) else 200)


async def _results(request: Request) -> Response:
    service, record, given = service_of(request), await _record(request), request.query_params
    if record.state == "RUNNING":
        raise invalid(f"The statement {record.id} is still running. Ask again once it has ended.")
    if record.error:
        raise Error("NotFound", f"The statement has no result. {record.error.message}")
    if record.rows is None:
        return Response()
    rendering = Rendering(format_named(given.get("resultFormat")), None, record.stringifies_arrays)
    batches = service.archive.read_pages(record.id, _page_numbers(given.get("page"), record))
    headers = _attachment(given["filename"]) if "filename" in given else {}

    async def answer(receive: Receive, send: Send) -> None:
        gone = asyncio.Event()
        with service.statements.place(), on_disconnect(receive, gone.set):
            chunks = rendering.chunks(record.columns, batches)
            await stream(service, send, chunks, rendering.media_type, headers, gone.is_set)

    return Deferred(answer)


def _page_numbers(page: str | None, record: Record) -> Sequence[int]:
    numbers = range(len(record.pages))
    if page is None or (page == "0" and not numbers):
        return numbers
    if not re.fullmatch("[0-9]{1,9}", page) or int(page) not in numbers:
        raise invalid(f"There is no page {page}. The result has {len(numbers)}, counted from 0.")
    return [int(page)]


def _attachment(name: str) -> dict[str, str]:
    if not _FILE_NAME.fullmatch(name):
        raise invalid('A filename has 1 to 255 characters, and none of / \\ : * ? " < > |.')
    spelled = f'filename="{name}"' if name.isascii() else f"filename*=UTF-8''{quote(name)}"
    return {"Content-Disposition": f"attachment; {spelled}"}


ROUTES = [
    Route("/druid/v2/sql/task", _submit_task, methods=["POST"]),
    Route(f"{_TASK}/status", _status),
    Route(f"{_TASK}/reports", _report),
    Route(f"{_TASK}/shutdown", _shut_down, methods=["POST"]),
    # Where Airflow's hook sends it.
    Route("/druid/v2/sql/task/{id}/shutdown", _shut_down, methods=["POST"]),
    Route(_STATEMENTS, _submit_statement, methods=["POST"]),
    Route(f"{_STATEMENTS}/{{id}}", _statement),
    Route(f"{_STATEMENTS}/{{id}}", _cancel_statement, methods=["DELETE"]),
    Route(f"{_STATEMENTS}/{{id}}/results", _results),
]
