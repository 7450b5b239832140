"""Calls of functions and aggregates, and the syntaxes that `spelling.py` made into calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace
from sqlglot import exp

from msq.functions import call, cast, function, functions, is_scalar
from msq.functions.aggregates import aggregate_call, aggregates, is_aggregate
from msq.functions.json import json_value
from msq.functions.windows import is_window_function
from msq.plan.expr import TRUE, Expr, Literal, columns_in
from msq.sql import literals
from msq.sql.mistakes import Mistake, unsupported
from msq.sql.scope import Scope
from msq.sql.trees import Node, allow, bare_name, function_of, own_parts, unbracketed, unknown
from msq.sql.types import type_named
from segments.calendar.periods import UNIT_PERIODS
from segments.errors import Error, suggestion
from segments.types import BOOLEAN, DATE, TIME_COLUMN, TIMESTAMP, VARCHAR

_PLAIN_NAMES = {
    "POSITION IN": "POSITION",
    "POSITION IN FROM": "POSITION",
    "SUBSTRING FROM": "SUBSTRING",
    "SUBSTRING FROM FOR": "SUBSTRING",
}
_BY_TIME = ("EARLIEST", "LATEST")
_TRIMS = {"BOTH": "BTRIM", "LEADING": "LTRIM", "TRAILING": "RTRIM"}
_FORMS = {
    "CAST": "CAST(value AS type)",
    "EXTRACT": "EXTRACT(unit FROM time)",
    "FLOOR": "FLOOR(time TO unit)",
    "CEIL": "CEIL(time TO unit)",
    "CEILING": "CEIL(time TO unit)",
    "POSITION": "POSITION(part IN text [FROM start])",
    "SUBSTRING": "SUBSTRING(text FROM start [FOR length])",
    "TRIM": "TRIM([BOTH | LEADING | TRAILING] [characters FROM] text)",
    "JSON_VALUE": "JSON_VALUE(json, path [RETURNING type])",
}


class Bind(Protocol):
    def __call__(self, node: Node, scope: Scope, null_as: bool | None = None) -> Expr: ...


@dataclass(frozen=True, slots=True)
class Written:
    """An aggregate or a window function, with its arguments bound."""

    function: str
    args: list[Expr]
    distinct: bool
    filter: Expr


def _is_public_scalar(name: str) -> bool:
    return is_scalar(name) and not function(name).internal


def has_aggregate(node: Node) -> bool:
    return any(
        (is_aggregate(name := function_of(part)) or name == "GROUPING") and not _is_windowed(part)
        for part in own_parts(node)
    )


def _is_windowed(node: Node) -> bool:
    wrappers = (exp.Filter, exp.IgnoreNulls, exp.RespectNulls)
    while isinstance(node.parent, wrappers) and node.arg_key == "this":
        node = node.parent
    return isinstance(node.parent, exp.Window) and node.arg_key == "this"


def bind_call(node: Node, scope: Scope, bind: Bind) -> Expr:
    name = function_of(node)
    if isinstance(node, exp.Filter) or is_aggregate(name):
        return _aggregate(node, scope, bind)
    if name == "GROUPING":
        if scope.aggregation is None or scope.aggregation.grouping is None:
            raise Mistake(node, f"{scope.clause} cannot use GROUPING.")
        return scope.aggregation.grouping([bind(arg, scope) for arg in node.expressions], node)
    if is_window_function(name):
        raise Mistake(node, f"{name} is a window function, and needs OVER (...).")
    return _scalar(name, node, scope, lambda arg: bind(arg, scope))


def _scalar(name: str, node: Node, scope: Scope, bound: Callable[[Node], Expr]) -> Expr:
    session, words = scope.session, name.split()
    match words, node.expressions:
        case ["?"], _:
            return literals.parameter(node, session)
        case ["TIMESTAMP" | "DATE" as kind, "LITERAL"], _:
            return literals.time_literal(node, DATE if kind == "DATE" else TIMESTAMP, session)
        case ["INTERVAL", "LITERAL"], _:
            raise Mistake(node, "An INTERVAL can only be added to or subtracted from a time.")
        case ["CAST", "AS"], [value, target]:
            inner, sql_type = unbracketed(value), type_named(target.this)
            is_key = scope.keys is not None and scope.keys.find(inner, scope.relation) is not None
            if function_of(inner) == "JSON_VALUE" and len(inner.expressions) == 2 and not is_key:
                document, path = map(bound, inner.expressions)
                return json_value(document, path, sql_type, session)
            return cast(bound(value), sql_type, session)
        case ["JSON_VALUE", "RETURNING"], [json, at, target]:
            return json_value(bound(json), bound(at), type_named(target.this), session)
        case ["EXTRACT", "FROM"], [unit, time]:
            return call("TIME_EXTRACT", [bound(time), Literal(unit_of(unit), VARCHAR)], session)
        case ["FLOOR" | "CEIL" | "CEILING" as side, "TO"], [time, unit]:
            rounding = "TIME_FLOOR" if side == "FLOOR" else "TIME_CEIL"
            return call(rounding, [bound(time), Literal(period_of(unit), VARCHAR)], session)
        case ["TIMESTAMPADD" | "TIMESTAMPDIFF"], [unit, *rest]:
            return call(name, [Literal(unit_of(unit), VARCHAR), *map(bound, rest)], session)
        case ["TRIM", *options], [*characters, text] if len(characters) <= options.count("FROM"):
            trim = _TRIMS.get(options[0], "BTRIM") if options else "BTRIM"
            return call(trim, [bound(text), *map(bound, characters)], session)
    name = _PLAIN_NAMES.get(name, name)
    if " " in name or name in ("CAST", "EXTRACT", "TRIM"):
        raise Mistake(node, f"Write {_FORMS[words[0]]}.")
    if not _is_public_scalar(name):
        _refuse_unknown(name, node)
    if any(isinstance(arg, exp.Distinct) for arg in node.expressions):
        raise Mistake(node, f"{name} is not an aggregate, and takes no DISTINCT.")
    return call(name, [bound(arg) for arg in node.expressions], session)


def _refuse_unknown(name: str, node: Node) -> None:
    """The registry knows the functions that it refuses, but not the names of aggregates."""
    try:
        function(name)
    except Error as error:
        if error.code != "InvalidInput":
            raise
    scalars = (known for known, entry in functions().items() if not entry.internal)
    hint = suggestion(
        name,
        [
            *scalars,
            *(known for known in aggregates() if " " not in known),
            *_FORMS,
            "GROUPING",
        ],
    )
    raise Mistake(node, f"There is no function {name}.{hint}")


def unit_of(node: Node) -> str:
    unit = node.this if node.is_string else bare_name(node)
    if not unit:
        raise Mistake(node, "Expected a unit of time, such as DAY.")
    return str(unit).upper().removeprefix("SQL_TSI_")


def period_of(node: Node) -> str:
    unit = unit_of(node)
    if unit not in UNIT_PERIODS:
        hint = suggestion(unit, UNIT_PERIODS) or f" Use one of {', '.join(UNIT_PERIODS)}."
        raise Mistake(node, f'A time cannot be rounded to "{unit}".{hint}')
    return UNIT_PERIODS[unit]


def written_call(node: Node, scope: Scope, bind: Bind) -> Written:
    """`f([DISTINCT] arguments) [FILTER (WHERE condition)]`."""
    condition: Expr = TRUE
    if isinstance(node, exp.Filter):
        condition = cast(bind(node.expression.this, scope, False), BOOLEAN, scope.session)
        node = node.this
    name, nodes = function_of(node), node.expressions
    if not name:
        raise unknown(node)
    if not is_aggregate(name) and not is_window_function(name):
        if not _is_public_scalar(name):
            _refuse_unknown(name, node)
        raise Mistake(node, f"{name} is not an aggregate, and takes neither FILTER nor OVER.")
    if any(isinstance(arg, exp.Order) for arg in nodes):
        raise unsupported(node, "ORDER BY inside an aggregate")
    distinct = len(nodes) == 1 and isinstance(nodes[0], exp.Distinct)
    if distinct:
        allow(nodes[0], "expressions")
        nodes = nodes[0].expressions
    if name == "COUNT" and len(nodes) == 1 and isinstance(nodes[0], exp.Star):
        allow(nodes[0])
        nodes = []
    args = [bind(arg, scope) for arg in nodes]
    if name in _BY_TIME:
        if not 1 <= len(args) <= 2:
            raise Mistake(node, f"Write {name}(x [, bytes]).")
        time = scope.relation.find(None, TIME_COLUMN, node)
        if time is None:
            raise Mistake(node, f"{name} needs a __time column. Name the time with {name}_BY.")
        args.insert(1, scope.value_of(time, node))
    return Written(name, args, distinct, condition)


def _aggregate(node: Node, scope: Scope, bind: Bind) -> Expr:
    aggregation, session = scope.aggregation, scope.session
    if aggregation is None:
        advice = " Use HAVING." if scope.clause == "WHERE" else ""
        raise Mistake(node, f"{scope.clause} cannot use an aggregate.{advice}")
    written = written_call(node, aggregation.rows, bind)
    if not is_aggregate(written.function):
        raise Mistake(node, f"{written.function} is a window function, and needs OVER (...).")
    if scope.context.enclosing and set() < columns_in(*written.args) <= _outer_names(scope):
        raise unsupported(node, "An aggregate of only an outer query's columns")
    nameless = aggregate_call(
        "", written.function, written.args, session, written.distinct, written.filter
    )
    if nameless not in aggregation.calls:
        column = session.column(written.function.lower(), nameless.type)
        aggregation.calls[nameless] = replace(nameless, name=column.name)
    return aggregation.calls[nameless].column


def _outer_names(scope: Scope) -> set[str]:
    return {each.column.name for outer in scope.context.enclosing for each in outer.fields}
