"""Runs tasks. Ray makes an actor of it; in process, threads share one."""

from __future__ import annotations

import ctypes
import platform
import shutil
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ingest.bad_rows import BadRows
from msq.cluster.faults import allow_deep_plans, explained
from msq.cluster.scratch import ScratchFolder
from msq.operators.context import Shared, TaskContext
from msq.operators.pipeline import run_work
from msq.operators.shuffle_read import share_of
from msq.plan.physical import FilterId, HashJoin, KeyFilter, Share, Work
from msq.plan.runs import Run, TaskOutput
from segments.batch import Batch

# M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD.
_MALLOC_OPTIONS = {-1: 128 << 20, -2: 32 << 20, -3: 32 << 20}


@dataclass(frozen=True, slots=True)
class Task:
    statement_id: str
    stage: int
    name: str  # stage_task_attempt
    work: Work
    key_filters: dict[FilterId, KeyFilter]
    budget: int
    inline_bytes: int
    max_bad_rows: int


def _keep_freed_memory() -> None:
    """glibc hands large blocks back at once, and each batch would fault its pages in anew."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


class Worker:
    def __init__(self, node: str, pool_id: str) -> None:
        allow_deep_plans()
        _keep_freed_memory()
        self._node = node
        # A node's workers share it, so it stays held while one of them restarts.
        self._scratch = ScratchFolder(tempfile.gettempdir(), f"{pool_id}-{node[:16]}")
        self._lock = threading.Lock()
        self._stopped: set[str] = set()
        self._shared: dict[str, tuple[int, Shared]] = {}

    def run(self, task: Task) -> TaskOutput:
        started = time.perf_counter()
        shared = Shared()
        steps = task.work.pipeline.steps
        if shares := bool(task.key_filters) or any(isinstance(step, HashJoin) for step in steps):
            shared = self._shared_by(task)
        context = TaskContext(
            task.name,
            task.budget,
            task.inline_bytes,
            self._node,
            self._scratch.path / task.statement_id,
            self.fetch,
            lambda: task.statement_id in self._stopped,
            BadRows(task.max_bad_rows),
            task.key_filters,
            shared,
        )
        with explained():
            run_work(task.work, context)
        output = context.output
        output.rejects, output.warnings = context.bad_rows.to_batch(), context.bad_rows.warnings
        output.node, output.seconds = self._node, time.perf_counter() - started
        output.leaves_state |= shares
        return output

    def read(self, runs: Sequence[tuple[int, Run]], share: Share) -> list[Batch]:
        """Serve a share of this node's runs to another node."""
        with explained():
            return [share_of(run, number, share).materialized() for number, run in runs]

    def fetch(self, node: str, runs: Sequence[tuple[int, Run]], share: Share) -> list[Batch]:
        """Ask the node that holds the runs. A worker with no peers holds them all."""
        return self.read(runs, share)

    def stop(self, statement_id: str) -> None:
        self._stopped.add(statement_id)

    def release(self, statement_id: str) -> None:
        self._stopped.discard(statement_id)
        self._shared.pop(statement_id, None)
        shutil.rmtree(self._scratch.path / statement_id, ignore_errors=True)

    def close(self) -> None:
        self._scratch.remove()

    def _shared_by(self, task: Task) -> Shared:
        """What an earlier stage of the statement built is let go."""
        with self._lock:
            stage, shared = self._shared.get(task.statement_id, (None, Shared()))
            shared = shared if stage == task.stage else Shared()
            self._shared[task.statement_id] = task.stage, shared
            return shared
