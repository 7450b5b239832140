"""The stages of a load: a range shuffle by time chunk and keys, then the writing of segments."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from msq.plan.expr import SortKey
from msq.plan.flow import Flow, reader
from msq.plan.key_samples import Edge, Sample, summed
from msq.plan.nodes import Plan
from msq.plan.physical import (
    CHUNK,
    AssignChunks,
    Cut,
    Pipeline,
    RangeShuffle,
    RunInput,
    Work,
    WriteSegments,
)
from msq.plan.runs import RunFile, StageOutput
from msq.plan.sinks import SegmentSink
from msq.plan.stages import Stages
from segments.errors import Error
from segments.metadata import SegmentFile

# Bytes in memory. Writing a segment holds a few copies of one column at a time.
_MAX_SEGMENT_BYTES = 4 << 30
_MAX_SEGMENT_COLUMN_BYTES = 512 << 20
_MAX_SEGMENTS = 100_000
_MIN_TASK_ROWS = 1 << 12
_PASS_COST_SLICES = 200  # Sorting a run's rows once more costs as much as finding so many slices.


@dataclass(frozen=True)
class _Partitions:
    """Each is several whole chunks, or a part of one."""

    sample: Sample
    edges: list[Edge]
    segments: list[tuple[int, ...]]  # For each partition, how many each of its chunks becomes.


def write_segments(stages: Stages, flow: Flow, plan: Plan, sink: SegmentSink) -> list[SegmentFile]:
    keys = tuple(SortKey(key) for key in (CHUNK, *(sink.cluster_keys or sink.sort_keys)))
    smallest = max(sink.rows_per_segment, stages.sizing.load_task_rows(0))
    shuffle = RangeShuffle(keys, smallest, _MAX_SEGMENT_COLUMN_BYTES, stages.estimate(plan).rows)
    output = stages.run(flow.then(AssignChunks(sink), (*plan.fields, CHUNK)), shuffle, plan)
    if output.rows // sink.rows_per_segment > _MAX_SEGMENTS:
        message = f"The {output.rows:,} rows would make over {_MAX_SEGMENTS:,} segments."
        raise Error("TooManyPartitions", f"{message} Raise rowsPerSegment.")
    if not output.tasks:  # Under EXPLAIN.
        work = [Work(reader(RunInput.of(output)), WriteSegments(sink, ()))]
    elif not output.rows:
        return []
    else:
        # A task holds its segments' bytes until it ends, unless it has only one.
        fitting = max(stages.sizing.room * output.rows // max(output.bytes, 1), _MIN_TASK_ROWS)
        task_rows = min(stages.sizing.load_task_rows(output.rows), fitting)
        parts = _partitions(output, keys, sink.rows_per_segment, task_rows)
        if regrouped := _regrouped(output, parts):
            output = stages.run(regrouped, replace(shuffle, expected_rows=output.rows), plan)
            parts = _partitions(output, keys, sink.rows_per_segment, task_rows)
        shares = parts.sample.between(RunInput.of(output), parts.edges)
        work = [
            Work(reader(share), WriteSegments(sink, segments))
            for share, segments in zip(shares, parts.segments, strict=True)
        ]
    return [file for task in stages.run_work(work, (), plan).tasks for file in task.result]


def _partitions(
    output: StageOutput, keys: tuple[SortKey, ...], rows_per_segment: int, task_rows: int
) -> _Partitions:
    """Every task gets whole segments, so the writer can make them exactly equal."""
    column_bytes = Counter[str]()
    for task in output.tasks:
        column_bytes.update(task.column_bytes)
    widest = max(column_bytes.values(), default=0)
    segments_for_bytes = max(output.bytes / _MAX_SEGMENT_BYTES, widest / _MAX_SEGMENT_COLUMN_BYTES)
    chunks, chunk_rows = summed([each for task in output.tasks for each in task.chunk_rows])
    sample = Sample(output.tasks, keys)
    ranks = [*sample.sorted_column(CHUNK.name).searchsorted(chunks).tolist(), sample.end.rank]
    edges: list[Edge] = []
    counts: list[list[int]] = []
    room = 0
    for at, (chunk, rows) in enumerate(zip(chunks.tolist(), chunk_rows.tolist(), strict=True)):
        by_bytes = math.ceil(segments_for_bytes * rows / output.rows)
        segments = min(max(int(rows / rows_per_segment + 0.5), by_bytes, 1), rows)
        parts = min(segments, max(round(rows / task_rows), by_bytes))
        if parts <= 1 and rows <= 2 * room:  # It leaves the task nearer to its size.
            counts[-1].append(segments)
            room -= rows
            continue
        ends = [segments * part // parts for part in range(1, parts)]
        within = range(*ranks[at : at + 2])
        inner = sample.edges([end / segments for end in ends], within) if ends else []
        edges += [Edge(Cut((chunk,)), ranks[at]), *inner]
        counts += np.diff([0, *ends[: len(inner)], segments])[:, None].tolist()
        room = task_rows - rows if parts <= 1 else 0
    return _Partitions(sample, [sample.start, *edges[1:], sample.end], list(map(tuple, counts)))


def _regrouped(output: StageOutput, parts: _Partitions) -> Flow | None:
    """If every partition took a sliver of every run, the work would grow with the rows' square.

    So each node first sorts its own runs into ones that span only a band of partitions.
    """
    slices = parts.sample.slices(parts.edges) / len(output.runs)
    if slices < _PASS_COST_SLICES or len(output.runs) < math.sqrt(slices):
        return None
    nodes = [run.data.node if isinstance(run.data, RunFile) else "" for run in output.runs]
    homes, home_of_run = np.unique(nodes, return_inverse=True)
    band = max(math.isqrt(int(slices)), 2 * len(homes))  # Or a node's task would have few rows.
    if band + slices / band + _PASS_COST_SLICES > slices:
        return None
    lines: list[Pipeline] = []
    for rows in parts.sample.between(
        RunInput.of(output), [*parts.edges[:-1:band], parts.edges[-1]]
    ):
        assert rows.numbers is not None
        owners = home_of_run[rows.numbers]
        by_home = (rows.numbers[owners == at] for at in np.unique(owners))
        lines += (reader(replace(rows, numbers=numbers)) for numbers in by_home)
    return Flow(tuple(lines), output.fields)
