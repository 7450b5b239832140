"""What can be read off a predicate."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet

from msgspec import Struct

from msq.functions import can_fail, fold, propagates_nulls
from msq.functions.per_value import is_multi
from msq.plan.expr import (
    FALSE,
    TRUE,
    Call,
    Column,
    Expr,
    Literal,
    columns_in,
    conjunction,
    conjuncts,
    substitute,
    walk,
)
from msq.plan.physical import KEY_FILTER
from segments.types import BOOLEAN, DOUBLE, FLOAT, MULTI_VALUE, SqlType

_COMPARISONS = frozenset(
    ["=", "<>", "<", "<=", ">", ">=", "IS NOT DISTINCT FROM", "IS NULL", "IN", KEY_FILTER]
)
# How many nodes a predicate may gain in passing one projection. Without a limit, a few nested
# subqueries that each use a column twice would make it huge.
_MOST_GROWTH = 64


class Term(Struct, frozen=True):
    """One of the ANDed parts of a filter."""

    expr: Expr
    columns: AbstractSet[str]
    fallible: bool
    # A test of a join's keys only saves work, and runs only as one of a filter's own terms.
    optional: bool = False

    @staticmethod
    def of(expr: Expr) -> Term:
        if isinstance(expr, Call) and expr.function == KEY_FILTER:
            return Term(expr, columns_in(expr), any(map(can_fail, expr.args)), optional=True)
        return Term(expr, columns_in(expr), can_fail(expr))


def terms_of(predicate: Expr) -> list[Term]:
    """Parts, as small as they can be made, that are all true where the predicate is."""
    return [Term.of(part) for part in _parts(predicate)]


def predicate_of(terms: Iterable[Term]) -> Expr:
    return conjunction(term.expr for term in terms)


def _parts(predicate: Expr) -> Iterator[Expr]:
    match predicate:
        case Literal(value):
            yield from () if value else (FALSE,)
        case Call("AND", args):
            for arg in args:
                yield from _parts(arg)
        case Call("IS TRUE", (inner,)) | Call("NOT", (Call("NOT", (inner,)),)):
            yield from _parts(inner)
        case Call("NOT", (Call("OR", args),)):
            for arg in args:
                yield from _parts(Call("NOT", (arg,), BOOLEAN))
        case Call("OR") if not can_fail(predicate):
            yield from _null_safe_equalities(predicate)
            yield from _factored(predicate)
        case Call("OR"):
            # The whole keeps its order of evaluation; what all branches need may go ahead of it.
            yield from (part for part in _factored(predicate) if not can_fail(part))
            yield predicate
        case _:
            yield predicate


def _null_safe_equalities(predicate: Expr) -> Iterator[Expr]:
    """The join keys hidden in `a = b OR (a IS NULL AND b IS NULL)`."""
    branches = disjuncts(predicate)
    for equal, missing in (branches, branches[::-1]) if len(branches) == 2 else ():
        tests = (part for part in conjuncts(missing) if isinstance(part, Call))
        nulls = {arg for test in tests if test.function == "IS NULL" for arg in test.args}
        names = {arg.name for arg in nulls if isinstance(arg, Column)}
        for part in _parts(equal) if len(nulls) > 1 else ():
            match part:
                case Call("=", sides) if not any(is_multi(side.type) for side in sides):
                    if all(side in nulls or is_null_without(side, names) for side in sides):
                        yield Call("IS NOT DISTINCT FROM", sides, BOOLEAN)


def disjuncts(predicate: Expr) -> list[Expr]:
    if isinstance(predicate, Call) and predicate.function == "OR":
        return [part for arg in predicate.args for part in disjuncts(arg)]
    return [predicate]


def disjunction(predicates: Iterable[Expr]) -> Expr:
    parts = tuple(dict.fromkeys(predicates))
    if TRUE in parts:
        return TRUE
    return parts[0] if len(parts) == 1 else Call("OR", parts, BOOLEAN)


def _factored(predicate: Expr) -> list[Expr]:
    """`(a AND b) OR (a AND c)` as `a` and `b OR c`."""
    branches = [conjuncts(branch) for branch in disjuncts(predicate)]
    common = set(branches[0])
    for branch in branches[1:]:
        common.intersection_update(branch)
        if not common:
            return [predicate]
    rest = disjunction(conjunction(p for p in branch if p not in common) for branch in branches)
    return [*(part for part in branches[0] if part in common), *conjuncts(rest)]


def implied(term: Term, columns: AbstractSet[str]) -> list[Term]:
    """What a term that cannot move, such as an OR over two tables, says of some columns alone."""
    if not isinstance(term.expr, Call) or term.expr.function != "OR":
        return []
    return [] if term.columns.isdisjoint(columns) else terms_of(_weakened(term.expr, columns))


def _weakened(predicate: Expr, columns: AbstractSet[str]) -> Expr:
    match predicate:
        case Call("AND", args):
            return conjunction(_weakened(arg, columns) for arg in args)
        case Call("OR", args):
            return disjunction(_weakened(arg, columns) for arg in args)
    return predicate if columns_in(predicate) <= columns and not can_fail(predicate) else TRUE


def inlined(term: Term, definitions: Mapping[str, Expr]) -> list[Term] | None:
    """The term over the columns that the definitions use, unless that makes it too large."""
    used = {name: definitions[name] for name in term.columns}
    if all(isinstance(expr, Column) and expr.name == name for name, expr in used.items()):
        return [term]
    if changes_pairings(term.expr, used):
        return None
    sizes = {name: _size(expr) for name, expr in used.items() if isinstance(expr, Call)}
    if sizes:
        uses = (part.name for part in walk(term.expr) if isinstance(part, Column))
        if sum(sizes.get(name, 0) for name in uses) > _MOST_GROWTH:
            return None
    expr = substitute(term.expr, used)
    if term.optional:
        moved = Term.of(expr)
        return None if moved.fallible else [moved]
    if any(isinstance(value, Literal) for value in used.values()):
        expr = fold(expr)
    return terms_of(expr)


def changes_pairings(expr: Expr, definitions: Mapping[str, Expr]) -> bool:
    """Two multi-value strings give every pairing of values, but go in step if they become one."""
    lists = [definitions[name] for name in columns_in(expr) if is_multi(definitions[name].type)]
    return len(lists) > 1 and len({each for each in lists if isinstance(each, Column)}) < len(lists)


def _size(expr: Expr) -> int:
    return sum(isinstance(part, Call) for part in walk(expr))


def rejects_nulls(terms: Sequence[Term], columns: AbstractSet[str]) -> bool:
    """Whether no row in which all these columns are NULL can pass."""
    return any(
        not term.columns.isdisjoint(columns) and _never(True, term.expr, columns) for term in terms
    )


def _never(result: bool, predicate: Expr, nulls: AbstractSet[str]) -> bool:
    match predicate:
        case Call("NOT", (inner,)):
            return _never(not result, inner, nulls)
        case Call("AND" | "OR" as function, args):
            enough = any if result == (function == "AND") else all
            return enough(_never(result, arg, nulls) for arg in args)
        case Call("IS NULL", (inner,)):
            return not result and is_null_without(inner, nulls)
        case Call("IS TRUE" | "IS FALSE" as function, (inner,)):
            return result and _never(function == "IS TRUE", inner, nulls)
    return is_null_without(predicate, nulls)


def is_null_without(expr: Expr, nulls: AbstractSet[str]) -> bool:
    """Whether the expression is NULL wherever all these columns are."""
    match expr:
        case Column(name):
            return name in nulls
        case Call("IN", args):
            return is_null_without(args[0], nulls)
        case Call(function, args) if function != KEY_FILTER and propagates_nulls(expr):
            return any(is_null_without(arg, nulls) for arg in args)
    return False


def treats_equals_alike(predicate: Expr) -> bool:
    """Whether values that join or group as equal get one answer, as 0.0 and -0.0 may not."""
    match predicate:
        case Column():
            return not has_equal_twins(predicate.type)
        case Call(function, args) if function in _COMPARISONS:
            return all(
                not is_multi(arg.type) and (not isinstance(arg, Call) or treats_equals_alike(arg))
                for arg in args
            )
        case Call(_, args):
            return all(map(treats_equals_alike, args))
    return True


def has_equal_twins(kind: SqlType) -> bool:
    if kind.is_array and kind.element:
        return has_equal_twins(kind.element)
    return kind in (FLOAT, DOUBLE, MULTI_VALUE)
