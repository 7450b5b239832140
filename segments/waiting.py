"""Waiting on a network so that a canceled statement can stop, whichever thread does its work.

A call that is under way cannot be broken off, so it gets a thread that can be left behind.
A stopped statement still gives each call a moment, as it has files to delete or a commit to finish.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import ParamSpec, TypeVar

from segments.errors import Error

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
REQUESTS_AT_ONCE = 16
_GRACE_SECONDS = 2.0
_LOOK_SECONDS = 0.05
_is_stopped: ContextVar[Callable[[], bool]] = ContextVar("is_stopped", default=lambda: False)


def canceled() -> Error:
    return Error("Canceled", "The statement was canceled.")


@contextmanager
def stopped_when(is_stopped: Callable[[], bool]) -> Iterator[None]:
    token = _is_stopped.set(is_stopped)
    try:
        yield
    finally:
        _is_stopped.reset(token)


def check_canceled() -> None:
    if _is_stopped.get()():
        raise canceled()


def wait_until(is_ready: Callable[[float], object], began: float) -> None:
    """`is_ready` waits for at most the seconds that it is given."""
    while not is_ready(_LOOK_SECONDS):
        if time.monotonic() - began > _GRACE_SECONDS:
            check_canceled()


@contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """For a lock that is held across requests."""
    wait_until(lambda seconds: lock.acquire(timeout=seconds), time.monotonic())
    try:
        yield
    finally:
        lock.release()


def result_of(future: Future[T]) -> T:
    if not future.done():
        wait_until(lambda seconds: wait([future], seconds).done, time.monotonic())
    return future.result()


def abandonable(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """The call's result. If this raises `Canceled`, the call may yet take effect."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call(*args, **kwargs))
        except BaseException as fault:
            future.set_exception(fault)

    threading.Thread(target=copy_context().run, args=(run,), name="msq-call", daemon=True).start()
    return result_of(future)


class Threads(ThreadPoolExecutor):
    """Their work stops with the statement that gave it."""

    def __init__(self, count: int = REQUESTS_AT_ONCE) -> None:
        super().__init__(count, "msq-helper")

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return super().submit(copy_context().run, lambda: fn(*args, **kwargs))


def map_on(
    threads: Executor, action: Callable[[T], R], items: Iterable[T], at_once: int = REQUESTS_AT_ONCE
) -> Iterator[R]:
    """The results in order, with a bounded number under way."""
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(threads.submit(action, item))
            if len(pending) >= at_once:
                yield result_of(pending[0])
                pending.popleft()
        while pending:
            yield result_of(pending[0])
            pending.popleft()
    finally:
        wait([future for future in pending if not future.cancel()])
