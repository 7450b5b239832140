"""A script that runs in the background."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from numbers import Real

from msq.client.job import Job, in_background
from msq.client.result import Result
from msq.cluster.faults import explained
from msq.report import StageReport
from segments.errors import Error


class _StillRunning(Error, TimeoutError):
    """Also what a `Future` raises, which is what callers of `result(timeout)` tend to catch."""


class Handle:
    """What `Connection.submit` gives. The script runs whether or not the handle is kept."""

    def __init__(self, job: Job, outcome: Future[Result]) -> None:
        self.id = job.id
        self._job = job
        self._outcome = outcome

    def __repr__(self) -> str:
        if not self.done():
            return f"<msq.Handle {self.id}: running>"
        return f"<msq.Handle {self.id}: {'failed' if self._outcome.exception() else 'succeeded'}>"

    def progress(self) -> tuple[StageReport, ...]:
        """The stages that the current statement has begun, or those of the last one."""
        return self._job.progress()

    def done(self) -> bool:
        return self._outcome.done()

    def cancel(self) -> bool:
        """Ask the script to stop, without waiting. False if it had already ended.

        `result` then raises `Canceled`, unless the last statement finished first.
        """
        running = not self.done()
        self._job.cancel()
        return running

    def result(self, timeout: float | None = None) -> Result:
        """Wait for the last statement's result. After `timeout` seconds, the script runs on."""
        if not isinstance(timeout, Real | None):
            raise Error("InvalidInput", f"timeout must be a number of seconds, not {timeout!r}.")
        if not wait([self._outcome], timeout and min(timeout, threading.TIMEOUT_MAX)).done:
            message = f"The statement has not ended in {timeout} s. Wait again, or cancel it."
            raise _StillRunning("StillRunning", message)
        return self._outcome.result()

    def add_done_callback(self, callback: Callable[[Handle], object]) -> None:
        """Call it with a handle to this script once that has ended, on the thread that ran it."""
        # A reference to this handle would be a cycle, which would delay freeing the result.
        job = self._job
        self._outcome.add_done_callback(lambda outcome: callback(Handle(job, outcome)))


def started(job: Job, script: Callable[[], Result]) -> Handle:
    with explained():
        outcome = in_background(script, "msq-statement")
    _unfinished.add(job)
    outcome.add_done_callback(lambda _: _unfinished.discard(job))
    return Handle(job, outcome)


def _cancel_unfinished() -> None:
    for job in _unfinished.copy():
        job.cancel()


_unfinished: set[Job] = set()
# Python waits for the engine's threads before it calls the functions of `atexit`.
threading._register_atexit(_cancel_unfinished)  # type: ignore[attr-defined]
