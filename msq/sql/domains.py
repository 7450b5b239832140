"""Removes any correlation, by running a subquery once for all distinct values that it is given.

The method is that of Neumann and Kemper's "Unnesting Arbitrary Queries": those values, the domain,
are joined in at the leaves, and every node above keeps the rows of different values apart.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from msq.functions import call
from msq.functions.windows import window_call
from msq.plan.expr import (
    TRUE,
    AggregateCall,
    Call,
    Column,
    Expr,
    Frame,
    Literal,
    Named,
    SortKey,
    conjunction,
    substitute,
)
from msq.plan.nodes import (
    Aggregate,
    Expand,
    Filter,
    Join,
    JoinKind,
    Limit,
    Plan,
    Project,
    Shared,
    Sort,
    Union,
    Unnest,
    Window,
)
from msq.session import Session
from msq.sql.correlation import Correlation
from msq.sql.relations import filtered, kept
from segments.types import BIGINT, BOOLEAN, MULTI_VALUE, VARCHAR, array_of

# A plan, and its columns that stand for the outer ones, in the domain's order.
Pushed = tuple[Plan, tuple[Column, ...]]


def all_alike(lefts: Iterable[Expr], rights: Iterable[Expr]) -> Expr:
    pairs = zip(map(_whole, lefts), map(_whole, rights), strict=True)
    return conjunction(Call("IS NOT DISTINCT FROM", pair, BOOLEAN) for pair in pairs)


def _whole(expr: Expr) -> Expr:
    """A multi-value string as an array, so that it is not compared value by value."""
    return Call("CAST", (expr,), array_of(VARCHAR)) if expr.type == MULTI_VALUE else expr


def numbered(
    plan: Plan, partition: tuple[Expr, ...], order: tuple[SortKey, ...], session: Session
) -> tuple[Plan, Column]:
    name = session.column("row_number", BIGINT).name
    number = window_call(name, "ROW_NUMBER", [], session, Frame("ROWS", None, 0))
    return Window(plan, partition, order, (number,)), number.call.column


def join_by_domain(join: Join, session: Session) -> Join:
    """The join, with a right side that uses no column of the left."""
    correlation = Correlation(session)
    outer = correlation.outer(join.right)
    given = tuple(column for column in join.left.fields if column.name in outer)
    if not given:
        return join
    left = Shared(join.left, session.number())
    right, stand_ins = _Domain(left, given, correlation, session).push(join.right)
    condition = conjunction([all_alike(given, stand_ins), join.condition])
    return replace(join, left=left, right=right, condition=condition)


class _Domain:
    def __init__(
        self, rows: Plan, outer: tuple[Column, ...], correlation: Correlation, session: Session
    ) -> None:
        self._names = [column.name for column in outer]
        self._correlation = correlation
        self._session = session
        self._values = Shared(Aggregate(rows, self._renamed(outer), ()), session.number())
        self._shared: dict[int, Pushed] = {}

    def _renamed(self, exprs: Iterable[Expr]) -> tuple[Named, ...]:
        return tuple(self._session.named("outer", expr) for expr in exprs)

    def _project(self, plan: Plan, outputs: tuple[Named, ...], values: Iterable[Expr]) -> Pushed:
        added = self._renamed(values)
        return Project(plan, outputs + added), tuple(output.column for output in added)

    def _fresh(self) -> Pushed:
        return self._project(self._values, (), self._values.fields)

    def _depends(self, plan: Plan) -> bool:
        return not self._correlation.outer(plan).keys().isdisjoint(self._names)

    def _by_name(self, stand_ins: tuple[Column, ...]) -> Mapping[str, Expr]:
        return dict(zip(self._names, stand_ins, strict=True))

    def push(self, plan: Plan) -> Pushed:
        if not self._depends(plan):
            values, stand_ins = self._fresh()
            return Join(JoinKind.INNER, plan, values), stand_ins
        match plan:
            case Join():
                return self._join(plan)
            case Union():
                return self._union(plan)
            case Limit():
                return self._limit(plan)
            case Sort():
                return self.push(plan.source)
            case Shared():
                if plan.id not in self._shared:
                    source, stand_ins = self.push(plan.source)
                    self._shared[plan.id] = Shared(source, self._session.number()), stand_ins
                source, stand_ins = self._shared[plan.id]
                return self._project(source, kept(plan.fields), stand_ins)
        assert isinstance(plan, Filter | Project | Expand | Unnest | Aggregate | Window)
        return self._unary(plan, *self.push(plan.source))

    def _unary(
        self,
        plan: Filter | Project | Expand | Unnest | Aggregate | Window,
        source: Plan,
        stand_ins: tuple[Column, ...],
    ) -> Pushed:
        by_name = self._by_name(stand_ins)

        def inner(expr: Expr) -> Expr:
            return substitute(expr, by_name)

        def inner_call(of: AggregateCall) -> AggregateCall:
            return replace(of, args=tuple(map(inner, of.args)), filter=inner(of.filter))

        match plan:
            case Filter():
                return Filter(source, inner(plan.predicate)), stand_ins
            case Project():
                outputs = tuple(Named(output.name, inner(output.expr)) for output in plan.outputs)
                return self._project(source, outputs, stand_ins)
            case Expand():
                added = tuple(output.column for output in self._renamed(stand_ins))
                projections = tuple((*map(inner, each), *stand_ins) for each in plan.projections)
                return Expand(source, plan.fields + added, projections), added
            case Unnest():
                return replace(plan, source=source, elements=inner(plan.elements)), stand_ins
            case Window():
                order = tuple(replace(key, expr=inner(key.expr)) for key in plan.order)
                windows = tuple(replace(each, call=inner_call(each.call)) for each in plan.calls)
                partition = (*stand_ins, *map(inner, plan.partition))
                return Window(source, partition, order, windows), stand_ins
            case Aggregate():
                keys = tuple(Named(key.name, inner(key.expr)) for key in plan.keys)
                calls = tuple(map(inner_call, plan.calls))
                return self._aggregate(source, stand_ins, keys, calls)

    def _aggregate(
        self,
        source: Plan,
        stand_ins: tuple[Column, ...],
        keys: tuple[Named, ...],
        calls: tuple[AggregateCall, ...],
    ) -> Pushed:
        if not keys:
            # A value without rows still has a result: give it one row that no aggregate takes.
            present = self._session.named("present", TRUE)
            marked = Project(source, (*kept(source.fields), present))
            values, every = self._fresh()
            source = Join(JoinKind.LEFT, values, marked, all_alike(every, stand_ins))
            calls = tuple(replace(c, filter=conjunction([present.column, c.filter])) for c in calls)
            stand_ins = every
        added = self._renamed(stand_ins)
        return Aggregate(source, keys + added, calls), tuple(key.column for key in added)

    def _limit(self, plan: Limit) -> Pushed:
        source, stand_ins = self.push(plan.source)
        keys = plan.source.keys if isinstance(plan.source, Sort) else ()
        by_name = self._by_name(stand_ins)
        order = tuple(replace(key, expr=substitute(key.expr, by_name)) for key in keys)
        source, number = numbered(source, stand_ins, order, self._session)
        bounds = [(">", plan.offset)] if plan.offset else []
        if plan.count is not None:
            bounds.append(("<=", min(plan.offset + plan.count, 2**63 - 1)))
        tests = (call(test, [number, Literal(n, BIGINT)], self._session) for test, n in bounds)
        return filtered(source, conjunction(tests)), stand_ins

    def _union(self, plan: Union) -> Pushed:
        branches = []
        for branch in plan.branches:
            source, stand_ins = self.push(branch)
            branches.append(Project(source, kept(branch.fields + stand_ins)))
        added = tuple(output.column for output in self._renamed(self._values.fields))
        return Union(tuple(branches), plan.fields + added), added

    def _join(self, plan: Join) -> Pushed:
        if plan.kind is JoinKind.RIGHT:
            plan = Join(JoinKind.LEFT, plan.right, plan.left, plan.condition)
        elif plan.kind is JoinKind.INNER and not self._depends(plan.left):
            plan = Join(plan.kind, plan.right, plan.left, plan.condition)
        left, stand_ins = self.push(plan.left)
        condition = substitute(plan.condition, self._by_name(stand_ins))
        if plan.kind is not JoinKind.FULL and not self._depends(plan.right):
            return replace(plan, left=left, condition=condition), stand_ins
        right, others = self.push(plan.right)
        condition = conjunction([all_alike(stand_ins, others), condition])
        joined = replace(plan, left=left, right=right, condition=condition)
        if plan.kind is not JoinKind.FULL:
            return joined, stand_ins
        either = (
            Call("COALESCE", pair, pair[0].type) for pair in zip(stand_ins, others, strict=True)
        )
        return self._project(joined, kept(plan.fields), either)
