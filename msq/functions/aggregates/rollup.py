"""What rollup stores for an aggregate, and how stored rows are merged again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from msq.functions.aggregates.calls import result_type
from msq.functions.aggregates.registry import aggregates
from msq.functions.calls import call
from msq.functions.sketches.types import FINALIZERS
from msq.plan.expr import AggregateCall, Expr, Literal
from segments.types import BIGINT, VARCHAR

if TYPE_CHECKING:
    from msq.session import Session


def unfinalized(bound: AggregateCall) -> AggregateCall:
    """The call that gives mergeable state, if the result is not that already."""
    if (name := aggregates()[bound.function].unfinalized) is None:
        return bound
    entry = aggregates()[name]
    args = bound.args[: len(entry.parameters)]
    return replace(bound, function=name, args=args, type=result_type(entry, args))


def finalized(expr: Expr, session: Session) -> Expr:
    """A sketch's estimate; any other value as it is."""
    return call(FINALIZERS[expr.type], [expr], session) if expr.type in FINALIZERS else expr


def merge_rule(bound: AggregateCall) -> str | None:
    """The aggregate that merges a call's stored results, as text such as `DS_HLL(12, HLL_4)`."""
    entry = aggregates()[bound.function]
    if entry.merged_by is None or bound.distinct:
        return None
    constants = [
        str(arg.value)
        for taken, arg in zip(entry.parameters, bound.args, strict=False)
        if isinstance(arg, Literal) and taken.passed_as == "value" and bound.type in FINALIZERS
    ]
    return f"{entry.merged_by}({', '.join(constants)})" if constants else entry.merged_by


def merging(output_name: str, rule: str, column: Expr) -> AggregateCall:
    """The call that merges a stored column by its `merge_rule`."""
    name, _, written = rule.removesuffix(")").partition("(")
    constants = [
        Literal(int(word), BIGINT) if word.isdigit() else Literal(word, VARCHAR)
        for word in written.replace(",", " ").split()
    ]
    args = (column, *constants)
    return AggregateCall(output_name, name, args, result_type(aggregates()[name], args))
