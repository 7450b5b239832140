"""SQL types, and the one Arrow type that holds each of them in memory.

Values have one total order everywhere: NULL is lowest, -0.0 equals 0.0, NaN equals itself and is
above every other number, text compares by its UTF-8 bytes, and lists compare element by element.
"""

from __future__ import annotations

from typing import TypeAlias

import pyarrow as pa
from msgspec import Struct

# One value outside an array: TIMESTAMP is microseconds, DATE is days, JSON is text.
Value: TypeAlias = "bool | int | float | str | bytes | tuple[Value, ...] | None"

TIME_COLUMN = "__time"


class SqlType(Struct, frozen=True, cache_hash=True):
    name: str
    element: SqlType | None = None

    def __str__(self) -> str:
        if self.is_array:
            return f"{self.element} ARRAY"
        return "VARCHAR" if self == MULTI_VALUE else self.name

    @property
    def is_array(self) -> bool:
        return self.name == "ARRAY"

    @property
    def is_number(self) -> bool:
        return self in (BIGINT, FLOAT, DOUBLE)

    @property
    def arrow(self) -> pa.DataType:
        if self.element is not None:
            return pa.large_list(self.element.arrow)
        # Every other type is the serialised state of an aggregate, such as a sketch.
        return _ARROW_TYPES.get(self.name, _BYTES)


NULL = SqlType("NULL")  # A bare NULL, until its context gives it a type.
BOOLEAN = SqlType("BOOLEAN")
BIGINT = SqlType("BIGINT")
FLOAT = SqlType("FLOAT")
DOUBLE = SqlType("DOUBLE")
VARCHAR = SqlType("VARCHAR")
TIMESTAMP = SqlType("TIMESTAMP")  # An instant: microseconds since 1970 in UTC.
DATE = SqlType("DATE")  # A day of the calendar, in no zone.
JSON = SqlType("COMPLEX<json>")  # Compact JSON text.
MULTI_VALUE = SqlType("MULTI_VALUE", VARCHAR)  # Druid's multi-value string; shown as VARCHAR.

_BYTES = pa.large_binary()
_ARROW_TYPES = {
    NULL.name: pa.null(),
    BOOLEAN.name: pa.bool_(),
    BIGINT.name: pa.int64(),
    FLOAT.name: pa.float32(),
    DOUBLE.name: pa.float64(),
    VARCHAR.name: pa.large_string(),
    TIMESTAMP.name: pa.timestamp("us"),
    DATE.name: pa.date32(),
    JSON.name: pa.large_string(),
}
_NAMES_BY_ARROW_TYPE = {
    **{kind: name for name, kind in _ARROW_TYPES.items() if name != JSON.name},
    _BYTES: "BYTES",
}


def order_key(value: Value) -> tuple[object, ...]:
    """A key under which Python compares values of one type in that total order."""
    if isinstance(value, tuple):
        return 1, tuple(map(order_key, value))
    return (0,) if value is None else (2,) if value != value else (1, value)


def array_of(element: SqlType) -> SqlType:
    return SqlType("ARRAY", element)


def type_holding(kind: pa.DataType) -> SqlType:
    """A SQL type that is held as this Arrow type, for code that only moves values."""
    if pa.types.is_large_list(kind):
        return array_of(type_holding(kind.value_type))
    if pa.types.is_dictionary(kind):
        return VARCHAR
    return SqlType(_NAMES_BY_ARROW_TYPE[kind])
