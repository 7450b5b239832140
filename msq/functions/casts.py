"""CAST, and the casts among numbers, booleans, text and lists."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions import number_text
from msq.functions.operands import (
    MAX_BIGINT,
    MIN_BIGINT,
    any_row,
    both,
    column_of,
    overflow,
    rebased,
)
from msq.functions.parameters import ANY, Constant, Optional
from msq.functions.registry import Conversion, conversion, conversion_for, scalar
from msq.plan.expr import Call
from segments import columns
from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOAT,
    MULTI_VALUE,
    NULL,
    TIMESTAMP,
    VARCHAR,
    SqlType,
)

TOPIC = "conditional"

_MAX_MILLIS = MAX_BIGINT // 1000


def _can_fail(call: Call) -> bool:
    found = cast_between(call.args[0].type, call.type)
    return found is None or found.fails


def _keeps_order(call: Call) -> bool:
    source, target = call.args[0].type, call.type
    if source in (DATE, TIMESTAMP):
        return target in (DATE, TIMESTAMP) or target.is_number
    if source == BOOLEAN:
        return target.is_number
    return source.is_number and target in (FLOAT, DOUBLE)


@scalar(
    "CAST",
    takes=(ANY, Optional(Constant(VARCHAR))),
    returns=NULL,
    typed=True,
    fails=_can_fail,
    monotonic=_keeps_order,
    syntax="CAST(value AS type)",
)
def cast_column(value: pa.Array, *zone: str, call: Call) -> pa.Array:
    """The value as another type, or NULL if text does not spell one.

    A fraction is dropped on the way to BIGINT. A number is true if it is above 0, and text if it
    is `true` in any case. A TIMESTAMP is its milliseconds since 1970. Arrays are cast element by
    element.
    """
    found = cast_between(call.args[0].type, call.type)
    assert found is not None
    return found.kernel(value, *zone)


@cache
def cast_between(source: SqlType, target: SqlType) -> Conversion | None:
    if source == target:
        return Conversion(lambda column: column, zoned=False, fails=False)
    if source == NULL:
        return Conversion(lambda nulls: pa.nulls(len(nulls), target.arrow), False, False)
    direct = conversion_for(source, target)
    if direct is not None:
        return direct
    if target.element is not None:
        inner = cast_between(source.element or source, target.element)
        around = _each_element if source.element else _as_only_element
        if source == MULTI_VALUE:
            around = _each_value
        return inner and Conversion(around(inner.kernel), inner.zoned, inner.fails)
    # Times are Druid's milliseconds, so they reach the other numbers by way of BIGINT.
    for time, other in ((source, target), (target, source)):
        if time in (DATE, TIMESTAMP) and (other.is_number or other == BOOLEAN):
            middle = TIMESTAMP if time == DATE else BIGINT
            return _chained(cast_between(source, middle), cast_between(middle, target))
    return None


def _chained(first: Conversion | None, second: Conversion | None) -> Conversion | None:
    if first is None or second is None:
        return None

    def kernel(column: pa.Array, *zone: str) -> pa.Array:
        middle = first.kernel(column, *zone[: first.zoned])
        return second.kernel(middle, *zone[: second.zoned])

    return Conversion(kernel, first.zoned or second.zoned, first.fails or second.fails)


def _each_element(inner: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(lists: pa.Array, *zone: str) -> pa.Array:
        offsets, elements = columns.list_parts(lists)
        return columns.from_list_parts(offsets, inner(elements, *zone), columns.validity(lists))

    return kernel


def _each_value(inner: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(lists: pa.Array, *zone: str) -> pa.Array:
        offsets, values = columns.list_parts(lists)
        return columns.from_list_parts(offsets, inner(values, *zone), np.diff(offsets) > 0)

    return kernel


def _as_only_element(inner: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(column: pa.Array, *zone: str) -> pa.Array:
        offsets = np.arange(len(column) + 1)
        return columns.from_list_parts(offsets, inner(column, *zone), columns.validity(column))

    return kernel


def _widening(target: SqlType) -> Callable[[pa.Array], pa.Array]:
    dtype = {BIGINT: np.int64, FLOAT: np.float32, DOUBLE: np.float64}[target]

    def kernel(column: pa.Array) -> pa.Array:
        with np.errstate(all="ignore"):
            return column_of(columns.numbers(column).astype(dtype), column)

    return kernel


for _source in (BOOLEAN, BIGINT, FLOAT, DOUBLE):
    for _target in {FLOAT, DOUBLE} - {_source}:
        conversion(_source, _target)(_widening(_target))
conversion(BOOLEAN, BIGINT)(_widening(BIGINT))


@conversion(BIGINT, BOOLEAN)
@conversion(FLOAT, BOOLEAN)
@conversion(DOUBLE, BOOLEAN)
def _is_positive(number: pa.Array) -> pa.Array:
    return column_of(columns.numbers(number) > 0, number)


@conversion(FLOAT, BIGINT, fails=True)
@conversion(DOUBLE, BIGINT, fails=True)
def whole_part(number: pa.Array) -> pa.Array:
    """As in Java, NaN gives 0 and an infinity the nearest BIGINT."""
    values = columns.numbers(number)
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    if len(values) and not (values.min() >= MIN_BIGINT and values.max() < 2.0**63):
        outside = (values < MIN_BIGINT) | (values >= 2.0**63)
        if any_row(outside & np.isfinite(values), number):
            raise overflow("A cast")
        whole[outside] = np.where(values[outside] > 0, MAX_BIGINT, MIN_BIGINT)
        whole[np.isnan(values)] = 0
    return column_of(whole, number)


@conversion(TIMESTAMP, BIGINT)
def _millis_of(time: pa.Array) -> pa.Array:
    return column_of(columns.numbers(time) // 1000, time)


@conversion(BIGINT, TIMESTAMP)
def _time_of(millis: pa.Array) -> pa.Array:
    values = columns.numbers(millis)
    fits = (values >= -_MAX_MILLIS) & (values <= _MAX_MILLIS)
    valid = both(columns.validity(millis), None if fits.all() else fits)
    return columns.from_numbers(values * 1000, TIMESTAMP.arrow, valid)


@conversion(BOOLEAN, VARCHAR)
def _spell_boolean(flag: pa.Array) -> pa.Array:
    words = columns.from_values(["false", "true"], VARCHAR)
    return columns.from_codes(columns.numbers(flag), words, columns.validity(flag))


@conversion(VARCHAR, BOOLEAN)
def _says_true(text: pa.Array) -> pa.Array:
    return pc.equal(pc.ascii_lower(rebased(text)), "true")


conversion(BIGINT, VARCHAR)(number_text.integer_text)
conversion(FLOAT, VARCHAR)(number_text.float_text)
conversion(DOUBLE, VARCHAR)(number_text.float_text)
conversion(VARCHAR, BIGINT)(number_text.parse_bigint)
conversion(VARCHAR, DOUBLE)(number_text.parse_double)


@conversion(VARCHAR, FLOAT)
def _parse_float(text: pa.Array) -> pa.Array:
    return _widening(FLOAT)(number_text.parse_double(text))
