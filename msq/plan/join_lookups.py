"""What a join's condition says about where a probe row's matches lie among the build rows.

All of it only narrows the pairs: the whole condition is still tested on those that are left.
"""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Set as AbstractSet

from msq.plan.expr import TRUE, Call, Expr, columns_in, conjuncts
from msq.plan.nodes import Join, JoinKey
from msq.plan.physical import Bound
from msq.plan.rules.joins import key_of, with_safe_keys
from msq.plan.rules.predicates import Term, disjuncts
from msq.plan.rules.properties import names_of
from segments.types import BIGINT, BOOLEAN, DATE, DOUBLE, FLOAT, TIMESTAMP, VARCHAR

_MOST_LOOKUPS = 8  # Each is a hash table of its own.
_BOUNDED_TYPES = (BIGINT, DOUBLE, FLOAT, DATE, TIMESTAMP, VARCHAR)


def lookups_of(join: Join) -> tuple[tuple[JoinKey, ...], ...]:
    """Sets of keys, in one of which any two matching rows agree. An OR has one for each branch."""
    if not join.keys:
        left = names_of(join.left)
        for part in conjuncts(join.condition):
            branches = tuple(tuple(_keys(branch, left)) for branch in disjuncts(part))
            equates = any(TRUE not in (key.left, key.right) for keys in branches for key in keys)
            if equates and all(branches) and len(branches) <= _MOST_LOOKUPS:
                return branches
    return (join.keys,)


def _keys(branch: Expr, left: AbstractSet[str]) -> Iterator[JoinKey]:
    """A test of one side is a key too: its result must equal TRUE."""
    for term in with_safe_keys([Term.of(part) for part in conjuncts(branch)]):
        if term.fallible or term.expr.type != BOOLEAN:
            continue
        if key := key_of(term, left):
            yield key
        elif term.columns <= left:
            yield JoinKey(term.expr, TRUE)
        elif term.columns.isdisjoint(left):
            yield JoinKey(TRUE, term.expr)


def bounds_of(join: Join) -> Iterator[Bound]:
    left = names_of(join.left)
    for lesser, greater, strict in _inequalities(join.condition):
        if lesser.type != greater.type or lesser.type not in _BOUNDED_TYPES:
            continue
        for probe, build, is_upper in ((greater, lesser, True), (lesser, greater, False)):
            probe_names, build_names = columns_in(probe), columns_in(build)
            if probe_names and build_names and probe_names <= left and build_names.isdisjoint(left):
                yield Bound(probe, build, is_upper, strict)


def _inequalities(condition: Expr) -> Iterator[tuple[Expr, Expr, bool]]:
    """The lesser side of each, the greater one, and whether they must differ."""
    for part in conjuncts(condition):
        match part:
            case Call("<" | "<=" as function, (lesser, greater)):
                yield lesser, greater, function == "<"
            case Call(">" | ">=" as function, (greater, lesser)):
                yield lesser, greater, function == ">"
            case Call("BETWEEN", (value, low, high)):
                yield low, value, False
                yield value, high, False
