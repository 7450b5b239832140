"""What the controller needs of its workers, and the pool of threads that serves in process."""

from __future__ import annotations

import os
import uuid
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from msq.cluster.worker import Task, Worker
from msq.operators.shuffle_read import read_shares
from msq.plan.runs import Run, TaskOutput
from segments.batch import Batch

LOCAL_NODE = "local"
_CGROUP_MEMORY = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True, slots=True)
class Capacity:
    workers: int
    budget: int  # Bytes for each worker, unless `memoryLimit` says otherwise.
    shares_memory: bool  # Whether a task's reply reaches the next task without being copied.


class Pool(Protocol):
    @property
    def capacity(self) -> Capacity: ...

    def start(self, worker: int, task: Task) -> Future[TaskOutput]: ...

    def read(self, runs: Sequence[Run]) -> list[Batch]: ...

    def stop(self, statement_id: str) -> None:
        """Have the statement's running tasks end at their next batch."""

    def release(self, statement_id: str) -> None:
        """Free the statement's memory and scratch files."""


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
        self.worker = Worker(LOCAL_NODE, uuid.uuid4().hex)
        self._threads = ThreadPoolExecutor(cores, "msq-worker")

    def start(self, worker: int, task: Task) -> Future[TaskOutput]:
        return self._threads.submit(self.worker.run, task)

    def read(self, runs: Sequence[Run]) -> list[Batch]:
        return list(read_shares(runs, None, LOCAL_NODE, self.worker.fetch))

    def stop(self, statement_id: str) -> None:
        self.worker.stop(statement_id)

    def release(self, statement_id: str) -> None:
        self.worker.release(statement_id)

    def close(self) -> None:
        self._threads.shutdown()
        self.worker.close()
