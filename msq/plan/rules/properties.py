"""What is certain about a plan's rows, and the plainest plans."""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Set as AbstractSet

from msq.plan.expr import Column, Expr, Named, conjuncts, substitute
from msq.plan.nodes import (
    Aggregate,
    Fields,
    Filter,
    Join,
    JoinKind,
    Limit,
    Plan,
    Project,
    Scan,
    Series,
    Shared,
    Sort,
    Values,
    Window,
)
from msq.plan.rules.predicates import Term
from segments.batch import Batch


def names_of(plan: Plan) -> set[str]:
    match plan:
        case Project(_, outputs):
            return {output.name for output in outputs}
        case Join(JoinKind.SEMI | JoinKind.ANTI, source) | Filter(source):
            return names_of(source)
        case Join(_, left, right, mark=mark):
            names = names_of(left)
            names |= {mark.name} if mark else names_of(right)
            return names
    return {column.name for column in plan.fields}


def no_rows(fields: Fields) -> Plan:
    return Values(fields, Batch.empty({column.name: column.type for column in fields}))


def selection(plan: Plan, fields: Iterable[Column]) -> Project:
    return Project(plan, tuple(Named(column.name, column) for column in fields))


def passes_on(output: Named) -> bool:
    return isinstance(output.expr, Column) and output.expr.name == output.name


def has_one_row(plan: Plan) -> bool:
    match plan:
        case Aggregate(_, keys):
            return not keys
        case Values(_, batch):
            return batch.rows == 1
        case Project(source) | Sort(source) | Window(source) | Shared(source):
            return has_one_row(source)
    return False


def is_unique(plan: Plan, names: AbstractSet[str]) -> bool:
    """Whether no two rows agree in all these columns."""
    match plan:
        case Aggregate(_, keys):
            return all(key.name in names for key in keys)
        case Values(_, batch):
            return batch.rows <= 1
        case Series(column):
            return column.name in names
        case Project(source, outputs):
            inputs = [output.expr for output in outputs if output.name in names]
            return is_unique(source, {expr.name for expr in inputs if isinstance(expr, Column)})
        case Limit(_, 0 | 1):
            return True
        case Filter(source) | Sort(source) | Window(source) | Limit(source) | Shared(source):
            return is_unique(source, names)
        case Join(JoinKind.SEMI | JoinKind.ANTI | JoinKind.MARK | JoinKind.SINGLE, left):
            return is_unique(left, names)
    return False


def known_terms(plan: Plan) -> list[Term]:
    """Filters that every row has passed, as far as they are about the plan's own columns."""
    match plan:
        case Scan(predicate=predicate) | Filter(_, predicate):
            return [Term.of(part) for part in conjuncts(predicate)]
        case Project(source, outputs):
            renames: dict[str, Expr] = {
                output.expr.name: output.column
                for output in outputs
                if isinstance(output.expr, Column)
            }
            inner = (term for term in known_terms(source) if term.columns <= renames.keys())
            return [Term.of(substitute(term.expr, renames)) for term in inner]
    return []
