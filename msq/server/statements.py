"""The statements that the server is running, and the last ones that it ran.

It is changed on the event loop alone.
"""

from __future__ import annotations

import asyncio
import dataclasses
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from msq.client import Handle, Result
from msq.cluster.pool import usable_cores
from msq.report import Report
from msq.server.records import Failure, Record, now_ms
from segments.errors import Error

_KEPT = 500
_HEAD_START_SECONDS = 0.02
_MAX_SEGMENT_PATHS = 200_000  # Of all past statements together. The newest keep theirs.


@dataclass(eq=False)
class Running:
    record: Record
    handle: Handle
    is_listed: bool = True
    canceled: threading.Event = field(default_factory=threading.Event)

    def cancel(self) -> None:
        """It also stops the sending or the saving of the result."""
        self.canceled.set()
        self.handle.cancel()

    def so_far(self) -> Record:
        """This may wait for the controller."""
        report = Report(stages=self.handle.progress())
        return replace(self.record, duration_ms=now_ms() - self.record.created, report=report)

    def succeeded(self, result: Result) -> Record:
        rows = result.row_count if result.names else None
        duration = now_ms() - self.record.created
        return replace(
            self.record, state="SUCCESS", duration_ms=duration, rows=rows, report=result.report
        )

    def failed(self, error: Error) -> Record:
        message = error.message.encode(errors="replace").decode()
        return replace(self.so_far(), state="FAILED", error=Failure(error.code, message))


class Statements:
    def __init__(self, max_queue: int) -> None:
        self.running: list[Running] = []
        self._past: deque[Record] = deque(maxlen=_KEPT)
        self._max_queue = max_queue
        self._admitted = 0
        self._starts = asyncio.Semaphore(max(usable_cores(), 2))

    @contextmanager
    def place(self) -> Iterator[None]:
        """Held from a request's arrival until its result has been sent or saved."""
        if self._admitted >= self._max_queue:
            message = f"The server has {self._max_queue} unfinished statements. Try again later."
            raise Error("QueryCapacityExceeded", message)
        self._admitted += 1
        try:
            yield
        finally:
            self._admitted -= 1

    @asynccontextmanager
    async def head_start(self) -> AsyncIterator[None]:
        """Queries begin a few at a time, or they would spend their time on passing the GIL around.

        One that is not brief makes way for the next as it runs on.
        """
        await self._starts.acquire()
        with ExitStack() as held:
            held.callback(self._starts.release)
            timer = asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, held.close)
            held.callback(timer.cancel)
            yield

    def end(self, running: Running, record: Record) -> None:
        self.running.remove(running)
        if not running.is_listed:
            return
        self._past.appendleft(record)
        if len(record.report.segment_paths) * _KEPT > _MAX_SEGMENT_PATHS:
            paths = 0
            for at, past in enumerate(list(self._past)):
                if paths > _MAX_SEGMENT_PATHS:
                    self._past[at] = without_segment_paths(past)
                paths += len(past.report.segment_paths)

    def remember(self, records: list[Record]) -> None:
        """The tasks of earlier servers, newest first."""
        self._past.extend([record for record in records if record.state != "RUNNING"][:_KEPT])

    def running_as(self, statement_id: str, kind: str | None = None) -> list[Running]:
        """Clients choose the ids of their queries, so several may have one."""
        return [
            each
            for each in list(self.running)
            if each.record.id == statement_id and kind in (None, each.record.kind)
        ]

    def recent(self) -> list[Record]:
        """The newest first. This may wait for the controller."""
        live = [each.so_far() for each in list(self.running) if each.is_listed]
        records = {(each.id, each.created): each for each in (*live, *self._past.copy())}
        return sorted(records.values(), key=lambda record: -record.created)

    def find(self, statement_id: str) -> Record | None:
        """This may wait for the controller."""
        for running in self.running_as(statement_id):
            return running.so_far()
        return next((each for each in self._past.copy() if each.id == statement_id), None)


def without_segment_paths(record: Record) -> Record:
    return replace(record, report=dataclasses.replace(record.report, segment_paths=()))
