"""Reductions that keep the values themselves."""

import math
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.reduction import Columns, Reduction
from msq.functions.lists import sorted_within
from segments import columns as cols
from segments.keys import group_rows
from segments.types import VARCHAR, SqlType, array_of


@dataclass(frozen=True)
class Collect(Reduction):
    """The values in a list, NULLs included; NULL for a group without rows.

    With `flatten` the input is lists, which are joined, and a NULL list counts as no row.
    """

    element: SqlType
    distinct: bool = False
    flatten: bool = False

    @property
    def types(self) -> tuple[SqlType, ...]:
        return (array_of(self.element),)

    @property
    def width(self) -> float:
        return math.inf

    def start(self, values: Columns, groups: Grouping) -> Columns:
        if self.flatten:
            return self.merge(values, groups)
        return [self._lists(values[0], groups, groups)]

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        return [self._lists(*groups.spread(states[0]), groups.known(states[0]))]

    def _lists(self, elements: pa.Array, owners: Grouping, rows: Grouping) -> pa.Array:
        if self.distinct:
            pairs = [cols.from_numbers(owners.ids, pa.int32()), elements]
            firsts = group_rows(pairs, len(elements)).first_rows
            elements, owners = cols.take(elements, firsts), owners.take(firsts)
        return cols.from_list_parts(owners.offsets, owners.arranged(elements), rows.occupied)


@dataclass(frozen=True)
class Join(Reduction):
    """The values that are not NULL as one text; NULL if there are none."""

    separator: str
    types = (VARCHAR,)
    width = math.inf

    def start(self, values: Columns, groups: Grouping) -> Columns:
        known = groups.known(values[0])
        texts = cols.decoded(known.arranged(values[0])).cast(VARCHAR.arrow)
        lists = cols.from_list_parts(known.offsets, texts, known.occupied)
        return [pc.binary_join(lists, pa.scalar(self.separator, VARCHAR.arrow))]

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        return self.start(states, groups)


def elements_of(lists: pa.Array) -> tuple[pa.Array, Grouping]:
    """The elements, with each list as a group."""
    offsets, elements = cols.list_parts(lists)
    return elements, Grouping.of_lengths(offsets[1:] - offsets[:-1])


def sorted_lists(lists: pa.Array) -> pa.Array:
    offsets, elements = cols.list_parts(lists)
    return cols.from_list_parts(offsets, sorted_within(offsets, elements), cols.validity(lists))
