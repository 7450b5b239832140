"""Work on list columns that the array and multi-value functions share. NULL equals NULL here."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from msq.functions.comparisons import compare
from msq.functions.operands import Operand, as_column, is_constant
from segments import columns
from segments.kernel import Vector, kernel
from segments.keys import KeyIndex, group_rows
from segments.sorting import sort_order

_FEW = 3
_LONG = 100  # Elements in a list, from which a call to sort each list costs next to nothing.


def lengths_of(lists: pa.Array) -> Vector:
    """The elements of each list, or the bytes of each text; 0 for NULL."""
    lengths, valid = np.diff(columns.offsets_of(lists)), columns.validity(lists)
    return lengths if valid is None else lengths * valid


def singletons(value: Operand) -> Operand:
    """Each value, NULL too, as a list of one."""
    column = as_column(value, 1)
    lists = columns.from_list_parts(np.arange(len(column) + 1), column)
    return lists[0] if is_constant(value) else lists


def equal_to(offsets: Vector, elements: pa.Array, value: Operand) -> Vector:
    """For each element, whether it is its row's value."""
    if not is_constant(value):
        value = columns.take(value, columns.rows_of(offsets))
    elif not value.is_valid:
        return columns.numbers(elements.is_null())
    equal = columns.truth(compare("=", elements, value))
    if is_constant(value) or not (value.null_count and elements.null_count):
        return equal
    return np.logical_or(
        equal, columns.numbers(elements.is_null()) & columns.numbers(value.is_null())
    )


def among(offsets: Vector, elements: pa.Array, others: Operand) -> Vector:
    """For each element, whether its row's list in `others` has it."""
    found = np.zeros(len(elements), bool)
    other_offsets, known = columns.list_parts(as_column(others, 1))
    if not len(known) or not len(elements):
        return found
    if not is_constant(others):
        groups = group_rows([columns.concat([elements, known])], len(elements) + len(known))
        _mark_shared(offsets, other_offsets, groups.ids, np.full(groups.count, -1), found)
    elif len(known) > _FEW:
        found = KeyIndex([known], len(known)).lookup([elements], len(elements)) >= 0
    else:
        for value in known:
            found |= equal_to(offsets, elements, value)
    return found


@kernel
def _mark_shared(
    offsets: Vector, other_offsets: Vector, ids: Vector, last_row: Vector, found: Vector
) -> None:
    """`ids` numbers the elements, then the other elements."""
    for row in range(len(offsets) - 1):
        for other in range(other_offsets[row], other_offsets[row + 1]):
            last_row[ids[len(found) + other]] = row
        for element in range(offsets[row], offsets[row + 1]):
            found[element] = last_row[ids[element]] == row


def has_all(lists: Operand, wanted: Operand) -> Vector:
    """For each row, whether its list has every element of its wanted list."""
    if not is_constant(wanted):
        offsets, elements = columns.list_parts(wanted)
        return ~any_flagged(offsets, ~among(offsets, elements, lists))
    found = np.ones(len(lists), bool)
    values = columns.list_parts(as_column(wanted, 1))[1]
    if len(values) <= _FEW:
        offsets, elements = columns.list_parts(lists)
        for value in values:
            found &= any_flagged(offsets, equal_to(offsets, elements, value))
        return found
    # Only lists that are long enough are paired with the constant, so the work stays linear.
    values = columns.take(values, group_rows([values], len(values)).first_rows)
    found = lengths_of(lists) >= len(values)
    rows = np.flatnonzero(found)
    places = np.tile(np.arange(len(values)), len(rows))
    offsets = np.arange(len(rows) + 1) * len(values)
    repeated = columns.from_list_parts(offsets, columns.take(values, places))
    found[rows] = has_all(columns.take(lists, rows), repeated)
    return found


def any_flagged(offsets: Vector, flags: Vector) -> Vector:
    return first_flagged(offsets, flags) >= 0


def first_flagged(offsets: Vector, flags: Vector) -> Vector:
    """The position in each row of its first flagged element, or -1."""
    positions = np.empty(len(offsets) - 1, np.int64)
    _first_flagged(offsets, flags, positions)
    return positions


@kernel
def _first_flagged(offsets: Vector, flags: Vector, positions: Vector) -> None:
    # One pass backwards has no branch on a list's length, which rows would make unpredictable.
    nearest = np.empty(len(flags) + 1, np.int64)
    found = nearest[len(flags)] = len(flags)
    for element in range(len(flags) - 1, -1, -1):
        found = element if flags[np.uint64(element)] else found
        nearest[np.uint64(element)] = found
    for row in range(len(positions)):
        found = nearest[np.uint64(offsets[row])]
        positions[row] = found - offsets[row] if found < offsets[row + 1] else -1


def kept(offsets: Vector, elements: pa.Array, keep: Vector) -> tuple[Vector, pa.Array]:
    """The parts of the lists that hold only the flagged elements."""
    return columns.offsets_from(keep)[offsets], columns.take(elements, np.flatnonzero(keep))


def concatenated(parts: Sequence[Operand], rows: int, valid: Vector | None) -> pa.Array:
    """Each row's lists, one after another."""
    starts, lengths = np.empty((2, rows, len(parts)), np.int64)
    pool: list[pa.Array] = []
    totals = np.zeros(rows, np.int64)
    for at, part in enumerate(parts):
        offsets, elements = columns.list_parts(as_column(part, 1))
        starts[:, at] = offsets[:-1] + sum(map(len, pool))
        lengths[:, at] = np.diff(offsets) if valid is None else np.diff(offsets) * valid
        totals += lengths[:, at]
        pool.append(elements)
    places = columns.runs(starts.ravel(), columns.offsets_from(lengths.ravel()))
    elements = columns.take(columns.concat(pool), places)
    return columns.from_list_parts(columns.offsets_from(totals), elements, valid)


def valid_rows(lists: Operand, rows: int) -> Vector | None:
    if is_constant(lists):
        return None if lists.is_valid else np.zeros(rows, bool)
    return columns.validity(lists)


def sorted_within(offsets: Vector, elements: pa.Array) -> pa.Array:
    """The elements with those of each row in order."""
    if np.diff(offsets).max(initial=0) < 2:
        return elements
    if (
        elements.type == pa.int64()
        and not elements.null_count
        and offsets[-1] > _LONG * len(offsets)
    ):
        values = columns.numbers(elements).copy()
        for start, stop in pairwise(offsets.tolist()):
            values[start:stop].sort()
        return columns.from_numbers(values, elements.type)
    rows = columns.from_numbers(columns.rows_of(offsets), pa.int64())
    return columns.take(elements, sort_order([rows, elements], len(elements)))


def first_place(lists: Operand, values: Operand) -> Vector:
    """The first position of each row's value in its list, or -1."""
    offsets, known = columns.list_parts(as_column(lists, 1))
    if not is_constant(lists):
        return first_flagged(offsets, equal_to(offsets, known, values))
    if not len(known):
        return np.full(len(values), -1)
    index = KeyIndex([known], len(known))
    places = np.append(np.unique(index.groups.ids, return_index=True)[1], -1)
    return places.take(index.lookup([values], len(values)))
