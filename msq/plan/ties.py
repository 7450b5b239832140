"""The order of rows that a window's own keys leave tied."""

from msq.functions.windows import tells_peers_apart
from msq.plan.expr import Column, Expr, SortKey
from msq.plan.nodes import Aggregate, Filter, Plan, Project, Shared, Window


def tie_breakers(node: Window) -> tuple[SortKey, ...]:
    """Groups that tie go in the order of their GROUP BY keys, as in Druid.

    Otherwise a row's number or neighbours would depend on how the groups were shared among tasks.
    """
    if not any(map(tells_peers_apart, node.calls)):
        return ()
    sorted_by: set[Expr] = {*node.partition, *(key.expr for key in node.order)}
    return tuple(SortKey(key) for key in _group_keys(node.source) if key not in sorted_by)


def _group_keys(plan: Plan) -> list[Column]:
    match plan:
        case Aggregate(_, keys):
            return [key.column for key in keys]
        case Filter(source) | Window(source) | Shared(source):
            return _group_keys(source)
        case Project(source, outputs):
            renamed = {output.expr: output.column for output in outputs}
            return [renamed[key] for key in _group_keys(source) if key in renamed]
        case _:
            return []
