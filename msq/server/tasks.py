"""Runs a statement as a task: in the background, with its outcome kept in the warehouse."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress

import pyarrow as pa
from msgspec.structs import replace
from starlette.requests import Request

from ingest.errors import NeedsWiderTypes, invalid
from msq.client.job import in_background
from msq.cluster.faults import explained
from msq.environment import Environment
from msq.server.archive import HEARTBEAT_SECONDS, Target, task_id_of
from msq.server.records import Record, ResultColumn, now_ms
from msq.server.rendering import columns_of, format_named
from msq.server.service import Service, log, service_of
from msq.server.statements import Running, without_segment_paths
from msq.server.submission import Submission
from msq.session import Session
from msq.sql import statements, syntax
from msq.sql.bind import bind, log_of
from msq.sql.parse import parse
from segments.errors import Error
from segments.types import SqlType
from segments.waiting import canceled

_CHECK_SECONDS = 5
_SWEEP_SECONDS = 600
_ROWS_PER_PAGE = 100_000
_MISTAKES = ("InvalidInput", "QueryNotSupported", "Forbidden")


async def start_task(request: Request, must_say_async: bool) -> Record:
    service = service_of(request)
    with ExitStack() as place:
        place.enter_context(service.statements.place())
        submission = await service.submission(request)
        format_named(submission.body.result_format)
        if must_say_async and submission.options.execution_mode.upper() != "ASYNC":
            raise invalid('This route needs "executionMode": "ASYNC" in the context.')
        parsed, target, columns = await service.off_loop(_checked, service, submission)
        handle, (host, port) = service.submit(submission), request.scope["server"]
        record = Record(
            task_id_of(handle.id),
            "task",
            submission.shown_sql,
            now_ms(),
            table=target.name if target else None,
            host=host,
            port=port,
            columns=columns,
            stringifies_arrays=submission.options.sql_stringify_arrays,
            is_clustered=isinstance(parsed, syntax.Ingest) and bool(parsed.layout.cluster_keys),
        )
        running = Running(record, handle)
        try:
            await service.off_loop(service.archive.begin, record, target)
        except Error as error:
            running.cancel()
            try:
                # If it has committed by now, the client must hear of it.
                await service.off_loop(handle.result)
            except Error:
                raise error from None
        service.statements.running.append(running)
        rows_per_page = submission.settings.rows_per_page or _ROWS_PER_PAGE
        task = asyncio.create_task(_see_through(service, running, rows_per_page, place.pop_all()))
        service.tasks.add(task)
        task.add_done_callback(service.tasks.discard)
        return record


def _checked(
    service: Service, submission: Submission
) -> tuple[syntax.Parsed, Target | None, tuple[ResultColumn, ...]]:
    """Bad SQL makes no task. But a source that is slow to answer must not hold up the reply."""
    statement = parse(submission.statement)
    parsed, target = statement.parsed, None
    while isinstance(parsed, syntax.Explain) and parsed.analyze:
        parsed = parsed.statement
    if table := log_of(parsed, service.warehouse):
        target = Target(table.name, table.folder.partition("/")[0], table.head().version)
    binding = in_background(lambda: _bound(service, submission, statement), "msq-check")
    try:
        bound = binding.result(_CHECK_SECONDS)
    except TimeoutError:
        return parsed, target, ()
    except Error as error:
        if error.code in _MISTAKES:
            raise
        return parsed, target, ()  # The task meets the same fault, and reports it.
    if not isinstance(bound, statements.Query):
        return parsed, target, ()
    types = (str(field.type) for field in bound.plan.fields)
    return parsed, target, tuple(map(ResultColumn, bound.names, types))


def _bound(
    service: Service, submission: Submission, statement: syntax.Syntax
) -> statements.Statement:
    widened: dict[str, dict[str, SqlType]] = {}
    environment = Environment(os.getcwd(), access=service.access)
    while True:
        given = submission.settings, "", now_ms() * 1000, environment, submission.parameters
        try:
            with explained():
                session = Session(service.warehouse, *given, widened)
                bound = bind(statement, session)
                if isinstance(bound, statements.Export):
                    from msq.statements.export import writer_for

                    writer_for(bound, session)
                return bound
        except NeedsWiderTypes as need:
            need.add_to(widened)


async def _see_through(
    service: Service, running: Running, rows_per_page: int, place: ExitStack
) -> None:
    with place:
        try:
            record = await service.off_loop(_saved, service, running, rows_per_page)
        except Error as error:
            record = running.failed(error)
        try:
            await service.off_loop(service.archive.end, without_segment_paths(record))
        except Error as error:
            log.warning("The report of %s is kept only in memory. %s", record.id, error)
        service.statements.end(running, record)


def _saved(service: Service, running: Running, rows_per_page: int) -> Record:
    def batches() -> Iterator[pa.RecordBatch]:
        for batch in result.batches():
            if running.canceled.is_set():
                raise canceled()
            yield batch

    with running.handle.result() as result:
        if not result.names:
            return running.succeeded(result)
        pages = service.archive.write_pages(running.record.id, batches(), rows_per_page)
        return replace(running.succeeded(result), columns=columns_of(result.schema), pages=pages)


async def keep_house(service: Service) -> None:
    """Shows other machines that this server's tasks are alive, and enforces the retention."""

    async def beat() -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            for running in [
                each for each in service.statements.running if each.record.kind == "task"
            ]:
                with suppress(Error):  # The next beat may get through.
                    await service.off_loop(service.archive.keep_alive, running.record.id)

    async def sweep() -> None:
        while True:
            try:
                await service.off_loop(service.archive.sweep)
            except Error as error:
                log.warning("Old tasks could not be deleted. %s", error)
            await asyncio.sleep(_SWEEP_SECONDS)

    await asyncio.gather(beat(), sweep())
