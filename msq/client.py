"""`msq.connect`: runs scripts on whichever engine suits them."""

from __future__ import annotations

import os
import reprlib
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import replace
from typing import Self, TypeAlias

from msq.cluster import ray_runtime
from msq.cluster.controller import Reply, Request
from msq.cluster.engine import Engine, LocalEngine
from msq.cluster.faults import NeedsCluster, allow_deep_plans, explained
from msq.environment import Environment
from msq.report import Report, StageReport
from msq.result import Result
from msq.settings import Settings
from msq.sql.parse import parse, setting_of
from msq.sql.script import StatementText, split_script
from segments.errors import Error
from segments.warehouse import Warehouse

Progress: TypeAlias = Callable[[Sequence[StageReport]], None]

# Rows times columns. Starting Ray takes seconds, which a smaller statement would not win back.
_MAX_VALUES_IN_PROCESS = 500_000_000
_POLL_SECONDS = 0.1


def connect(warehouse: str | os.PathLike[str] | None = None, ray: str = "auto") -> Connection:
    """Open a warehouse folder, which the first write creates.

    `ray` is "auto", "off" (this process), "local" (a private Ray) or a cluster's address.
    """
    if warehouse is None or warehouse == "":
        warehouse = os.environ.get("MSQ_WAREHOUSE") or "warehouse"
    return Connection(warehouse, ray)


class Connection:
    def __init__(self, warehouse: str | os.PathLike[str], ray: str) -> None:
        if not isinstance(ray, str) or not (ray in ("auto", "off", "local") or ":" in ray):
            modes = '"auto", "off", "local" or an address such as "127.0.0.1:6379"'
            raise _wrong("ray", modes, ray)
        path = os.fspath(warehouse) if isinstance(warehouse, os.PathLike) else warehouse
        if not isinstance(path, str) or "\0" in path:
            raise _wrong("warehouse", "the path of a folder", warehouse)
        if not os.path.isabs(path):
            _working_directory()
        self._warehouse = Warehouse(path)
        allow_deep_plans()
        self._mode = ray
        self._settings = Settings()
        self._engines: dict[bool, Engine] = {}  # By whether it is on Ray.
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._finalizer = weakref.finalize(self, self._resources.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._finalizer()

    def sql(
        self,
        text: str,
        parameters: Sequence[object] | None = None,
        context: Mapping[str, object] | None = None,
        progress: Progress | None = None,
    ) -> Result:
        """Run a statement or a script, and give the last statement's result."""
        last = Result.of(Reply(Report()), [], "UTC")
        for result in self.run_script(text, parameters, context, progress):
            last = result
        return last

    def run_script(
        self,
        text: str,
        parameters: Sequence[object] | None = None,
        context: Mapping[str, object] | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Result]:
        """Run each statement as its result is asked for. Each one commits on its own.

        A SET lasts to the end of the script. A script of nothing else changes the connection.
        """
        if not isinstance(text, str):
            raise _wrong("The SQL", "a str", text)
        if isinstance(parameters, str | bytes | Mapping | Set) or not isinstance(
            parameters, Iterable | None
        ):
            raise _wrong("parameters", "a list with a value for each ?", parameters)
        if not isinstance(context, Mapping | None):
            raise _wrong("context", "a dict of settings", context)
        if progress is not None and not callable(progress):
            raise _wrong("progress", "a function", progress)
        with explained():
            steps = self._steps(split_script(text), self._settings.updated(context or {}))
            values = [] if parameters is None else list(parameters)
            wanted = sum(statement.parameter_count for statement, _ in steps)
            if wanted != len(values):
                message = f"The SQL has {wanted} ? parameters, and {len(values)} values were given."
                raise Error("InvalidInput", message)
        for statement, settings in steps:
            own, values = values[: statement.parameter_count], values[statement.parameter_count :]
            now, environment = time.time_ns() // 1000, Environment(_working_directory())
            request = Request(uuid.uuid4().hex, statement, settings, own, environment, now)
            yield self._run(request, progress)

    def _steps(
        self, statements: Sequence[StatementText], settings: Settings
    ) -> list[tuple[StatementText, Settings]]:
        """Each statement but SET with its settings. A syntax error anywhere stops them all."""
        if not statements:
            raise Error("InvalidInput", "There is no statement to run.")
        steps = []
        for statement in statements:
            alone = len(statements) == 1 and statement.text[:3].upper() != "SET"
            setting = None if alone else setting_of(parse(statement))
            if setting is None:
                steps.append((statement, settings))
                continue
            try:
                settings = settings.updated(dict([setting]))
            except Error as error:
                raise statement.error_at(max(statement.text.find(setting[0]), 0), error) from None
        if not steps:
            self._settings = settings
        return steps

    def _run(self, request: Request, progress: Progress | None) -> Result:
        if self._mode != "auto" or ray_runtime.cluster_is_at_hand():
            return _run_on(self._engine(on_ray=self._mode != "off"), request, progress)
        try:
            small = replace(request, max_values=_MAX_VALUES_IN_PROCESS)
            return _run_on(self._engine(on_ray=False), small, progress)
        except NeedsCluster:
            return _run_on(self._engine(on_ray=True), request, progress)

    def _engine(self, on_ray: bool) -> Engine:
        with self._lock, explained():
            if not self._finalizer.alive:
                raise Error("InvalidInput", "The connection is closed.")
            if on_ray not in self._engines:
                engine = self._start_on_ray() if on_ray else LocalEngine(self._warehouse)
                self._resources.callback(engine.close)
                self._engines[on_ray] = engine
            return self._engines[on_ray]

    def _start_on_ray(self) -> Engine:
        self._resources.enter_context(ray_runtime.connected(self._mode))
        from msq.cluster.actors import RayEngine

        return RayEngine(self._warehouse)


def _wrong(name: str, wanted: str, given: object) -> Error:
    return Error("InvalidInput", f"{name} must be {wanted}, not {reprlib.repr(given)}.")


def _working_directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        message = "The working directory has been deleted. Change to another."
        raise Error("InvalidInput", message) from None


def _run_on(engine: Engine, request: Request, progress: Progress | None) -> Result:
    with explained():
        future = engine.submit(request)
    try:
        _await(engine, request, future, progress)
    except BaseException as interruption:
        engine.cancel(request.id)
        if future.exception() is not None:  # This waits for the statement to clean up.
            raise
        if not isinstance(interruption, Error):
            interruption.add_note("The statement had already finished.")
            raise
    reply = future.result()
    with explained():
        try:
            return Result.of(reply, engine.pool.read(reply.runs), request.settings.sql_time_zone)
        finally:
            if reply.scratch_id:
                engine.pool.release(reply.scratch_id)


def _await(
    engine: Engine, request: Request, future: Future[Reply], progress: Progress | None
) -> None:
    started, timeout = time.monotonic(), request.settings.timeout / 1000
    while not wait([future], min(_POLL_SECONDS, timeout or _POLL_SECONDS)).done:
        if timeout and time.monotonic() - started >= timeout:
            message = f"The statement ran longer than its timeout of {request.settings.timeout} ms."
            raise Error("QueryTimeout", message)
        if progress:
            progress(engine.progress(request.id))
