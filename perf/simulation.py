"""The real controller loads 10 TB on a simulated cluster of 1,000 workers.

Binding, planning, scheduling, the merging of samples, the pickling of every task and reply, and
the commit are the real code. Workers are a model: they make up replies of the real shape, at the
times that the rates below give. The simulated clock also runs while the controller computes.
"""

import gc
import heapq
import itertools
import resource
import time
import uuid
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import harness
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import msq
from msq.cluster import remote
from msq.cluster.actors import YOUNG_OBJECTS
from msq.cluster.controller import Controller, Request
from msq.cluster.dispatcher import Dispatcher
from msq.cluster.execution import Workforce
from msq.cluster.pool import Capacity
from msq.cluster.scheduler import Roster, WorkerId
from msq.cluster.wire import Packer, unpacked
from msq.environment import Environment
from msq.plan.key_samples import key_names, sampled_positions
from msq.plan.physical import RangeShuffle, RunInput
from msq.plan.runs import Run, RunFile, TaskOutput
from msq.settings import Settings
from msq.sql.script import split_script
from segments.batch import Batch
from segments.metadata import ColumnStats, SegmentFile
from segments.table.warehouse import Warehouse

CORES_PER_NODE, BUDGET = 8, 2 << 30
COLUMNS, ROW_BYTES, STORED_ROW_BYTES = 16, 128, 30
DAYS, DAY, KEYS = 365, 86_400_000_000, 10**9
S3_BYTES_PER_SECOND = 100e6  # For each worker. The input is read at its full size.
SORT_SECONDS_PER_ROW = WRITE_SECONDS_PER_ROW = 0.2e-6  # As in the clustered load.
SLICE_SECONDS = 0.003  # To find and decode a share of one run.
STRAGGLERS = 0.002  # The share of attempts that take ten times as long.


class SimulatedPool:
    """Every run holds rows of every day and key, which is the worst case for a range shuffle."""

    def __init__(self, workers):
        nodes = [uuid.uuid4().hex + "0" * 24 for _ in range(workers // CORES_PER_NODE)]
        self.roster = Roster(tuple(WorkerId(n, c) for c in range(CORES_PER_NODE) for n in nodes))
        self.capacity = Capacity(workers, BUDGET, shares_memory=False)
        self.own_seconds = self.skipped = 0.0  # The model's CPU time, and time spent waiting.
        self.calls = 0
        self._packer = Packer(put=len)
        self._events, self._numbers, self._random = [], itertools.count(), np.random.default_rng(1)
        self._spans = {}  # By stage: the part of the key space that each run lies in.
        self._files, self._names = {}, ()

    def clock(self):
        return time.process_time() - self.own_seconds + self.skipped

    @contextmanager
    def _unmetered(self):
        started = time.process_time()
        yield
        self.own_seconds += time.process_time() - started

    def start(self, worker, task):
        self._packer.pack(task)
        self.calls += 1
        outcome, now = Future(), self.clock()
        with self._unmetered():
            rows = task.work.pipeline.input
            if isinstance(rows, RunInput):
                low = 0 if rows.share.low is None else _place(rows.share.low.key)
                high = DAYS * KEYS if rows.share.high is None else _place(rows.share.high.key)
                spans = self._spans_of(rows)[rows.numbers]
                shared = np.minimum(spans[:, 1], high) - np.maximum(spans[:, 0], low)
                count = max(
                    int((spans[:, 2] * shared.clip(0) / (spans[:, 1] - spans[:, 0])).sum()), 1
                )
                seconds = len(spans) * SLICE_SECONDS
            else:
                low, high, count = 0, DAYS * KEYS, len(rows.numbers)
                seconds = count * ROW_BYTES / S3_BYTES_PER_SECOND
            if isinstance(task.work.sink, RangeShuffle):
                seconds += count * SORT_SECONDS_PER_ROW
            else:
                seconds += count * (WRITE_SECONDS_PER_ROW + STORED_ROW_BYTES / S3_BYTES_PER_SECOND)
            seconds *= self._random.uniform(0.9, 1.1) * (
                10 if self._random.random() < STRAGGLERS else 1
            )
            event = worker.node, task, low, high, count, seconds
            heapq.heappush(self._events, (now + seconds, next(self._numbers), outcome, event))
        return outcome

    def wait(self, longest):
        """Lets simulated time pass until the next reply, and delivers those that are due."""
        self.skipped += min(max(self._events[0][0] - self.clock(), 0), longest)
        while self._events and self._events[0][0] <= self.clock():
            _, _, outcome, event = heapq.heappop(self._events)
            with self._unmetered():
                reply = self._packer.pack(self._reply(*event)).data
            outcome.set_result(unpacked(reply))

    def _spans_of(self, rows):
        if rows.stage not in self._spans:
            self._spans[rows.stage] = np.array(
                [(*self._files[r.data.path], r.rows) for r in rows.runs], float
            )
        return self._spans[rows.stage]

    def _reply(self, node, task, low, high, count, seconds):
        output, sink = TaskOutput(count, seconds=seconds, node=node), task.work.sink
        if not isinstance(sink, RangeShuffle):
            output.result = list(_segments(sink, task.name, low, high, count))
            return output
        if steps := task.work.pipeline.steps:
            self._names = tuple(column.name for column, _ in steps[-1].sink.columns)
        names = self._names
        path = (
            f"/mnt/scratch/msq-tmp-{uuid.uuid4().hex}-{node[:16]}/{task.try_id}/{task.name}-0.runs"
        )
        self._files[path] = low, high
        for first in range(0, count, most := BUDGET // 8 // ROW_BYTES):
            rows = min(most, count - first)
            file = RunFile(
                node, path, first * STORED_ROW_BYTES, rows * STORED_ROW_BYTES, rows, names, 1 << 63
            )
            output.runs.append(Run(file, rows, rows * ROW_BYTES))
            output.samples.append(self._sample(sink, f"{task.name}:{first}", low, high, rows))
        output.samples = [Batch.concat(output.samples)]
        days = np.arange(low // KEYS, (high - 1) // KEYS + 1)
        widths = np.minimum((days + 1) * KEYS, high) - np.maximum(days * KEYS, low)
        output.chunk_rows = [
            np.array([days * DAY, np.ceil(widths / (high - low) * count).astype(int)])
        ]
        output.column_bytes.update(dict.fromkeys(names, count * ROW_BYTES // len(names)))
        return output

    def _sample(self, shuffle, seed, low, high, rows):
        facts = sampled_positions(rows, rows * ROW_BYTES, rows * 28, shuffle, seed)
        positions = next(iter(facts.values()))
        days, keys = np.divmod(low + ((positions + 0.5) / rows * (high - low)).astype(int), KEYS)
        text = pc.utf8_lpad(pa.array(keys).cast(pa.large_string()), 12, "0")
        columns = dict(zip(key_names(shuffle.keys), (pa.array(days * DAY), text), strict=True))
        return Batch(
            columns | {name: pa.array(values) for name, values in facts.items()}, len(days)
        )

    def want(self, workers, overdue): ...

    def stop(self, worker, task_key):
        self.calls += 1
        with self._unmetered():
            now = self.clock()
            self._events = sorted(
                (min(due, now + 0.1) if event[1].key == task_key else due, *rest, event)
                for due, *rest, event in self._events
            )

    def release(self, try_id):
        self.calls += self.capacity.workers

    def check_warehouse_is_shared(self): ...


def _place(key):
    return key[0] // DAY * KEYS + int(key[1] if key[1:] else 0)


def _segments(work, name, low, high, count):
    sink, day = work.sink, low // KEYS * DAY
    Path(sink.store.locate(sink.prefix)).parent.mkdir(parents=True, exist_ok=True)
    first, last = f"{low % KEYS:012}", f"{(high - 1) % KEYS:012}"
    stats = {
        stored.id: ColumnStats(
            stored.type, *((first, last) if stored.name == "k" else (day, day + 1)), 0
        )
        for _, stored in sink.columns
    }
    ids = tuple(stored.id for _, stored in sink.columns if stored.name == "k")
    for number in range(total := sum(work.segments)):
        path, rows = f"{sink.prefix}{name}_{number}.seg", count // total
        yield SegmentFile(
            path, rows * STORED_ROW_BYTES, rows, day, day + DAY, stats, ids, (first,), (last,)
        )


class SimulatedDispatcher(Dispatcher):
    def _wait(self, round, longest):
        self._pool.wait(longest)


def ray_call_seconds():
    """The CPU time that a real Ray call costs its caller, without the pickling."""
    with harness.scratch() as folder, msq.connect(folder, ray="local") as db:
        import ray

        db.sql("SELECT 1")

        echo = remote.actor_class(type("Echo", (remote.Answering,), {"_handle": bytes})).remote()
        callee = remote.Callee(echo, "another node")
        for _ in range(2):
            started, outcomes = time.process_time(), [Future() for _ in range(2000)]
            for outcome in outcomes:
                callee.call(Packer().pack(bytes(5000)), outcome)
            sum(len(outcome.result()) for outcome in outcomes)
        ray.kill(echo)
        return (time.process_time() - started) / len(outcomes)


def load(pool, folder, rows):
    numbers = ", ".join(f"n + {at} AS c{at}" for at in range(COLUMNS - 2))
    [text] = split_script(f"""
        REPLACE INTO t OVERWRITE ALL
        SELECT MILLIS_TO_TIMESTAMP(n) AS __time, CAST(n AS VARCHAR) AS k, {numbers}
        FROM TABLE(GENERATE_SERIES(1, {rows})) AS s(n) PARTITIONED BY DAY CLUSTERED BY k""")
    gc.set_threshold(YOUNG_OBJECTS)
    controller = Controller(Warehouse(str(folder)), pool)
    controller._workforce = Workforce(pool, SimulatedDispatcher(pool, pool.clock))
    now = time.time_ns() // 1000
    return controller.execute(Request("id", text, Settings(), (), Environment("."), now)).report


if __name__ == "__main__":
    options = harness.options(__doc__, workers=1000, terabytes=10.0)
    call_seconds = ray_call_seconds()
    with harness.scratch() as folder:
        load(SimulatedPool(8), folder / "warm", 10**8)
        pool = SimulatedPool(options.workers)
        began = pool.clock()
        report = load(pool, folder / "timed", int(options.terabytes * 1e12 / ROW_BYTES))
        working = pool.clock() - began - pool.skipped + pool.calls * call_seconds
        total = pool.clock() - began
    harness.show("Simulated", "", header=True)
    harness.show("Workers, and terabytes loaded", f"{options.workers:,}; {options.terabytes:g}")
    harness.show("Tasks of each stage", ", ".join(f"{stage.tasks:,}" for stage in report.stages))
    harness.show("Backup attempts", sum(stage.reruns for stage in report.stages))
    harness.show("Segments", f"{report.segments_written:,}")
    harness.show("The statement's time", f"{total:.0f} s")
    harness.show("The controller's CPU time", f"{working:.1f} s, {working / total:.1%}")
    harness.show("Of that, Ray's calls", f"{pool.calls * call_seconds:.1f} s")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    harness.show("The controller's peak memory, with the model's", f"{peak / 1e6:.2f} GB")
