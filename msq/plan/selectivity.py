"""What share of rows a filter or a join keeps, if values are even and columns independent."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from msq.plan.expr import Call, Column, Expr, Literal, columns_in, conjuncts
from msq.plan.ranges import MIRRORED
from segments.types import BOOLEAN, VARCHAR

# Shares for the tests that statistics say nothing about.
_EQUAL = 0.05
_PATTERN = 0.1
_UNEQUAL = 0.33
_OTHER = 0.5


class Spread(NamedTuple):
    """The values of one column."""

    distinct: float
    domain: float  # Distinct values before any filter on other columns.
    table_rows: float  # Rows before any filter.
    counted: bool = False  # If not, the counts of values are only upper bounds.
    bounds: tuple[float, float] | None = None
    nulls: float = 0.05  # As a share of the rows.

    def at_most(self, rows: float) -> Spread:
        return self if self.distinct <= rows else self._replace(distinct=max(rows, 1))

    def sampled(self, before: float, after: float) -> Spread:
        """What is left when rows are dropped at random."""
        if after >= before:
            return self
        missed = (1 - after / before) ** max(before / self.distinct, 1)
        return self._replace(distinct=max(self.distinct * (1 - missed), 1))


Spreads: TypeAlias = Callable[[Expr], Spread]


def spread_of(expr: Expr, column: Callable[[str], Spread | None], rows: float) -> Spread:
    if isinstance(expr, Column):
        return column(expr.name) or Spread(max(rows, 1), max(rows, 1), rows)
    inputs = [spread_of(Column(name, expr.type), column, rows) for name in columns_in(expr)]
    if len(inputs) == 1 and isinstance(expr, Call) and expr.function == "CAST":
        return inputs[0]._replace(bounds=None)
    most = 2 if expr.type == BOOLEAN else max(rows, 1)
    distinct = min(math.prod(float(spread.distinct) for spread in inputs), most)
    return Spread(distinct, distinct, rows)


def filtered(predicate: Expr, spread: Spreads) -> tuple[float, dict[str, Spread]]:
    """The share of rows kept, and the new spread of each column that is compared with constants."""
    share = 1.0
    narrowed: dict[str, Spread] = {}
    for part in conjuncts(predicate):
        match part:
            case Call(operator, (Literal() as constant, subject)) if operator in MIRRORED:
                part = Call(MIRRORED[operator], (subject, constant), BOOLEAN)
        match part:
            case Call(operator, (Column(name) as column, Literal(int(end) | float(end)))) if (
                operator in MIRRORED and (narrowed.get(name) or spread(column)).bounds
            ):
                kept, narrowed[name] = _cut(narrowed.get(name) or spread(column), operator, end)
            case Call("=" | "IN", (Column(name) as column, Literal(), *others)):
                before = narrowed.get(name) or spread(column)
                kept = _among(column, before, 1 + len(others))
                narrowed[name] = _restricted(before, min(before.distinct, 1 + len(others)))
            case _:
                kept = _share(part, spread)
        share *= kept
    return share, narrowed


def filtered_share(predicate: Expr, spread: Spreads) -> float:
    return filtered(predicate, spread)[0]


def _cut(spread: Spread, operator: str, end: float) -> tuple[float, Spread]:
    assert spread.bounds
    low, high = spread.bounds
    least = (high - low) / spread.distinct
    if operator.startswith("<"):
        bounds = low, max(min(high, end), low + least)
    else:
        bounds = min(max(low, end), high - least), high
    kept = (bounds[1] - bounds[0]) / (high - low) if high > low else 1
    return kept, _restricted(spread, max(spread.distinct * kept, 1))._replace(bounds=bounds)


def _restricted(spread: Spread, distinct: float) -> Spread:
    return spread._replace(distinct=distinct, domain=spread.domain * distinct / spread.distinct)


def _among(subject: Expr, spread: Spread, count: int) -> float:
    share = count / spread.distinct
    if not spread.counted and not spread.bounds and (subject.type == VARCHAR or count == 1):
        # An upper bound on the values would make every such filter look very selective.
        share = max(share, min(count * _EQUAL, _OTHER))
    return min(share, 1)


def _share(predicate: Expr, spread: Spreads) -> float:
    match predicate:
        case Literal(value):
            return 1 if value else 0
        case Call("AND"):
            return filtered_share(predicate, spread)
        case Call("OR", args):
            return 1 - math.prod(1 - filtered_share(arg, spread) for arg in args)
        case Call("NOT" | "IS FALSE", (inner,)):
            return max(1 - filtered_share(inner, spread), _EQUAL)
        case Call("IS TRUE", (inner,)):
            return filtered_share(inner, spread)
        case Call("IS NULL", (subject,)):
            return spread(subject).nulls
        case Call("=", (first, second)) if first == second:
            return 1 - spread(first).nulls
        case Call("=" | "IS NOT DISTINCT FROM", args):
            return min(_among(arg, spread(arg), 1) for arg in args)
        case Call("<>", args):
            return max(1 - _share(Call("=", args, BOOLEAN), spread), _EQUAL)
        case Call("IN", (subject, *candidates)):
            return _among(subject, spread(subject), len(candidates))
        case Call("LIKE" | "REGEXP_LIKE" | "CONTAINS_STRING" | "ICONTAINS_STRING"):
            return _PATTERN
        case Call(operator) if operator in MIRRORED:
            return _UNEQUAL
    return _OTHER


def key_domain(members: Sequence[Spread]) -> float:
    """How many values columns that are joined to each other draw from."""
    # Uncounted keys most likely refer to the rows of the smallest table.
    smallest = min(member.table_rows for member in members)
    return max(1, *(m.domain if m.counted else min(m.domain, smallest) for m in members))


def composite_domain(keys: Sequence[Sequence[Spread]]) -> float:
    """The same for a key of several columns, which are seldom independent."""
    domains = [key_domain(members) for members in keys]
    sides = zip(*keys, strict=True)
    smallest = min(max(member.table_rows for member in side) for side in sides)
    return max(min(math.prod(map(float, domains)), smallest), *domains)


def pairing_share(keys: Sequence[tuple[Spread, Spread]]) -> float:
    """The share of all pairs of rows whose keys are equal."""
    return 1 / composite_domain(keys) if keys else 1


def match_share(keys: Sequence[tuple[Spread, Spread]], residual: bool, anti: bool) -> float:
    """The share of left rows that a semi or an anti join keeps."""
    found = math.prod(right.distinct / max(left.domain, right.domain) for left, right in keys)
    if residual:
        found *= 1 - _UNEQUAL
    return max(1 - found, _UNEQUAL) if anti else found
