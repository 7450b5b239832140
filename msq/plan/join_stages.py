"""Chooses between a broadcast and a shuffle for each join, from the measured build side."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from msq.functions import can_fail
from msq.plan.estimates import Estimate, estimate
from msq.plan.expr import Call, Literal
from msq.plan.flow import Flow, detached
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
from msq.plan.runs import StageOutput
from segments.types import BIGINT, BOOLEAN, array_of

if TYPE_CHECKING:
    from msq.plan.stager import Stager

_DROPS_UNMATCHED_LEFT = (JoinKind.INNER, JoinKind.SEMI, JoinKind.RIGHT)
_KEEPS_UNMATCHED_RIGHT = (JoinKind.RIGHT, JoinKind.FULL)
_TABLE_BYTES_PER_ROW = 40
_ALWAYS_BROADCAST_ROWS = 1 << 16
_KEY_FILTER_RATIO = 4  # A side must be this much smaller for its keys to be worth filtering by.


def join_flow(stager: Stager, join: Join, fields: Fields) -> Flow:
    """The right side runs first and becomes the hash table, unless the left one is far smaller."""
    left, right = join.left, join.right
    left_keys, right_keys = (
        tuple(getattr(k, side) for k in join.keys) for side in ("left", "right")
    )
    left_size, right_size = estimate(left), estimate(right)
    probe: Flow | None = None

    filters_right = join.keys and join.kind not in _KEEPS_UNMATCHED_RIGHT
    if (
        filters_right
        and left_size.rows * _KEY_FILTER_RATIO < right_size.rows
        and _fits(stager, left_size)
    ):
        first = stager.run(stager.flow(left), Gather(left_keys), left)
        probe, left_size = stager.spread(first), Estimate(first.rows, first.bytes)
        if _fits(stager, first) and first.rows * _KEY_FILTER_RATIO < right_size.rows:
            right = _filtered(stager, right, _mirrored(join.keys), first)
            right_size = estimate(right)

    hashed = bool(join.keys) and not _broadcasts(stager, join, right_size, left_size)
    exchange = HashShuffle(right_keys, right_keys) if hashed else Gather(right_keys)
    build = stager.run(stager.flow(right), exchange, right)
    if probe is None:
        filters_left = join.keys and join.kind in _DROPS_UNMATCHED_LEFT and _fits(stager, build)
        if filters_left and build.rows * _KEY_FILTER_RATIO < left_size.rows:
            left = _filtered(stager, left, join.keys, build)
        probe = stager.flow(left)

    if not join.keys or _broadcasts(stager, join, build, left_size):
        if join.kind in _KEEPS_UNMATCHED_RIGHT:
            probe = stager.single(probe, left)
        shared = build.number if _fits(stager, build) else None
        side = _build_side(join, RunInput(build.runs, build.fields), shared)
        label = f"broadcast of stage {build.number}"
        return probe.then(HashJoin(detached(join), side, fields, label), fields)
    if not hashed:
        build = stager.run(stager.spread(build), HashShuffle(right_keys), right)
    shuffled = stager.run(probe, HashShuffle(left_keys), left)
    return Flow(tuple(_partitions(stager, detached(join), shuffled, build, fields)), fields)


def _fits(stager: Stager, size: Estimate | StageOutput) -> bool:
    return size.bytes + _TABLE_BYTES_PER_ROW * size.rows <= stager.sizing.room


def _broadcasts(stager: Stager, join: Join, build: Estimate | StageOutput, probe: Estimate) -> bool:
    algorithm = stager.session.settings.sql_join_algorithm
    if algorithm == "sortMerge" or not _fits(stager, build):
        return False
    if join.kind in _KEEPS_UNMATCHED_RIGHT:  # Only a task that sees every probe row can tell.
        return stager.sizing.scan_tasks(probe.rows) == 1
    # Every worker builds the whole table, where a shuffle moves both sides once.
    copies = build.rows * (stager.sizing.workers - 1)
    cheaper = copies <= probe.rows + build.rows
    return algorithm == "broadcast" or build.rows <= _ALWAYS_BROADCAST_ROWS or cheaper


def _filtered(stager: Stager, plan: Plan, keys: Sequence[JoinKey], other: StageOutput) -> Plan:
    """The plan, which is the keys' left side, without rows that have a key which `other` lacks.

    Each key is tested alone: that is cheap, and can sink to whichever scan the key comes from.
    """
    for at, key in enumerate(keys):
        if not key.nulls_equal and not can_fail(key.left):
            name = stager.key_filter(other, at, key.right)
            test = Call(KEY_FILTER, (Literal(name, array_of(BIGINT)), key.left), BOOLEAN)
            plan = push_filter(plan, test)
    return plan


def _mirrored(keys: Sequence[JoinKey]) -> tuple[JoinKey, ...]:
    return tuple(JoinKey(key.right, key.left, key.nulls_equal) for key in keys)


def _build_side(join: Join, rows: RunInput, id: int | None = None) -> BuildSide:
    return BuildSide(rows, lookups_of(join), tuple(bounds_of(join)), id)


def _partitions(
    stager: Stager, join: Join, left: StageOutput, right: StageOutput, fields: Fields
) -> Iterator[Pipeline]:
    left_bytes, right_bytes = bucket_bytes(left), bucket_bytes(right)
    both = Estimate(left.rows + right.rows, right.bytes + _TABLE_BYTES_PER_ROW * right.rows)
    count = stager.sizing.partitions(both)
    fair_share = max((left_bytes.sum() + right_bytes.sum()) / count, 1)
    for buckets in even_spans(left_bytes + right_bytes, count):
        sides = [(left, left_bytes[buckets.start : buckets.stop].sum())]
        sides.append((right, right_bytes[buckets.start : buckets.stop].sum()))
        node = join
        if join.kind == JoinKind.INNER and sides[1][1] > 2 * sides[0][1]:
            node = replace(join, left=join.right, right=join.left, keys=_mirrored(join.keys))
            sides.reverse()
        (probe, probe_bytes), (build, _) = sides
        side = _build_side(node, RunInput(build.runs, build.fields, buckets))
        step = HashJoin(node, side, fields, f"shuffle with stage {build.number}")
        # A hot key's probe rows are shared out, and each share meets all of its build rows.
        hot = join.kind not in _KEEPS_UNMATCHED_RIGHT and len(buckets) == 1
        for runs in split_runs(probe.runs, math.ceil(probe_bytes / fair_share) if hot else 1):
            rows = RunInput(runs, probe.fields, buckets)
            yield Pipeline(f"read stage {probe.number}", rows, (step,))
