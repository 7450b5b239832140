"""/druid/v2/sql, which answers a query with its rows, and the list of statements."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Send

from msq.client import Result
from msq.server.errors import error_reply, json_reply
from msq.server.records import Record, now_ms
from msq.server.rendering import Chunk, Rendering, columns_of, format_named
from msq.server.service import Service, service_of
from msq.server.statements import Running, without_segment_paths
from msq.server.streaming import BrokenOff, Deferred, on_disconnect, stream
from msq.server.submission import Submission
from segments.errors import Error


@dataclass(frozen=True, slots=True)
class Writer:
    """How a result is sent."""

    media_type: str
    chunks: Callable[[Result], Iterator[Chunk]]
    headers: Mapping[str, str] = field(default_factory=dict)


async def answer_query(writer_of: Callable[[Submission], Writer], request: Request) -> Response:
    service = service_of(request)

    async def answer(receive: Receive, send: Send) -> None:
        headers: dict[str, str] = {}
        try:
            with service.statements.place():
                submission = await service.submission(request)
                query_id = submission.options.sql_query_id or str(uuid.uuid4())
                headers["X-Druid-SQL-Query-Id"] = query_id
                async with service.statements.head_start():
                    await _run(service, submission, writer_of, query_id, headers, receive, send)
        except BrokenOff:
            raise
        except Error as error:
            await error_reply(error, headers)(request.scope, receive, send)

    return Deferred(answer)


async def _run(
    service: Service,
    submission: Submission,
    writer_of: Callable[[Submission], Writer],
    query_id: str,
    headers: dict[str, str],
    receive: Receive,
    send: Send,
) -> None:
    if not submission.only_reads:
        advice = "Send this statement to /druid/v2/sql/task."
        raise Error("NeedsTask", f"/druid/v2/sql runs only queries. {advice}")
    writer = writer_of(submission)
    headers = {**headers, **writer.headers}
    record = Record(query_id, "query", submission.shown_sql, now_ms())
    running = Running(record, service.submit(submission), not submission.options.msq_unlisted)
    service.statements.running.append(running)

    def chunks() -> Generator[Chunk]:
        """One thread waits and then writes, since each change of thread delays a small query."""
        with running.handle.result() as result:
            yield from writer.chunks(result)

    try:
        with on_disconnect(receive, running.cancel):
            await stream(
                service, send, chunks(), writer.media_type, headers, running.canceled.is_set
            )
        record = running.succeeded(running.handle.result())
    except Error as error:
        record = running.failed(error)
        raise
    finally:
        service.statements.end(running, record)


def _druids_writer(submission: Submission) -> Writer:
    body = submission.body
    rendering = Rendering(
        format_named(body.result_format),
        submission.settings.sql_time_zone,
        submission.options.sql_stringify_arrays,
        bool(body.header),
        bool(body.types_header),
        bool(body.sql_types_header),
    )
    return Writer(
        rendering.media_type,
        lambda result: rendering.chunks(columns_of(result.schema), result.batches()),
        {"X-Druid-SQL-Header-Included": "yes"} if rendering.header else {},
    )


async def _cancel(kind: str | None, request: Request) -> Response:
    statement_id = request.path_params["id"]
    found = service_of(request).statements.running_as(statement_id, kind)
    if not found:
        raise Error("NotFound", f'No {kind or "statement"} is running as "{statement_id}".')
    for running in found:
        running.cancel()
    return Response(status_code=202)


async def _recent(request: Request) -> Response:
    service = service_of(request)
    records = await service.off_loop(service.statements.recent)
    return json_reply([without_segment_paths(record) for record in records])


async def _one(request: Request) -> Response:
    service, statement_id = service_of(request), request.path_params["id"]
    record = await service.off_loop(service.statements.find, statement_id)
    if record is None:
        raise Error("NotFound", f'No statement is known as "{statement_id}".')
    return json_reply(record)


ROUTES = [
    Route("/druid/v2/sql", partial(answer_query, _druids_writer), methods=["POST"]),
    Route("/druid/v2/sql/{id:path}", partial(_cancel, "query"), methods=["DELETE"]),
    Route("/msq/statements", _recent),
    Route("/msq/statements/{id:path}", _one),
    Route("/msq/statements/{id:path}", partial(_cancel, None), methods=["DELETE"]),
]
