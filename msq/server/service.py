"""What the routes share."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from msgspec.structs import replace
from starlette.requests import Request

from ingest.access import Access
from msq.client import Connection, Handle
from msq.cluster.faults import explained
from msq.environment import Environment
from msq.server.archive import Archive
from msq.server.statements import Statements
from msq.server.submission import Submission, submission_of
from segments.errors import Error
from segments.table.warehouse import Warehouse

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

log = logging.getLogger("msq.server")

_SMALL_BODY_BYTES = 4096
_SPARE_THREADS = 32


class _Restricted(Connection):
    def __init__(self, warehouse: str, ray: str, access: Access) -> None:
        super().__init__(warehouse, ray)
        self._access = access

    def _environment(self, script: str) -> Environment:
        return replace(super()._environment(script), access=self._access)


class Service:
    def __init__(
        self,
        warehouse: str,
        ray: str,
        access: Access,
        max_queue: int,
        with_variables: Callable[[str], str],
    ) -> None:
        self.db = _Restricted(warehouse, ray, access)
        self.warehouse = Warehouse(warehouse)
        self.access = access
        self.with_variables = with_variables
        self.archive = Archive(self.warehouse)
        self.statements = Statements(max_queue)
        self.tasks: set[asyncio.Task[None]] = set()
        # Enough that slow statements cannot keep a poll or a cancel waiting.
        self._threads = ThreadPoolExecutor(max_queue + _SPARE_THREADS, "msq-server")

    async def off_loop(self, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
        def run() -> T:
            with explained():
                return work(*arguments)

        return await asyncio.get_running_loop().run_in_executor(self._threads, run)

    async def submission(self, request: Request) -> Submission:
        content, kind = await request.body(), request.headers.get("content-type", "")
        if len(content) > _SMALL_BODY_BYTES:
            return await self.off_loop(submission_of, content, kind, self.with_variables)
        return submission_of(content, kind, self.with_variables)

    def submit(self, submission: Submission) -> Handle:
        return self.db.submit(submission.text, submission.parameters, submission.context)

    def warm_up(self) -> None:
        """Start the engine now. The first client would otherwise wait for Ray."""

        def tell(handle: Handle) -> None:
            try:
                handle.result()
            except Error as error:
                if error.code != "Canceled":
                    log.warning("Statements cannot run yet. %s", error)

        self.db.submit("SELECT 1").add_done_callback(tell)

    def cancel_all(self) -> None:
        for running in self.statements.running:
            running.cancel()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self.db.close()


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
