"""One join's kind, keys and condition."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet

from msgspec.structs import replace

from msq.functions import can_fail
from msq.functions.per_value import is_multi
from msq.functions.wrapping import wrapping
from msq.plan.expr import Call, Column, Expr, Literal, columns_in, substitute
from msq.plan.nodes import Join, JoinKey, JoinKind, Limit, Plan
from msq.plan.rules.predicates import (
    Term,
    predicate_of,
    rejects_nulls,
    terms_of,
    treats_equals_alike,
)
from msq.plan.rules.properties import has_one_row, is_unique, names_of
from segments.types import BOOLEAN

# The kinds that yield every row of a side, and those that may yield NULLs in its place.
KEEPS_LEFT = frozenset([JoinKind.LEFT, JoinKind.FULL, JoinKind.SINGLE, JoinKind.MARK])
KEEPS_RIGHT = FILLS_LEFT = frozenset([JoinKind.RIGHT, JoinKind.FULL])
_ENOUGH_ROWS = {JoinKind.SEMI: 1, JoinKind.ANTI: 1, JoinKind.MARK: 1, JoinKind.SINGLE: 2}


def terms_of_join(join: Join) -> list[Term]:
    """All that two rows must meet to match."""
    equalities = (
        Call("IS NOT DISTINCT FROM" if key.nulls_equal else "=", (key.left, key.right), BOOLEAN)
        for key in join.keys
    )
    return [*map(Term.of, equalities), *terms_of(join.condition)]


def equality_of(term: Term) -> JoinKey | None:
    """The sides of an equality that a hash table can answer, in the order written."""
    match term.expr:
        case Call("=" | "IS NOT DISTINCT FROM" as function, (first, second)):
            if first.type == second.type and not is_multi(first.type):
                return JoinKey(first, second, function != "=")
    return None


def with_safe_keys(terms: Sequence[Term]) -> Iterator[Term]:
    """The terms, and before each equality that can overflow, one that it implies and cannot."""
    for term in terms:
        if term.fallible and isinstance(term.expr, Call) and equality_of(term):
            sides = tuple(map(wrapping, term.expr.args))
            if all(map(columns_in, sides)) and not any(map(can_fail, sides)):
                yield Term.of(replace(term.expr, args=sides))
        yield term


def key_of(term: Term, left: AbstractSet[str]) -> JoinKey | None:
    if (key := equality_of(term)) is None:
        return None
    first, second = columns_in(key.left), columns_in(key.right)
    if first and second and first <= left and second.isdisjoint(left):
        return key
    if first and second and second <= left and first.isdisjoint(left):
        return JoinKey(key.right, key.left, key.nulls_equal)
    return None


def join_on(
    kind: JoinKind,
    left: Plan,
    right: Plan,
    terms: Sequence[Term],
    left_names: AbstractSet[str],
    mark: Column | None = None,
) -> Join:
    """A join with the equalities among the terms as its keys.

    A key is computed for every row of its input, so one that can fail is a last resort.
    """
    found = [key_of(term, left_names) for term in terms]
    keys = [key for term, key in zip(terms, found, strict=True) if key and not term.fallible]
    rest = [term for term, key in zip(terms, found, strict=True) if not key or term.fallible]
    if not keys:
        for position, key in enumerate(found):
            if key:
                guards = terms[:position]
                on_left = [term for term in guards if term.columns <= left_names]
                on_right = [term for term in guards if term.columns.isdisjoint(left_names)]
                sides = _guarded(key.left, on_left), _guarded(key.right, on_right)
                keys.append(JoinKey(*sides, key.nulls_equal))
                del rest[position]
                break
    return Join(kind, left, right, predicate_of(rest), tuple(dict.fromkeys(keys)), mark)


def _guarded(expr: Expr, guards: Sequence[Term]) -> Expr:
    if not guards or not can_fail(expr):
        return expr
    return Call("CASE", (predicate_of(guards), expr, Literal(None, expr.type)), expr.type)


def matches_at_most_once(join: Join, left_names: AbstractSet[str]) -> bool:
    keys = (key_of(term, left_names) for term in terms_of_join(join))
    columns = {key.right.name for key in keys if key and isinstance(key.right, Column)}
    return is_unique(join.right, columns)


def narrowest_kind(
    join: Join, above: Sequence[Term], left: AbstractSet[str], right: AbstractSet[str]
) -> Join:
    """The join without the checks that cannot fail and the rows that the filter above drops."""
    kind = join.kind
    if kind is JoinKind.SINGLE and matches_at_most_once(join, left):
        kind = JoinKind.LEFT
    if kind not in (JoinKind.LEFT, JoinKind.RIGHT, JoinKind.FULL):
        return join
    always_matches = not terms_of_join(join) and has_one_row(join.right)
    keeps_left = kind in KEEPS_LEFT and not always_matches and not rejects_nulls(above, right)
    keeps_right = kind in KEEPS_RIGHT and not rejects_nulls(above, left)
    if keeps_left:
        return replace(join, kind=JoinKind.FULL if keeps_right else JoinKind.LEFT)
    return replace(join, kind=JoinKind.RIGHT if keeps_right else JoinKind.INNER)


def with_few_right_rows(join: Join) -> Join:
    """Where any right row matches if one does, a row or two tell all there is to know."""
    enough = _ENOUGH_ROWS.get(join.kind)
    if enough is None or join.keys or has_one_row(join.right):
        return join
    if not columns_in(join.condition).isdisjoint(names_of(join.right)):
        return join
    return replace(join, right=Limit(join.right, enough))


def mark_verdict(mark: Column, above: Sequence[Term]) -> bool | None:
    """The value that the filter above demands of the mark, if it demands one."""
    for term in above:
        if term.expr == mark:
            return True
        if term.expr == Call("NOT", (mark,), BOOLEAN):
            return False
    return None


def carried(
    known: Sequence[Term], on: Sequence[Term], source: AbstractSet[str], target: AbstractSet[str]
) -> Iterator[Term]:
    """What terms about one side's keys say about the keys of the rows that match them."""
    candidates = [
        term for term in known if term.columns and term.columns <= source and not term.fallible
    ]
    if not candidates:
        return
    twins: dict[str, Expr] = {}
    for term in on:
        key = None if term.fallible else key_of(term, source)
        if key and isinstance(key.left, Column) and columns_in(key.right) <= target:
            twins.setdefault(key.left.name, key.right)
    for term in candidates:
        if term.columns <= twins.keys() and treats_equals_alike(term.expr):
            yield Term.of(substitute(term.expr, twins))
