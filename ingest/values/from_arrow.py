"""Typed columns, such as Parquet's, as any type.

A value that is not of the wanted type already is written as JSON and read from that, so that every
format converts by the same rules.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest.values.cells import Cells, Spelling, checked_utf8
from ingest.values.from_json import from_json
from ingest.values.from_text import as_floats, from_text
from ingest.values.numbers import to_doubles
from ingest.values.outcome import Converted, Rules, unless_empty
from segments import columns
from segments.calendar import civil
from segments.digits import EXACT_INTEGERS, POWERS_OF_TEN
from segments.json.values import Values
from segments.json.writing import base64_text, to_json
from segments.kernel import Vector, leaf_kernel
from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOAT,
    JSON,
    NULL,
    TIMESTAMP,
    VARCHAR,
    SqlType,
    array_of,
)

_MICROSECONDS = {"s": civil.SECOND, "ms": civil.MILLISECOND, "us": 1}
_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


@lru_cache(maxsize=1024)
def natural_type(kind: pa.DataType) -> SqlType:
    """The SQL type that holds an Arrow type's values."""
    types = pa.types
    if isinstance(kind, pa.JsonType):
        return JSON
    if _is_numeric_text(kind):
        return DOUBLE
    if isinstance(kind, pa.BaseExtensionType):
        return natural_type(kind.storage_type)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return natural_type(kind.value_type)
    if _is_list(kind):
        element = natural_type(kind.value_type)
        if element == JSON or element.is_array:
            return JSON
        return array_of(VARCHAR if element == NULL else element)
    for applies, sql_type in (
        (types.is_null, NULL),
        (types.is_boolean, BOOLEAN),
        (types.is_integer, BIGINT),
        (types.is_duration, BIGINT),
        (types.is_float64, DOUBLE),
        (types.is_decimal, DOUBLE),
        (types.is_floating, FLOAT),
        (types.is_timestamp, TIMESTAMP),
        (types.is_date, DATE),
        (types.is_nested, JSON),
    ):
        if applies(kind):
            return sql_type
    return VARCHAR


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS) and not isinstance(kind, pa.MapType)


def _is_numeric_text(kind: pa.DataType) -> bool:
    """PostgreSQL's NUMERIC, which its driver gives as text."""
    return isinstance(kind, pa.OpaqueType) and kind.type_name == "numeric"


def from_arrow(column: pa.Array, target: SqlType, rules: Rules) -> Converted:
    if column.null_count == len(column):
        return Converted(pa.nulls(len(column), target.arrow))
    if columns.is_dictionary(column) and target == VARCHAR:
        values = from_arrow(column.dictionary, target, rules)
        if values.misfits is None and values.faults is None and not values.column.null_count:
            codes = column.indices.cast(pa.int32())
            return Converted(pa.DictionaryArray.from_arrays(codes, values.column, safe=False))
    column = _unwrapped(column)
    natural = natural_type(column.type)
    if target.element and _is_list(column.type) and natural != JSON:
        lengths = columns.numbers(pc.list_value_length(column).fill_null(0).cast(pa.int64()))
        elements = from_arrow(column.flatten(), target.element, rules)
        return elements.in_lists(columns.offsets_from(lengths), columns.validity(column))
    if natural == target:
        return _as_natural(column, natural, rules)
    if pa.types.is_decimal(column.type) or pa.types.is_uint64(column.type):
        if target != JSON:
            return from_text(_digits_of(column), target, rules)
    elif not natural.element:
        own = _as_natural(column, natural, rules)
        if own.faults is not None:
            return replace(own, column=pa.nulls(len(column), target.arrow))
        column = own.column
        if direct := _directly(column, natural, target, rules):
            return direct
    return from_json(Values.parse(to_json(column, is_json=natural == JSON)), target, rules)


def as_json(column: pa.Array, rules: Rules) -> Values:
    return Values.parse(columns.decoded(from_arrow(column, JSON, rules).column))


def _unwrapped(column: pa.Array) -> pa.Array:
    if columns.is_dictionary(column):
        return column.dictionary_decode()
    if isinstance(column, pa.RunEndEncodedArray):
        return pc.run_end_decode(column)
    return column


def _digits_of(column: pa.Array) -> Cells:
    text = pc.replace_substring_regex(column.cast(pa.large_string()), r"^0E-\d+$", "0")
    return Cells.of(text, Spelling(known_numbers=True))


def _directly(column: pa.Array, source: SqlType, target: SqlType, rules: Rules) -> Converted | None:
    """The conversions that text would make slow, or would get wrong."""
    valid = columns.validity(column)
    if source == VARCHAR and not rules.inferred and not target.element and target != JSON:
        return from_text(Cells.of(column), target, rules)
    if source == DATE and target in (TIMESTAMP, BIGINT):
        unit = civil.DAY if target == TIMESTAMP else civil.DAY // civil.MILLISECOND
        return _scaled(column.view(pa.int32()).cast(pa.int64()), unit, target)
    if source == TIMESTAMP and target == BIGINT:  # Druid's milliseconds.
        milliseconds = columns.numbers(column) // civil.MILLISECOND
        return Converted(columns.from_numbers(milliseconds, target.arrow, valid))
    if source.is_number and target in (FLOAT, DOUBLE):
        doubles = Converted(column.cast(pa.float64(), safe=False))
        if source == BIGINT and rules.inferred:
            beyond = pc.greater(pc.abs(doubles.column), float(EXACT_INTEGERS - 1))
            return doubles.with_misfits(columns.truth(beyond))
        return as_floats(doubles) if target == FLOAT else doubles
    return None


def _as_natural(column: pa.Array, natural: SqlType, rules: Rules) -> Converted:
    kind = column.type
    if natural == JSON:
        if not isinstance(kind, pa.JsonType):
            return Converted(to_json(column))
        values = Values.parse(column.storage.cast(pa.large_string()))
        broken = (values.kinds == 0) & columns.truth(column.storage.is_valid())
        return Converted(values.json(), faults=unless_empty(broken), reason="is not JSON")
    if _is_numeric_text(kind):
        return _decimal_text(Cells.of(column.storage.cast(pa.large_string())), rules)
    if isinstance(kind, pa.UuidType):
        return Converted(_uuid_text(column.storage))
    if isinstance(kind, pa.BaseExtensionType):
        return _as_natural(column.storage, natural, rules)
    if natural == VARCHAR:
        return _as_text(column, rules)
    if pa.types.is_decimal(kind):
        return _decimals(column, rules)
    if natural == TIMESTAMP:
        return _timestamps(column, rules)
    if natural == DATE:
        column = column.cast(DATE.arrow, safe=False)
        return _within_calendar(column, column, civil.DAY)
    if pa.types.is_uint64(kind):
        signed = column.view(pa.int64())
        return Converted(signed, unless_empty(columns.truth(pc.less(signed, 0))))
    return Converted(column if kind == natural.arrow else column.cast(natural.arrow, safe=False))


def _as_text(column: pa.Array, rules: Rules) -> Converted:
    if column.type in _BYTES or pa.types.is_fixed_size_binary(column.type):
        column = column.cast(pa.large_binary())
        if not rules.binary_as_string:
            return Converted(base64_text(column))
        column = column.view(pa.large_string())
    elif pa.types.is_interval(column.type):
        column = pa.array(_interval_text(column), pa.large_string())
    text, broken = checked_utf8(column.cast(pa.large_string()))
    return Converted(text, faults=broken, reason="is not UTF-8 text")


def _uuid_text(storage: pa.Array) -> pa.Array:
    data = storage.buffers()[1].slice(16 * storage.offset, 16 * len(storage))
    digits = np.frombuffer(memoryview(data).hex().encode(), np.uint8).reshape(-1, 32)
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).ravel()
    return columns.from_text_parts(
        np.arange(len(storage) + 1) * 36, text, columns.validity(storage)
    )


def _interval_text(column: pa.Array) -> list[str | None]:
    return [
        None if span is None else f"P{span.months}M{span.days}DT{span.nanoseconds / 1e9:f}S"
        for span in column.to_pylist()
    ]


def _timestamps(column: pa.Array, rules: Rules) -> Converted:
    counts = column.view(pa.int64())
    if column.type.unit != "ns":
        return _scaled(counts, _MICROSECONDS[column.type.unit], TIMESTAMP)
    valid = columns.validity(column)
    whole = columns.numbers(counts) // 1000
    finer = (whole * 1000 != civil.filled(counts, valid)) & (True if valid is None else valid)
    faults = unless_empty(finer) if rules.inferred else None
    advice = (
        "declare the column as TIMESTAMP to round it down"
        if rules.declarable
        else "round the column before registering it"
    )
    reason = f"is finer than a microsecond; {advice}"
    return Converted(columns.from_numbers(whole, TIMESTAMP.arrow, valid), None, faults, reason)


def _scaled(counts: pa.Array, unit: int, target: SqlType) -> Converted:
    column = (pc.multiply(counts, unit) if unit > 1 else counts).view(target.arrow)
    return _within_calendar(column, counts, unit)


def _within_calendar(column: pa.Array, counts: pa.Array, unit: int) -> Converted:
    """`counts` are the column's values in a unit of so many microseconds."""
    values, low, high = columns.numbers(counts), civil.EARLIEST // unit, civil.LATEST // unit
    if low <= values.min() and values.max() <= high:
        return Converted(column)
    outside = ((values < low) | (values > high)) & columns.truth(counts.is_valid())
    return Converted(column, faults=unless_empty(outside), reason="is outside the calendar")


def _decimals(column: pa.Array, rules: Rules) -> Converted:
    """Arrow's own cast is slow, and does not always give the nearest double."""
    kind = column.type
    if kind.byte_width < 16:
        column = column.cast(pa.decimal128(kind.precision, kind.scale))
    if column.type.byte_width == 16 and 0 <= kind.scale < len(POWERS_OF_TEN):
        words = np.frombuffer(column.buffers()[1], np.int64, 2 * len(column), 16 * column.offset)
        words.flags.writeable = False
        doubles = np.empty(len(column))
        if _divide_short_decimals(words, POWERS_OF_TEN[kind.scale], doubles):
            return Converted(columns.from_numbers(doubles, DOUBLE.arrow, columns.validity(column)))
    return _decimal_text(_digits_of(column), rules)


def _decimal_text(cells: Cells, rules: Rules) -> Converted:
    doubles = to_doubles(cells, rules.inferred)
    advice = (
        "declare the column as VARCHAR to keep every digit, or as DOUBLE to round it"
        if rules.declarable
        else "cast the column to text or to a float before registering it"
    )
    reason = f"is a DECIMAL that a DOUBLE would change; {advice}"
    return Converted(doubles.column, faults=doubles.misfits, reason=reason)


@leaf_kernel
def _divide_short_decimals(words: Vector, divisor: float, doubles: Vector) -> bool:
    """Whether every value has at most 15 digits, all of which a double keeps."""
    long = 0
    for row in range(len(doubles)):
        low, high = words[2 * row], words[2 * row + 1]
        long |= (high != low >> 63) | (low >= 10**15) | (low <= -(10**15))
        doubles[row] = low / divisor
    return not long
