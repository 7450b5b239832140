"""Errors that know where in a statement they lie."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import TypeAlias

from sqlglot import Token, exp

from msq.sql.script import StatementText
from segments.errors import Error

Place: TypeAlias = exp.Expr | Token | int


class Mistake(Error):
    def __init__(self, place: Place, message: str, code: str = "InvalidInput") -> None:
        super().__init__(code, message)
        self.offset = offset_of(place)


def unsupported(place: Place, what: str, advice: str = "") -> Mistake:
    return Mistake(place, f"{what} is not supported. {advice}".rstrip(), "QueryNotSupported")


def offset_of(place: Place) -> int:
    """Only names and literals know their place, so a node lies where the first of them does."""
    if isinstance(place, int):
        return place
    if isinstance(place, Token):
        return place.start
    node: exp.Expr | None = place
    while node is not None:
        starts: list[int] = [part.meta["start"] for part in node.walk() if "start" in part.meta]
        if starts:
            return min(starts)
        node = node.parent
    return 0


class Blame:
    """Gives a place to the errors of code that knows nothing of SQL text."""

    def __init__(self, place: Place) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if type(error) is Error:
            raise Mistake(self._place, error.message, error.code) from None


@contextmanager
def located(text: StatementText) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise text.error_at(mistake.offset, mistake) from None
    except RecursionError:
        error = Error("InvalidInput", "This statement is nested too deeply. Split it up.")
        raise text.error_at(0, error) from None
