"""Calls to actors, with Ray's exceptions turned into ours. Import this once Ray is connected."""

from __future__ import annotations

import gc
import itertools
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import pyarrow as pa
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from msq.cluster import lines, wire, worker
from msq.cluster.faults import NodeLost, WorkerLost
from msq.cluster.ray_runtime import USER_HOME
from msq.cluster.scheduler import WorkerId
from msq.plan.physical import Share
from msq.plan.runs import InputLost, Numbered
from segments.errors import Error
from segments.kernel import Vector

T = TypeVar("T")

# Groups of threads that answer while tasks run. A ping must not wait behind reads.
_CONTROL, _READS = "control", "reads"
_ANSWER_SECONDS = 8  # After this long a peer is pinged, and after as long again given up.
# Arrow, NumPy and every thread reuse each other's memory, where each would keep its own. That
# halves a worker's size, and can only be chosen as a process starts.
ONE_HEAP = {
    "env_vars": {
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        "GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.mmap_max=0:glibc.malloc.hugetlb=1",
    }
}

_modules_frozen = 0


def enter_actor(variables: Mapping[str, str]) -> None:
    os.environ.update(variables)
    if USER_HOME in os.environ:
        os.environ["HOME"] = os.environ[USER_HOME]
    pa.set_cpu_count(1)


class Answering:
    """An actor whose work is asked for with `Callee.call`."""

    _handle: Callable[[Any], object]

    def answer(self, data: bytes, references: Sequence[Any] = ()) -> bytes:
        try:
            return wire.Packer().pack(self._handle(wire.unpacked(data, references))).data
        except Exception as fault:
            return wire.Packer().pack(fault).data
        finally:
            _freeze_imports()

    def line_address(self) -> lines.Address:
        return self._line_address

    @cached_property
    def _line_address(self) -> lines.Address:
        return lines.listen(self.answer)


def _freeze_imports() -> None:
    """What imports have made stays, and going through it would stall a query now and then."""
    global _modules_frozen
    if len(sys.modules) != _modules_frozen:
        _modules_frozen = len(sys.modules)
        gc.collect(1)
        gc.freeze()


def this_job() -> str | None:
    """It changes when the program shuts Ray down, or starts it again."""
    if not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    return f"{context.get_session_name()}/{context.get_job_id()}"


def check_connected(job: str | None) -> None:
    """Any call would otherwise start Ray anew."""
    if this_job() != job:
        message = "Ray has been shut down since this connection joined it. Connect again."
        raise Error("ClusterUnavailable", message)


def this_node() -> str:
    return str(ray.get_runtime_context().get_node_id())


def on_node(node: str) -> dict[str, Any]:
    """With no CPU of its own it starts on any cluster, however busy, and cannot deadlock it."""
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}


def actor_class(kind: type, **options: int) -> Any:
    groups = {_CONTROL: 2, _READS: 4}
    return ray.remote(concurrency_groups=groups, enable_task_events=False, **options)(kind)


def control(method: Any, retried: bool = True) -> Any:
    """A call that is safe to repeat waits out a restart."""
    return method.options(concurrency_group=_CONTROL, max_task_retries=-1 if retried else 0)


def ping(actor: Any) -> Future[bool]:
    answer: Future[bool] = control(actor.__ray_ready__).remote().future()
    return answer


class Callee:
    """An `Answering` actor. One on this node is called over a line, if one is free."""

    def __init__(self, actor: Any, node: str) -> None:
        self.actor, self._job = actor, this_job()
        self._lines = lines.Lines() if lines.EXIST and node == this_node() else None
        self._keep_a_line_free()

    def call(self, message: wire.Message, outcome: Future[T]) -> None:
        """If it dies, that is told once it is back (WorkerLost) or gone for good (NodeLost)."""

        def settle(sent: Future[bytes]) -> None:
            try:
                reply = wire.unpacked(sent.result())
            except ray.exceptions.RayTaskError as fault:
                reply = fault.cause
            except (ray.exceptions.RayError, lines.LineCut) as fault:
                self._tell_loss(str(fault), outcome)
                return
            except Exception as fault:  # As when the node has another version of msq.
                reply = fault
            (outcome.set_exception if isinstance(reply, Exception) else outcome.set_result)(reply)

        try:
            self._keep_a_line_free()
            # Ray must carry references, to keep their objects for the receiver.
            sent = self._lines and not message.references and self._lines.call(message.data)
            (sent or self.actor.answer.remote(*message).future()).add_done_callback(settle)
        except Exception as fault:
            outcome.set_exception(fault)

    def hang_up(self) -> None:
        """Before Ray is shut down."""
        if self._lines:
            self._lines.close()

    def _keep_a_line_free(self) -> None:
        if self._lines:
            self._lines.keep_one_free(lambda: control(self.actor.line_address).remote().future())

    def _tell_loss(self, reason: str, outcome: Future[T]) -> None:
        def lost(back: Future[bool]) -> None:
            outcome.set_exception((NodeLost if back.exception() else WorkerLost)(reason))

        try:
            check_connected(self._job)
            ping(self.actor).add_done_callback(lost)
        except Exception as fault:
            outcome.set_exception(fault)


def worker_name(pool_id: str, id: WorkerId) -> str:
    return f"{pool_id}-{id.node[-16:]}-{id.core}"


class Peers:
    """Fetches runs from the workers of other nodes, which it finds by name."""

    def __init__(self, pool_id: str, core: int = 0) -> None:
        self._pool_id, self._core = pool_id, core
        self._last_used: dict[str, Any] = {}  # By node.

    def fetch(self, node: str, runs: Numbered, share: Share) -> Callable[[], list[Vector]]:
        def asked(actor: Any) -> tuple[Any, Any]:
            serve = actor.serve.options(concurrency_group=_READS, max_task_retries=-1)
            return actor, serve.remote(runs, share)

        requests = map(asked, self._servers(node))
        first = list(itertools.islice(requests, 1))

        def answer() -> list[Vector]:
            for actor, reply in itertools.chain(first, requests):
                try:
                    return _awaited(actor, reply)
                except ray.exceptions.RayTaskError as fault:
                    raise fault.cause from None
                except (ray.exceptions.RayError, TimeoutError):
                    self._last_used.pop(node, None)
            raise InputLost(node)

        return answer

    def _servers(self, node: str) -> Iterator[Any]:
        """Each core starts with its like, which spreads the serving over the node's workers."""
        # It may have been let go since, and another may have its name.
        if (known := self._last_used.get(node)) is not None:
            yield known
        for core in dict.fromkeys((self._core, 0, 1)):
            try:
                actor = ray.get_actor(worker_name(self._pool_id, WorkerId(node, core)))
            except ValueError:
                continue
            if known is None or actor != known:
                self._last_used[node] = actor
                yield actor


def _awaited(actor: Any, reply: Any) -> list[Vector]:
    while True:
        with suppress(ray.exceptions.GetTimeoutError):
            return list(ray.get(reply, timeout=_ANSWER_SECONDS))
        ping(actor).result(_ANSWER_SECONDS)


class Worker(worker.Worker, Answering):
    def __init__(self, pool_id: str, core: int, variables: Mapping[str, str]) -> None:
        enter_actor(variables)
        super().__init__(this_node(), pool_id)
        self._peers, self._handle = Peers(pool_id, core), self.run

    def fetch(self, node: str, runs: Numbered, share: Share) -> Callable[[], list[Vector]]:
        return self._peers.fetch(node, runs, share)
