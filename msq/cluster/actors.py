"""The controller and the workers as Ray actors. Import this only once Ray is connected."""

from __future__ import annotations

import atexit
import os
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import pyarrow as pa
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from msq.cluster import controller, worker
from msq.cluster.controller import Reply, Request
from msq.cluster.engine import MAX_STATEMENTS_AT_ONCE
from msq.cluster.pool import Capacity, default_budget
from msq.cluster.ray_runtime import USER_HOME
from msq.cluster.scheduler import WorkerLost
from msq.operators.shuffle_read import read_shares
from msq.plan.physical import Share
from msq.plan.runs import Run, TaskOutput
from msq.report import StageReport
from segments.batch import Batch
from segments.errors import Error
from segments.warehouse import Warehouse

T = TypeVar("T")

_CLOSE_SECONDS = 10
_SIDE_CALLS = "side"  # A group of threads that answers while a task runs.
# Arrow, NumPy and every thread reuse each other's memory, where each would keep its own. That
# halves a worker's size, and can only be chosen as a process starts.
_ONE_HEAP = {
    "env_vars": {
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        "GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.mmap_max=0:glibc.malloc.hugetlb=1",
    }
}


def _enter_actor() -> None:
    if USER_HOME in os.environ:
        os.environ["HOME"] = os.environ[USER_HOME]
    pa.set_cpu_count(1)


def _this_node() -> str:
    return str(ray.get_runtime_context().get_node_id())


def _this_driver() -> str | None:
    """It changes when the program shuts Ray down, or starts it again."""
    return str(ray.get_runtime_context().get_worker_id()) if ray.is_initialized() else None


def _on_side(method: Any) -> Any:
    """Side calls are safe to repeat, so they wait out a restart."""
    return method.options(concurrency_group=_SIDE_CALLS, max_task_retries=-1)


class Worker(worker.Worker):
    def __init__(self, pool_id: str) -> None:
        _enter_actor()
        super().__init__(_this_node(), pool_id)
        self._pool_id = pool_id

    def fetch(self, node: str, runs: Sequence[tuple[int, Run]], share: Share) -> list[Batch]:
        return _fetch(self._pool_id, node, runs, share)


def _worker_name(pool_id: str, node: str, core: int) -> str:
    return f"{pool_id}-{node[:16]}-{core}"


def _fetch(pool_id: str, node: str, runs: Sequence[tuple[int, Run]], share: Share) -> list[Batch]:
    try:
        holder = ray.get_actor(_worker_name(pool_id, node, 0))
        return list(ray.get(_on_side(holder.read).remote(runs, share)))
    except ray.exceptions.RayTaskError as fault:
        raise fault.cause from None
    except (ValueError, ray.exceptions.RayError) as fault:
        raise Error("WorkerRpcFailed", f"A node that held shuffled rows is gone: {fault}") from None


@dataclass(frozen=True)
class ActorPool:
    """It names its workers, because an actor that is made from handles may fail to restart."""

    id: str
    names: tuple[str, ...]
    capacity: Capacity

    @cached_property
    def workers(self) -> list[Any]:
        return [ray.get_actor(name) for name in self.names]

    def start(self, worker: int, task: worker.Task) -> Future[TaskOutput]:
        return _call(self.workers[worker], "run", task, WorkerLost)

    def read(self, runs: Sequence[Run]) -> list[Batch]:
        return list(read_shares(runs, None, _this_node(), partial(_fetch, self.id)))

    def stop(self, statement_id: str) -> None:
        for actor in self.workers:
            _on_side(actor.stop).remote(statement_id)

    def release(self, statement_id: str) -> None:
        for actor in self.workers:
            # Not retried: Ray would report each one that is still under way when the actors end.
            actor.release.options(concurrency_group=_SIDE_CALLS).remote(statement_id)


def _call(actor: Any, method: str, argument: object, lost: Callable[[str], Exception]) -> Future[T]:
    """The call's outcome, with the exception that the actor raised and not Ray's wrapper."""
    outcome: Future[T] = Future()

    def settle(call: Future[T]) -> None:
        fault = call.exception()
        if fault is None:
            outcome.set_result(call.result())
        elif isinstance(fault, ray.exceptions.RayTaskError):
            outcome.set_exception(fault.cause)
        else:
            # Calls fail at once while an actor restarts, so the loss is told when it is back.
            back = _on_side(actor.__ray_ready__).remote().future()
            back.add_done_callback(lambda _: outcome.set_exception(lost(str(fault))))

    getattr(actor, method).remote(argument).future().add_done_callback(settle)
    return outcome


class Controller(controller.Controller):
    def __init__(self, warehouse: Warehouse, pool: ActorPool) -> None:
        _enter_actor()
        super().__init__(warehouse, pool)


def _controller_lost(reason: str) -> Error:
    advice = "The statement committed whole or not at all; sys.versions tells which."
    return Error("ControllerFailed", f"The controller died. {advice} {reason}")


def _spawn(kind: type, node: str, threads: int, **options: Any) -> Any:
    # Actors reserve no CPU, so they start on any cluster, however busy, and cannot deadlock it.
    placed = NodeAffinitySchedulingStrategy(node, soft=False)
    actor = ray.remote(concurrency_groups={_SIDE_CALLS: 4}, enable_task_events=False)(kind)
    return actor.options(
        num_cpus=0, max_restarts=-1, max_concurrency=threads, scheduling_strategy=placed, **options
    )


class RayEngine:
    """Owns the actors: a worker for each CPU of the cluster, and a controller beside the client."""

    def __init__(self, warehouse: Warehouse) -> None:
        pool_id, budgets = uuid.uuid4().hex, []
        self._driver = _this_driver()
        self._workers = {}
        cores = {
            node["NodeID"]: (
                int(node["Resources"].get("CPU", 0)),
                node["Resources"].get("memory", 0),
            )
            for node in ray.nodes()
            if node["Alive"]
        }
        if not any(count for count, _ in cores.values()):
            raise Error("ClusterUnavailable", "The Ray cluster has no node with a CPU.")
        # Nodes take turns, so that a stage of few tasks still spreads over them.
        for core in range(max(count for count, _ in cores.values())):
            for node, (count, memory) in cores.items():
                if core < count:
                    name = _worker_name(pool_id, node, core)
                    self._workers[name] = _spawn(
                        Worker, node, 1, name=name, runtime_env=_ONE_HEAP
                    ).remote(pool_id)
                    budgets.append(default_budget(int(memory), count))
        capacity = Capacity(len(budgets), min(budgets), shares_memory=False)
        self.pool = ActorPool(pool_id, tuple(self._workers), capacity)
        spawn = _spawn(Controller, _this_node(), MAX_STATEMENTS_AT_ONCE)
        self._controller = spawn.remote(warehouse, self.pool)
        atexit.register(self.close)  # It then runs before Ray's own hook, which ends the actors.

    def submit(self, request: Request) -> Future[Reply]:
        if _this_driver() != self._driver:
            message = "Ray has been shut down since this connection joined it. Connect again."
            raise Error("ClusterUnavailable", message)
        return _call(self._controller, "execute", request, _controller_lost)

    def progress(self, request_id: str) -> tuple[StageReport, ...]:
        with suppress(ray.exceptions.RayError):
            return tuple(ray.get(_on_side(self._controller.progress).remote(request_id), timeout=1))
        return ()

    def cancel(self, request_id: str) -> None:
        _on_side(self._controller.cancel).remote(request_id)

    def close(self) -> None:
        atexit.unregister(self.close)
        if not self._workers or _this_driver() != self._driver:
            return
        closing = [_on_side(actor.close).remote() for actor in self._workers.values()]
        ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_SECONDS)
        for actor in (self._controller, *self._workers.values()):
            ray.kill(actor)
        self._workers = {}
