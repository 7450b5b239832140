"""Functions that take a multi-value string whole. Most are an array function under another name."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions import array_search, array_splitting, arrays, lists
from msq.functions.array_search import equalities, text_literals
from msq.functions.array_splitting import PATTERN, has_varying_pattern
from msq.functions.calls import call
from msq.functions.coercion import cast
from msq.functions.java_regex import java_regex
from msq.functions.operands import Operand
from msq.functions.parameters import ANY, ANY_ARRAY, Kind, MaybeConstant, Optional, Takes
from msq.functions.per_setting import per_setting
from msq.functions.registry import macro, scalar
from msq.plan.expr import Expr, Literal
from segments import columns
from segments.kernel import Vector
from segments.types import BIGINT, BOOLEAN, MULTI_VALUE, NULL, VARCHAR, SqlType, array_of

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "multi-value"

# Not cast to text, so that an array of numbers is searched and extended as numbers.
_VALUES = Kind("VARCHAR", arrays.as_druid_holds, lists=True)


def _twin(name: str, of: Callable[..., pa.Array], takes: list[Takes], returns: SqlType) -> None:
    array_name = of.__name__.upper()

    def expand(session: Session, *args: Expr) -> Expr:
        return cast(call(array_name, args, session), returns, session)

    session, *_ = inspect.signature(expand).parameters.values()
    written = inspect.signature(of).parameters.values()
    expand.__signature__ = inspect.Signature([session, *written])  # type: ignore[attr-defined]
    expand.__doc__ = f"`{array_name}` for multi-value strings."
    macro(name, takes, returns)(expand)


_twin("MV_LENGTH", arrays.array_length, [_VALUES], BIGINT)
_twin("MV_OFFSET", arrays.array_offset, [_VALUES, BIGINT], VARCHAR)
_twin("MV_ORDINAL", arrays.array_ordinal, [_VALUES, BIGINT], VARCHAR)
_twin("MV_OFFSET_OF", array_search.array_offset_of, [_VALUES, ANY], BIGINT)
_twin("MV_ORDINAL_OF", array_search.array_ordinal_of, [_VALUES, ANY], BIGINT)
_twin("MV_APPEND", arrays.array_append, [_VALUES, ANY], MULTI_VALUE)
_twin("MV_PREPEND", arrays.array_prepend, [ANY, _VALUES], MULTI_VALUE)
_twin("MV_CONCAT", arrays.array_concat, [_VALUES, _VALUES], MULTI_VALUE)
_twin("MV_SLICE", arrays.array_slice, [_VALUES, BIGINT, Optional(BIGINT)], MULTI_VALUE)
_twin("MV_TO_STRING", arrays.array_to_string, [_VALUES, VARCHAR], VARCHAR)
_twin("STRING_TO_MV", array_splitting.string_to_array, [VARCHAR, VARCHAR], MULTI_VALUE)


@macro("ARRAY_TO_MV", _VALUES, MULTI_VALUE)
def array_to_mv(session: Session, array: Expr) -> Expr:
    """The elements, as text, as the values of a multi-value string."""
    return cast(array, MULTI_VALUE, session)


@macro("MV_TO_ARRAY", _VALUES, array_of(VARCHAR))
def mv_to_array(session: Session, values: Expr) -> Expr:
    """The values as an array; NULL if there are none."""
    return cast(values, array_of(VARCHAR), session)


@macro("MV_CONTAINS", (_VALUES, _VALUES), BOOLEAN)
def mv_contains(session: Session, values: Expr, wanted: Expr) -> Expr:
    """Whether the string has one value, or every element of an array. NULL matches NULL."""
    if tests := equalities(values, wanted, session):
        return call("AND", [call("IS TRUE", [test], session) for test in tests], session)
    return call("ARRAY_CONTAINS", [call(_AT_LEAST_NULL, [values], session), wanted], session)


@macro("MV_OVERLAP", (_VALUES, _VALUES), BOOLEAN)
def mv_overlap(session: Session, values: Expr, others: Expr) -> Expr:
    """Whether the two share a value, NULL included. If not, and `values` has a NULL, it is NULL."""
    if literals := text_literals(values, others, session):
        return call("IN", [values, *literals], session)
    left, right = (call(_AT_LEAST_NULL, [side], session) for side in (values, others))
    has_null = call("ARRAY_CONTAINS", [left, Literal(None, NULL)], session)
    unknown = call("AND", [has_null, Literal(None, BOOLEAN)], session)
    return call("OR", [call("ARRAY_OVERLAP", [left, right], session), unknown], session)


_AT_LEAST_NULL = "VALUES OR ONE NULL"


@scalar(_AT_LEAST_NULL, ANY_ARRAY, lambda types: types[0], strict=False, internal=True)
def at_least_null(array: pa.Array) -> pa.Array:
    """Having no values is the same as having one NULL."""
    empty = lists.lengths_of(array) == 0
    if not empty.any():
        return array
    nulls = pa.nulls(int(empty.sum()), array.type.value_type)
    filler = columns.from_list_parts(columns.offsets_from(empty), nulls)
    return lists.concatenated([array, filler], len(array), None)


def _only(offsets: Vector, elements: pa.Array, keep: Vector) -> pa.Array:
    offsets, elements = lists.kept(offsets, elements, keep)
    return columns.from_list_parts(offsets, elements, np.diff(offsets) > 0)


_LISTED = (MULTI_VALUE, MaybeConstant(array_of(VARCHAR)))


@scalar("MV_FILTER_ONLY", _LISTED, MULTI_VALUE)
def mv_filter_only(values: pa.Array, allowed: Operand) -> pa.Array:
    """The values that the array lists; NULL if none is left."""
    offsets, elements = columns.list_parts(values)
    return _only(offsets, elements, lists.among(offsets, elements, allowed))


@scalar("MV_FILTER_NONE", _LISTED, MULTI_VALUE, strict=False)
def mv_filter_none(values: pa.Array, refused: Operand) -> pa.Array:
    """The values that the array does not list; NULL if none is left."""
    offsets, elements = columns.list_parts(values)
    return _only(offsets, elements, ~lists.among(offsets, elements, refused))


@scalar("MV_FILTER_REGEX", (MULTI_VALUE, PATTERN), MULTI_VALUE, fails=has_varying_pattern)
@per_setting(MULTI_VALUE, "pattern")
def mv_filter_regex(values: pa.Array, pattern: str) -> pa.Array:
    """The values in which the regular expression finds a match; NULL if none is left."""
    offsets, elements = columns.list_parts(values)
    matches = pc.match_substring_regex(elements, java_regex(pattern).pattern)
    return _only(offsets, elements, columns.truth(matches))


@scalar("MV_FILTER_PREFIX", (MULTI_VALUE, MaybeConstant(VARCHAR)), MULTI_VALUE)
@per_setting(MULTI_VALUE, "prefix")
def mv_filter_prefix(values: pa.Array, prefix: str) -> pa.Array:
    """The values that start with `prefix`; NULL if none is left."""
    offsets, elements = columns.list_parts(values)
    return _only(offsets, elements, columns.truth(pc.starts_with(elements, prefix)))


@scalar("MV_SORT", MULTI_VALUE, MULTI_VALUE, internal=True)
def mv_sort(values: pa.Array) -> pa.Array:
    """The form in which a multi-value string is stored."""
    offsets, elements = columns.list_parts(values)
    ordered = lists.sorted_within(offsets, elements)
    return columns.from_list_parts(offsets, ordered, np.diff(offsets) > 0)
