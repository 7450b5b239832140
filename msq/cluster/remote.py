"""Calls to actors, with Ray's exceptions turned into ours. Import this once Ray is connected."""

from __future__ import annotations

import gc
import itertools
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from msq.cluster import wire, worker
from msq.cluster.faults import NodeLost, WorkerLost
from msq.cluster.ray_runtime import USER_HOME
from msq.cluster.scheduler import WorkerId
from msq.plan.physical import Share
from msq.plan.runs import InputLost, Numbered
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


def reply_of(outcome: object) -> bytes:
    global _modules_frozen
    if len(sys.modules) != _modules_frozen:
        # What imports have made stays, and going through it would stall a query now and then.
        _modules_frozen = len(sys.modules)
        gc.collect(1)
        gc.freeze()
    return wire.Packer().pack(outcome).data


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


def call(actor: Any, method: str, arguments: Sequence[object], outcome: Future[T]) -> None:
    """If the actor dies, that is told once it is back (WorkerLost) or gone for good (NodeLost)."""

    def settle(sent: Future[bytes]) -> None:
        try:
            reply = wire.unpacked(sent.result())
        except ray.exceptions.RayTaskError as fault:
            outcome.set_exception(fault.cause)
        except ray.exceptions.RayError as fault:
            ping(actor).add_done_callback(partial(lost, str(fault)))
        except Exception as fault:  # As when the node has another version of msq.
            outcome.set_exception(fault)
        else:
            outcome.set_result(reply)

    def lost(reason: str, back: Future[bool]) -> None:
        outcome.set_exception((NodeLost if back.exception() else WorkerLost)(reason))

    try:
        getattr(actor, method).remote(*arguments).future().add_done_callback(settle)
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


class Worker(worker.Worker):
    def __init__(self, pool_id: str, core: int, variables: Mapping[str, str]) -> None:
        enter_actor(variables)
        super().__init__(this_node(), pool_id)
        self._peers = Peers(pool_id, core)

    def run_task(self, data: bytes, references: Sequence[Any]) -> bytes:
        return reply_of(self.run(wire.unpacked(data, references)))

    def fetch(self, node: str, runs: Numbered, share: Share) -> Callable[[], list[Vector]]:
        return self._peers.fetch(node, runs, share)
