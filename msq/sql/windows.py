"""Window functions and their frames."""

from __future__ import annotations

from dataclasses import dataclass

from msgspec.structs import replace
from sqlglot import exp

from msq.functions.windows import window_call
from msq.plan.expr import Expr, Frame, Literal, SortKey
from msq.sql import literals
from msq.sql.calls import Bind, written_call
from msq.sql.mistakes import Mistake, unsupported
from msq.sql.scope import Scope
from msq.sql.trees import Node, allow, function_of, name_of
from segments.calendar.civil import DAY
from segments.errors import suggestion
from segments.types import BIGINT, DATE, TIMESTAMP


@dataclass(frozen=True, slots=True)
class _Specification:
    partition: list[Node]
    order: list[Node]
    frame: Node | None


def bind_window(node: Node, scope: Scope, bind: Bind) -> Expr:
    if scope.windows is None:
        advice = " Use QUALIFY." if scope.clause in ("WHERE", "HAVING") else ""
        raise Mistake(node, f"{scope.clause} cannot use a window function.{advice}")
    specification = _specification(node, dict(scope.windows))
    inner = replace(scope, clause="A window function", windows=None, aliases_first=False)
    function, ignore_nulls = _without_null_treatment(node.this)
    written = written_call(function, inner, bind)
    partition = tuple(bind(key, inner) for key in specification.partition)
    order = tuple(sort_key(key, bind(key.this, inner)) for key in specification.order)
    frame = _frame(specification.frame, order, inner, bind)
    window = window_call(
        scope.session.column(written.function.lower(), BIGINT).name,
        written.function,
        written.args,
        scope.session,
        frame,
        written.distinct,
        written.filter,
        ignore_nulls,
    )
    scope.needs.add_window(partition, order, window, node)
    return window.call.column


def sort_key(node: Node, expr: Expr) -> SortKey:
    allow(node, "this", "desc", "nulls_first")
    return SortKey(expr, bool(node.args.get("desc")), bool(node.args.get("nulls_first")))


def _without_null_treatment(node: Node) -> tuple[Node, bool]:
    """IGNORE NULLS may follow the call, or its last argument."""
    treatments = (exp.IgnoreNulls, exp.RespectNulls)
    if isinstance(node, treatments):
        return node.this, isinstance(node, exp.IgnoreNulls)
    if function_of(node) and node.expressions and isinstance(node.expressions[-1], treatments):
        plain = node.copy()
        last = plain.expressions[-1]
        last.replace(last.this)
        return plain, isinstance(last, exp.IgnoreNulls)
    return node, False


def _specification(node: Node, defined: dict[str, Node]) -> _Specification:
    allow(node, "this", "partition_by", "order", "spec", "alias", "over")
    partition, frame = node.args.get("partition_by") or [], node.args.get("spec")
    order = node.args["order"].expressions if node.args.get("order") else []
    if not (alias := node.args.get("alias")):
        return _Specification(partition, order, frame)
    name = name_of(alias)
    if name not in defined:
        raise Mistake(alias, f'There is no window "{name}".{suggestion(name, defined)}')
    base = _specification(defined.pop(name), defined)
    if partition or (order and base.order) or (base.frame and (order or frame)):
        raise Mistake(alias, f'Only an ORDER BY or a frame that "{name}" lacks can be added to it.')
    return _Specification(base.partition, order or base.order, frame or base.frame)


def _frame(node: Node | None, order: tuple[SortKey, ...], scope: Scope, bind: Bind) -> Frame:
    if node is None:
        return Frame("RANGE", None, 0 if order else None)
    allow(node, "kind", "start", "start_side", "end", "end_side")
    unit = node.args["kind"].upper()
    if unit not in ("ROWS", "RANGE"):
        raise unsupported(node, f"A frame of {unit}")

    def bound(end: str) -> tuple[int | float | None, str]:
        value, side = node.args.get(end), (node.args.get(f"{end}_side") or "").upper()
        if value == "CURRENT ROW" and not side:
            return 0, side
        if not side or not (isinstance(value, Node) or value == "UNBOUNDED"):
            raise Mistake(node, "A frame's end is CURRENT ROW, or is PRECEDING or FOLLOWING.")
        if value == "UNBOUNDED":
            return None, side
        offset = _offset(value, unit, order, scope, bind)
        return -offset if side == "PRECEDING" else offset, side

    start, start_side = bound("start")
    if not node.args.get("end"):
        # As in Druid, a lone FOLLOWING is the frame's end.
        return Frame(unit, 0, start) if start_side == "FOLLOWING" else Frame(unit, start, 0)
    end, end_side = bound("end")
    if (start is None and start_side == "FOLLOWING") or (end is None and end_side == "PRECEDING"):
        raise Mistake(node, "A frame cannot start after, or end before, every row.")
    return Frame(unit, start, end)


def _offset(
    node: Node, unit: str, order: tuple[SortKey, ...], scope: Scope, bind: Bind
) -> int | float:
    if unit == "RANGE" and len(order) != 1:
        raise Mistake(node, "A RANGE with an offset needs exactly one ORDER BY key.")
    key = order[0].expr.type if unit == "RANGE" else BIGINT
    offset: object
    if key in (TIMESTAMP, DATE):
        if function_of(node) != "INTERVAL LITERAL":
            raise Mistake(node, f"The offset of a {key} is an INTERVAL.")
        interval = literals.interval(node)
        if interval.months:
            raise unsupported(node, "A RANGE of months or years", "Give it in days.")
        offset = interval.micros if key == TIMESTAMP else interval.micros // DAY
    elif key.is_number:
        value = bind(node, scope)
        fits = value.type == BIGINT or (unit == "RANGE" and value.type.is_number)
        offset = value.value if isinstance(value, Literal) and fits else None
    else:
        raise Mistake(node, f"A RANGE with an offset cannot be ordered by {key}.")
    if not isinstance(offset, int | float) or not offset >= 0:
        raise Mistake(node, "A frame's offset is a constant of 0 or more, and whole for ROWS.")
    return offset
