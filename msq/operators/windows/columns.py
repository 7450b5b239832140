"""Adds to a sorted stream the working columns that window functions read."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from msq.functions import Evaluator
from msq.functions.aggregates import aggregates, recipe_of
from msq.functions.aggregates.registry import Recipe
from msq.functions.aggregates.sums import integers
from msq.functions.operands import MAX_BIGINT, MIN_BIGINT
from msq.functions.per_value import is_multi
from msq.functions.windows import is_window_function
from msq.operators.windows.distinct import NEVER, Repeats
from msq.plan.expr import TRUE, AggregateCall, Expr, SortKey, WindowCall, columns_in
from msq.plan.nodes import Window
from segments import columns as cols
from segments.batch import Batch
from segments.kernel import Vector
from segments.keys import group_rows, integers_of

# These number the partitions, the groups of peers, and the stretches of a partition in which the
# ORDER BY key is all NULL or never NULL.
PARTITION, PEERS, STRETCH = "partition", "peers", "stretch"
RANGE_KEY = "range key"  # The ORDER BY key as an ascending BIGINT.
HAS_RANGE_KEY = "has range key"


class Inputs:
    """How one call is computed, and where its working columns are."""

    def __init__(self, window: WindowCall, names: dict[tuple[Expr, Expr], str]) -> None:
        call = window.call
        self.window = window
        self.recipe: Recipe | None = None
        self.repeats: Repeats | None = None
        self.gaps: str | None = None  # For a sliding COUNT(DISTINCT).
        exprs: Sequence[Expr] = call.args
        if _drops_repeats(call) and window.frame.start is None:
            # From the start of a partition, DISTINCT is a filter on first occurrences.
            self.repeats, self.recipe = Repeats(), recipe_of(replace(call, distinct=False))
        elif _drops_repeats(call) and call.function == "COUNT":
            self.repeats, self.gaps = Repeats(), f"gaps {call.name}"
        elif not is_window_function(call.function):
            self.recipe = recipe_of(call)
            exprs = [expr for part in self.recipe.parts for expr in part.inputs]
        self.names = {e: names.setdefault((e, call.filter), f"input {len(names)}") for e in exprs}
        self.mask = f"mask {call.name}" if self.repeats or call.filter != TRUE else None
        self.known = f"known {call.name}" if window.ignore_nulls else None  # A running count.


def _drops_repeats(call: AggregateCall) -> bool:
    plain = call.distinct and not is_multi(call.args[0].type)
    return plain and aggregates()[call.function].distinct == "values"


class WorkingColumns:
    def __init__(self, node: Window) -> None:
        self._node = node
        self._evaluator = Evaluator()
        names: dict[tuple[Expr, Expr], str] = {}
        self.calls = [Inputs(window, names) for window in node.calls]
        self._ranged = any(
            w.frame.unit == "RANGE" and (w.frame.start or w.frame.end) for w in node.calls
        )
        self.ascending = [PARTITION, PEERS, *(call.known for call in self.calls if call.known)]
        self.ascending += [STRETCH, RANGE_KEY] if self._ranged else []
        self._last_keys: list[pa.Array] = []
        self._counts = dict.fromkeys(self.ascending, 0)

    def added_to(self, batch: Batch) -> tuple[Batch, Vector]:
        """The wider batch, and the rows at which partitions start."""
        exprs = [*self._node.partition, *(key.expr for key in self._node.order)]
        keys = self._evaluator.evaluate_all(exprs, batch)
        changes = [
            _changes(key, last) for key, last in zip(keys, self._last_keys or keys, strict=True)
        ]
        new_partition = _any(changes[: len(self._node.partition)], batch.rows)
        added = {PARTITION: self._counted(PARTITION, new_partition)}
        added[PEERS] = self._counted(PEERS, _any(changes, batch.rows))
        if self._ranged:
            added[HAS_RANGE_KEY] = keys[-1].is_valid()
            turns = _changes(added[HAS_RANGE_KEY], (self._last_keys or keys)[-1].is_valid())
            added[STRETCH] = self._counted(STRETCH, new_partition | turns)
            added[RANGE_KEY] = integers(_range_key(keys[-1], self._node.order[0]))
        self._last_keys = [key.slice(batch.rows - 1) for key in keys]
        for call in self.calls:
            self._add_inputs(call, batch, added)
        return batch.with_columns(added), np.flatnonzero(new_partition)

    def _counted(self, name: str, flags: Vector) -> pa.Array:
        running = np.cumsum(flags, dtype=np.int64)
        running += self._counts[name]
        self._counts[name] = running[-1]
        return integers(running)

    def _add_inputs(self, call: Inputs, batch: Batch, added: dict[str, pa.Array]) -> None:
        bound = call.window.call
        missing = {name: expr for expr, name in call.names.items() if name not in added}
        keep = None if bound.filter == TRUE else self._evaluator.matches(bound.filter, batch)
        if keep is None:
            values = self._evaluator.evaluate_all(missing.values(), batch)
        else:  # Arguments are evaluated on the matching rows only, as the others may raise.
            matching = batch.select(columns_in(*missing.values())).filter(keep)
            places = np.where(keep, np.cumsum(keep) - 1, -1)
            values = self._evaluator.evaluate_all(missing.values(), matching)
            values = [cols.take_or_null(column, places) for column in values]
        added.update(zip(missing, values, strict=True))
        if call.repeats:  # Rows that the filter leaves out are NULL by now, so they do not count.
            column = added[call.names[bound.args[0]]]
            gaps = call.repeats.gaps(added[PARTITION], column) * cols.numbers(column.is_valid())
            keep = gaps >= NEVER
            if call.gaps:
                added[call.gaps] = integers(gaps)
        if call.mask and keep is not None:
            added[call.mask] = cols.from_numbers(keep, pa.bool_())
        if call.known:
            known = added[call.names[bound.args[0]]].is_valid()
            added[call.known] = self._counted(call.known, cols.numbers(known))


def _any(flags: Sequence[Vector], rows: int) -> Vector:
    return np.logical_or.reduce(flags) if flags else np.zeros(rows, bool)


def _changes(column: pa.Array, earlier: pa.Array) -> Vector:
    """Whether each row differs from the one before, which for the first is `earlier[0]`."""
    seam = cols.concat([cols.decoded(piece.slice(0, 1)) for piece in (earlier, column)])
    return np.concatenate([_steps(seam), _steps(column)])


def _steps(column: pa.Array) -> Vector:
    differs: Vector
    if column.null_count == len(column):
        return np.zeros(len(column) - 1, bool)
    if cols.is_text(column):
        differs = cols.numbers(pc.not_equal(column[1:], column[:-1]))
    else:
        fixed_width = pa.types.is_primitive(column.type)
        values = integers_of(column) if fixed_width else group_rows([column], len(column)).ids
        differs = values[1:] != values[:-1]
    if (valid := cols.validity(column)) is not None:
        differs = (differs & valid[1:]) | (valid[1:] != valid[:-1])
    return differs


def _range_key(column: pa.Array, key: SortKey) -> Vector:
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
    ordered = integers_of(column).astype(np.int64)
    ordered = ~ordered if key.descending else ordered
    if (valid := cols.validity(column)) is not None:
        ordered[~valid] = MIN_BIGINT if key.nulls_first else MAX_BIGINT
    return ordered
