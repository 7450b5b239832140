"""Chooses between a broadcast and a shuffle for each join, from the measured build side."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from msq.functions import can_fail
from msq.plan.estimates import KEY_FILTER_RATIO, Estimate
from msq.plan.expr import Call, Literal, columns_in
from msq.plan.flow import JOIN_TASK_ROWS, Flow, detached, reading, stand_in
from msq.plan.join_lookups import bounds_of, lookups_of
from msq.plan.nodes import Fields, Join, JoinKey, JoinKind, Plan
from msq.plan.partitions import bucket_bytes, even_spans, split_runs
from msq.plan.physical import (
    KEY_FILTER,
    BuildSide,
    Gather,
    HashJoin,
    HashShuffle,
    Pipeline,
    RunInput,
)
from msq.plan.rules import push_filter
from msq.plan.rules.joins import KEEPS_RIGHT
from msq.plan.runs import StageOutput
from msq.plan.stages import Stages
from segments.types import BIGINT, BOOLEAN, array_of

_DROPS_UNMATCHED_LEFT = (JoinKind.INNER, JoinKind.SEMI, JoinKind.RIGHT)
_SWAPPED = {
    JoinKind.INNER: JoinKind.INNER,
    JoinKind.LEFT: JoinKind.RIGHT,
    JoinKind.RIGHT: JoinKind.LEFT,
    JoinKind.FULL: JoinKind.FULL,
}
_WITHOUT_RIGHT_ROWS = {JoinKind.RIGHT: JoinKind.INNER, JoinKind.FULL: JoinKind.LEFT}
_TABLE_BYTES_PER_ROW = 40
_ALWAYS_BROADCAST_ROWS = 1 << 16


class JoinStager(Struct, frozen=True):
    stages: Stages
    flow_of: Callable[[Plan], Flow]  # Runs whatever stages an input needs.
    algorithm: str

    def flow(self, join: Join, fields: Fields) -> Flow:
        """The right side becomes the hash table. It runs first, unless the left is far smaller."""
        stages, left, right = self.stages, join.left, join.right
        left_keys = tuple(key.left for key in join.keys)
        right_keys = tuple(key.right for key in join.keys)
        left_size, right_size = stages.estimate(left), stages.estimate(right)
        probe: Flow | None = None

        if join.keys and join.kind not in KEEPS_RIGHT and self._filters(left_size, right_size):
            first = stages.run(self.flow_of(left), Gather(left_keys), left)
            probe, left_size = stages.spread(first), Estimate(first.rows, first.bytes)
            if self._filters(first, right_size):
                right = self._filtered(right, _mirrored(join.keys), first)
                right_size = stages.estimate(right)

        hashed = not self._broadcasts(join, right_size, left_size)
        by_right = HashShuffle(right_keys, expected_rows=right_size.rows)
        exchange = replace(by_right, summarised=right_keys) if hashed else Gather(right_keys)
        build = stages.run(self.flow_of(right), exchange, right)
        if probe is None:
            if join.kind in _DROPS_UNMATCHED_LEFT and self._filters(build, left_size):
                left = self._filtered(left, join.keys, build)
            probe = self.flow_of(left)

        if self._broadcasts(join, build, left_size):
            return self._broadcast(replace(join, left=left), probe, build, fields)
        if not hashed:
            build = stages.run(stages.spread(build), by_right, right)
        shuffled = stages.run(probe, HashShuffle(left_keys, expected_rows=left_size.rows), left)
        return Flow(tuple(self._partitions(detached(join), shuffled, build, fields)), fields)

    def _fits(self, size: Estimate | StageOutput) -> bool:
        return _table_bytes(size) <= self.stages.sizing.room

    def _filters(self, side: Estimate | StageOutput, other: Estimate) -> bool:
        return self._fits(side) and side.rows * KEY_FILTER_RATIO < other.rows

    def _broadcasts(self, join: Join, build: Estimate | StageOutput, probe: Estimate) -> bool:
        if not join.keys:
            return True
        if self.algorithm == "sortMerge" or not self._fits(build):
            return False
        if join.kind in KEEPS_RIGHT:  # Only a task that sees every probe row can tell.
            return self.stages.sizing.scan_tasks(probe.rows) == 1
        # Every worker builds the whole table, where a shuffle moves both sides once.
        cheaper = build.rows * (self.stages.sizing.workers - 1) <= probe.rows + build.rows
        return self.algorithm == "broadcast" or build.rows <= _ALWAYS_BROADCAST_ROWS or cheaper

    def _filtered(self, plan: Plan, keys: Sequence[JoinKey], other: StageOutput) -> Plan:
        """The plan, which is the keys' left side, without rows that have a key which `other` lacks.

        Each key is tested alone: that is cheap, and can sink to whichever scan the key comes from.
        """
        for at, key in enumerate(keys):
            if not key.nulls_equal and not can_fail(key.left):
                name = self.stages.key_filter(other, at, key.right)
                test = Call(KEY_FILTER, (Literal(name, array_of(BIGINT)), key.left), BOOLEAN)
                plan = push_filter(plan, test)
        return plan

    def _broadcast(self, join: Join, probe: Flow, build: StageOutput, fields: Fields) -> Flow:
        stages = self.stages
        if join.kind in KEEPS_RIGHT:
            probe = stages.single(probe, join.left)
        size = min(_table_bytes(build), stages.sizing.room)
        if probe.table_bytes + size > 2 * stages.sizing.room:  # A stage holds all of its tables.
            output = stages.run(probe, Gather(), join.left)
            probe = reading(output) if join.kind in KEEPS_RIGHT else stages.spread(output)
        shared = build.number if self._fits(build) else None
        side = _build_side(join, RunInput.of(build), shared)
        step = HashJoin(detached(join), side, fields, f"broadcast of stage {build.number}")
        return replace(probe.then(step, fields), table_bytes=probe.table_bytes + size)

    def _partitions(
        self, join: Join, left: StageOutput, right: StageOutput, fields: Fields
    ) -> Iterator[Pipeline]:
        left_bytes, right_bytes = bucket_bytes(left), bucket_bytes(right)
        both = Estimate(left.rows + right.rows, _table_bytes(right))
        sizing = self.stages.sizing
        count = sizing.partitions(both, JOIN_TASK_ROWS)
        fair_share = max((left_bytes.sum() + right_bytes.sum()) / count, 1)
        for buckets in even_spans(left_bytes + right_bytes, count):
            node, probe, build = join, left, right
            probe_bytes = left_bytes[buckets.start : buckets.stop].sum()
            build_bytes = right_bytes[buckets.start : buckets.stop].sum()
            if join.kind in _SWAPPED and build_bytes > 2 * probe_bytes:
                keys = _mirrored(join.keys)
                node = Join(_SWAPPED[join.kind], join.right, join.left, join.condition, keys)
                probe, build, probe_bytes, build_bytes = right, left, build_bytes, probe_bytes
            portion = build_bytes / max(build.bytes, 1)
            table = Estimate(int(portion * build.rows), int(portion * _table_bytes(build)))
            parts = min(sizing.parts(table), len(buckets)) if table.bytes > 2 * sizing.room else 1
            side = _build_side(node, RunInput.of(build, buckets), parts=parts)
            step = HashJoin(node, side, fields, f"shuffle with stage {build.number}")
            # A hot key's probe rows are shared out, and each share meets all of its build rows.
            hot = len(buckets) == 1
            shares = split_runs(probe.runs, math.ceil(probe_bytes / fair_share) if hot else 1)
            weight = float(probe_bytes / len(shares) + build_bytes)
            label, rows = f"read stage {probe.number}", RunInput.of(probe, buckets)
            if len(shares) > 1 and node.kind in KEEPS_RIGHT:
                yield Pipeline(label, *_unmatched_build_rows(rows, step), weight)
                step = replace(step, join=replace(node, kind=_WITHOUT_RIGHT_ROWS[node.kind]))
            for runs in shares:
                yield Pipeline(label, replace(rows, runs=runs), (step,), weight)


def _unmatched_build_rows(probe: RunInput, step: HashJoin) -> tuple[RunInput, tuple[HashJoin]]:
    """Only a task that sees every probe row can tell, but it needs just the columns it tests."""
    join = step.join
    tested = columns_in(join.condition, *(key.left for key in join.keys))
    fields = tuple(field for field in probe.fields if field.name in tested)
    narrow = replace(join, kind=JoinKind.RIGHT, left=stand_in(fields))
    label = f"{step.label}, unmatched rows only"
    only = replace(step, join=narrow, label=label, gives_pairs=False)
    return replace(probe, fields=fields), (only,)


def _table_bytes(size: Estimate | StageOutput) -> int:
    return size.bytes + _TABLE_BYTES_PER_ROW * size.rows


def _mirrored(keys: Sequence[JoinKey]) -> tuple[JoinKey, ...]:
    return tuple(JoinKey(key.right, key.left, key.nulls_equal) for key in keys)


def _build_side(join: Join, rows: RunInput, id: int | None = None, parts: int = 1) -> BuildSide:
    return BuildSide(rows, lookups_of(join), tuple(bounds_of(join)), id, parts)
