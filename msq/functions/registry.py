"""One entry for each scalar function, and one for each cast.

The binder, the evaluator, the rules and the reference pages all read these entries. Any module of
this package may add some: all are imported when a name is first missed.
"""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar, Unpack

from msq.functions.parameters import Parameter, Takes, parameter
from msq.plan.expr import Call, Expr
from segments.errors import Error, suggestion
from segments.types import SqlType

if TYPE_CHECKING:
    from msq.session import Session

_F = TypeVar("_F", bound=Callable[..., Any])
Returns: TypeAlias = SqlType | Callable[[Sequence[SqlType]], SqlType]
Rewrite: TypeAlias = Callable[[Sequence[Expr], "Session"], Expr | Sequence[Expr]]
_Property: TypeAlias = bool | Callable[[Call], bool]
_Style: TypeAlias = Literal["kernel", "macro", "form"]


class Properties(TypedDict, total=False):
    """The optional fields of `Function`."""

    aliases: tuple[str, ...]
    strict: bool
    monotonic: _Property
    fails: _Property
    dictionaries: bool
    typed: bool
    internal: bool
    rewrite: Rewrite | None
    simplify: Callable[[Call], Expr] | None
    syntax: str
    topic: str


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    parameters: tuple[Parameter, ...]
    returns: Returns
    body: Callable[..., Any]
    style: _Style
    aliases: tuple[str, ...] = ()
    strict: bool = True  # NULL in any argument gives NULL. A skipped argument does not count.
    monotonic: _Property = False  # Never decreases as its first argument grows.
    fails: _Property = False  # Some rows can make it raise.
    dictionaries: bool = False  # The kernel takes dictionary columns as they are.
    typed: bool = False  # The kernel also gets `call=`, whose SQL types say more than Arrow's.
    internal: bool = False  # Only other entries call it.
    # Sees the arguments before they are cast, and gives other arguments or a whole expression.
    rewrite: Rewrite | None = None
    simplify: Callable[[Call], Expr] | None = None  # Uses what literal arguments decide.
    syntax: str = ""  # How it is written, if not as NAME(arguments).
    topic: str = ""  # Its reference page, if not that of its module's TOPIC.

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.body) or ""

    @property
    def page(self) -> str:
        return self.topic or str(getattr(inspect.getmodule(self.body), "TOPIC", "other"))

    @property
    def signature(self) -> str:
        """Such as `LEFT(text VARCHAR, length BIGINT)`, with the names that the kernel uses."""
        if self.syntax:
            return self.syntax
        names = list(inspect.signature(self.body).parameters)[self.style == "macro" :]
        text, brackets = "", 0
        for position, taken in enumerate(self.parameters):
            if not taken.hidden:
                name = names[min(position, len(names) - 1)].strip("_")
                part = f"{', ' if text else ''}{name} {taken.accepts}{', ...' * taken.repeats}"
                text += part if taken.required else f"{' ' if text else ''}[{part}"
                brackets += not taken.required
        return f"{self.name}({text}{']' * brackets})"

    def parameters_for(self, count: int) -> tuple[Parameter, ...]:
        """The parameter of each of `count` arguments."""
        extra = count - len(self.parameters)
        for at, taken in enumerate(self.parameters):
            if taken.repeats:
                return (*self.parameters[:at], *[taken] * (extra + 1), *self.parameters[at + 1 :])
        return self.parameters[:count]


@dataclass(frozen=True, slots=True)
class Conversion:
    kernel: Callable[..., Any]
    zoned: bool
    fails: bool


_FUNCTIONS: dict[str, Function] = {}
_CONVERSIONS: dict[tuple[SqlType, SqlType], Conversion] = {}
_REFUSED: dict[str, str] = {}


def _entry(
    style: _Style, name: str, takes: Takes | Sequence[Takes], returns: Returns, rest: Properties
) -> Callable[[_F], _F]:
    parameters = tuple(map(parameter, takes if isinstance(takes, Sequence) else [takes]))

    def register(body: _F) -> _F:
        entry = Function(name, parameters, returns, body, style, **rest)
        for spelling in (name, *entry.aliases):
            if _FUNCTIONS.setdefault(spelling, entry) is not entry:
                raise ValueError(f"{spelling} is registered twice")
        return body

    return register


def scalar(
    name: str, takes: Takes | Sequence[Takes], returns: Returns, **rest: Unpack[Properties]
) -> Callable[[_F], _F]:
    """Register a kernel from columns to a column. Its docstring is its reference entry.

    Columns have at least one row and no dictionary. What a NULL row holds must never raise.
    """
    return _entry("kernel", name, takes, returns, rest)


def macro(
    name: str, takes: Takes | Sequence[Takes], returns: Returns, **rest: Unpack[Properties]
) -> Callable[[_F], _F]:
    """Register `(session, *cast arguments) -> Expr`, a function that is written with others."""
    return _entry("macro", name, takes, returns, rest)


def form(
    name: str, takes: Takes | Sequence[Takes], returns: Returns, **rest: Unpack[Properties]
) -> Callable[[_F], _F]:
    """Register `(call, *steps) -> (frame -> column)`, which evaluates its own arguments."""
    return _entry("form", name, takes, returns, rest)


def conversion(
    source: SqlType, target: SqlType, zoned: bool = False, fails: bool = False
) -> Callable[[_F], _F]:
    """Register a cast's kernel: `(column)`, or `(column, zone)` if zoned."""

    def register(kernel: _F) -> _F:
        _CONVERSIONS[source, target] = Conversion(kernel, zoned, fails)
        return kernel

    return register


def refuse(reason: str, *names: str) -> None:
    """Name functions that Druid has and msq does not."""
    _REFUSED.update(dict.fromkeys(names, reason))


@cache
def _import_all() -> None:
    package = importlib.import_module(__package__)
    for module in pkgutil.walk_packages(package.__path__, f"{__package__}."):
        importlib.import_module(module.name)


def functions() -> Mapping[str, Function]:
    """Every entry, under its name and under each alias."""
    _import_all()
    return _FUNCTIONS


def refusals() -> Mapping[str, str]:
    """Why each function that is left out is."""
    _import_all()
    return _REFUSED


def is_scalar(name: str) -> bool:
    return name in _FUNCTIONS or name in functions()


def function(name: str) -> Function:
    if is_scalar(name):
        return _FUNCTIONS[name]
    if name in _REFUSED:
        raise Error("QueryNotSupported", f"{name} is not supported: {_REFUSED[name]}")
    known = (spelling for spelling, entry in _FUNCTIONS.items() if not entry.internal)
    raise Error("InvalidInput", f"There is no function {name}.{suggestion(name, known)}")


def conversion_for(source: SqlType, target: SqlType) -> Conversion | None:
    if (source, target) not in _CONVERSIONS:
        _import_all()
    return _CONVERSIONS.get((source, target))
