"""Binds a function's name and arguments to a typed call."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from msq.functions import per_value
from msq.functions.casts import cast_between
from msq.functions.coercion import PLAIN_TYPES, cast, common_type
from msq.functions.evaluate import fold_call
from msq.functions.operands import invalid
from msq.functions.parameters import Kind, Parameter
from msq.functions.per_value import is_multi, value_type
from msq.functions.registry import Function, function
from msq.plan.expr import Call, Column, Expr, Literal
from segments.types import BOOLEAN, MULTI_VALUE, NULL, VARCHAR, SqlType, array_of

if TYPE_CHECKING:
    from msq.session import Session

_MAX_CALLS = 50_000


def call(name: str, args: Sequence[Expr], session: Session) -> Expr:
    """Check and cast the arguments, add those that come from the settings, and fold constants."""
    entry = function(name)
    check_count(entry, len(args))
    lists: dict[str, Expr] = {}
    singles = list(args)
    for at, taken in enumerate(_written(entry).parameters_for(len(args))):
        values = per_value.typed_values(args[at])
        if is_multi(values.type) and not taken.takes_lists:
            if taken.passed_as == "value":
                raise invalid(f"Argument {at + 1} of {entry.signature} must be a constant.")
            singles[at] = stand_in = session.column("value", value_type(values.type))
            lists[stand_in.name] = values
    if lists and entry.name == "<>":  # As in Druid, it holds if no value is equal.
        return call("NOT", [call("=", args, session)], session)
    bound = _bind(entry, singles, session)
    return _over_values(bound, lists, session) if lists else _for_outside(bound, session)


def _written(entry: Function) -> Function:
    """The entry with only the parameters that users write."""
    if not any(taken.hidden for taken in entry.parameters):
        return entry
    return dataclasses.replace(entry, parameters=tuple(t for t in entry.parameters if not t.hidden))


def check_count(entry: Function, count: int) -> None:
    written = _written(entry).parameters
    too_many = count > len(written) and not any(taken.repeats for taken in written)
    if too_many or count < sum(taken.required for taken in written):
        arguments = "1 argument" if count == 1 else f"{count} arguments"
        raise invalid(f"{entry.name} cannot take {arguments}. Write {entry.signature}.")


def _check_size(expr: Expr) -> None:
    """Rewrites may use an argument twice, so nesting them can double an expression each time."""
    calls, pending = 0, [expr]
    while pending:
        if isinstance(part := pending.pop(), Call):
            calls += 1
            pending += part.args
            if calls > _MAX_CALLS:
                raise invalid(
                    f"An argument expands to more than {_MAX_CALLS:,} operations. "
                    "Simplify it, or put its values in a table or a lookup."
                )


def _bind(entry: Function, args: Sequence[Expr], session: Session) -> Expr:
    if entry.rewrite is not None or entry.style == "macro":
        for arg in args:
            _check_size(arg)
    if entry.rewrite is not None:
        rewritten = entry.rewrite(args, session)
        if isinstance(rewritten, Column | Literal | Call):
            return rewritten
        args = rewritten
    args = coerced(entry, args, session)
    if entry.style == "macro":
        expanded: Expr = entry.body(session, *args)
        return expanded
    returns = entry.returns
    result = returns if isinstance(returns, SqlType) else returns([arg.type for arg in args])
    return fold_call(Call(entry.name, tuple(args), result))


def coerced(entry: Function, args: Sequence[Expr], session: Session) -> list[Expr]:
    """The arguments in the types that the entry takes, with its defaults filled in."""
    pairs = list(zip(_written(entry).parameters_for(len(args)), args, strict=True))
    given = {id(taken) for taken, _ in pairs}
    for taken in entry.parameters:
        if taken.default is not None and id(taken) not in given:
            pairs.append((taken, Literal(None, NULL)))
    targets = [_target(entry, at, taken, arg.type) for at, (taken, arg) in enumerate(pairs)]
    for kind in {t.accepts for t, _ in pairs if isinstance(t.accepts, Kind) and t.accepts.shared}:
        sharing = [at for at, (taken, _) in enumerate(pairs) if taken.accepts is kind]
        shared = common_type(targets[at] for at in sharing)
        for at in sharing:
            targets[at] = shared
    result = []
    for at, ((taken, arg), target) in enumerate(zip(pairs, targets, strict=True)):
        if taken.default is not None and isinstance(arg, Literal) and arg.value is None:
            arg = Literal(taken.default(session), target)
        arg = cast(arg, target, session)
        if taken.passed_as == "value" and not isinstance(arg, Literal):
            raise invalid(f"Argument {at + 1} of {entry.signature} must be a constant.")
        if taken.parse is not None and isinstance(arg, Literal) and arg.value is not None:
            taken.parse(arg.value)
        result.append(arg)
    return result


def _target(entry: Function, at: int, taken: Parameter, given: SqlType) -> SqlType:
    target = taken.accepts.choose(given) if isinstance(taken.accepts, Kind) else taken.accepts
    if target is not None and given in (target, NULL):
        return target
    if target is None or not cast_between(given, target):
        raise invalid(f"Argument {at + 1} of {entry.signature} cannot be {given}.")
    if given.is_array and target in PLAIN_TYPES:
        raise invalid(f"Argument {at + 1} of {entry.signature} cannot be an array. Use UNNEST.")
    return target


def _over_values(body: Expr, lists: dict[str, Expr], session: Session) -> Expr:
    single = value_type(body.type)
    if single in PLAIN_TYPES or single.is_array:
        each = per_value.lifted(body, lists)
        if single == BOOLEAN:
            each = per_value.for_any_value(each)
        elif single.is_array and _maps(each):
            each = replace(each, type=array_of(single))
        if isinstance(each, Call):
            each = fold_call(each)
        if body.type != MULTI_VALUE or _maps(body):
            return _for_outside(each, session)
    lone = {
        name: fold_call(Call(per_value.LONE_VALUE, (values,), value_type(values.type)))
        for name, values in lists.items()
    }
    return per_value.lifted(body, lone)


def _maps(expr: Expr) -> bool:
    return isinstance(expr, Call) and bool(per_value.mapped_positions(expr))


def _for_outside(expr: Expr, session: Session) -> Expr:
    if not is_multi(expr.type) or expr.type.element == VARCHAR:
        return expr
    return fold_call(Call(per_value.AS_TEXT, (cast(expr, MULTI_VALUE, session),), MULTI_VALUE))
