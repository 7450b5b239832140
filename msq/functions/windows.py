"""Ranking and offset functions, and the binding of any call with OVER."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from msq.functions.aggregates import aggregate_call
from msq.functions.aggregates.calls import checked, result_type
from msq.functions.aggregates.sums import doubles, integers
from msq.functions.aggregates.values import first_type
from msq.functions.operands import invalid
from msq.functions.parameters import SAME, Constant, Optional, Takes, parameter
from msq.functions.registry import Function, Returns
from msq.plan.expr import TRUE, AggregateCall, Expr, Frame, WindowCall
from segments import columns as cols
from segments.kernel import Vector
from segments.types import BIGINT, DOUBLE

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "windows"

_F = TypeVar("_F", bound=Callable[..., Any])
_VALUE = replace(SAME, lists=True)
_FAR = 1 << 60  # Beyond any partition, yet safe to add to a position.


@dataclass(frozen=True, slots=True)
class Ranges:
    """A range of positions for each row. Neither starts nor stops decrease."""

    starts: Vector
    stops: Vector


class Rows(Protocol):
    """Some adjacent rows of the sorted input, for which one call is being computed."""

    @property
    def positions(self) -> Vector: ...

    @property
    def partition(self) -> Ranges: ...

    @property
    def peers(self) -> Ranges: ...

    @property
    def frame(self) -> Ranges: ...

    def earlier_peer_groups(self) -> Vector:
        """How many groups of peers come before each row's own in its partition."""

    def nth(self, within: Ranges, n: int) -> Vector:
        """The position of each range's nth row, from the end if n is negative; or -1.

        Under IGNORE NULLS only rows that have a value count.
        """

    def values_at(self, value: Expr, positions: Vector) -> pa.Array:
        """NULL where the position is -1."""


_FUNCTIONS: dict[str, Function] = {}


def _window(name: str, takes: Sequence[Takes], returns: Returns) -> Callable[[_F], _F]:
    def register(body: _F) -> _F:
        _FUNCTIONS[name] = Function(name, tuple(map(parameter, takes)), returns, body, "macro")
        return body

    return register


def window_functions() -> Mapping[str, Function]:
    return _FUNCTIONS


def is_window_function(name: str) -> bool:
    """Whether the function needs OVER. Aggregates may take it too."""
    return name in _FUNCTIONS


def window_call(
    output_name: str,
    function: str,
    args: Sequence[Expr],
    session: Session,
    frame: Frame,
    distinct: bool = False,
    filter: Expr = TRUE,
    ignore_nulls: bool = False,
) -> WindowCall:
    entry = _FUNCTIONS.get(function)
    if ignore_nulls and (entry is None or entry.returns is not first_type):
        raise invalid(f"{function} does not take IGNORE NULLS.")
    if entry is None:
        bound = aggregate_call(output_name, function, args, session, distinct, filter)
        return WindowCall(bound, frame)
    if distinct or filter != TRUE:
        raise invalid(f"{function} takes neither DISTINCT nor FILTER, as it is not an aggregate.")
    args = checked(entry, args, session)
    bound = AggregateCall(output_name, function, args, result_type(entry, args))
    return WindowCall(bound, frame, ignore_nulls)


def tells_peers_apart(window: WindowCall) -> bool:
    """Whether the order among rows with equal ORDER BY keys can change the result."""
    entry = _FUNCTIONS.get(window.call.function)
    if entry is None:
        return window.frame.unit == "ROWS"
    return entry.body not in (rank, dense_rank, percent_rank, cume_dist)


def bounded(offset: int) -> int:
    return max(-_FAR, min(offset, _FAR))


def _positive(n: int) -> int:
    if n < 1:
        raise invalid(f"NTILE and NTH_VALUE need a number of 1 or more, not {n}.")
    return bounded(n)


@_window("ROW_NUMBER", (), BIGINT)
def row_number(rows: Rows) -> pa.Array:
    """The row's place in its partition, from 1."""
    return integers(rows.positions - rows.partition.starts + 1)


@_window("RANK", (), BIGINT)
def rank(rows: Rows) -> pa.Array:
    """The place of the first of the row's peers, so that ties leave gaps."""
    return integers(rows.peers.starts - rows.partition.starts + 1)


@_window("DENSE_RANK", (), BIGINT)
def dense_rank(rows: Rows) -> pa.Array:
    """The rank without gaps."""
    return integers(rows.earlier_peer_groups() + 1)


@_window("PERCENT_RANK", (), DOUBLE)
def percent_rank(rows: Rows) -> pa.Array:
    """(rank - 1) / (rows - 1); 0 in a partition of one row."""
    first, end = rows.partition.starts, rows.partition.stops
    return doubles((rows.peers.starts - first) / np.maximum(end - first - 1, 1))


@_window("CUME_DIST", (), DOUBLE)
def cume_dist(rows: Rows) -> pa.Array:
    """The share of the partition up to and including the row's peers."""
    first, end = rows.partition.starts, rows.partition.stops
    return doubles((rows.peers.stops - first) / (end - first))


@_window("NTILE", [Constant(BIGINT, _positive)], BIGINT)
def ntile(rows: Rows, buckets: int) -> pa.Array:
    """The row's bucket, from 1, when the partition is cut evenly. Larger buckets come first."""
    place = rows.positions - rows.partition.starts
    size, larger = np.divmod(rows.partition.stops - rows.partition.starts, buckets)
    return integers(np.maximum(place // (size + 1), (place - larger) // np.maximum(size, 1)) + 1)


_SHIFTED = (_VALUE, Optional(Constant(BIGINT, bounded)), Optional(_VALUE))


@_window("LAG", _SHIFTED, first_type)
def lag(rows: Rows, x: Expr, n: int = 1, default: Expr | None = None) -> pa.Array:
    """`x` from `n` rows earlier (1 if not given), or `default` if the partition has no such row."""
    return lead(rows, x, -n, default)


@_window("LEAD", _SHIFTED, first_type)
def lead(rows: Rows, x: Expr, n: int = 1, default: Expr | None = None) -> pa.Array:
    """`x` from `n` rows later (1 if not given), or `default` if the partition has no such row."""
    found = rows.positions
    if n > 0:
        found = rows.nth(Ranges(found + 1, rows.partition.stops), n)
    elif n < 0:
        found = rows.nth(Ranges(rows.partition.starts, found), n)
    values = rows.values_at(x, found)
    if default is None:
        return values
    either = cols.concat([values, rows.values_at(default, rows.positions)])
    return cols.take(either, np.arange(len(found)) + len(found) * (found < 0))


@_window("FIRST_VALUE", [_VALUE], first_type)
def first_value(rows: Rows, x: Expr) -> pa.Array:
    """`x` from the first row of the frame."""
    return nth_value(rows, x, 1)


@_window("LAST_VALUE", [_VALUE], first_type)
def last_value(rows: Rows, x: Expr) -> pa.Array:
    """`x` from the last row of the frame."""
    return nth_value(rows, x, -1)


@_window("NTH_VALUE", (_VALUE, Constant(BIGINT, _positive)), first_type)
def nth_value(rows: Rows, x: Expr, n: int) -> pa.Array:
    """`x` from row `n` of the frame, counting from 1."""
    return rows.values_at(x, rows.nth(rows.frame, n))
