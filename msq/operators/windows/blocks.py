"""Sorted rows with access by position, kept in blocks that go to disk past a budget."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
import pyarrow as pa

from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.reduction import Columns, Reduction, stacked
from msq.functions.windows import Ranges
from msq.operators.context import TaskContext
from msq.operators.run_files import open_run, write_run
from msq.plan.runs import RunFile
from segments import columns as cols
from segments.batch import Batch
from segments.kernel import Vector, kernel, read_only

_NO_BOUNDS = np.empty(0, np.int64), np.empty(0, np.int64)


class Blocks:
    """Whole window partitions: any number in one block, or one in any number of blocks.

    The `ascending` columns are BIGINTs that never decrease within a partition.
    """

    def __init__(self, ascending: Sequence[str], task: TaskContext) -> None:
        self.edges = np.zeros(1, np.int64)
        self._last_values: dict[str, list[int]] = {name: [] for name in ascending}
        self._task = task
        self._room = task.budget // 2
        self._file: BinaryIO | None = None
        self._blocks: list[Batch | RunFile] = []
        self._decoded = lru_cache(maxsize=8)(_decode)
        self._totals: dict[tuple[Reduction, Sequence[str], str | None], Columns] = {}

    def __len__(self) -> int:
        return len(self._blocks)

    def column(self, at: int, name: str) -> pa.Array:
        block = self._blocks[at]
        return block[name] if isinstance(block, Batch) else self._decoded(block, name)

    def append(self, block: Batch) -> None:
        if not block.rows:
            return
        for name, values in self._last_values.items():
            values.append(cols.numbers(block[name])[-1])
        self.edges = np.append(self.edges, self.edges[-1] + block.rows)
        self._room -= block.nbytes
        self._blocks.append(self._spilled(block) if self._blocks and self._room < 0 else block)

    def _spilled(self, block: Batch) -> RunFile:
        # It stays open: if it were deleted and made again, other rows would lie at the old places.
        self._file = self._file or open(self._task.new_file(), "xb")  # noqa: SIM115
        run = write_run(block, self._file, self._task.node)
        self._file.flush()
        self._task.output.spilled_bytes += block.nbytes
        return run

    def close(self) -> None:
        if self._file is not None:
            Path(self._file.name).unlink(missing_ok=True)
            self._file.close()

    def search(
        self,
        name: str,
        targets: Vector,
        side: Literal["left", "right"],
        within: Ranges | None = None,
    ) -> Vector:
        """As NumPy's searchsorted on an ascending column, for answers that never decrease."""
        found = np.empty(len(targets), np.int64)
        for at, rows in self._holders(self._last_values[name], targets, side):
            lows, highs = (within.starts[rows], within.stops[rows]) if within else _NO_BOUNDS
            keys, wanted = cols.numbers(self.column(at, name)), read_only(targets[rows])
            _search(keys, self.edges[at], wanted, side == "right", lows, highs, found[rows])
        return found

    def take(self, name: str, positions: Vector) -> pa.Array:
        """NULL for -1. The other positions never decrease."""
        known = positions >= 0
        if len(self) == 1:
            take = cols.take if known.all() else cols.take_or_null
            return take(self.column(0, name), positions)
        pieces = [
            cols.take_or_null(self.column(at, name), positions[rows] - self.edges[at])
            for at, rows in self._holders(self.edges[1:], np.maximum.accumulate(positions), "right")
        ]
        return cols.concat(pieces)

    def _holders(
        self, ends: Sequence[int] | Vector, targets: Vector, side: Literal["left", "right"]
    ) -> Iterator[tuple[int, slice]]:
        """Each block that holds some of the sorted targets, and which of them."""
        cuts = np.searchsorted(targets, ends[:-1], "right" if side == "left" else "left")
        cuts = np.concatenate([[0], cuts, [len(targets)]])
        return (
            (at, slice(cuts[at], cuts[at + 1])) for at in np.flatnonzero(np.diff(cuts)).tolist()
        )

    def reduce(
        self, reduction: Reduction, inputs: Sequence[str], mask: str | None, cuts: Vector
    ) -> Columns:
        """The state of the rows between each cut and the next. Cuts increase.

        Only blocks that hold a cut are read; the others' states are computed once.
        """

        def started(at: int, edges: Vector) -> Columns:
            rows = slice(edges[0] - self.edges[at], edges[-1] - self.edges[at])
            keep = None if mask is None else cols.numbers(self.column(at, mask)[rows])
            groups = Grouping.of_lengths(np.diff(edges)).where(keep)
            return reduction.start([self.column(at, name)[rows] for name in inputs], groups)

        if len(self) == 1 or len(cuts) == 1:
            return started(0, cuts)
        pieces, ids, uncut = [], [], None
        for at, held in self._holders(self.edges[1:], cuts, "right"):
            if uncut is not None and uncut < at:
                totals = self._totals_of((reduction, inputs, mask), started)
                pieces.append([column.slice(uncut, at - uncut) for column in totals])
                ids.append(np.full(at - uncut, held.start - 1, np.int32))
            # The rows before the block's first cut and after its last belong to longer stretches.
            before, after = held.start > 0, held.stop < len(cuts)
            edges = [self.edges[at : at + before], cuts[held], self.edges[at + 1 : at + 1 + after]]
            pieces.append(started(at, np.concatenate(edges)))
            ids.append(np.arange(held.start - before, held.stop + after - 1, dtype=np.int32))
            uncut = at + 1
        if len(pieces) == 1:
            return pieces[0]
        return reduction.merge(stacked(pieces), Grouping(np.concatenate(ids), len(cuts) - 1))

    def _totals_of(
        self,
        key: tuple[Reduction, Sequence[str], str | None],
        started: Callable[[int, Vector], Columns],
    ) -> Columns:
        if key not in self._totals:
            spans = enumerate(pairwise(self.edges))
            self._totals[key] = stacked([started(at, np.array(span)) for at, span in spans])
        return self._totals[key]


def _decode(run: RunFile, name: str) -> pa.Array:
    return open_run(run)(0, run.rows)[name]


@kernel
def _search(
    keys: Vector,
    base: int,
    targets: Vector,
    right: bool,
    lows: Vector,
    highs: Vector,
    found: Vector,
) -> None:
    at, limit = 0, len(keys)
    for row in range(len(targets)):
        if len(lows):
            at, limit = max(at, lows[row] - base), min(highs[row] - base, len(keys))
        while at < limit and (keys[at] < targets[row] or (right and keys[at] == targets[row])):
            at += 1
        found[row] = min(base + at, highs[row]) if len(lows) else base + at
