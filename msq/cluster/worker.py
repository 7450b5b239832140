"""Runs tasks. Ray makes an actor of it; in process, threads share one."""

from __future__ import annotations

import ctypes
import gc
import platform
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct

from ingest.bad_rows import BadRows
from ingest.errors import NeedsWiderTypes
from msq.cluster.faults import allow_deep_plans, explained
from msq.cluster.recent import RecentNames
from msq.cluster.scratch import ScratchFolder
from msq.operators.context import Shared, TaskContext
from msq.operators.pipeline import run_work
from msq.operators.shuffle_read import packed_share
from msq.plan.physical import FilterId, HashJoin, KeyFilter, Share, Work
from msq.plan.runs import Numbered, Place, TaskOutput
from segments.kernel import Vector
from segments.segment.kept import SHELF
from segments.waiting import stopped_when

# M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD.
_MALLOC_OPTIONS = {-1: 512 << 20, -2: 32 << 20, -3: 32 << 20}
_OBJECTS_PER_COLLECTION = 50_000


class Task(Struct, frozen=True):
    try_id: str
    stage: int
    name: str  # stage_task_attempt
    work: Work
    key_filters: dict[FilterId, KeyFilter]
    budget: int
    inline_bytes: int
    max_bad_rows: int
    moved: Mapping[str, Place]  # Where the scratch files that were lost have been made again.

    @property
    def key(self) -> str:
        return f"{self.try_id}/{self.name}"


def _keep_freed_memory() -> None:
    """glibc hands large blocks back at once, and each batch would fault its pages in anew."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


def _collect_seldom() -> None:
    """Thousands of short-lived objects would set off full collections, of all that numba holds."""
    if 0 < gc.get_threshold()[0] < _OBJECTS_PER_COLLECTION:
        gc.set_threshold(_OBJECTS_PER_COLLECTION)


class Worker:
    def __init__(self, node: str, pool_id: str) -> None:
        allow_deep_plans()
        _keep_freed_memory()
        _collect_seldom()
        self._node = node
        # A node's workers share it, so it stays held while one of them restarts.
        self._scratch = ScratchFolder(tempfile.gettempdir(), f"{pool_id}-{node[-16:]}")
        self._lock = threading.Lock()
        self._stopped = RecentNames()  # Tasks and tries. The word may come before the task does.
        self._shared: dict[str, tuple[int, Shared]] = {}

    def run(self, task: Task) -> TaskOutput:
        started, key = time.perf_counter(), task.key
        steps = task.work.pipeline.steps
        shares = bool(task.key_filters) or any(isinstance(step, HashJoin) for step in steps)
        context = TaskContext(
            task.name,
            task.budget,
            task.inline_bytes,
            self._node,
            f"{self._scratch.path}/{task.try_id}",
            self.fetch,
            task.moved,
            lambda: key in self._stopped or task.try_id in self._stopped,
            BadRows(task.max_bad_rows),
            task.key_filters,
            self._shared_by(task) if shares else Shared(),
        )
        output = context.output
        try:
            with explained(), stopped_when(context.is_stopped):
                context.check_canceled()
                with self._lock:
                    self._scratch.restore()
                run_work(task.work, context)
        except NeedsWiderTypes as need:
            output.need = need.with_traceback(None)
        finally:
            if task.try_id in self._stopped:
                self.release(task.try_id)
        output.rejects, output.warnings = context.bad_rows.to_batch(), context.bad_rows.warnings
        output.node, output.seconds = self._node, time.perf_counter() - started
        output.leaves_state |= shares
        return output

    def serve(self, runs: Numbered, share: Share) -> list[Vector]:
        """A share of this node's runs, for another node."""
        with explained():
            return [packed_share(run, number, share) for number, run in runs]

    def fetch(self, node: str, runs: Numbered, share: Share) -> Callable[[], list[Vector]]:
        """Ask the node that holds the runs. A worker with no peers holds them all."""
        return partial(self.serve, runs, share)

    def stop(self, task_key: str) -> None:
        self._stopped.add(task_key)

    def trim(self, try_id: str, stage: int) -> None:
        self._shared.pop(try_id, None)
        for file in (self._scratch.path / try_id).glob("*"):
            if not file.name.startswith(f"{stage}_"):
                file.unlink(missing_ok=True)

    def release(self, try_id: str) -> None:
        self._stopped.add(try_id)
        self._shared.pop(try_id, None)
        shutil.rmtree(self._scratch.path / try_id, ignore_errors=True)

    def close(self) -> None:
        SHELF.clear()
        self._scratch.remove()

    def _shared_by(self, task: Task) -> Shared:
        """What an earlier stage of the statement built is let go."""
        with self._lock:
            stage, shared = self._shared.get(task.try_id, (None, Shared()))
            shared = shared if stage == task.stage else Shared()
            self._shared[task.try_id] = task.stage, shared
            return shared
