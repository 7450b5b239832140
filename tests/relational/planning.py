"""Plans without running them, and as text."""

from msq.environment import Environment
from msq.functions import describe
from msq.plan import nodes
from msq.plan.expr import TRUE
from msq.plan.rules import optimize
from msq.session import Session
from msq.settings import Settings
from msq.sql.bind import bind
from msq.sql.parse import parse
from msq.sql.script import split_script
from segments.table.warehouse import Warehouse


def bound(folder, sql, **context):
    session = Session(
        Warehouse(folder), Settings().updated(context), "test", 0, Environment(str(folder))
    )
    [text] = split_script(sql)
    return bind(parse(text), session).plan, session


def optimized(folder, sql, **context):
    plan, session = bound(folder, sql, **context)
    result = optimize(plan, session)
    assert result.fields == plan.fields
    return result


def plan_text(plan):
    shared = {}

    def lines(node, depth):
        if isinstance(node, nodes.Shared):
            seen = node.id in shared
            number, first_use = shared.setdefault(node.id, (len(shared) + 1, node))
            assert node is first_use
            yield "  " * depth + f"Shared {number}"
            if seen:
                return
        else:
            yield "  " * depth + _line(node).rstrip()
        for child in nodes.children(node):
            yield from lines(child, depth + 1)

    return "\n".join(lines(plan, 0))


def _listed(exprs):
    return ", ".join(map(describe, exprs))


def _where(predicate):
    return "" if predicate == TRUE else f" where {describe(predicate)}"


def _call(call):
    return (
        f"{call.function}({'DISTINCT ' * call.distinct}{_listed(call.args)}){_where(call.filter)}"
    )


def _line(node):
    match node:
        case nodes.Scan(origin, _, fields, predicate):
            return f"Scan {getattr(origin, 'name', 'file')} [{_listed(fields)}]{_where(predicate)}"
        case nodes.Values(fields, batch):
            return f"Values [{_listed(fields)}], {batch.rows} rows"
        case nodes.Filter(_, predicate):
            return f"Filter {describe(predicate)}"
        case nodes.Project(_, outputs):
            return f"Project {_listed(output.expr for output in outputs)}"
        case nodes.Expand(_, _, projections):
            return "Expand " + ", ".join(f"({_listed(exprs)})" for exprs in projections)
        case nodes.Aggregate(_, keys, calls):
            return f"Aggregate [{_listed(key.expr for key in keys)}] {', '.join(map(_call, calls))}"
        case nodes.Join(kind, _, _, condition, keys):
            equalities = ", ".join(
                f"{describe(key.left)} {'is' if key.nulls_equal else '='} {describe(key.right)}"
                for key in keys
            )
            return f"Join {kind.value} [{equalities}]{_where(condition)}"
        case nodes.Window(_, partition, _, calls):
            return f"Window [{_listed(partition)}] {', '.join(_call(c.call) for c in calls)}"
        case nodes.Sort(_, keys):
            return f"Sort {_listed(key.expr for key in keys)}"
        case nodes.Limit(_, count, offset):
            return f"Limit {count}" + (f" offset {offset}" if offset else "")
    return type(node).__name__
