"""The controller as a Ray actor, and the client's hold on it. Import this once Ray is connected."""

from __future__ import annotations

import atexit
import gc
import os
import threading
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import ray

from msq.cluster import claims, controller, remote
from msq.cluster.controller import Reply, Request
from msq.cluster.engine import MAX_STATEMENTS_AT_ONCE
from msq.cluster.faults import NodeLost, WorkerLost, explained
from msq.cluster.fleet import Fleet
from msq.cluster.recent import RecentNames
from msq.cluster.wire import Message, Packer
from msq.operators.shuffle_read import read_whole
from msq.plan.runs import Run
from msq.report import StageReport
from segments.batch import Batch
from segments.errors import Error
from segments.table.warehouse import Warehouse
from segments.waiting import canceled

YOUNG_OBJECTS = 50_000  # Between collections. A controller makes many, and they hold no rows.
_START_SECONDS = 30
_CLOSE_SECONDS = 15
_MAX_CONTROLLERS = 3  # For one statement.
# Those that mean the same on any machine. They travel as arguments, which Ray shows to nobody.
_FORWARDED = """
    AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_REGION AWS_DEFAULT_REGION
    AWS_ENDPOINT_URL AWS_ENDPOINT_URL_S3 AWS_EC2_METADATA_DISABLED MSQ_CACHE_SIZE MSQ_IDLE_SECONDS
""".split()  # noqa: SIM905


class Controller(controller.Controller, remote.Answering):
    def __init__(
        self, warehouse: Warehouse, pool_id: str, holder: str, variables: Mapping[str, str]
    ) -> None:
        remote.enter_actor(variables)
        gc.set_threshold(YOUNG_OBJECTS)
        self._fleet = Fleet(pool_id, holder, warehouse.store, variables)
        super().__init__(warehouse, self._fleet)
        self._handle = self.execute

    def release(self, try_id: str) -> None:
        self._fleet.release(try_id)

    def close(self) -> None:
        self._fleet.close()


@dataclass
class ActorResults:
    """It works in any process of the job."""

    controller: Any  # The newest.
    pool_id: str
    job: str | None = field(default_factory=remote.this_job)

    def check_connected(self) -> None:
        remote.check_connected(self.job)

    def read(self, runs: Sequence[Run]) -> list[Batch]:
        self.check_connected()
        return read_whole(runs, remote.this_node(), remote.Peers(self.pool_id).fetch)

    def release(self, try_id: str) -> None:
        if remote.this_job() == self.job:
            remote.control(self.controller.release, retried=False).remote(try_id)


class _Call(NamedTuple):
    request_id: str
    message: Message
    reply: Future[Reply]


class RayEngine:
    """Owns a controller on the client's node, which owns the workers.

    It replaces a dead one itself, as Ray would not restart one that `ray.kill` has ended.
    """

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse, self._node, self._pool_id = warehouse, remote.this_node(), uuid.uuid4().hex
        self._variables = {name: os.environ[name] for name in _FORWARDED if name in os.environ}
        self._controller = self._new_controller()
        self.pool = ActorResults(self._controller.actor, self._pool_id)
        self._awaited: dict[str, Future[Reply]] = {}
        self._canceled, self._is_open = RecentNames(), True
        self._lock = threading.Lock()
        atexit.register(self.close)  # It then runs before Ray's own hook, which ends the actors.
        # A statement can stop waiting for the engine, but not for a controller that it was sent to.
        wait([remote.ping(self.pool.controller)], _START_SECONDS)

    def submit(self, request: Request) -> Future[Reply]:
        """If the controller dies, its replacement looks for the commit, and else starts over."""
        self.pool.check_connected()
        call = _Call(request.id, Packer().pack(request), Future())
        if not self._is_open:  # The program is ending, and this is a daemon thread.
            raise canceled()
        self._awaited[request.id] = call.reply
        call.reply.add_done_callback(partial(self._forget, request.id))
        self._send(call, _MAX_CONTROLLERS - 1)
        return call.reply

    def progress(self, request_id: str) -> tuple[StageReport, ...]:
        with suppress(ray.exceptions.RayError, Error):
            self.pool.check_connected()
            asked = remote.control(self.pool.controller.progress, retried=False).remote(request_id)
            return tuple(ray.get(asked, timeout=1))
        return ()

    def cancel(self, request_id: str) -> None:
        self._canceled.add(request_id)
        try:
            self.pool.check_connected()
        except Error as error:  # No reply will come, and a call would start Ray anew.
            if reply := self._awaited.pop(request_id, None):
                reply.set_exception(error)
        else:
            remote.control(self.pool.controller.cancel).remote(request_id)

    def close(self) -> None:
        atexit.unregister(self.close)
        with self._lock:
            was_open, self._is_open = self._is_open, False
        if was_open and remote.this_job() == self.pool.job:
            unfinished = self._awaited.copy()  # Daemon threads may have some as the program ends.
            for request_id in unfinished:
                self.cancel(request_id)
            wait(unfinished.values(), _CLOSE_SECONDS)
            closed = remote.control(self.pool.controller.close).remote().future()
            wait([closed], _CLOSE_SECONDS)
            ray.kill(self.pool.controller)
            if not closed.done() or closed.exception():
                claims.give_up_all(self._holder)
            self._controller.hang_up()

    def _send(self, call: _Call, tries_left: int) -> None:
        callee, sent = self._controller, Future[Reply]()
        if call.request_id in self._canceled:
            self.cancel(call.request_id)
        sent.add_done_callback(partial(self._settle, call, callee, tries_left))
        callee.call(call.message, sent)

    def _send_again(self, call: _Call, dead: remote.Callee, tries_left: int) -> None:
        try:
            with explained():
                self.pool.check_connected()
                self._replace(dead)
                self._send(call, tries_left)
        except Error as error:
            call.reply.set_exception(_controller_failed(error))

    def _settle(
        self, call: _Call, callee: remote.Callee, tries_left: int, sent: Future[Reply]
    ) -> None:
        fault, reply = sent.exception(), call.reply
        if reply.done():  # It was canceled after Ray had been shut down.
            return
        if fault is None:
            reply.set_result(sent.result())
        elif not isinstance(fault, WorkerLost | NodeLost):
            reply.set_exception(_as_error(fault))
        elif tries_left and self._is_open:
            # This thread may be Ray's own, which must not wait for Ray.
            again = partial(self._send_again, call, callee, tries_left - 1)
            threading.Thread(target=again, name="msq-retry", daemon=True).start()
        else:
            reply.set_exception(_controller_failed(fault))

    def _forget(self, request_id: str, _: Future[Reply]) -> None:
        self._awaited.pop(request_id, None)

    def _new_controller(self) -> remote.Callee:
        self._holder, here = uuid.uuid4().hex, remote.on_node(self._node)  # It names its claims.
        kind = remote.actor_class(Controller, max_concurrency=MAX_STATEMENTS_AT_ONCE)
        arguments = self._warehouse, self._pool_id, self._holder, self._variables
        actor = kind.options(**here).remote(*arguments)
        if ray._private.worker.global_worker.mode == ray.WORKER_MODE:
            # A client in a task or an actor can be killed while its job goes on.
            janitor = ray.remote(claims.Janitor).options(lifetime="detached", **here)
            janitor.remote(actor, self._holder)
        return remote.Callee(actor, self._node)

    def _replace(self, dead: remote.Callee) -> None:
        """Once, however many statements it had."""
        with self._lock:
            if self._is_open and self._controller is dead:
                ray.kill(dead.actor)  # It may only be out of reach.
                claims.give_up_all(self._holder)
                self._controller = self._new_controller()
                self.pool.controller = self._controller.actor


def _as_error(fault: BaseException) -> Error:
    """The controller explains its own faults, but not those of a message on its way."""
    if isinstance(fault, Error):
        return fault
    reason = f"{type(fault).__name__}: {fault}"
    error = Error("UnknownError", f"The call to the controller failed. {reason}")
    error.__cause__ = fault
    return error


def _controller_failed(reason: BaseException) -> Error:
    advice = "The statement committed whole or not at all; sys.versions tells which."
    message = f"The controller died, and could not be replaced. {advice} {reason}"
    return Error("ControllerFailed", message)
