"""Which columns of outer queries a plan uses, and lifting the conditions on them out of it."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from msq.plan.expr import (
    Call,
    Column,
    Expr,
    columns_in,
    conjunction,
    conjuncts,
    inputs_of,
    walk,
)
from msq.plan.nodes import (
    Aggregate,
    Expand,
    Filter,
    Join,
    JoinKind,
    Plan,
    Project,
    Sort,
    Unnest,
    Window,
    children,
)
from msq.session import Session
from msq.sql.relations import filtered, kept
from segments.types import MULTI_VALUE

Lifted = tuple[Plan, list[Expr]]


def columns_of(exprs: Iterable[Expr]) -> list[Column]:
    return list({part: None for expr in exprs for part in walk(expr) if isinstance(part, Column)})


def _expressions(plan: Plan) -> Iterable[Expr]:
    match plan:
        case Filter():
            return [plan.predicate]
        case Project():
            return [output.expr for output in plan.outputs]
        case Expand():
            return [expr for projection in plan.projections for expr in projection]
        case Unnest():
            return [plan.elements]
        case Aggregate():
            return [*(key.expr for key in plan.keys), *inputs_of(plan.calls)]
        case Join():
            return [plan.condition]
        case Window():
            calls = inputs_of(window.call for window in plan.calls)
            return [*plan.partition, *(key.expr for key in plan.order), *calls]
        case Sort():
            return [key.expr for key in plan.keys]
    return []


class Correlation:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._known: dict[int, tuple[Plan, dict[str, Column]]] = {}  # The plan keeps its id taken.

    def outer(self, plan: Plan) -> dict[str, Column]:
        """The columns that a plan uses but does not make, by name."""
        if id(plan) not in self._known:
            found = self.outer_in(plan)
            for child in children(plan):
                found |= self.outer(child)
            self._known[id(plan)] = plan, found
        return self._known[id(plan)][1]

    def outer_in(self, plan: Plan) -> dict[str, Column]:
        """Those of them that the plan's top node uses."""
        given = {column.name for child in children(plan) for column in child.fields}
        return {c.name: c for c in columns_of(_expressions(plan)) if c.name not in given}

    def lift(self, plan: Plan) -> Lifted | None:
        """An uncorrelated plan, and the conditions under which its rows are those of `plan`."""
        outer = self.outer(plan).keys()
        if not outer:
            return plan, []
        if isinstance(plan, Join):
            return self._lift_from_join(plan)
        if not isinstance(plan, Filter | Project | Unnest | Aggregate | Sort):
            return None
        if not isinstance(plan, Filter | Sort) and self.outer_in(plan):
            return None
        if (below := self.lift(plan.source)) is None:
            return None
        source, conditions = below
        match plan:
            case Filter():
                parts = conjuncts(plan.predicate)
                own = [part for part in parts if not columns_in(part) & outer]
                lifted = [part for part in parts if columns_in(part) & outer]
                return filtered(source, conjunction(own)), conditions + lifted
            case Project():
                used = (c for c in columns_of(conditions) if c.name not in outer)
                outputs = tuple(dict.fromkeys(plan.outputs + kept(used)))
                return Project(source, outputs), conditions
            case Aggregate():
                return self.group_by_conditions(plan, below) if plan.keys else None
            case Sort():
                return below
            case Unnest():
                return replace(plan, source=source), conditions

    def group_by_conditions(self, plan: Aggregate, below: Lifted) -> Lifted | None:
        """Aggregate for all outer rows at once, if each of them picks whole groups."""
        source, conditions = below
        inner = {column.name for column in source.fields}
        keys, lifted = list(plan.keys), []
        for condition in conditions:
            if not columns_in(condition) & inner:
                lifted.append(condition)
                continue
            if not _is_equality(condition):
                return None
            assert isinstance(condition, Call)
            ours, theirs = sorted(condition.args, key=lambda side: not columns_in(side) & inner)
            if columns_in(theirs) & inner or columns_in(ours) - inner:
                return None
            label = ours.label if isinstance(ours, Column) else "key"
            keys.append(self._session.named(label, ours))
            lifted.append(replace(condition, args=(theirs, keys[-1].column)))
        return Aggregate(source, tuple(keys), plan.calls), lifted

    def _lift_from_join(self, plan: Join) -> Lifted | None:
        if plan.kind is JoinKind.INNER:
            left, right = self.lift(plan.left), self.lift(plan.right)
            if left is None or right is None:
                return None
            outer = self.outer(plan).keys()
            parts = conjuncts(plan.condition)
            own = conjunction(part for part in parts if not columns_in(part) & outer)
            lifted = [part for part in parts if columns_in(part) & outer]
            return Join(plan.kind, left[0], right[0], own), left[1] + right[1] + lifted
        if plan.kind in (JoinKind.RIGHT, JoinKind.FULL):
            return None
        if self.outer(plan.right) or self.outer_in(plan) or (left := self.lift(plan.left)) is None:
            return None
        return replace(plan, left=left[0]), left[1]


def _is_equality(condition: Expr) -> bool:
    return (
        isinstance(condition, Call)
        and condition.function in ("=", "IS NOT DISTINCT FROM")
        and all(side.type.name != MULTI_VALUE.name for side in condition.args)
    )
