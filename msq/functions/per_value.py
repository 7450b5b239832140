"""Druid's rules for a multi-value string that is used as a plain one.

A function applies to each value, and a predicate holds if it does for any. No values is the same
as one NULL. Uses of one string in an expression go in step; different strings give every pairing.

Inside an expression the values may have any type. Outside, they are always text.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from msq.functions.operands import invalid
from msq.functions.parameters import ANY_ARRAY
from msq.functions.registry import function, scalar
from msq.plan.expr import Call, Column, Expr, Literal
from segments import columns
from segments.batch import Batch
from segments.kernel import Vector, kernel
from segments.types import BOOLEAN, JSON, MULTI_VALUE, SqlType

LONE_VALUE = "LONE VALUE"
AS_TEXT = "VALUES AS TEXT"
_ANY = "FOR ANY VALUE"
_MAX_PAIRINGS = 1 << 27


def is_multi(sql_type: SqlType) -> bool:
    return sql_type.name == MULTI_VALUE.name


def multi_of(element: SqlType) -> SqlType:
    return SqlType(MULTI_VALUE.name, element)


def value_type(sql_type: SqlType) -> SqlType:
    return sql_type.element if sql_type.element and is_multi(sql_type) else sql_type


def mapped_positions(call: Call) -> list[int]:
    """Which arguments the call takes value by value."""
    positions = [at for at, arg in enumerate(call.args) if is_multi(arg.type)]
    if not positions or (call.function == "CAST" and (call.type.is_array or call.type == JSON)):
        return []
    parameters = function(call.function).parameters_for(len(call.args))
    return [
        at
        for at in positions
        if not parameters[at].takes_lists or value_type(call.args[at].type).element
    ]


def typed_values(expr: Expr) -> Expr:
    """The values as they were before being made text, or one value, for the world outside."""
    if isinstance(expr, Call) and expr.function == LONE_VALUE and expr.type != MULTI_VALUE.element:
        return expr.args[0]
    if isinstance(expr, Call) and expr.function == AS_TEXT:
        inner = expr.args[0]
        return inner.args[0] if isinstance(inner, Call) else inner
    return expr


def lifted(body: Expr, lists: Mapping[str, Expr]) -> Expr:
    """An expression of single values, with lists in place of the named columns."""
    if isinstance(body, Column):
        return lists.get(body.name, body)
    if isinstance(body, Literal):
        return body
    args = tuple(lifted(arg, lists) for arg in body.args)
    if all(new.type == old.type for new, old in zip(args, body.args, strict=True)):
        return replace(body, args=args)
    return Call(body.function, args, multi_of(value_type(body.type)))


def for_any_value(each: Expr) -> Expr:
    """A predicate of the row, from one of each value."""
    if not isinstance(each, Call) or not is_multi(each.type):
        return each
    if each.function == "OR":
        return Call("OR", tuple(map(for_any_value, each.args)), BOOLEAN)
    if each.function in ("AND", "NOT") or not mapped_positions(each):
        return Call(_ANY, (each,), BOOLEAN)  # Or the rules would take it apart.
    return replace(each, type=BOOLEAN)


def for_each_value(predicate: Expr) -> Expr:
    """A predicate's answer for each value, where it would give one for any."""
    if not isinstance(predicate, Call):
        return predicate
    if predicate.function in ("AND", "OR", "NOT"):
        predicate = replace(predicate, args=tuple(map(for_each_value, predicate.args)))
    return replace(predicate, type=multi_of(BOOLEAN)) if mapped_positions(predicate) else predicate


def scalar_form(call: Call) -> tuple[Expr, list[Expr], list[Expr]]:
    """The call on single values, the lists that it goes through, and its other inputs."""
    lists: dict[Expr, Column] = {}
    others: dict[Expr, Column] = {}

    def lowered(part: Call) -> Expr:
        mapped = mapped_positions(part)
        args: list[Expr] = []
        for at, arg in enumerate(part.args):
            if at not in mapped:
                name = Column(f"other {len(others)}", arg.type)
                args.append(arg if isinstance(arg, Literal) else others.setdefault(arg, name))
            elif isinstance(arg, Call) and mapped_positions(arg):
                args.append(lowered(arg))
            else:
                name = Column(f"list {len(lists)}", value_type(arg.type))
                args.append(lists.setdefault(arg, name))
        return Call(part.function, tuple(args), part.type.element or part.type)

    return lowered(call), list(lists), list(others)


def in_place(column: pa.Array) -> tuple[Batch, Vector]:
    """As `spread`, for a call that has no other input and gives NULL for NULL."""
    offsets, values = columns.list_parts(column)
    return Batch({"list 0": values}, len(values)), offsets


def for_any(test: Callable[[Batch], pa.Array], column: pa.Array) -> pa.Array:
    """Whether a test holds for any value. Rows that have none share its answer for NULL."""
    values, starts = in_place(column)
    holds, empty = collected(test(values), starts, BOOLEAN), starts[1:] == starts[:-1]
    if not empty.any():
        return holds
    for_null = test(Batch({"list 0": pa.nulls(1, column.type.value_type)}, 1))[0]
    return pc.if_else(columns.from_numbers(empty, pa.bool_()), for_null, holds)


def spread(lists: Sequence[pa.Array], others: Sequence[pa.Array]) -> tuple[Batch, Vector]:
    """The input of `scalar_form`'s call, and where each row's values start in it."""
    parts = [columns.list_parts(column) for column in lists]
    lengths = [np.diff(offsets) for offsets, _ in parts]
    if len(lists) == 1 and not others:
        return _with_nulls(*parts[0], lengths[0])
    counts = np.prod(np.maximum(lengths, 1), axis=0, dtype=np.float64)
    if len(lists) > 1 and counts.sum() > _MAX_PAIRINGS:
        raise invalid("An expression pairs too many values of multi-value strings. Use UNNEST.")
    starts = columns.offsets_from(counts.astype(np.int64))
    rows = columns.rows_of(starts)
    named = {f"other {at}": columns.take(column, rows) for at, column in enumerate(others)}
    rest = np.arange(len(rows)) - starts[rows]
    for at, (offsets, values) in reversed(list(enumerate(parts))):
        if len(lists) > 1 or len(values) < len(rows):
            length = lengths[at][rows]
            rest, position = np.divmod(rest, np.maximum(length, 1)) if at else (rest, rest)
            values = columns.take_or_null(values, np.where(length, offsets[rows] + position, -1))
        named[f"list {at}"] = values
    return Batch(named, len(rows)), starts


def _with_nulls(offsets: Vector, values: pa.Array, lengths: Vector) -> tuple[Batch, Vector]:
    """One list's values, with a NULL for each row that has none."""
    if len(empty := np.flatnonzero(lengths == 0)):
        lengths[empty] = 1
        starts, offsets = offsets[:-1], columns.offsets_from(lengths)
        places = columns.runs(starts, offsets)
        places[offsets[empty]] = -1
        values = columns.take_or_null(values, places)
    return Batch({"list 0": values}, len(values)), offsets


def collected(results: pa.Array, starts: Vector, sql_type: SqlType) -> pa.Array:
    """One result for each row, from those for its values. A row that has none gets NULL."""
    valid, counts = columns.validity(results), np.diff(starts)
    if sql_type == BOOLEAN:
        holds = _any_in_row(columns.truth(results), starts)
        known = (
            counts > 0 if valid is None else holds | ((counts > 0) & ~_any_in_row(~valid, starts))
        )
        return columns.from_numbers(holds, pa.bool_(), known)
    present = counts > 0 if valid is None else (counts > 1) | _any_in_row(valid, starts)
    return columns.from_list_parts(starts, results, present)


@kernel
def _any_in_row(flags: Vector, starts: Vector) -> Vector:
    """Counts as it goes, because a loop over each row's few values would be mispredicted."""
    before = np.empty(len(flags) + 1, np.int32)
    count = before[0] = 0
    for i in range(len(flags)):
        count += flags[i]
        before[i + 1] = count
    found = np.empty(len(starts) - 1, np.bool_)
    for row in range(len(found)):
        found[row] = before[np.uint64(starts[row])] != before[np.uint64(starts[row + 1])]
    return found


@scalar(
    LONE_VALUE, ANY_ARRAY, lambda types: types[0].element or types[0], fails=True, internal=True
)
def lone_value(values: pa.Array) -> pa.Array:
    offsets, elements = columns.list_parts(values)
    lengths = np.diff(offsets)
    if lengths.max() > 1:
        raise invalid(
            "A row has several values where one is needed. "
            "Pick one with MV_OFFSET or ARRAY_OFFSET, or use UNNEST."
        )
    return columns.take_or_null(elements, np.where(lengths, offsets[:-1], -1))


@scalar(_ANY, BOOLEAN, BOOLEAN, internal=True)
def holds_for_any(holds: pa.Array) -> pa.Array:
    return holds


@scalar(AS_TEXT, ANY_ARRAY, MULTI_VALUE, internal=True)
def values_as_text(values: pa.Array) -> pa.Array:
    """Marks a cast to text that only the world outside needs, which `typed_values` undoes."""
    return values
