"""A controller and its workers as the client sees them, and the engine that runs in process."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from msq.cluster.controller import Controller, Reply, Request
from msq.cluster.pool import Results, ThreadPool
from msq.report import StageReport
from segments.table.warehouse import Warehouse

MAX_STATEMENTS_AT_ONCE = 32


class Engine(Protocol):
    @property
    def pool(self) -> Results: ...

    def submit(self, request: Request) -> Future[Reply]: ...

    def progress(self, request_id: str) -> tuple[StageReport, ...]: ...

    def cancel(self, request_id: str) -> None: ...

    def close(self) -> None: ...


class LocalEngine:
    def __init__(self, warehouse: Warehouse) -> None:
        self.pool = ThreadPool()
        self._controller = Controller(warehouse, self.pool)
        # Not the caller's thread, where Ctrl-C could strike in the middle of a commit.
        self._threads = ThreadPoolExecutor(MAX_STATEMENTS_AT_ONCE, "msq-controller")

    def submit(self, request: Request) -> Future[Reply]:
        return self._threads.submit(self._controller.execute, request)

    def progress(self, request_id: str) -> tuple[StageReport, ...]:
        return self._controller.progress(request_id)

    def cancel(self, request_id: str) -> None:
        self._controller.cancel(request_id)

    def close(self) -> None:
        self._threads.shutdown()
        self.pool.close()
