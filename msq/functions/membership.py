"""IN, with a list of values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from msq.functions.calls import call
from msq.functions.comparisons import compare
from msq.functions.frames import Compute, Frame, Step
from msq.functions.operands import both
from msq.functions.parameters import ANY, SAME, Constant, OneOrMore
from msq.functions.registry import form, scalar
from msq.plan.expr import Call, Expr, Literal
from segments import columns
from segments.kernel import Vector, kernel
from segments.keys import KeyIndex, hash_rows
from segments.types import BIGINT, BOOLEAN, DATE, NULL, TIMESTAMP, SqlType, Value

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "operators"

_FEW, _FEW_NUMBERS = 3, 6
_MAX_SPAN = 1 << 22


def _as_equalities(args: Sequence[Expr], session: Session) -> Expr:
    """Each candidate compares as `=` would. Those that are literals then share one lookup."""
    value, *candidates = args
    listed: dict[Expr, list[Expr]] = {value: []}
    alike, others = listed[value], []
    for candidate in candidates:
        if isinstance(candidate, Literal) and candidate.type in (value.type, NULL):
            alike.append(Literal(candidate.value, value.type))
            continue
        equal = call("=", [value, candidate], session)
        if isinstance(equal, Call) and equal.function == "=" and isinstance(equal.args[1], Literal):
            listed.setdefault(equal.args[0], []).append(equal.args[1])
        else:
            others.append(equal)
    lookups = [
        Call("IN", (side, *literals), BOOLEAN)
        if len(literals) > 1 and not isinstance(side, Literal)
        else call("OR", [call("=", [side, literal], session) for literal in literals], session)
        for side, literals in listed.items()
        if literals
    ]
    return call("OR", [*lookups, *dict.fromkeys(others)], session)


def _null_if_the_value_is(bound: Call) -> Expr:
    value = bound.args[0]
    return Literal(None, BOOLEAN) if isinstance(value, Literal) and value.value is None else bound


@form(
    "IN",
    takes=(SAME, OneOrMore(SAME)),
    returns=BOOLEAN,
    simplify=_null_if_the_value_is,
    rewrite=_as_equalities,
    syntax="x [NOT] IN (a, ...)",
)
def is_in(call: Call, value: Step, *_: Step) -> Compute:
    """Whether `x` equals any of the values. If not, and one of them is NULL, the result is NULL."""
    candidates = [arg.value for arg in call.args[1:] if isinstance(arg, Literal)]
    assert len(candidates) == len(call.args) - 1
    has_null = None in candidates
    find = finder([each for each in candidates if each is not None], value.expr.type)

    def compute(frame: Frame) -> pa.Array:
        column = frame.plain(value)
        found = find(column)
        valid = both(columns.validity(column), found if has_null else None)
        return columns.from_numbers(found, pa.bool_(), valid)

    return compute


@scalar(
    "HASH BUCKET", (Constant(BIGINT), OneOrMore(ANY)), BIGINT,
    strict=False, dictionaries=True, internal=True,
)  # fmt: skip
def hash_bucket(bits: int, *values: pa.Array) -> pa.Array:
    """A number of so many bits, which is the same for equal values."""
    hashes = hash_rows(values, len(values[0]), bits)
    return columns.from_numbers(hashes.view(np.int64), pa.int64())


def finder(values: Sequence[Value], sql_type: SqlType) -> Callable[[pa.Array], Vector]:
    """A test of which rows of a column are among the values, none of which is NULL."""
    if not values:
        return lambda column: np.zeros(len(column), bool)
    known = columns.from_values(values, sql_type)
    if len(known) <= (_FEW_NUMBERS if columns.is_fixed_width(known) else _FEW):
        scalars = list(known)
        return lambda column: reduce(
            np.logical_or, [columns.numbers(compare("=", column, each)) for each in scalars]
        )
    if sql_type in (BIGINT, DATE, TIMESTAMP):
        integers = columns.numbers(known).astype(np.int64)
        low, span = int(integers.min()), int(integers.max()) - int(integers.min()) + 1
        if span <= _MAX_SPAN:
            table = np.zeros(span + 1, bool)
            table[integers - low] = True
            return lambda column: _in_table(columns.numbers(column), low, table)
    index = KeyIndex([known], len(known))
    return lambda column: index.lookup([column], len(column)) >= 0


@kernel
def _in_table(integers: Vector, low: int, table: Vector) -> Vector:
    found = np.empty(len(integers), np.bool_)
    outside = np.uint64(len(table) - 1)
    for i in range(len(integers)):
        found[i] = table[min(np.uint64(integers[i]) - np.uint64(low), outside)]
    return found
