"""Subqueries in expressions. Each becomes joins, which the scope adds when its value is needed."""

from __future__ import annotations

from msq.functions import call
from msq.plan.expr import TRUE, Column, Expr, Literal, columns_in, conjunction, substitute
from msq.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Plan,
    Project,
    Shared,
    Sort,
)
from msq.sql.correlation import Correlation, columns_of
from msq.sql.domains import join_by_domain
from msq.sql.mistakes import Mistake, unsupported
from msq.sql.relations import Relation, kept
from msq.sql.scope import Scope, Supplier
from msq.sql.trees import Node
from segments.types import BIGINT, BOOLEAN

# What these give for no rows. Any other aggregate is left to work that out itself.
_OF_NO_ROWS = {"COUNT": 0, "SUM": None, "AVG": None, "MIN": None, "MAX": None}


def scalar(rows: Relation, scope: Scope, place: Node) -> Expr:
    _check_width(rows, 1, place)
    [value] = rows.columns
    correlation = Correlation(scope.session)
    if correlation.outer(rows.plan):
        grouped = _from_groups(rows.plan, value, correlation, scope, place)
        if grouped is not None:
            return grouped
    plan, conditions = correlation.lift(rows.plan) or (rows.plan, [])
    _join(JoinKind.SINGLE, plan, conditions, scope, place)
    return value


def exists(rows: Relation, scope: Scope, place: Node) -> Expr:
    plan = rows.plan
    while isinstance(plan, Project | Sort) or (
        isinstance(plan, Limit) and plan.count != 0 and not plan.offset
    ):
        plan = plan.source
    plan, conditions = Correlation(scope.session).lift(plan) or (plan, [])
    return _mark(plan, conditions, scope, place)


def any_of(
    operator: str, left: list[Expr], rows: Relation, scope: Scope, null_as: bool | None, place: Node
) -> Expr:
    """`left operator ANY (rows)`: true if it holds for a row, or else NULL if it might for one."""
    _check_width(rows, len(left), place)
    if len(left) > 1 and operator != "=":
        raise unsupported(place, "Comparing a row with ANY or ALL other than for IN or NOT IN")
    session = scope.session
    plan, conditions = Correlation(session).lift(rows.plan) or (rows.plan, [])
    tests = [call(operator, pair, session) for pair in zip(left, rows.columns, strict=True)]
    if null_as is False:
        return _mark(plan, conditions + tests, scope, place)
    shared = Shared(plan, session.number())
    found = _mark_on_copy(shared, conditions + tests, scope, place)
    maybes = _might_match(shared, conditions, tests, scope, place)
    if null_as is None:
        unknown = Literal(None, BOOLEAN)
        maybes = [call("AND", [call("OR", maybes, session), unknown], session)]
    return call("OR", [found, *maybes], session)


def _might_match(
    plan: Plan, conditions: list[Expr], tests: list[Expr], scope: Scope, place: Node
) -> list[Expr]:
    """Marks of which one is true if some row fails no test, but has a NULL to compare."""
    session = scope.session
    inner = {column.name for column in plan.fields}
    # A comparison casts its operands, and a cast can make a NULL.
    sides = [side for test in tests for side in getattr(test, "args", [test])]
    sides = [part for side in sides for part in _operands(side, inner)]

    def has_null(of_subquery: bool) -> Expr:
        chosen = (side for side in sides if bool(columns_in(side) & inner) == of_subquery)
        nulls = [call("IS NULL", [side], session) for side in chosen]
        return call("OR", nulls, session) if nulls else Literal(False, BOOLEAN)

    if len(tests) == 1:
        # Only whether a value is NULL matters, so there are two rows at most for each outer one.
        flag = session.named("is_null", has_null(True))
        used = kept(column for column in columns_of(conditions) if column.name in inner)
        either = call("OR", [has_null(False), flag.column], session)
        distinct = Aggregate(plan, (*used, flag), ())
        return [_mark_on_copy(distinct, [*conditions, either], scope, place)]
    possible = [call("NOT", [call("IS FALSE", [test], session)], session) for test in tests]
    # As a join key, this keeps the outer rows that have no NULL from being tried against every row.
    always = session.named("always", TRUE)
    keyed = Project(plan, (*kept(plan.fields), always))
    key = call("=", [has_null(False), always.column], session)
    return [
        _mark_on_copy(Filter(plan, has_null(True)), conditions + possible, scope, place),
        _mark_on_copy(keyed, [*conditions, key, *possible], scope, place),
    ]


def _operands(expr: Expr, inner: set[str]) -> list[Expr]:
    """The largest parts of an expression that belong to one side of the join."""
    used = columns_in(expr)
    if used <= inner or not used & inner:
        return [expr]
    return [part for arg in getattr(expr, "args", ()) for part in _operands(arg, inner)]


def _check_width(rows: Relation, width: int, place: Node) -> None:
    if len(rows.fields) != width:
        wanted = "1 column" if width == 1 else f"{width} columns"
        raise Mistake(place, f"This subquery must have {wanted}, but has {len(rows.fields)}.")


def _from_groups(
    plan: Plan, value: Expr, correlation: Correlation, scope: Scope, place: Node
) -> Expr | None:
    """A correlated aggregate, as a lookup among the groups of the correlating columns."""
    session = scope.session
    while isinstance(plan, Project | Filter):
        if isinstance(plan, Project):
            value = substitute(value, {output.name: output.expr for output in plan.outputs})
        else:
            value = call("CASE", [plan.predicate, value, Literal(None, value.type)], session)
        plan = plan.source
    if not isinstance(plan, Aggregate) or plan.keys or correlation.outer_in(plan):
        return None
    if any(each.function not in _OF_NO_ROWS for each in plan.calls):
        return None
    below = correlation.lift(plan.source)
    lifted = correlation.group_by_conditions(plan, below) if below else None
    if lifted is None:
        return None
    _join(JoinKind.SINGLE, *lifted, scope, place)
    counts = {
        each.name: call("COALESCE", [each.column, Literal(empty, BIGINT)], session)
        for each in plan.calls
        if (empty := _OF_NO_ROWS[each.function]) is not None
    }
    return substitute(value, counts)


def _mark_on_copy(plan: Plan, conditions: list[Expr], scope: Scope, place: Node) -> Column:
    outputs = tuple(scope.session.named(column.label, column) for column in plan.fields)
    renamed = {old.name: new.column for old, new in zip(plan.fields, outputs, strict=True)}
    conditions = [substitute(condition, renamed) for condition in conditions]
    return _mark(Project(plan, outputs), conditions, scope, place)


def _mark(plan: Plan, conditions: list[Expr], scope: Scope, place: Node) -> Column:
    mark = scope.session.column("found", BOOLEAN)
    _join(JoinKind.MARK, plan, conditions, scope, place, mark)
    return mark


def _join(
    kind: JoinKind,
    right: Plan,
    conditions: list[Expr],
    scope: Scope,
    place: Node,
    mark: Column | None = None,
) -> None:
    condition, session = conjunction(conditions), scope.session
    outer = Correlation(session).outer(right)

    def apply(left: Plan) -> Plan:
        join = Join(kind, left, right, condition, mark=mark)
        return join_by_domain(join, session) if outer else join

    uses = (columns_in(condition) - {column.name for column in right.fields}) | outer.keys()
    scope.needs.add(Supplier(uses, apply), [mark] if mark else right.fields, place)
