"""PARTITIONED BY, and the time ranges of OVERWRITE and COMPACT."""

from __future__ import annotations

from sqlglot import Token, exp

from ingest.chunks import ALL_TIME, Grain, format_instant
from msq.functions import cast
from msq.plan.expr import Literal
from msq.sql.calls import period_of
from msq.sql.expressions import COMPARISONS, bind_expression, constant
from msq.sql.mistakes import Blame, Mistake
from msq.sql.relations import NO_RELATION, Context
from msq.sql.scope import Scope
from msq.sql.statements import TimeRanges
from msq.sql.trees import Node, allow, bare_name, chain, function_of, unbracketed
from segments.types import TIME_COLUMN, TIMESTAMP, VARCHAR

_MILLISECOND = 1000  # Druid's step of time: `<= t` ends one of them after t.
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}


def bind_grain(node: Token | Node, context: Context) -> Grain:
    with Blame(node):
        if isinstance(node, Token):
            return Grain.parse(node.text)

        def text(part: Node, what: str) -> str:
            return str(constant(part, context, what, VARCHAR))

        node = unbracketed(node)
        match function_of(node), node.expressions:
            case "FLOOR TO", [time, unit] if bare_name(time) == TIME_COLUMN:
                return Grain.parse(period_of(unit))
            case "TIME_FLOOR", [time, period, *rest] if bare_name(time) == TIME_COLUMN:
                if rest and constant(rest[0], context, "The origin") is not None:
                    raise Mistake(rest[0], "Time chunks take no origin. Pass NULL.")
                if len(rest) <= 2:
                    has_zone = rest[1:] and not isinstance(rest[1], exp.Null)
                    zone = text(rest[1], "The zone") if has_zone else "UTC"
                    return Grain.parse(text(period, "The period"), zone)
            case name, _ if name == "?" or node.is_string:
                return Grain.parse(text(node, "The period"))
    raise Mistake(
        node,
        "PARTITIONED BY takes HOUR, DAY, MONTH, YEAR, ALL, a period such as 'P1D', "
        "FLOOR(__time TO unit) or TIME_FLOOR(__time, period [, NULL, zone]).",
    )


def bind_ranges(node: Node | None, context: Context) -> TimeRanges:
    if node is None:
        return (ALL_TIME,)
    ranges = _ranges(node, context)
    if not ranges:
        raise Mistake(node, "No time meets this condition.")
    return ranges


def check_aligned(ranges: TimeRanges, grain: Grain, place: Node) -> None:
    for time in (time for ends in ranges for time in ends):
        if not grain.is_boundary(time):
            advice = "Write __time >= start AND __time < end, with both on boundaries."
            raise Mistake(
                place,
                f"The range has an end at {format_instant(time)}, which is not a boundary of "
                f"PARTITIONED BY {grain}. {advice if grain.period else 'Use OVERWRITE ALL.'}",
            )


def _ranges(node: Node, context: Context) -> TimeRanges:
    node = unbracketed(node)
    match node:
        case exp.Or():
            return _merged([each for part in chain(node) for each in _ranges(part, context)])
        case exp.And():
            gaps = [gap for part in chain(node) for gap in _gaps(_ranges(part, context))]
            return _gaps(_merged(gaps))
        case exp.Not():
            return _gaps(_ranges(node.this, context))
        case exp.Between() if _is_time(node.this):
            allow(node, "this", "low", "high")
            low, high = (_instant(node.args[end], context) for end in ("low", "high"))
            return _merged([(low, high + _MILLISECOND)])
    operator = COMPARISONS.get(type(node), "")
    if operator not in _MIRRORED or not (_is_time(node.this) or _is_time(node.expression)):
        raise Mistake(
            node,
            "A time range compares __time with TIMESTAMP literals, using <, <=, >, >= or BETWEEN, "
            "and joins such tests with AND, OR and NOT.",
        )
    if _is_time(node.this):
        time = _instant(node.expression, context)
    else:
        time, operator = _instant(node.this, context), _MIRRORED[operator]
    after = time + _MILLISECOND
    start = {">": after, ">=": time, "=": time}.get(operator, ALL_TIME[0])
    return ((start, {"<": time, "<=": after, "=": after}.get(operator, ALL_TIME[1])),)


def _is_time(node: Node) -> bool:
    return bare_name(unbracketed(node)) == TIME_COLUMN


def _instant(node: Node, context: Context) -> int:
    time = bind_expression(node, Scope(context, NO_RELATION, "A time range"))
    if not time.type.is_number:
        with Blame(node):
            time = cast(time, TIMESTAMP, context.session)
    if time.type != TIMESTAMP or not isinstance(time, Literal) or not isinstance(time.value, int):
        raise Mistake(node, "Expected a time, such as TIMESTAMP '2031-05-06 00:00:00'.")
    return time.value


def _merged(ranges: list[tuple[int, int]]) -> TimeRanges:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(each for each in ranges if each[0] < each[1]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return tuple(merged)


def _gaps(ranges: TimeRanges) -> TimeRanges:
    edges = [ALL_TIME[0], *(time for ends in ranges for time in ends), ALL_TIME[1]]
    return _merged(list(zip(edges[::2], edges[1::2], strict=True)))
