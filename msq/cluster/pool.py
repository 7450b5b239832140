"""What the controller needs of its workers, and the pool of threads that serves in process."""

from __future__ import annotations

import os
import uuid
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from msq.cluster.scheduler import MAX_TASKS_AT_ONCE, Roster, WorkerId
from msq.cluster.worker import Task, Worker
from msq.operators.shuffle_read import read_whole
from msq.plan.runs import Run, RunFile, TaskOutput
from segments.batch import Batch

LOCAL_NODE = "local"
_CGROUP_MEMORY = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True, slots=True)
class Capacity:
    workers: int  # That the cluster has CPUs for, whether or not they are running.
    budget: int  # Bytes for each worker, unless `memoryLimit` says otherwise.
    shares_memory: bool  # Whether a task's reply reaches the next task without being copied.


class Results(Protocol):
    """The runs that finished statements have left on the workers."""

    def read(self, runs: Sequence[Run]) -> list[Batch]: ...

    def release(self, try_id: str) -> None:
        """Free the memory and scratch files of one try at a statement."""


class Pool(Results, Protocol):
    @property
    def capacity(self) -> Capacity: ...

    @property
    def roster(self) -> Roster:
        """The same object until something changes."""

    @property
    def own_worker(self) -> Worker:
        """One in the controller's process, for tasks that are not worth sending anywhere."""

    def want(self, workers: int, overdue: Collection[WorkerId]) -> None:
        """Says how many workers there is work for, and which may be stuck. It does not wait."""

    def start(self, worker: WorkerId, task: Task) -> Future[TaskOutput]: ...

    def stop(self, worker: WorkerId, task_key: str) -> None:
        """Have the task end at its next batch."""

    def unreadable(self, files: Sequence[RunFile]) -> set[str]:
        """The nodes that cannot serve all of theirs."""

    def trim(self, try_id: str, stage: int) -> None:
        """Free all of a try but the runs of this stage."""

    def check_warehouse_is_shared(self) -> None: ...


def default_budget(memory: int, workers: int) -> int:
    """Half of the memory, which leaves the rest to cache files."""
    return memory // 2 // workers


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ThreadPool:
    def __init__(self) -> None:
        cores, memory = usable_cores(), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if _CGROUP_MEMORY.exists() and (limit := _CGROUP_MEMORY.read_text().strip()).isdigit():
            memory = min(memory, int(limit))
        self.capacity = Capacity(cores, default_budget(memory, cores), shares_memory=True)
        self.roster = Roster(tuple(WorkerId(LOCAL_NODE, core) for core in range(cores)))
        self.own_worker = Worker(LOCAL_NODE, uuid.uuid4().hex)
        self._threads = ThreadPoolExecutor(cores * MAX_TASKS_AT_ONCE, "msq-worker")

    def want(self, workers: int, overdue: Collection[WorkerId]) -> None:
        """A process cannot grow."""

    def start(self, worker: WorkerId, task: Task) -> Future[TaskOutput]:
        return self._threads.submit(self.own_worker.run, task)

    def stop(self, worker: WorkerId, task_key: str) -> None:
        self.own_worker.stop(task_key)

    def unreadable(self, files: Sequence[RunFile]) -> set[str]:
        return {file.node for file in files if not os.path.exists(file.path)}

    def trim(self, try_id: str, stage: int) -> None:
        self.own_worker.trim(try_id, stage)

    def check_warehouse_is_shared(self) -> None:
        """Threads see the same files."""

    def read(self, runs: Sequence[Run]) -> list[Batch]:
        return read_whole(runs, LOCAL_NODE, self.own_worker.fetch)

    def release(self, try_id: str) -> None:
        self.own_worker.release(try_id)

    def close(self) -> None:
        self._threads.shutdown()
        self.own_worker.close()
