"""Typed, immutable expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal as OneOf
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from segments.types import BOOLEAN, SqlType, Value


class Column(Struct, frozen=True):
    """A column of a plan node's input. Names are unique in a statement: `label#number`."""

    name: str
    type: SqlType

    @property
    def label(self) -> str:
        return self.name.rpartition("#")[0] or self.name


class Literal(Struct, frozen=True, eq=False):
    value: Value
    type: SqlType

    # By spelling, because NaN differs from itself and -0.0 equals 0.0.
    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is Literal and self._spelling() == other._spelling())

    def __ne__(self, other: object) -> bool:  # Struct's own would not ask `__eq__`.
        return not self == other

    def __hash__(self) -> int:
        return hash(self._spelling())

    def _spelling(self) -> tuple[str, SqlType]:
        return repr(self.value), self.type


class Call(Struct, frozen=True):
    """A function of the registry, on arguments of exactly the types that it takes.

    Whatever it needs from the settings, such as the time zone, is among its arguments. Operators
    are functions too. Rules rely on these shapes:

    - `AND`, `OR`: any number of BOOLEANs. `NOT`, `IS NULL`: one argument.
    - `=`, `<>`, `<`, `<=`, `>`, `>=`, `IS NOT DISTINCT FROM`: two arguments of one type.
    - `IN`: a value, then the candidates. `LIKE`: text, a pattern, and perhaps an escape.
    - `CASE`: condition, result, ..., and the result otherwise.
    - `CAST`: a value, and perhaps a zone; the target is the call's type.
    """

    function: str
    args: tuple[Expr, ...]
    type: SqlType

    def __hash__(self) -> int:
        # Of a few arguments only, because an IN list may have many thousands.
        return hash((self.function, len(self.args), self.args[:4], self.args[-1:]))


Expr: TypeAlias = Column | Literal | Call
TRUE = Literal(True, BOOLEAN)
FALSE = Literal(False, BOOLEAN)


class Named(Struct, frozen=True):
    """An expression whose value becomes a column."""

    name: str
    expr: Expr

    @property
    def column(self) -> Column:
        return Column(self.name, self.expr.type)


class SortKey(Struct, frozen=True):
    expr: Expr
    descending: bool = False
    nulls_first: bool = True


class AggregateCall(Struct, frozen=True):
    """An aggregate of the registry. `type` is that of its result."""

    name: str
    function: str
    args: tuple[Expr, ...]
    type: SqlType
    distinct: bool = False
    filter: Expr = TRUE

    @property
    def column(self) -> Column:
        return Column(self.name, self.type)


class Frame(Struct, frozen=True):
    """Ends as offsets from the current row: negative precedes, 0 is current, None is unbounded.

    A RANGE offset is in the unit of the one ORDER BY key: microseconds for TIMESTAMP.
    """

    unit: OneOf["ROWS", "RANGE"]
    start: int | float | None
    end: int | float | None


class WindowCall(Struct, frozen=True):
    """A window function, or an aggregate, over a frame."""

    call: AggregateCall
    frame: Frame
    ignore_nulls: bool = False


def walk(expr: Expr) -> Iterator[Expr]:
    pending = [expr]
    while pending:
        part = pending.pop()
        yield part
        if type(part) is Call:
            pending += reversed(part.args)


def columns_in(*exprs: Expr) -> set[str]:
    names = set()
    parts = list(exprs)
    for part in parts:
        if type(part) is Column:
            names.add(part.name)
        elif type(part) is Call:
            parts += part.args
    return names


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Apply a rule to every part, from the leaves up."""
    if isinstance(expr, Call):
        expr = replace(expr, args=tuple(rewrite(arg, rule) for arg in expr.args))
    return rule(expr)


def substitute(expr: Expr, by_name: Mapping[str, Expr]) -> Expr:
    if isinstance(expr, Call):
        args = [arg if type(arg) is Literal else substitute(arg, by_name) for arg in expr.args]
        return Call(expr.function, tuple(args), expr.type)
    return by_name.get(expr.name, expr) if isinstance(expr, Column) else expr


def conjuncts(predicate: Expr) -> list[Expr]:
    if isinstance(predicate, Call) and predicate.function == "AND":
        return [part for arg in predicate.args for part in conjuncts(arg)]
    return [] if isinstance(predicate, Literal) and predicate.value is True else [predicate]


def conjunction(predicates: Iterable[Expr]) -> Expr:
    parts = [part for whole in predicates for part in conjuncts(whole)]
    if len(parts) > 1 and len(distinct := dict.fromkeys(parts)) > 1:
        return Call("AND", tuple(distinct), BOOLEAN)
    return parts[0] if parts else TRUE


def inputs_of(calls: Iterable[AggregateCall]) -> Iterator[Expr]:
    return (expr for call in calls for expr in (*call.args, call.filter))
