"""What a function takes: the words that an entry's `takes` is written in.

A bare type or `Kind` reaches the kernel as a column. Wrappers nest: `Optional(Constant(BIGINT))`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOAT,
    NULL,
    TIMESTAMP,
    VARCHAR,
    SqlType,
    Value,
    array_of,
)

if TYPE_CHECKING:
    from msq.session import Session


@dataclass(frozen=True, slots=True)
class Kind:
    """A family of types. `choose` gives the type to cast an argument to, or None to refuse it."""

    name: str
    choose: Callable[[SqlType], SqlType | None]
    shared: bool = False  # All of a call's arguments of this kind get their common type.
    lists: bool = False  # A multi-value string is taken whole, not value by value.

    def __str__(self) -> str:
        return self.name


def _as_number(given: SqlType) -> SqlType | None:
    if given in (BIGINT, BOOLEAN, TIMESTAMP, DATE, NULL):
        return BIGINT
    return DOUBLE if given in (DOUBLE, FLOAT, VARCHAR) else None


def _as_array(given: SqlType) -> SqlType:
    return array_of(VARCHAR if given == NULL else given.element or given)


ANY = Kind("ANY", lambda given: given)
SAME = Kind("ANY", lambda given: given, shared=True)
NUMBER = Kind("NUMBER", _as_number, shared=True)  # BIGINT if all are integers, or else DOUBLE.
ANY_ARRAY = Kind("ARRAY", _as_array, lists=True)  # A lone value becomes an array of one.


@dataclass(frozen=True, slots=True)
class Parameter:
    accepts: SqlType | Kind
    passed_as: Literal["column", "operand", "value"] = "column"
    parse: Callable[[Any], Any] | None = None
    required: bool = True
    repeats: bool = False
    default: Callable[[Session], Value] | None = None
    hidden: bool = False

    @property
    def takes_lists(self) -> bool:
        return self.accepts.lists if isinstance(self.accepts, Kind) else bool(self.accepts.element)


Takes: TypeAlias = SqlType | Kind | Parameter


def parameter(takes: Takes) -> Parameter:
    return takes if isinstance(takes, Parameter) else Parameter(takes)


def Constant(takes: Takes, parse: Callable[[Any], Any] | None = None) -> Parameter:
    """Must be a constant. The kernel gets its Python value, or what `parse` makes of that.

    `parse` never sees NULL. It also runs when the call is bound, so its errors come early.
    """
    return replace(parameter(takes), passed_as="value", parse=parse)


def MaybeConstant(takes: Takes) -> Parameter:
    """The kernel gets a `pa.Scalar` for a constant. At least one argument is always a column."""
    return replace(parameter(takes), passed_as="operand")


def Optional(takes: Takes) -> Parameter:
    """May be left off the end, so that the kernel's own default applies."""
    return replace(parameter(takes), required=False)


def Skippable(takes: Takes, default: Value | Callable[[Session], Value] = None) -> Parameter:
    """May be left off or given as NULL. Either way the call holds `default` in its place."""
    choose = default if callable(default) else lambda _: default
    return replace(parameter(takes), required=False, default=choose)


def FromSession(takes: Takes, choose: Callable[[Session], Value]) -> Parameter:
    """A last, constant argument that users do not write."""
    return replace(Skippable(takes, choose), passed_as="value", hidden=True)


def OneOrMore(takes: Takes) -> Parameter:
    return replace(parameter(takes), repeats=True)


def ZeroOrMore(takes: Takes) -> Parameter:
    return replace(parameter(takes), repeats=True, required=False)
