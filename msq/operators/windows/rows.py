"""Finds the partitions, peers and frames of a block's rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from msq.functions.operands import MAX_BIGINT, MIN_BIGINT
from msq.functions.windows import Ranges, bounded
from msq.operators.windows.blocks import Blocks
from msq.operators.windows.columns import (
    HAS_RANGE_KEY,
    PARTITION,
    PEERS,
    RANGE_KEY,
    STRETCH,
    Inputs,
)
from msq.plan.expr import Expr, Frame, SortKey
from segments import columns as cols
from segments.kernel import Vector
from segments.keys import flip_negatives, float_order
from segments.lazy import lazy
from segments.types import DOUBLE, FLOAT


class BlockRows:
    """What the calls of one Window node share."""

    def __init__(self, blocks: Blocks, at: int, order: tuple[SortKey, ...]) -> None:
        self.blocks = blocks
        self._at = at
        self.positions = np.arange(blocks.edges[at], blocks.edges[at + 1])
        self._order = order
        self._frames: dict[Frame, Ranges] = {}

    def numbers(self, name: str) -> Vector:
        return cols.numbers(self.blocks.column(self._at, name))

    @lazy
    def partition(self) -> Ranges:
        return self._equal_in(PARTITION)

    @lazy
    def peers(self) -> Ranges:
        return self._equal_in(PEERS)

    @lazy
    def _stretch(self) -> Ranges:
        return self._equal_in(STRETCH)

    def _equal_in(self, name: str) -> Ranges:
        own = self.numbers(name)
        return Ranges(self.blocks.search(name, own, "left"), self.blocks.search(name, own, "right"))

    def frame(self, frame: Frame) -> Ranges:
        if frame not in self._frames:
            starts = self._edge(frame.unit, frame.start, "left")
            self._frames[frame] = Ranges(
                starts, np.maximum(starts, self._edge(frame.unit, frame.end, "right"))
            )
        return self._frames[frame]

    def _edge(self, unit: str, offset: float | None, side: Literal["left", "right"]) -> Vector:
        if offset is None or (unit == "RANGE" and not offset):
            ranges = self.partition if offset is None else self.peers
            return ranges.starts if side == "left" else ranges.stops
        if unit == "RANGE":
            return self._range_edge(offset, side)
        edge: Vector = self.positions + (bounded(int(offset)) + (side == "right"))
        np.maximum(edge, self.partition.starts, out=edge)
        np.minimum(edge, self.partition.stops, out=edge)
        return edge

    def _range_edge(self, offset: float, side: Literal["left", "right"]) -> Vector:
        """The frame of a row whose key is NULL holds its peers, whatever the offset."""
        keys, known = self.numbers(RANGE_KEY), self.numbers(HAS_RANGE_KEY)
        beyond = np.zeros(len(keys), bool)
        if self._order[0].expr.type in (FLOAT, DOUBLE):
            flip = -int(self._order[0].descending)
            with np.errstate(all="ignore"):
                values = flip_negatives(keys ^ flip).view(np.float64)
                targets = float_order(values + (-float(offset) if flip else float(offset))) ^ flip
        else:
            step = math.ceil(offset) if side == "left" else math.floor(offset)
            beyond = known & (keys > MAX_BIGINT - step if step > 0 else keys < MIN_BIGINT - step)
            targets = (keys.view(np.uint64) + np.uint64(step % 2**64)).view(np.int64)
            targets[beyond] = MAX_BIGINT if step > 0 else MIN_BIGINT
        edge = self.blocks.search(RANGE_KEY, np.where(known, targets, keys), side, self._stretch)
        return np.where(beyond, self._stretch.stops if offset > 0 else self._stretch.starts, edge)


@dataclass(frozen=True)
class CallRows:
    """A block's rows as one call sees them. See `msq.functions.windows.Rows`."""

    shared: BlockRows
    inputs: Inputs

    @property
    def positions(self) -> Vector:
        return self.shared.positions

    @property
    def partition(self) -> Ranges:
        return self.shared.partition

    @property
    def peers(self) -> Ranges:
        return self.shared.peers

    @property
    def frame(self) -> Ranges:
        return self.shared.frame(self.inputs.window.frame)

    def earlier_peer_groups(self) -> Vector:
        first = self.shared.blocks.take(PEERS, self.partition.starts)
        groups: Vector = self.shared.numbers(PEERS) - cols.numbers(first)
        return groups

    def nth(self, within: Ranges, n: int) -> Vector:
        found = within.starts + (n - 1) if n > 0 else within.stops + n
        if (running := self.inputs.known) is not None:
            found = self._nth_known(running, within.starts if n > 0 else within.stops, n)
        return np.where((found >= within.starts) & (found < within.stops), found, -1)

    def _nth_known(self, running: str, edges: Vector, n: int) -> Vector:
        """The nth row with a value after each edge, or before it, by the running count of those."""
        blocks, value = self.shared.blocks, self.inputs.names[self.inputs.window.call.args[0]]
        earlier = blocks.column(0, running)[0].as_py() - blocks.column(0, value)[0].is_valid
        wanted = cols.numbers(blocks.take(running, edges - 1).fill_null(earlier)) + n + (n < 0)
        return np.where(wanted > earlier, blocks.search(running, wanted, "left"), -1)

    def values_at(self, value: Expr, positions: Vector) -> pa.Array:
        return self.shared.blocks.take(self.inputs.names[value], positions)
