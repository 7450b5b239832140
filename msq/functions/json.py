"""Functions and casts of JSON values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions import calls, lists
from msq.functions.casts import cast_between
from msq.functions.coercion import PLAIN_TYPES, cast
from msq.functions.operands import Operand, as_column, invalid, is_constant, only_where, row_count
from msq.functions.parameters import Kind, MaybeConstant, OneOrMore, ZeroOrMore
from msq.functions.registry import conversion, scalar
from msq.plan.expr import Expr, Literal
from segments import columns
from segments.errors import Error
from segments.json import trees, writing
from segments.json.paths import parse_path
from segments.json.values import Kind as JsonKind
from segments.json.values import Values
from segments.keys import group_rows
from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    JSON,
    MULTI_VALUE,
    TIMESTAMP,
    VARCHAR,
    SqlType,
    array_of,
)

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "json"

_DOCUMENT = Kind("JSON", lambda _: JSON, lists=True)
_KEY_OR_VALUE = Kind("ANY", lambda given: given, lists=True)
_PATH = MaybeConstant(VARCHAR)
_TIMES = (DATE, TIMESTAMP)
_BY_WAY_OF = {BOOLEAN: DOUBLE, DATE: BIGINT, TIMESTAMP: BIGINT}  # Druid holds these as numbers.
_NESTED = (JsonKind.ARRAY, JsonKind.OBJECT)


def json_value(document: Expr, path: Expr, target: SqlType, session: Session) -> Expr:
    """`JSON_VALUE(document, path RETURNING target)`."""
    if target not in PLAIN_TYPES:
        return cast(calls.call("JSON_QUERY", [document, path], session), target, session)
    # Casts of the text, so that one rule finds the sub-column for these and for written casts.
    text = calls.call("JSON_VALUE", [document, path], session)
    by_number = cast(cast(text, _BY_WAY_OF.get(target, target), session), target, session)
    if target in _TIMES:
        return calls.call("COALESCE", [by_number, cast(text, target, session)], session)
    return by_number


def _checking_path(args: Sequence[Expr], session: Session) -> Sequence[Expr]:
    document, path = args[0], cast(args[1], VARCHAR, session)
    if path.type == MULTI_VALUE:
        raise invalid("A JSON path must be one string, not several.")
    if not isinstance(
        path, Literal
    ):  # A call of its own, so that only this one counts as fallible.
        return document, calls.call("JSON_PATH", [path], session)
    if isinstance(path.value, str):
        parse_path(path.value)
    return document, path


@scalar("JSON_PATH", VARCHAR, VARCHAR, fails=True, internal=True)
def checked_path(path: pa.Array) -> pa.Array:
    """The text of a path. Other text is an error."""
    for text in path.drop_null().unique().to_pylist():
        parse_path(text)
    return path


def _found(document: pa.Array, path: Operand) -> Values:
    if is_constant(path):
        return Values.stored(document).at(parse_path(path.as_py()))
    whole, groups = Values.stored(document), group_rows([path], len(path))
    cells = np.zeros_like(whole.cells)
    by_path = np.split(np.argsort(groups.ids), np.cumsum(np.bincount(groups.ids))[:-1])
    for text, rows in zip(columns.take(path, groups.first_rows).to_pylist(), by_path, strict=True):
        if text is not None:
            cells[rows] = whole.take(rows).at(parse_path(text)).cells
    return Values(whole.data, cells)


def _at_path(
    name: str, returns: SqlType, syntax: str = ""
) -> Callable[[Callable[..., pa.Array]], object]:
    return scalar(name, (_DOCUMENT, _PATH), returns, rewrite=_checking_path, syntax=syntax)


@_at_path("JSON_VALUE", VARCHAR, "JSON_VALUE(json, path [RETURNING type])")
def scalar_at(json: pa.Array, path: Operand) -> pa.Array:
    """The scalar at a path, as VARCHAR unless RETURNING names another type.

    An object, a missing path or a value that does not convert gives NULL. So does an array, unless
    the type is an ARRAY.
    """
    return _found(json, path).scalars().text()


@_at_path("JSON_QUERY", JSON)
def json_query(json: pa.Array, path: Operand) -> pa.Array:
    """The JSON value at a path."""
    return _found(json, path).json()


@_at_path("JSON_QUERY_ARRAY", array_of(JSON))
def json_query_array(json: pa.Array, path: Operand) -> pa.Array:
    """The array at a path, as an ARRAY of JSON values. Any other value becomes an array of one."""
    found = _found(json, path)
    offsets, elements = _as_arrays(found)
    return columns.from_list_parts(offsets, elements.json(), found.kinds > JsonKind.NULL)


def _as_arrays(values: Values) -> tuple[np.ndarray, Values]:
    offsets, elements = values.elements()
    lone = (values.kinds > JsonKind.NULL) & ~values.are(JsonKind.ARRAY)
    if not lone.any():
        return offsets, elements
    cells = np.insert(elements.cells, offsets[:-1][lone], values.cells[lone], axis=0)
    return offsets + columns.offsets_from(lone), Values(values.data, cells)


@_at_path("JSON_KEYS", array_of(VARCHAR))
def json_keys(json: pa.Array, path: Operand) -> pa.Array:
    """The keys of the object at a path, or the indexes of the array. NULL for any other value."""
    return trees.keys_of(_found(json, path))


@scalar("JSON_PATHS", _DOCUMENT, array_of(VARCHAR), strict=False)
def json_paths(json: pa.Array) -> pa.Array:
    """The paths of all scalars, in Druid's arbitrary order. An array of scalars counts as one.

    A value that is itself a scalar, or NULL, has the one path `$`.
    """
    return trees.leaf_paths(json)


def _typed_members(args: Sequence[Expr], session: Session) -> Expr | Sequence[Expr]:
    if not args:
        return Literal("{}", JSON)
    if len(args) % 2:
        raise invalid("JSON_OBJECT needs a value for each key.")
    if any(key.type.element is not None for key in args[::2]):
        raise invalid("A key of JSON_OBJECT must be one string, not several.")
    return [cast(arg, JSON if at % 2 else VARCHAR, session) for at, arg in enumerate(args)]


@scalar(
    "JSON_OBJECT",
    ZeroOrMore(MaybeConstant(_KEY_OR_VALUE)),
    JSON,
    strict=False,
    fails=True,
    rewrite=_typed_members,
    syntax="JSON_OBJECT(KEY key VALUE value, ...) or JSON_OBJECT(key : value, ...)",
)
def json_object(*members: Operand) -> pa.Array:
    """An object. A key must not be NULL, and of two equal keys the later wins."""
    rows, keys = row_count(*members), members[::2]
    values = [as_column(value, rows) for value in members[1::2]]
    if any(as_column(key, 1).null_count for key in keys):
        raise Error("QueryRuntimeError", "A key of JSON_OBJECT is NULL. Use COALESCE to name it.")
    if all(map(is_constant, keys)):
        named = {key.as_py(): value for key, value in zip(keys, values, strict=True)}
        return writing.json_objects(named, rows)
    by_row = np.arange(rows * len(keys)).reshape(len(keys), rows).T.ravel()
    names = columns.take(pa.concat_arrays([as_column(key, rows) for key in keys]), by_row)
    return trees.distinct_objects(
        np.arange(rows + 1) * len(keys), names, columns.take(pa.concat_arrays(values), by_row)
    )


def _parsing_text(args: Sequence[Expr], session: Session) -> Sequence[Expr]:
    return [calls.call("PARSE_JSON", [a], session) if a.type == VARCHAR else a for a in args]


@scalar("JSON_MERGE", OneOrMore(_DOCUMENT), JSON, rewrite=_parsing_text)
def json_merge(*json: pa.Array) -> pa.Array:
    """JSON values, or JSON text, merged from left to right. NULL if any is NULL.

    Two objects are merged key by key, at any depth, and two arrays are joined. Otherwise the
    later value wins.
    """
    valid = reduce(pc.and_, (column.is_valid() for column in json))
    return only_where(reduce(trees.merged, json), columns.truth(valid))


@scalar("PARSE_JSON", VARCHAR, JSON, fails=True)
def parse_json(text: pa.Array) -> pa.Array:
    """The value that JSON text spells. Other text is an error."""
    return Values.of(text).json()


@scalar("TRY_PARSE_JSON", VARCHAR, JSON)
def try_parse_json(text: pa.Array) -> pa.Array:
    """The value that JSON text spells, or NULL for other text."""
    return Values.parse(text).json()


@scalar("TO_JSON_STRING", _DOCUMENT, VARCHAR, dictionaries=True)
def to_json_string(json: pa.Array) -> pa.Array:
    """Any value as compact JSON text."""
    return json


def _converted(column: pa.Array, source: SqlType, target: SqlType, *zone: str) -> pa.Array:
    found = cast_between(source, target)
    assert found is not None
    return columns.decoded(found.kernel(column, *zone[: found.zoned]))


def _to_json(source: SqlType, column: pa.Array, *zone: str) -> pa.Array:
    if _innermost(source) in _TIMES:  # Milliseconds, as in Druid.
        column = _converted(column, source, _with_innermost(source, BIGINT), *zone)
    return writing.to_json(column, is_json=_innermost(source) == JSON)


def _innermost(sql_type: SqlType) -> SqlType:
    return sql_type if sql_type.element is None else _innermost(sql_type.element)


def _with_innermost(sql_type: SqlType, inner: SqlType) -> SqlType:
    return inner if sql_type.element is None else array_of(_with_innermost(sql_type.element, inner))


@conversion(MULTI_VALUE, JSON)
def _values_to_json(column: pa.Array) -> pa.Array:
    offsets, values = columns.list_parts(column)
    counts, strings = np.diff(offsets), writing.quoted(values)
    lone = columns.take_or_null(strings, np.where(counts == 1, offsets[:-1], -1))
    return pc.if_else(pa.array(counts > 1), writing.arrays_of(offsets, strings), lone)


def _from_json(target: SqlType, column: pa.Array, *zone: str) -> pa.Array:
    values = Values.stored(column)
    return values.text() if target == VARCHAR else _typed(values, target, *zone)


def _typed(values: Values, target: SqlType, *zone: str) -> pa.Array:
    """A scalar converts as `json_value` has it. A value of the wrong shape gives NULL."""
    if target == JSON:
        return values.json()
    if target.element is not None:
        offsets, elements = _as_arrays(values)
        valid = values.kinds > JsonKind.NULL
        if target.element in PLAIN_TYPES:
            valid &= ~lists.any_flagged(offsets, elements.are(*_NESTED))
        return columns.from_list_parts(offsets, _typed(elements, target.element, *zone), valid)
    text, middle = values.scalars().text(), _BY_WAY_OF.get(target, target)
    by_number = _converted(_converted(text, VARCHAR, middle), middle, target, *zone)
    if target in _TIMES:
        return pc.coalesce(by_number, _converted(text, VARCHAR, target, *zone))
    return by_number


def _register_casts(sql_type: SqlType, depth: int) -> None:
    inner = _innermost(sql_type)
    if sql_type != JSON:
        conversion(sql_type, JSON, zoned=inner == DATE)(partial(_to_json, sql_type))
        conversion(JSON, sql_type, zoned=inner in _TIMES)(partial(_from_json, sql_type))
    if depth:
        _register_casts(array_of(sql_type), depth - 1)


for _type in (*PLAIN_TYPES, JSON):
    _register_casts(_type, depth=4)
