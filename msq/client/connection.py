"""`msq.connect`: runs scripts on whichever engine suits them."""

from __future__ import annotations

import dataclasses
import os
import reprlib
import sys
import threading
import time
import uuid
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from typing import Self

from msgspec.structs import replace

from msq.client.foreign import is_ray_dataset
from msq.client.handle import Handle, started
from msq.client.job import Job, Progress, Queue, in_background
from msq.client.parameters import plain_parameter, plain_text
from msq.client.registry import Registry
from msq.client.result import Result
from msq.client.result_rows import Rows
from msq.cluster import ray_runtime
from msq.cluster.controller import Request
from msq.cluster.engine import Engine, LocalEngine
from msq.cluster.faults import NeedsCluster, allow_deep_plans, explained
from msq.environment import Environment
from msq.output.arrow import ArrowOutput
from msq.plan.runs import InputLost
from msq.report import Report
from msq.settings import Settings
from msq.sql.parse import parse, setting_of
from msq.sql.script import StatementText, split_script
from segments.errors import Error
from segments.table.warehouse import Warehouse

# Rows times columns. Starting Ray takes seconds, which a smaller statement would not win back.
_MAX_VALUES_IN_PROCESS = 500_000_000
_MANY_SCRATCH_BYTES = 1 << 30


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
        self._lock = threading.Lock()
        self._queue = Queue()
        self._registry = Registry()
        self._engines: dict[bool, Future[Engine]] = {}  # By whether it is on Ray.
        self._unread: weakref.WeakSet[Rows] = weakref.WeakSet()  # That the workers hold.
        self._resources = ExitStack()
        self._finalizer = weakref.finalize(self, _stop, self._engines, self._resources)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancel the statements that have not ended, and stop the workers."""
        self._queue.close()
        self._registry.clear()
        try:
            for rows in self._unread_rows():
                rows.leave_workers()
        finally:
            self._finalizer()

    def register(self, name: str, data: object) -> None:
        """Let this connection's statements read data as a table, in place of any of that name.

        It takes a pyarrow, pandas or Polars table, an Arrow stream or a Ray Dataset.
        """
        if not isinstance(name, str) or not name:
            raise _wrong("The name", "a str that is not empty", name)
        self._queue.check_open()
        if is_ray_dataset(data):
            self._join_ray()
        self._registry.add(plain_text(name), data)

    def unregister(self, name: str) -> None:
        """Statements that have been submitted still read the data."""
        if not isinstance(name, str):
            raise _wrong("The name", "a str", name)
        self._registry.remove(name)

    def sql(
        self,
        text: str,
        parameters: Sequence[object] | None = None,
        context: Mapping[str, object] | None = None,
        progress: Progress | None = None,
    ) -> Result:
        """Run a statement or a script, and give the last statement's result."""
        _check_arguments(text, parameters, context, progress)
        self._queue.check_room()
        return _last(self._prepare(Job(progress), text, parameters, context))

    def submit(
        self,
        text: str,
        parameters: Sequence[object] | None = None,
        context: Mapping[str, object] | None = None,
    ) -> Handle:
        """Start a statement or a script, and return at once. Its errors come from `result()`."""
        _check_arguments(text, parameters, context)
        self._queue.check_room()
        job = Job()
        try:
            results = self._prepare(job, text, parameters, context)
        except Error as error:
            refused: Future[Result] = Future()
            refused.set_exception(error)
            return Handle(job, refused)
        return started(job, lambda: _last(results))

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
        _check_arguments(text, parameters, context, progress)
        self._queue.check_room()
        yield from self._prepare(Job(progress), text, parameters, context)

    def _environment(self, script: str) -> Environment:
        """What the script's statements can reach, fixed as it is submitted."""
        return Environment(_working_directory(), registered=self._registry.named_in(script))

    def _prepare(
        self,
        job: Job,
        text: str,
        parameters: Sequence[object] | None,
        context: Mapping[str, object] | None,
    ) -> Iterator[Result]:
        """Check the script now, and run each statement as its result is asked for."""
        with explained():
            context = {key: plain_text(value) for key, value in context.items()} if context else {}
            steps = self._steps(split_script(text), context)
            given = enumerate(() if parameters is None else parameters, 1)
            values = [plain_parameter(number, value) for number, value in given]
            wanted = sum(statement.parameter_count for statement, _ in steps)
            if wanted != len(values):
                message = f"The SQL has {wanted} ? parameters, and {len(values)} values were given."
                raise Error("InvalidInput", message)
            environment = self._environment(text)

        def results() -> Iterator[Result]:
            unused = iter(values)
            for number, (statement, settings) in enumerate(steps, 1):
                request_id = job.id if number == len(steps) else uuid.uuid4().hex
                own, now = list(islice(unused, statement.parameter_count)), time.time_ns() // 1000
                yield self._run(
                    job, Request(request_id, statement, settings, own, environment, now)
                )

        return results()

    def _steps(
        self, statements: Sequence[StatementText], context: Mapping[str, object]
    ) -> list[tuple[StatementText, Settings]]:
        """Each statement but SET with its settings. A syntax error anywhere stops them all."""
        if not statements:
            raise Error("InvalidInput", "There is no statement to run.")
        steps, changes, settings = [], dict[str, object](), self._settings.updated(context)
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
            changes.update([setting])
        if not steps:
            self._settings = self._settings.updated(changes)  # The context is for this call alone.
        return steps

    def _run(self, job: Job, request: Request) -> Result:
        job.begin_statement(request.settings.timeout)
        with self._queue.turn(job):
            in_cluster = any(table.in_cluster for table in request.environment.registered.values())
            if self._mode != "auto" or in_cluster or ray_runtime.cluster_is_at_hand():
                return self._run_on(self._mode != "off", job, request)
            try:
                return self._run_on(False, job, replace(request, max_values=_MAX_VALUES_IN_PROCESS))
            except NeedsCluster:
                return self._run_on(True, job, request)

    def _run_on(self, on_ray: bool, job: Job, request: Request) -> Result:
        with suppress(InputLost):  # A query's rows were lost just as they were fetched.
            return self._try_on(on_ray, job, request)
        return self._try_on(on_ray, job, request)

    def _try_on(self, on_ray: bool, job: Job, request: Request) -> Result:
        engine = job.wait(self._engine(on_ray))
        if on_ray and (tables := request.environment.registered):
            shared = {name: job.wait(self._registry.in_cluster(t)) for name, t in tables.items()}
            request = replace(request, environment=replace(request.environment, registered=shared))
        reply = job.run(engine, request)
        with explained():
            rows = Rows(reply.runs, engine.pool, reply.scratch_id, on_ray)
        report = reply.report
        if rows.pool is not None:
            report = dataclasses.replace(
                report, warnings=(*report.warnings, *self._scratch_warnings())
            )
            rows.owner = self
            with self._lock:
                self._unread.add(rows)
        output = ArrowOutput(reply.names, reply.fields, request.settings.sql_time_zone)
        return Result(report, output, rows, partial(_join_ray, weakref.ref(self)))

    def _join_ray(self) -> None:
        self._queue.check_open()
        if self._mode == "off":
            _require_ray()
        else:
            self._engine(on_ray=True).result()

    def _unread_rows(self) -> list[Rows]:
        with self._lock:
            return list(self._unread)

    def _scratch_warnings(self) -> list[str]:
        held = sum(rows.scratch_bytes for rows in self._unread_rows())
        if held < _MANY_SCRATCH_BYTES:
            return []
        return [f"Earlier results hold {held / 1e9:.1f} GB of scratch files. Close or drop them."]

    def _engine(self, on_ray: bool) -> Future[Engine]:
        """It starts on a thread of its own, so that a statement can stop waiting for it."""
        with self._lock:
            known = self._engines.get(on_ray)
            if known is None or (known.done() and known.exception()):
                mode = self._mode if on_ray else "off"
                start = partial(_start, self._warehouse, mode, self._resources)
                self._engines[on_ray] = in_background(start, "msq-start")
            return self._engines[on_ray]


def _start(warehouse: Warehouse, mode: str, resources: ExitStack) -> Engine:
    with explained():
        engine: Engine
        if mode == "off":
            engine = LocalEngine(warehouse)
        else:
            resources.enter_context(ray_runtime.connected(mode))
            from msq.cluster.actors import RayEngine

            engine = RayEngine(warehouse)
        resources.callback(engine.close)
        return engine


def _join_ray(connection: weakref.ref[Connection]) -> None:
    """For a result, which must not keep its connection from being collected."""
    if (db := connection()) and db._finalizer.alive:
        db._join_ray()
    else:
        _require_ray()


def _require_ray() -> None:
    """Left to itself, Ray would start a cluster that listens on the machine's address."""
    if not (ray := sys.modules.get("ray")) or not ray.is_initialized():
        advice = 'Call ray.init(), or use an open connection whose ray is not "off".'
        raise Error("ClusterUnavailable", f"A Ray Dataset needs Ray to be running. {advice}")


def _stop(engines: Mapping[bool, Future[Engine]], resources: ExitStack) -> None:
    wait(engines.values())  # A start that is broken off would leave processes behind.
    resources.close()


def _last(results: Iterator[Result]) -> Result:
    last = deque(results, maxlen=1)
    if last:
        return last[0]
    return Result(Report(), ArrowOutput((), (), "UTC"), Rows((), None, None), _require_ray)


def _check_arguments(
    text: object, parameters: object, context: object, progress: object = None
) -> None:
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


def _wrong(name: str, wanted: str, given: object) -> Error:
    return Error("InvalidInput", f"{name} must be {wanted}, not {reprlib.repr(given)}.")


def _working_directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        message = "The working directory has been deleted. Change to another."
        raise Error("InvalidInput", message) from None
