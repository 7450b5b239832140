"""Functions that choose among their arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions import per_value
from msq.functions.calls import call
from msq.functions.choosing import Chooser
from msq.functions.coercion import cast, common_type
from msq.functions.comparisons import compare
from msq.functions.evaluate import fold_call
from msq.functions.frames import Compute, Frame, Step
from msq.functions.operands import Operand, is_constant, only_where, row_count, values_of
from msq.functions.parameters import ANY, SAME, MaybeConstant, OneOrMore, ZeroOrMore
from msq.functions.registry import form, scalar
from msq.plan.expr import TRUE, Call, Expr, Literal
from segments import columns
from segments.kernel import Vector
from segments.types import BOOLEAN, NULL, VARCHAR

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "conditional"


def _operand(frame: Frame, step: Step, needed: Vector) -> Operand:
    return frame.where(step, needed) if step.scalar is None else step.scalar


def _bind_case(args: Sequence[Expr], session: Session) -> Expr:
    result = common_type(arg.type for arg in [*args[1::2], args[-1]])
    parts = [cast(arg, result if at % 2 else BOOLEAN, session) for at, arg in enumerate(args[:-1])]
    parts.append(cast(args[-1], result, session))
    if result == VARCHAR:  # As in Druid, each value of a multi-value string takes its own branch.
        parts[:-1:2] = map(per_value.for_each_value, parts[:-1:2])
        if any(per_value.is_multi(part.type) for part in parts):
            result = per_value.multi_of(result)
    return fold_call(Call("CASE", tuple(parts), result))


def _live_branches(case: Call) -> Expr:
    parts, otherwise = [], case.args[-1]
    for condition, result in zip(case.args[:-1:2], case.args[1::2], strict=True):
        if condition == TRUE:
            otherwise = result
            break
        if not isinstance(condition, Literal):
            parts += [condition, result]
    return Call("CASE", (*parts, otherwise), case.type) if parts else otherwise


@form(
    "CASE",
    takes=OneOrMore(ANY),
    returns=NULL,
    strict=False,
    rewrite=_bind_case,
    simplify=_live_branches,
    syntax="CASE [x] WHEN condition THEN result ... [ELSE result] END",
)
def case(_: Call, *parts: Step) -> Compute:
    """The result of the first condition that is true, or of the first value that equals `x`.

    A condition or a result never raises for a row that does not reach it. Where the results are
    text and a condition tests a multi-value string, each of its values takes its own branch.
    """
    chooser = Chooser()
    branches = list(zip(parts[:-1:2], parts[1::2], strict=True))

    def compute(frame: Frame) -> pa.Array:
        remaining, choices = np.ones(frame.rows, bool), []
        for condition, result in branches:
            chosen = columns.truth(frame.where(condition, remaining)) & remaining
            remaining ^= chosen
            if result.scalar is not None or chosen.any():
                choices.append((chosen, _operand(frame, result, chosen)))
        return chooser.choose(choices, _operand(frame, parts[-1], remaining), frame.rows)

    return compute


def _up_to_a_value(coalesce: Call) -> Expr:
    parts: list[Expr] = []
    for arg in coalesce.args:
        if not isinstance(arg, Literal) or arg.value is not None:
            parts.append(arg)
            if isinstance(arg, Literal):
                break
    return parts[0] if len(parts) == 1 else Call("COALESCE", tuple(parts), coalesce.type)


@form(
    "COALESCE",
    takes=OneOrMore(SAME),
    returns=common_type,
    aliases=("NVL", "IFNULL"),
    strict=False,
    simplify=_up_to_a_value,
    syntax="COALESCE(value ANY, ...)",
)
def coalesce(_: Call, *values: Step) -> Compute:
    """The first argument that is not NULL. Later ones never raise for a row that has its value."""
    chooser = Chooser()

    def compute(frame: Frame) -> pa.Array:
        first = frame.get(values[0])
        present = columns.validity(first)
        if present is None:
            return first
        remaining, choices = ~present, []
        for step in values[1:]:
            operand = _operand(frame, step, remaining)
            chosen = remaining & values_of(_is_valid(operand))
            choices.append((chosen, operand))
            remaining = remaining ^ chosen
            if not remaining.any():
                break
        return chooser.choose(choices, first, frame.rows)

    return compute


def _is_valid(operand: Operand) -> Operand:
    return pc.is_valid(operand.indices if columns.is_dictionary(operand) else operand)


def _as_case_across_types(args: Sequence[Expr], session: Session) -> Expr | Sequence[Expr]:
    value, other = args
    if value.type == other.type:
        return args
    return call("CASE", [call("=", args, session), Literal(None, value.type), value], session)


@scalar(
    "NULLIF", (SAME, MaybeConstant(SAME)), common_type, strict=False, rewrite=_as_case_across_types
)
def null_if(value: pa.Array, other: Operand) -> pa.Array:
    """NULL if the two are equal, and otherwise `value`."""
    return only_where(value, ~columns.truth(compare("=", value, other)))


def _extreme(operator: str, values: Sequence[Operand]) -> pa.Array:
    rows = row_count(*values)
    best, *others = sorted(values, key=is_constant)
    for other in others:
        wins = columns.truth(compare(operator, other, best))
        if best.null_count:
            wins = wins | columns.truth(best.is_null())
        best = Chooser().choose([(wins, other)], best, rows)
    return best


def _null_without_arguments(args: Sequence[Expr], _: Session) -> Expr | Sequence[Expr]:
    return args or Literal(None, NULL)


_CANDIDATES = ZeroOrMore(MaybeConstant(SAME))


@scalar("GREATEST", _CANDIDATES, common_type, strict=False, rewrite=_null_without_arguments)
def greatest(*value: Operand) -> pa.Array:
    """The largest argument that is not NULL. Text among numbers makes them compare as text."""
    return _extreme(">", value)


@scalar("LEAST", _CANDIDATES, common_type, strict=False, rewrite=_null_without_arguments)
def least(*value: Operand) -> pa.Array:
    """The smallest argument that is not NULL."""
    return _extreme("<", value)
