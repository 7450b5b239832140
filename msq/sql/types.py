"""The names of types, in SQL and in Druid's JSON signatures."""

from __future__ import annotations

from sqlglot import TokenType

from msq.functions.aggregates import COMPLEX_TYPES
from msq.sql.mistakes import Blame, Mistake
from msq.sql.tokens import Cursor
from segments.errors import Error, suggestion
from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOAT,
    JSON,
    TIMESTAMP,
    VARCHAR,
    SqlType,
    array_of,
)

_MAX_ARRAY_DEPTH = 8
_TYPES = {
    **dict.fromkeys(("VARCHAR", "CHAR", "CHARACTER", "STRING", "TEXT"), VARCHAR),
    **dict.fromkeys(("BIGINT", "INTEGER", "INT", "SMALLINT", "TINYINT", "LONG"), BIGINT),
    **dict.fromkeys(("DOUBLE", "REAL", "DECIMAL", "DEC", "NUMERIC"), DOUBLE),
    "FLOAT": FLOAT,
    "BOOLEAN": BOOLEAN,
    "TIMESTAMP": TIMESTAMP,
    "DATE": DATE,
    "JSON": JSON,
    **{sql_type.name.upper(): sql_type for sql_type in (JSON, *COMPLEX_TYPES.values())},
}


def type_named(name: str) -> SqlType:
    """A type as a signature spells it: `long`, `ARRAY<STRING>`, `COMPLEX<json>`."""
    upper = name.strip().upper()
    if upper.count("ARRAY<") > _MAX_ARRAY_DEPTH:
        raise Error("InvalidInput", f"Arrays can be nested {_MAX_ARRAY_DEPTH} deep at most.")
    if upper.startswith("ARRAY<") and upper.endswith(">"):
        return array_of(type_named(upper[6:-1]))
    if upper not in _TYPES:
        hint = suggestion(name, _TYPES) or (
            " Use VARCHAR, BIGINT, FLOAT, DOUBLE, BOOLEAN, TIMESTAMP, DATE, JSON or an ARRAY."
        )
        raise Error("InvalidInput", f'There is no type "{name}".{hint}')
    return _TYPES[upper]


def read_type(cursor: Cursor) -> str:
    """Read a type in SQL, and spell it as a signature would. Lengths and scales change nothing."""
    place = cursor.peek()
    if cursor.take("TYPE ("):
        name = cursor.token("a type in single quotes", TokenType.STRING).text
        cursor.expect(")")
    else:
        name = cursor.token("a type", TokenType.VAR).text
        cursor.take("PRECISION", "VARYING")
        if cursor.sees("("):
            cursor.bracketed(lambda: cursor.token("a number", TokenType.NUMBER))
    with Blame(place):
        type_named(name)
        while cursor.take("ARRAY"):
            name = f"ARRAY<{name}>"
            type_named(name)
    if cursor.sees("WITH"):
        raise Mistake(cursor.peek(), "A TIMESTAMP is an instant, and takes no time zone.")
    return name.upper()
