"""Binds aggregates to typed calls, and gives each call's recipe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from msq.functions import registry
from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.lists import Collect, elements_of
from msq.functions.aggregates.reduction import Columns, Reduction
from msq.functions.aggregates.registry import REFUSED, Part, Recipe, aggregates, reduced
from msq.functions.calls import call, check_count, coerced
from msq.functions.coercion import cast
from msq.functions.operands import invalid
from msq.functions.per_value import is_multi, multi_of, typed_values, value_type
from msq.functions.registry import Function
from msq.functions.sketches.types import DISTINCT_COUNTERS
from msq.plan.expr import TRUE, AggregateCall, Column, Expr, Literal, conjunction
from segments.kernel import Vector
from segments.types import SqlType

if TYPE_CHECKING:
    from msq.session import Session


def is_aggregate(name: str) -> bool:
    return name in aggregates() or name in REFUSED


def aggregate_call(
    output_name: str,
    function: str,
    args: Sequence[Expr],
    session: Session,
    distinct: bool = False,
    filter: Expr = TRUE,
) -> AggregateCall:
    """Check and cast the arguments. `COUNT(*)` has none."""
    if function not in aggregates():
        registry.function(function)  # Raises, with the reason.
    entry = aggregates()[function]
    if distinct and entry.distinct == "refused":
        raise invalid(f"{function} does not take DISTINCT.")
    if distinct and not args:
        raise invalid(f"{function}(DISTINCT ...) needs an argument.")
    counts_distinct = function == "APPROX_COUNT_DISTINCT" or (function == "COUNT" and distinct)
    if counts_distinct and len(args) == 1 and args[0].type in DISTINCT_COUNTERS:
        entry = aggregates()[DISTINCT_COUNTERS[args[0].type]]
    if entry.name == "COUNT" and len(args) == 1 and not distinct:
        if is_multi(typed_values(args[0]).type):  # Rows are counted, not their values.
            known = call("NOT", [call("IS NULL", args, session)], session)
            args, filter = (), conjunction([filter, known])
        elif isinstance(args[0], Literal) and args[0].value is not None:
            args = ()
    args = checked(entry, args, session)
    distinct = distinct and entry.distinct != "ignored"
    return AggregateCall(output_name, entry.name, args, result_type(entry, args), distinct, filter)


def checked(entry: Function, args: Sequence[Expr], session: Session) -> tuple[Expr, ...]:
    """The arguments in the types that the entry takes."""
    check_count(entry, len(args))
    if args and not entry.parameters[0].takes_lists:
        args = [typed_values(args[0]), *args[1:]]
    singles = _singles(entry, args)
    typed = coerced(entry, singles, session)
    if singles is not args:
        typed[0] = cast(args[0], multi_of(typed[0].type), session)
    for at, (taken, arg) in enumerate(zip(entry.parameters, typed, strict=False)):
        if taken.passed_as == "value" and isinstance(arg, Literal) and arg.value is None:
            raise invalid(f"Argument {at + 1} of {entry.signature} cannot be NULL.")
    return tuple(typed)


def result_type(entry: Function, args: Sequence[Expr]) -> SqlType:
    if isinstance(entry.returns, SqlType):
        return entry.returns
    return entry.returns([arg.type for arg in _singles(entry, args)])


def _singles(entry: Function, args: Sequence[Expr]) -> Sequence[Expr]:
    """The arguments, with one of its values for a multi-value string that is taken apart."""
    if not args or not is_multi(args[0].type) or entry.parameters[0].takes_lists:
        return args
    return [Column("value", value_type(args[0].type)), *args[1:]]


def passed(entry: Function, args: Sequence[Expr]) -> list[Any]:
    """The arguments as an entry's body takes them."""
    values: list[Any] = list(args)
    for at, (taken, arg) in enumerate(zip(entry.parameters, args, strict=False)):
        if taken.passed_as == "value" and isinstance(arg, Literal):
            values[at] = taken.parse(arg.value) if taken.parse else arg.value
    return values


def recipe_of(bound: AggregateCall) -> Recipe:
    entry = aggregates()[bound.function]
    singles = _singles(entry, bound.args)
    options = {"distinct": bound.distinct} if entry.distinct == "own" else {}
    recipe: Recipe = entry.body(*passed(entry, singles), **options)
    if bound.distinct and entry.distinct == "values":
        recipe = _over_distinct(recipe, singles[0])
    if singles is bound.args:
        return recipe
    parts = tuple(Part(_OverValues(part.reduction), bound.args[:1]) for part in recipe.parts)
    return replace(recipe, parts=parts)


def _over_distinct(recipe: Recipe, values: Expr) -> Recipe:
    def finish(sets: pa.Array) -> pa.Array:
        elements, owners = elements_of(sets)
        states = (part.reduction.start([elements], owners) for part in recipe.parts)
        return recipe.finish(*(column for state in states for column in state))

    return reduced(Collect(values.type, distinct=True), values, finish=finish)


@dataclass(frozen=True)
class _OverValues(Reduction):
    """Reduces every value of a multi-value string."""

    inner: Reduction

    @property
    def types(self) -> tuple[SqlType, ...]:
        return self.inner.types

    @property
    def width(self) -> float:
        return self.inner.width

    def start(self, values: Columns, groups: Grouping) -> Columns:
        elements, owners = groups.spread(values[0])
        return self.inner.start([elements], owners)

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        return self.inner.merge(states, groups)

    def slide(self, states: Columns, starts: Vector, stops: Vector) -> Columns:
        return self.inner.slide(states, starts, stops)
