"""Expressions as SQL-like text, for EXPLAIN and for messages."""

import numpy as np

from msq.functions import per_value
from msq.functions.registry import function
from msq.plan.expr import Call, Column, Expr
from segments.types import DATE, TIMESTAMP, SqlType, Value

_BINDING = {
    "OR": 1,
    "AND": 2,
    "NOT": 3,
    **dict.fromkeys(["IS NULL", "IS TRUE", "IS FALSE", "IS NOT DISTINCT FROM", "IN", "LIKE"], 4),
    **dict.fromkeys(["=", "<>", "<", "<=", ">", ">="], 4),
    **dict.fromkeys(["+", "-"], 5),
    **dict.fromkeys(["*", "/", "%"], 6),
    "NEGATE": 7,
}
_MOST_LISTED = 12


def describe(expr: Expr) -> str:
    if isinstance(expr, Column):
        return expr.label
    return _call(expr) if isinstance(expr, Call) else _value(expr.value, expr.type)


def _call(call: Call) -> str:
    name = call.function
    if name == "IN":
        shown = [describe(arg) for arg in call.args[1 : _MOST_LISTED + 2]]
        return f"{_operand(call.args[0], name)} IN ({_listed(shown, len(call.args) - 1)})"
    written = zip(function(name).parameters_for(len(call.args)), call.args, strict=False)
    parts = [_operand(arg, name) for taken, arg in written if not taken.hidden]
    match name:
        case "NOT":
            return f"NOT {parts[0]}"
        case "NEGATE":
            return f"-{parts[0]}"
        case "IS NULL" | "IS TRUE" | "IS FALSE":
            return f"{parts[0]} {name}"
        case "LIKE":
            return f"{parts[0]} LIKE {' ESCAPE '.join(parts[1:])}"
        case "CAST":
            return f"CAST({parts[0]} AS {per_value.value_type(call.type)})"
        case per_value.AS_TEXT | per_value.LONE_VALUE:
            return parts[0]
        case "CASE":
            whens = zip(parts[:-1:2], parts[1::2], strict=True)
            return f"CASE {''.join(f'WHEN {c} THEN {r} ' for c, r in whens)}ELSE {parts[-1]} END"
    return f" {name} ".join(parts) if name in _BINDING else f"{name}({', '.join(parts)})"


def _operand(arg: Expr, operator: str) -> str:
    is_loose = isinstance(arg, Call) and _BINDING.get(arg.function, 9) <= _BINDING.get(operator, 0)
    return f"({describe(arg)})" if is_loose else describe(arg)


def _listed(shown: list[str], count: int) -> str:
    more = f", and {count - _MOST_LISTED} more" if count > _MOST_LISTED else ""
    return ", ".join(shown[:_MOST_LISTED]) + more


def _value(value: Value, sql_type: SqlType) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case str():
            return "'" + value.replace("'", "''") + "'"
        case bytes():
            return f"<{sql_type}>"
        case tuple():
            shown = [_value(v, sql_type.element or sql_type) for v in value[:_MOST_LISTED]]
            return f"ARRAY[{_listed(shown, len(value))}]"
        case int() if sql_type == DATE:
            return f"DATE '{np.datetime64(value, 'D')}'"
        case int() if sql_type == TIMESTAMP:
            text = str(np.datetime64(value, "us")).replace("T", " ")
            return f"TIMESTAMP '{text.rstrip('0').rstrip('.')}'"
    return repr(value)
