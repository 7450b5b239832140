"""Attributes that are worked out when they are first read."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

_T = TypeVar("_T")


class lazy(Generic[_T]):
    """As `functools.cached_property`, whose one lock in Python 3.11 would let only one thread at a
    time work on any instance. Two threads may both make the value of the same instance."""

    def __init__(self, make: Callable[[Any], _T]) -> None:
        self._make = make

    def __get__(self, instance: object, owner: type | None = None) -> _T:
        value = vars(instance)[self._make.__name__] = self._make(instance)
        return value

    if TYPE_CHECKING:  # It may be set, as the instance's own value is found first.

        def __set__(self, instance: object, value: _T) -> None: ...
