"""One script on its way: its turn, its deadline and how it is stopped."""

from __future__ import annotations

import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeAlias, TypeVar

from msq.cluster.controller import Reply, Request
from msq.cluster.engine import MAX_STATEMENTS_AT_ONCE, Engine
from msq.cluster.faults import explained
from msq.report import StageReport
from segments.errors import Error
from segments.waiting import canceled

T = TypeVar("T")
Progress: TypeAlias = Callable[[Sequence[StageReport]], object]

_PROGRESS_SECONDS = 0.1
_MAX_UNFINISHED = 4096


class Job:
    """One thread drives it, and any other may watch or cancel it."""

    def __init__(self, on_progress: Progress | None = None) -> None:
        self.id = uuid.uuid4().hex
        self._on_progress = on_progress
        self._canceled = False
        self._wake = threading.Event()
        self._running: tuple[Engine, str] | None = None
        self._stages: tuple[StageReport, ...] = ()
        self._began, self._timeout = 0.0, 0

    def cancel(self) -> None:
        self._canceled = True
        self._wake.set()

    def cancel_unattended(self) -> None:
        """For when its own thread is busy elsewhere, as in a signal handler."""
        if running := self._running:
            running[0].cancel(running[1])

    def progress(self) -> tuple[StageReport, ...]:
        if running := self._running:
            stages = running[0].progress(running[1])
            if stages and self._running is running:
                self._stages = stages
        return self._stages

    def begin_statement(self, timeout: int) -> None:
        """The timeout is in milliseconds, and counts all waiting."""
        self._began, self._timeout, self._stages = time.monotonic(), timeout, ()

    def wait(self, future: Future[T]) -> T:
        """Its outcome, unless the job is canceled or runs out of time first."""
        wake = self._wake  # The future must not keep the job.
        if not future.done():
            future.add_done_callback(lambda _: wake.set())
        while not future.done():
            left = self._seconds_left()
            if wake.wait(min(left, _PROGRESS_SECONDS) if self._on_progress else left):
                wake.clear()
            elif self._on_progress:
                self._on_progress(self.progress())
        return future.result()

    def run(self, engine: Engine, request: Request) -> Reply:
        """If it is stopped, this waits until the statement has cleaned up or has committed."""
        self._seconds_left()
        try:
            with explained():
                future = engine.submit(request)
        except KeyboardInterrupt:  # It may have been sent.
            engine.cancel(request.id)
            raise
        self._running = engine, request.id
        try:
            self.wait(future)
        except BaseException as interruption:
            if not future.done():
                engine.cancel(request.id)
            if (fault := future.exception()) is not None:
                self._stages = fault.stages if isinstance(fault, Error) else self._stages
                # "Canceled" and "QueryTimeout" would say that nothing was published.
                if isinstance(fault, Error) and fault.code == "CommitUnknown":
                    if isinstance(interruption, Error):
                        raise fault from None
                    interruption.add_note(fault.message)
                raise
            if not isinstance(interruption, Error):
                interruption.add_note("The statement had already finished.")
                if scratch_id := future.result().scratch_id:
                    engine.pool.release(scratch_id)
                raise
        finally:
            self._running = None
        self._stages = future.result().report.stages
        return future.result()

    def _seconds_left(self) -> float:
        if self._canceled:
            raise canceled()
        if not self._timeout:
            return threading.TIMEOUT_MAX
        left = self._began + self._timeout / 1000 - time.monotonic()
        if left <= 0:
            message = f"The statement ran longer than its timeout of {self._timeout} ms."
            raise Error("QueryTimeout", message)
        return min(left, threading.TIMEOUT_MAX)


class Queue:
    """A connection's statements. Those beyond the engine's limit wait here, where they can stop."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running: dict[Job, int] = {}  # With the thread that drives it.
        self._waiting: deque[tuple[Job, Future[None], int]] = deque()
        self._closed = False

    def check_open(self) -> None:
        if self._closed:
            raise Error("InvalidInput", "The connection is closed.")

    def check_room(self) -> None:
        self.check_open()
        if len(self._running) + len(self._waiting) >= _MAX_UNFINISHED:
            message = f"The connection has {_MAX_UNFINISHED:,} unfinished statements. Let some end."
            raise Error("QueryCapacityExceeded", message)

    @contextmanager
    def turn(self, job: Job) -> Iterator[None]:
        place = job, Future[None](), threading.get_ident()
        try:
            with self._changed:
                if self._closed:
                    raise canceled()
                self._waiting.append(place)
                self._admit()
            job.wait(place[1])
            yield
        finally:
            with self._changed:
                if self._running.pop(job, None) is None and place in self._waiting:
                    self._waiting.remove(place)
                self._admit()
                self._changed.notify_all()

    def close(self) -> None:
        """Cancel every statement, and wait until they have all ended."""
        with self._changed:
            self._closed = True
            for job in (*self._running, *(job for job, _, _ in self._waiting)):
                job.cancel()
            here = threading.get_ident()
            for job in [job for job, thread in self._running.items() if thread == here]:
                job.cancel_unattended()
            self._changed.wait_for(lambda: set(self._running.values()) <= {here})

    def _admit(self) -> None:
        while self._waiting and len(self._running) < MAX_STATEMENTS_AT_ONCE:
            job, admitted, thread = self._waiting.popleft()
            self._running[job] = thread
            admitted.set_result(None)


def in_background(work: Callable[[], T], name: str) -> Future[T]:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            result = work()
        except BaseException as fault:
            outcome.set_exception(fault)
        else:
            outcome.set_result(result)

    threading.Thread(target=run, name=name, daemon=True).start()
    return outcome
