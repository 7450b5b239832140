"""Aggregates that pick one value, or gather all of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions.aggregates import pairs
from msq.functions.aggregates.lists import Collect, Join, elements_of, sorted_lists
from msq.functions.aggregates.picks import Extreme, First
from msq.functions.aggregates.registry import Recipe, aggregate, reduced
from msq.functions.operands import invalid
from msq.functions.parameters import ANY_ARRAY, Constant, Kind, Optional, Skippable
from msq.functions.per_value import value_type
from msq.plan.expr import Expr
from segments import columns as cols
from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    MULTI_VALUE,
    NULL,
    TIMESTAMP,
    VARCHAR,
    SqlType,
    array_of,
)

TOPIC = "aggregates"


def _typed(given: SqlType) -> SqlType:
    return VARCHAR if given == NULL else given


def _ordered(given: SqlType) -> SqlType | None:
    return None if given.name.startswith("COMPLEX") else _typed(given)


_VALUE = Kind("ANY", _typed)
WHOLE_VALUE = replace(_VALUE, lists=True)
_ORDERED = Kind("ANY", _ordered)
_BYTES = Skippable(Constant(BIGINT), 1024)  # Druid's cap on the result's size, which msq lacks.


def first_type(types: Sequence[SqlType]) -> SqlType:
    return types[0]


@aggregate("MIN", _ORDERED, first_type, distinct="ignored", merged_by="MIN")
def least(x: Expr) -> Recipe:
    """The least value. Text compares by its UTF-8 bytes, and NaN is above every number."""
    return reduced(Extreme((x.type,), greatest=False), x)


@aggregate("MAX", _ORDERED, first_type, distinct="ignored", merged_by="MAX")
def greatest(x: Expr) -> Recipe:
    """The greatest value."""
    return reduced(Extreme((x.type,), greatest=True), x)


@aggregate(
    "ANY_VALUE",
    (WHOLE_VALUE, _BYTES, Skippable(Constant(BOOLEAN), True)),
    lambda types: value_type(types[0]),
    distinct="ignored",
    merged_by="ANY_VALUE",
)
def any_value(x: Expr, bytes_: int = 0, multi: bool | None = None) -> Recipe:
    """One of the values that are not NULL. It is never cut, whatever `bytes` says.

    Several values of a multi-value string come back as the text `[a, b]`, or as the first of them
    if `multi` is false.
    """
    if x.type != MULTI_VALUE or multi is None:  # Rules leave `multi` out, to keep a value as it is.
        return reduced(First(x.type), x)
    return reduced(First(x.type), x, finish=_list_text if multi else _first_value)


def _first_value(lists: pa.Array) -> pa.Array:
    offsets, values = cols.list_parts(lists)
    return cols.take_or_null(values, np.where(np.diff(offsets), offsets[:-1], -1))


def _list_text(lists: pa.Array) -> pa.Array:
    offsets, values = cols.list_parts(lists)
    joined = pc.binary_join(cols.from_list_parts(offsets, values.fill_null("null")), _text(", "))
    several = pc.binary_join_element_wise(_text("["), joined, _text("]"), _text(""))
    return pc.if_else(np.diff(offsets) > 1, several, _first_value(lists))


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, VARCHAR.arrow)


def _timed_type(types: Sequence[SqlType]) -> SqlType:
    return pairs.VALUE_TYPES.get(types[0], value_type(types[0]))


def _pair_type(types: Sequence[SqlType]) -> SqlType:
    if (value := _timed_type(types)) not in pairs.PAIR_TYPES:
        raise invalid(f"Rollup cannot store the earliest or latest of a {value}.")
    return pairs.PAIR_TYPES[value]


def _timed(x: Expr, time: Expr | None, *, latest: bool, stored: bool) -> Recipe:
    def finish(times: pa.Array, values: pa.Array) -> pa.Array:
        values = _list_text(values) if x.type == MULTI_VALUE else values
        return pairs.encoded(times, values) if stored else values

    if time is None or x.type in pairs.VALUE_TYPES:
        return reduced(
            pairs.StoredExtreme((TIMESTAMP, pairs.VALUE_TYPES[x.type]), latest), x, finish=finish
        )
    return reduced(Extreme((TIMESTAMP, x.type), latest), time, x, finish=finish)


_TIMED = (WHOLE_VALUE, TIMESTAMP, _BYTES)


@aggregate("EARLIEST_BY", _TIMED, _timed_type, unfinalized="EARLIEST PAIR")
def earliest_by(x: Expr, time: Expr, bytes_: int = 0) -> Recipe:
    """`x` in the row with the least `time` that is not NULL, even if that `x` is NULL.

    Text is never cut, whatever `bytes` says. A column that was rolled up with this aggregate
    brings its own times.
    """
    return _timed(x, time, latest=False, stored=False)


@aggregate("LATEST_BY", _TIMED, _timed_type, unfinalized="LATEST PAIR")
def latest_by(x: Expr, time: Expr, bytes_: int = 0) -> Recipe:
    """As EARLIEST_BY, from the row with the greatest `time`."""
    return _timed(x, time, latest=True, stored=False)


@aggregate(
    "EARLIEST", _TIMED, _timed_type, unfinalized="EARLIEST PAIR", syntax="EARLIEST(x [, bytes])"
)
def earliest(x: Expr, time: Expr, bytes_: int = 0) -> Recipe:
    """EARLIEST_BY, with `__time` as the time."""
    return earliest_by(x, time)


@aggregate("LATEST", _TIMED, _timed_type, unfinalized="LATEST PAIR", syntax="LATEST(x [, bytes])")
def latest(x: Expr, time: Expr, bytes_: int = 0) -> Recipe:
    """LATEST_BY, with `__time` as the time."""
    return latest_by(x, time)


_PAIR = (WHOLE_VALUE, Optional(TIMESTAMP))


@aggregate("EARLIEST PAIR", _PAIR, _pair_type, internal=True, merged_by="EARLIEST PAIR")
def earliest_pair(x: Expr, time: Expr | None = None) -> Recipe:
    return _timed(x, time, latest=False, stored=True)


@aggregate("LATEST PAIR", _PAIR, _pair_type, internal=True, merged_by="LATEST PAIR")
def latest_pair(x: Expr, time: Expr | None = None) -> Recipe:
    return _timed(x, time, latest=True, stored=True)


def _gathered(collect: Collect, x: Expr) -> Recipe:
    return reduced(collect, x, finish=sorted_lists) if collect.distinct else reduced(collect, x)


@aggregate("ARRAY_AGG", (_VALUE, _BYTES), lambda types: array_of(types[0]), distinct="own")
def array_agg(x: Expr, bytes_: int = 0, *, distinct: bool) -> Recipe:
    """All the values, NULLs included, in no set order; with DISTINCT, sorted.

    The array has no cap, whatever `bytes` says.
    """
    return _gathered(Collect(x.type, distinct), x)


@aggregate("ARRAY_CONCAT_AGG", (ANY_ARRAY, _BYTES), first_type, distinct="own")
def array_concat_agg(array: Expr, bytes_: int = 0, *, distinct: bool) -> Recipe:
    """The elements of all the arrays that are not NULL, as ARRAY_AGG gives values."""
    assert array.type.element is not None
    return _gathered(Collect(array.type.element, distinct, flatten=True), array)


def _spelled(given: SqlType) -> SqlType | None:
    """Druid's times are numbers, and it joins them as such."""
    return None if given.is_array else BIGINT if given in (TIMESTAMP, DATE) else VARCHAR


@aggregate(
    "STRING_AGG",
    (Kind("ANY", _spelled), Skippable(Constant(VARCHAR), ""), _BYTES),
    VARCHAR,
    distinct="own",
    aliases=("LISTAGG",),
)
def string_agg(x: Expr, separator: str = "", bytes_: int = 0, *, distinct: bool) -> Recipe:
    """The values that are not NULL, joined in no set order; with DISTINCT, sorted as text.

    The text has no cap, whatever `bytes` says. A TIMESTAMP is written as its milliseconds.
    """
    if not distinct:
        return reduced(Join(separator), x)
    return reduced(Collect(x.type, distinct), x, finish=partial(_sorted_and_joined, separator))


def _sorted_and_joined(separator: str, sets: pa.Array) -> pa.Array:
    values, owners = elements_of(sorted_lists(sets.cast(array_of(VARCHAR).arrow)))
    return Join(separator).start([values], owners)[0]
