"""Building arrays and taking them apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions import lists
from msq.functions.coercion import cast
from msq.functions.operands import (
    Operand,
    all_valid,
    as_column,
    both,
    column_of,
    invalid,
    row_count,
    values_of,
)
from msq.functions.parameters import (
    ANY,
    ANY_ARRAY,
    SAME,
    MaybeConstant,
    Optional,
    ZeroOrMore,
)
from msq.functions.registry import scalar
from msq.plan.expr import Expr, Literal
from segments import columns
from segments.types import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    FLOAT,
    NULL,
    TIMESTAMP,
    VARCHAR,
    SqlType,
    array_of,
)

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "arrays"

MAX_PADDING = 1000
_INDEX = MaybeConstant(BIGINT)


def element_type(array: Expr) -> SqlType:
    """A lone value counts as an array of one, and a bare NULL as one of text."""
    return array.type.element or (VARCHAR if array.type == NULL else array.type)


def _widened(args: Sequence[Expr], session: Session) -> Expr | Sequence[Expr]:
    """As in Druid, there are no arrays of FLOAT, and one that says nothing of its type is text."""
    if all(arg.type == NULL for arg in args):
        return Literal((None,) * len(args), array_of(VARCHAR))
    return [cast(arg, DOUBLE, session) if arg.type == FLOAT else arg for arg in args]


@scalar(
    "ARRAY",
    takes=ZeroOrMore(SAME),
    returns=lambda types: array_of(types[0]),
    strict=False,
    rewrite=_widened,
    syntax="ARRAY[a, ...]",
)
def array(*elements: pa.Array) -> pa.Array:
    """An array of the values, in their common type."""
    rows, width = len(elements[0]), len(elements)
    order = np.empty((rows, width), np.int64)
    for at in range(width):
        order[:, at] = np.arange(at * rows, (at + 1) * rows)
    pool = columns.concat(elements)
    return columns.from_list_parts(np.arange(rows + 1) * width, columns.take(pool, order.ravel()))


@scalar("ARRAY_LENGTH", ANY_ARRAY, BIGINT)
def array_length(array: pa.Array) -> pa.Array:
    """The number of elements."""
    return column_of(np.diff(columns.offsets_of(array)), array)


def _element_of_first(types: Sequence[SqlType]) -> SqlType:
    return types[0].element or types[0]


def _element_at(array: Operand, index: Operand, first: int) -> pa.Array:
    whole = as_column(array, 1)
    offsets, wanted = columns.offsets_of(whole), values_of(index)
    inside = (wanted >= first) & (wanted - first < np.diff(offsets))
    present = both(inside, all_valid(array, index))
    places = columns.from_numbers(offsets[:-1] + (wanted - first), BIGINT.arrow, present)
    return columns.take_coded(whole.values, places)


@scalar("ARRAY_OFFSET", (MaybeConstant(ANY_ARRAY), _INDEX), _element_of_first)
def array_offset(array: Operand, index: Operand) -> pa.Array:
    """The element at `index`, counted from 0; NULL if there is none."""
    return _element_at(array, index, 0)


@scalar("ARRAY_ORDINAL", (MaybeConstant(ANY_ARRAY), _INDEX), _element_of_first)
def array_ordinal(array: Operand, index: Operand) -> pa.Array:
    """The element at `index`, counted from 1; NULL if there is none."""
    return _element_at(array, index, 1)


@scalar(
    "ARRAY_APPEND",
    takes=(MaybeConstant(ANY_ARRAY), MaybeConstant(ANY)),
    returns=lambda types: types[0],
    strict=False,
    rewrite=lambda args, session: [args[0], _as_element(args[1], args[0], session)],
)
def array_append(array: Operand, value: Operand) -> pa.Array:
    """The array with `value`, cast to the type of its elements, at the end."""
    rows = row_count(array, value)
    return lists.concatenated([array, lists.singletons(value)], rows, lists.valid_rows(array, rows))


@scalar(
    "ARRAY_PREPEND",
    takes=(MaybeConstant(ANY), MaybeConstant(ANY_ARRAY)),
    returns=lambda types: types[1],
    strict=False,
    rewrite=lambda args, session: [_as_element(args[0], args[1], session), args[1]],
)
def array_prepend(value: Operand, array: Operand) -> pa.Array:
    """The array with `value`, cast to the type of its elements, at the start."""
    rows = row_count(array, value)
    return lists.concatenated([lists.singletons(value), array], rows, lists.valid_rows(array, rows))


def _as_element(value: Expr, array: Expr, session: Session) -> Expr:
    return cast(value, element_type(array), session)


@scalar(
    "ARRAY_CONCAT",
    takes=(MaybeConstant(ANY_ARRAY), MaybeConstant(ANY_ARRAY)),
    returns=lambda types: types[0],
    rewrite=lambda args, session: [cast(a, array_of(element_type(args[0])), session) for a in args],
)
def array_concat(first: Operand, second: Operand) -> pa.Array:
    """The elements of `first`, then those of `second` cast to their type."""
    return lists.concatenated([first, second], row_count(first, second), all_valid(first, second))


@scalar("ARRAY_SLICE", (ANY_ARRAY, _INDEX, Optional(_INDEX)), lambda types: types[0], fails=True)
def array_slice(array: pa.Array, start: Operand, end: Operand = None) -> pa.Array:
    """The elements from `start`, counted from 0, up to but without `end`.

    NULL if `start` is negative, or past `end` or the array's length. An `end` past the length pads
    the result with NULLs, at most 1,000 of them.
    """
    offsets = columns.offsets_of(array)
    lengths, starts = np.diff(offsets), values_of(start)
    ends = lengths if end is None else values_of(end)
    inside = (starts >= 0) & (starts <= lengths) & (starts <= ends)
    known = all_valid(array, start) if end is None else all_valid(array, start, end)
    valid = inside if known is None else inside & known
    padding = ((ends - lengths) * valid).max()
    if padding > MAX_PADDING:
        raise invalid(
            f"A slice ends more than {MAX_PADDING:,} places past the end of its array. "
            "Leave the end out to take all the rest."
        )
    sizes = (ends - starts) * valid
    sliced = columns.offsets_from(sizes)
    places = columns.runs(offsets[:-1] + starts, sliced)
    if padding > 0:
        places[places >= np.repeat(offsets[1:], sizes)] = -1
    elements = (columns.take_or_null if padding > 0 else columns.take)(array.values, places)
    return columns.from_list_parts(sliced, elements, valid)


def as_druid_holds(given: SqlType) -> SqlType:
    """Druid's arrays hold booleans and times as numbers, which shows when they become text."""
    return array_of(BIGINT) if given.is_array and given.element in (BOOLEAN, TIMESTAMP) else given


@scalar(
    "ARRAY_TO_STRING",
    takes=(array_of(VARCHAR), MaybeConstant(VARCHAR)),
    returns=VARCHAR,
    rewrite=lambda args, session: [cast(args[0], as_druid_holds(args[0].type), session), args[1]],
)
def array_to_string(array: pa.Array, separator: Operand) -> pa.Array:
    """The elements as text, with `separator` between them.

    A NULL element is written `null`, but gives NULL if it is the only one. Booleans are written as
    1 and 0, and times as milliseconds; cast the array to VARCHAR ARRAY for their usual text.
    """
    offsets, elements = columns.list_parts(array)
    valid = columns.validity(array)
    if elements.null_count:
        has_value = lists.any_flagged(offsets, columns.numbers(elements.is_valid()))
        valid, elements = (
            both(valid, has_value | (np.diff(offsets) != 1)),
            elements.fill_null("null"),
        )
    return pc.binary_join(columns.from_list_parts(offsets, elements, valid), separator)


@scalar("ARRAY_QUANTILE", (array_of(DOUBLE), MaybeConstant(DOUBLE)), DOUBLE)
def array_quantile(array: pa.Array, rank: Operand) -> pa.Array:
    """The quantile of the elements that are not NULL, interpolated linearly; NaN if there are none.

    A `rank` of 0 or less gives the least element, and of 1 or more the greatest.
    """
    offsets, elements = columns.list_parts(array)
    offsets, elements = lists.kept(offsets, elements, columns.numbers(elements.is_valid()))
    values = np.append(columns.numbers(lists.sorted_within(offsets, elements)), np.nan)
    counts = np.diff(offsets)
    place = np.clip(values_of(rank), 0, 1) * (counts - 1)
    known = (counts > 0) & ~np.isnan(place)
    low, high = (
        values[np.where(known, offsets[:-1] + whole(place), -1).astype(np.int64)]
        for whole in (np.floor, np.ceil)
    )
    with np.errstate(invalid="ignore"):
        quantiles = np.where(low == high, low, low + (high - low) * (place % 1))
    return column_of(quantiles, array, rank)
