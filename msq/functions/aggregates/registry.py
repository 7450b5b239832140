"""One entry for each aggregate. Its body turns arguments into a recipe for the operators."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, Unpack

import pyarrow as pa

from msq.functions.aggregates.reduction import Reduction
from msq.functions.parameters import Takes, parameter
from msq.functions.registry import Function, Returns, refuse
from msq.plan.expr import Expr

_F = TypeVar("_F", bound=Callable[..., Any])
# What DISTINCT does: it is refused, changes nothing, removes repeats first, or reaches the body.
Distinct: TypeAlias = Literal["refused", "ignored", "values", "own"]


@dataclass(frozen=True, slots=True)
class Part:
    """A reduction of some expressions."""

    reduction: Reduction
    inputs: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Recipe:
    """`finish` takes the state columns of all the parts, in order, and gives the result."""

    parts: tuple[Part, ...]
    finish: Callable[..., pa.Array]


def reduced(
    reduction: Reduction, *inputs: Expr, finish: Callable[..., pa.Array] = lambda state: state
) -> Recipe:
    return Recipe((Part(reduction, inputs),), finish)


class Properties(TypedDict, total=False):
    """The optional fields of `AggregateFunction`."""

    aliases: tuple[str, ...]
    internal: bool
    syntax: str
    distinct: Distinct
    unfinalized: str | None
    merged_by: str | None


@dataclass(frozen=True, slots=True)
class AggregateFunction(Function):
    distinct: Distinct = "refused"
    unfinalized: str | None = None  # The aggregate that gives this one's state as a column.
    merged_by: str | None = None  # The aggregate that merges this one's stored results.


_AGGREGATES: dict[str, AggregateFunction] = {}
REFUSED: set[str] = set()


def aggregate(
    name: str, takes: Takes | Sequence[Takes], returns: Returns, **rest: Unpack[Properties]
) -> Callable[[_F], _F]:
    """Register `(*arguments) -> Recipe`. Constants arrive as values, the rest as expressions."""
    parameters = tuple(map(parameter, takes if isinstance(takes, Sequence) else [takes]))

    def register(body: _F) -> _F:
        entry = AggregateFunction(name, parameters, returns, body, "kernel", **rest)
        _AGGREGATES.update(dict.fromkeys((name, *entry.aliases), entry))
        return body

    return register


def refuse_aggregates(reason: str, *names: str) -> None:
    """Name aggregates that Druid has and msq does not."""
    refuse(reason, *names)
    REFUSED.update(names)


@cache
def aggregates() -> Mapping[str, AggregateFunction]:
    """Every entry, under its name and under each alias."""
    for module in ("aggregates.numeric", "aggregates.values", "sketches.aggregates"):
        importlib.import_module(f"msq.functions.{module}")
    return _AGGREGATES
