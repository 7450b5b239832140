"""Compiled expressions, and the rows that they run on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from msq.plan.expr import Column, Expr, Literal
from segments import columns
from segments.bitmaps import true_rows
from segments.errors import Error
from segments.kernel import Vector

Compute: TypeAlias = Callable[["Frame"], pa.Array]

# Picking out a row of text costs about a third of what a typical function of it does.
_SPARSE = 3


@dataclass(eq=False)
class Step:
    """One distinct expression, ready to run."""

    expr: Expr
    compute: Compute
    reads: frozenset[Column] = frozenset()

    @cached_property
    def scalar(self) -> pa.Scalar | None:
        """The value of a literal."""
        if not isinstance(self.expr, Literal):
            return None
        return columns.from_values([self.expr.value], self.expr.type)[0]


class Frame:
    """Some rows, and the value of each step that has run on them."""

    __slots__ = ("_columns", "_decoded", "_raised", "_values", "_within", "rows")

    def __init__(
        self,
        named: Mapping[str, pa.Array],
        rows: int,
        known: dict[Step, pa.Array] | None = None,
        within: tuple[Frame, Vector] | None = None,
    ) -> None:
        self.rows = rows
        self._columns = named
        self._values = known or {}
        self._decoded: dict[Step, pa.Array] = {}
        self._within = within
        # Shared with parts of these rows, or each level of nested CASEs would double the tries.
        self._raised: set[Step] = within[0]._raised if within else set()

    def column(self, name: str) -> pa.Array:
        return self._columns[name]

    def get(self, step: Step) -> pa.Array:
        value = self._values.get(step)
        if value is None:
            if self._within is not None and self._has(step):
                whole, picked = self._within
                value = columns.take(whole.get(step), picked)
            else:
                value = step.compute(self)
            self._values[step] = value
        return value

    def plain(self, step: Step) -> pa.Array:
        """The step's value, without a dictionary."""
        if step.scalar is not None:
            return pa.repeat(step.scalar, self.rows)
        value = self.get(step)
        if not columns.is_dictionary(value):
            return value
        if step not in self._decoded:
            self._decoded[step] = columns.decoded(value)
        return self._decoded[step]

    def only(self, rows: Vector) -> Frame:
        return Frame(self._columns, len(rows), within=(self, rows))

    def unless_it_raises(self, step: Step) -> pa.Array | None:
        if step not in self._raised:
            try:
                return self.get(step)
            except Error:
                self._raised.add(step)
        return None

    def where(self, step: Step, needed: Vector) -> pa.Array:
        """The step's value in the needed rows. The others hold anything, and never raise."""
        if step in self._values:
            return self._values[step]
        picking_pays = self.is_slow(step) and np.count_nonzero(needed) * _SPARSE <= self.rows
        if not picking_pays and (value := self.unless_it_raises(step)) is not None:
            return value
        rows = true_rows(needed)
        if not len(rows):
            return pa.nulls(self.rows, step.expr.type.arrow)
        return _scattered(self.only(rows).get(step), rows, self.rows)

    def is_slow(self, step: Step) -> bool:
        """Whether the step works through text or lists row by row."""
        if isinstance(step.expr, Column):
            return False
        for read in step.reads:
            column = self._columns.get(read.name)
            if isinstance(column, pa.DictionaryArray):
                if len(column.dictionary) > len(column):
                    return True
            elif isinstance(column, pa.LargeStringArray | pa.LargeListArray):
                return True
        return False

    def _has(self, step: Step) -> bool:
        if step in self._values:
            return True
        return self._within[0]._has(step) if self._within else isinstance(step.expr, Column)


def _scattered(values: pa.Array, rows: Vector, count: int) -> pa.Array:
    if isinstance(values, pa.BooleanArray):
        flags, valid = np.zeros(count, bool), None
        flags[rows] = columns.numbers(values)
        if values.null_count:
            valid = np.ones(count, bool)
            valid[rows] = columns.validity(values)
        return columns.from_numbers(flags, values.type, valid)
    positions = np.full(count, -1)
    positions[rows] = np.arange(len(rows))
    return columns.take_or_null(values, positions)
