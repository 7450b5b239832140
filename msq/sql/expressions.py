"""Expressions. Calls are in `calls.py`, windows in `windows.py` and subqueries in theirs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from sqlglot import exp

from msq.functions import call, cast
from msq.functions.times.shifts import add_interval
from msq.plan.expr import FALSE, TRUE, Call, Expr, Literal, walk
from msq.sql import calls, literals, subqueries, windows
from msq.sql.mistakes import Blame, Mistake
from msq.sql.relations import NO_RELATION, Context
from msq.sql.scope import Scope
from msq.sql.trees import (
    QUERIES,
    Node,
    allow,
    bare_name,
    chain,
    function_of,
    row_of,
    unbracketed,
    unknown,
)
from segments.types import BIGINT, BOOLEAN, DOUBLE, NULL, VARCHAR, SqlType, Value

MAX_REPEATED_PARTS = 10_000
COMPARISONS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
_OPPOSITES = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_ARITHMETIC: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
}
_WITHOUT_BRACKETS = ("CURRENT_TIMESTAMP", "LOCALTIMESTAMP", "CURRENT_DATE", "PI")


def bind_expression(node: Node, scope: Scope, null_as: bool | None = None) -> Expr:
    """`null_as` is the truth value that a NULL result may be replaced by, if any may."""
    node = unbracketed(node)
    if isinstance(node, exp.Literal):
        return Literal(node.this, VARCHAR) if node.is_string else literals.number(node)
    if scope.keys is not None and (key := scope.keys.find(node, scope.relation)) is not None:
        return key
    with Blame(node):
        return _bind(node, scope, null_as)


def bind_condition(node: Node, scope: Scope) -> Expr:
    """An expression of which it only matters whether it is true."""
    condition = bind_expression(node, scope, null_as=False)
    if condition.type.is_array:
        raise Mistake(node, f"{scope.clause} needs a condition, not {condition.type}.")
    with Blame(node):
        return cast(condition, BOOLEAN, scope.session)


def constant(node: Node, context: Context, what: str, sql_type: SqlType | None = None) -> Value:
    """The value of an expression that is known before any row is read."""
    bound = bind_expression(node, Scope(context, NO_RELATION, what))
    if not isinstance(bound, Literal):
        raise Mistake(node, f"{what} must be a constant.")
    if sql_type is not None and (bound.type != sql_type or bound.value is None):
        found = "NULL" if bound.value is None else bound.type
        raise Mistake(node, f"{what} must be {sql_type}, not {found}.")
    return bound.value


def whole_number(node: Node, context: Context, what: str) -> int:
    value = constant(node, context, what, BIGINT)
    assert isinstance(value, int)
    return value


def _bind(node: Node, scope: Scope, null_as: bool | None) -> Expr:
    session = scope.session
    match node:
        case exp.Column():
            return _column(node, scope)
        case exp.Anonymous() | exp.Filter():
            return calls.bind_call(node, scope, bind_expression)
        case exp.Null():
            return Literal(None, NULL)
        case exp.Boolean():
            return TRUE if node.this else FALSE
        case exp.And() | exp.Or():
            parts = [bind_expression(part, scope, null_as) for part in chain(node)]
            return call("AND" if isinstance(node, exp.And) else "OR", parts, session)
        case exp.Not():
            return _not(bind_expression(node.this, scope, _flipped(null_as)), scope)
        case exp.EQ() | exp.NEQ() | exp.LT() | exp.LTE() | exp.GT() | exp.GTE():
            return _comparison(node, scope, null_as)
        case exp.Add() | exp.Sub() | exp.Mul() | exp.Div() | exp.Mod():
            return _arithmetic(node, scope)
        case exp.Neg():
            if isinstance(node.this, exp.Literal) and not node.this.is_string:
                return literals.number(node.this, negative=True)
            return _apply("NEGATE", [node.this], scope)
        case exp.DPipe():
            return _apply("||", [node.this, node.expression], scope)
        case exp.NullSafeEQ() | exp.NullSafeNEQ():
            same = _apply("IS NOT DISTINCT FROM", [node.this, node.expression], scope)
            return same if isinstance(node, exp.NullSafeEQ) else _not(same, scope)
        case exp.Is():
            return _is(node, scope)
        case exp.Between():
            return _between(node, scope)
        case exp.In():
            return _in(node, scope, null_as)
        case exp.Like():
            return _like(node, [], scope)
        case exp.Escape() if isinstance(node.this, exp.Like):
            return _like(node.this, [node.expression], scope)
        case exp.Case():
            return _case(node, scope)
        case exp.Window():
            return windows.bind_window(node, scope, bind_expression)
        case exp.Exists():
            return subqueries.exists(scope.subquery(node.this), scope, node)
        case exp.Star():
            raise Mistake(node, "Expected an expression. * is for SELECT * and COUNT(*).")
        case exp.Alias():
            raise Mistake(node.args["alias"], "An alias cannot stand here. Is a comma missing?")
        case exp.Tuple():
            raise Mistake(node, "A row of values can only be compared, with =, <> or IN.")
        case _ if isinstance(node, QUERIES):
            return subqueries.scalar(scope.subquery(node), scope, node)
    raise unknown(node)


def _apply(name: str, nodes: Sequence[Node], scope: Scope) -> Expr:
    return call(name, [bind_expression(node, scope) for node in nodes], scope.session)


def _not(condition: Expr, scope: Scope) -> Expr:
    return call("NOT", [condition], scope.session)


def _flipped(null_as: bool | None) -> bool | None:
    return None if null_as is None else not null_as


def _column(node: Node, scope: Scope) -> Expr:
    name = bare_name(node)
    if not name or name.upper() not in _WITHOUT_BRACKETS or node.this.quoted:
        return scope.column(node)
    is_column = scope.relation.find(None, name, node) or name in scope.aliases
    return scope.column(node) if is_column else call(name.upper(), [], scope.session)


def _repeated(node: Node, scope: Scope) -> Expr:
    """An operand that the plan will hold several times. Nested, such copies would multiply."""
    bound = bind_expression(node, scope)
    if isinstance(bound, Call) and next(islice(walk(bound), MAX_REPEATED_PARTS, None), None):
        raise Mistake(node, "This operand is too large to test. Select it in a subquery first.")
    return bound


def _row(node: Node, scope: Scope, width: int | None = None) -> list[Expr]:
    items = row_of(node)
    if not items or width not in (None, len(items)):
        raise Mistake(node, f"Expected a row of {width or 'some'} values, but found {len(items)}.")
    bind = _repeated if len(items) > 1 or isinstance(node.parent, exp.In) else bind_expression
    return [bind(item, scope) for item in items]


def _compare_rows(operator: str, left: list[Expr], right: list[Expr], scope: Scope) -> Expr:
    def compare(by: str, at: int) -> Expr:
        return call(by, [left[at], right[at]], scope.session)

    if len(left) == 1:
        return compare(operator, 0)
    if operator in ("=", "<>"):
        equal = call("AND", [compare("=", at) for at in range(len(left))], scope.session)
        return equal if operator == "=" else _not(equal, scope)
    result = compare(operator, len(left) - 1)
    for at in reversed(range(len(left) - 1)):
        tied = call("AND", [compare("=", at), result], scope.session)
        result = call("OR", [compare(operator[0], at), tied], scope.session)
    return result


def _comparison(node: Node, scope: Scope, null_as: bool | None) -> Expr:
    operator, right = COMPARISONS[type(node)], node.expression
    left = _row(node.this, scope)
    if not isinstance(right, exp.Any | exp.All):
        return _compare_rows(operator, left, _row(right, scope, len(left)), scope)
    if not isinstance(right.this, QUERIES):
        raise Mistake(right, "ANY, SOME and ALL need a subquery.")
    rows = scope.subquery(right.this)
    if isinstance(right, exp.Any):
        return subqueries.any_of(operator, left, rows, scope, null_as, right)
    opposite = _OPPOSITES[operator]
    return _not(subqueries.any_of(opposite, left, rows, scope, _flipped(null_as), right), scope)


def _in(node: Node, scope: Scope, null_as: bool | None) -> Expr:
    if not node.expressions and not node.args.get("query"):
        raise Mistake(node, "IN needs a list of values or a subquery, in brackets.")
    allow(node, "this", "expressions", "query")
    left, listed = _row(node.this, scope), node.expressions
    if not listed or (len(listed) == 1 and isinstance(listed[0], exp.Values)):
        query = listed[0] if listed else node.args["query"]
        return subqueries.any_of("=", left, scope.subquery(query), scope, null_as, query)
    if len(left) == 1:
        return call("IN", left + [bind_expression(item, scope) for item in listed], scope.session)
    rows = [_compare_rows("=", left, _row(item, scope, len(left)), scope) for item in listed]
    return call("OR", rows, scope.session)


def _is(node: Node, scope: Scope) -> Expr:
    allow(node, "this", "expression")
    test = node.expression
    if isinstance(test, exp.Boolean):
        operand = bind_expression(node.this, scope, null_as=not test.this)
        return call("IS TRUE" if test.this else "IS FALSE", [operand], scope.session)
    if isinstance(test, exp.Null) or (bare_name(test) or "").upper() == "UNKNOWN":
        return _apply("IS NULL", [node.this], scope)
    raise Mistake(test, "IS takes NULL, TRUE, FALSE, UNKNOWN or DISTINCT FROM. Compare with =.")


def _between(node: Node, scope: Scope) -> Expr:
    allow(node, "this", "low", "high", "symmetric")
    session = scope.session
    value, *ends = (_repeated(node.args[key], scope) for key in ("this", "low", "high"))

    orders = [ends, ends[::-1]] if node.args.get("symmetric") else [ends]
    tests = [call("BETWEEN", [value, *order], session) for order in orders]
    return call("OR", tests, session) if len(tests) > 1 else tests[0]


def _like(node: Node, escape: list[Node], scope: Scope) -> Expr:
    allow(node, "this", "expression", "negate")
    if escape and escape[0] is None:
        raise Mistake(node, "ESCAPE takes one character in single quotes.")
    like = _apply("LIKE", [node.this, node.expression, *escape], scope)
    return _not(like, scope) if node.args.get("negate") else like


def _case(node: Node, scope: Scope) -> Expr:
    if not node.args.get("ifs"):
        raise Mistake(node, "CASE needs a WHEN.")
    subject = _repeated(node.this, scope) if node.this else None
    args = []
    for branch in node.args["ifs"]:
        if subject is None:
            condition = bind_expression(branch.this, scope, null_as=False)
        else:
            condition = call("=", [subject, bind_expression(branch.this, scope)], scope.session)
        args += [condition, bind_expression(branch.args["true"], scope)]
    otherwise = bind_expression(node.args.get("default") or exp.Null(), scope)
    return call("CASE", [*args, otherwise], scope.session)


def _arithmetic(node: Node, scope: Scope) -> Expr:
    operator = _ARITHMETIC[type(node)]
    if operator in "+-":
        if _is_interval(node.expression):
            return _shifted(node.this, node.expression, -1 if operator == "-" else 1, scope)
        if operator == "+" and _is_interval(node.this):
            return _shifted(node.expression, node.this, 1, scope)
    args = [bind_expression(node.this, scope), bind_expression(node.expression, scope)]
    is_constant = all(isinstance(arg, Literal) for arg in args)
    has_fraction = DOUBLE in (args[0].type, args[1].type)
    exact = literals.in_decimal(node) if is_constant and has_fraction else None
    return exact or call(operator, args, scope.session)


def _is_interval(node: Node) -> bool:
    node = unbracketed(node)
    if isinstance(node, exp.Neg | exp.Mul):
        return any(map(_is_interval, node.iter_expressions()))
    return function_of(node) == "INTERVAL LITERAL"


def _shifted(time: Node, interval: Node, sign: int, scope: Scope) -> Expr:
    """A time plus an interval, which may be negated and multiplied."""
    times: Expr = Literal(sign, BIGINT)
    while isinstance(interval := unbracketed(interval), exp.Neg | exp.Mul):
        factor: Expr = Literal(-1, BIGINT)
        if isinstance(interval, exp.Mul):
            other, interval = sorted([interval.this, interval.expression], key=_is_interval)
            factor = bind_expression(other, scope)
            if factor.type not in (BIGINT, NULL):
                raise Mistake(other, "An interval can only be multiplied by a whole number.")
        else:
            interval = interval.this
        times = call("*", [factor, times], scope.session)
    step = literals.interval(interval)
    return add_interval(
        bind_expression(time, scope), step.months, step.micros, times, scope.session
    )
