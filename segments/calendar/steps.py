"""Functions of time that change only at known instants: a zone's offset, or a bucket's start."""

from collections.abc import Callable

import numpy as np

from segments.calendar.civil import ends, remainder
from segments.kernel import Vector, inline_kernel, leaf_kernel, read_only

_FEW_ROWS = 1024  # Too few to be worth loading the kernel for.
_STRETCH = 512  # Rows that, in a table in order of time, often lie between the same two cuts.
_EXACT_SPAN = 1 << 50


def step_values(times: Vector, low: int, high: int, cuts: Vector, values: Vector) -> Vector:
    """`values[n]` for each time, n being how many of the sorted cuts are at or before it.

    The times lie from `low` to `high`. That range is laid out in cells so small that none holds two
    cuts, so a row costs one comparison whatever the order of the rows.
    """
    first, last = np.searchsorted(cuts, (low, high), "right")
    cuts, values = cuts[first:last], values[first : last + 1]
    if not len(cuts):
        return np.full(len(times), values[0])
    shift = max(int(np.diff(cuts).min(initial=high - low)).bit_length() - 1, 0)
    cells = ((high - low) >> shift) + 1
    if len(times) < max(cells, _FEW_ROWS):
        return values.take(np.searchsorted(cuts, times, "right"))
    before = np.bincount(((cuts - low) >> shift) + 1, minlength=cells + 1).cumsum()
    frozen = read_only(np.ascontiguousarray(times))
    found = np.empty(len(times), np.int64)
    _look_up(frozen, low, shift, np.append(cuts, high + 1)[before], values[before], found)
    return found


@leaf_kernel
def _look_up(
    times: Vector, low: int, shift: int, next_cuts: Vector, values: Vector, found: Vector
) -> None:
    for start in range(0, len(times), _STRETCH):
        part, results = times[start : start + _STRETCH], found[start : start + _STRETCH]
        least = greatest = part[0]
        for row in range(len(part)):
            least, greatest = min(least, part[row]), max(greatest, part[row])
        place = _place(least, low, shift, next_cuts)
        if place == _place(greatest, low, shift, next_cuts):
            value = values[place]
            for row in range(len(part)):
                results[row] = value
        else:
            for row in range(len(part)):
                results[row] = values[_place(part[row], low, shift, next_cuts)]


@inline_kernel
def _place(time: int, low: int, shift: int, next_cuts: Vector) -> np.uint64:
    cell = np.uint64((time - low) >> shift)
    place: np.uint64 = cell + np.uint64(time >= next_cuts[cell])
    return place


def by_day(function: Callable[[Vector], Vector], times: Vector, day_length: int = 1) -> Vector:
    """`function(times // day_length)`, worked out once for each day if those are few."""
    times = times.astype(np.int64, copy=False)
    low, high = ends(times)
    if 2 * (high // day_length - low // day_length) >= len(times):
        return function(times // day_length)
    days = np.arange(low // day_length, high // day_length + 1)
    parts = function(days)
    changes = np.flatnonzero(parts[1:] != parts[:-1]) + 1
    values = np.append(parts[0], parts[changes])
    return step_values(times, low, high, days[changes] * day_length, values)


def multiples_below(times: Vector, low: int, high: int, length: int, phase: int) -> Vector:
    """The last instant at or before each time that is `phase` past a multiple of `length`."""
    first = low - (low - phase) % length
    if len(times) < _FEW_ROWS or high - first >= _EXACT_SPAN:
        multiples: Vector = (times - first) // length * length + first
        return multiples
    found = np.empty(len(times), np.int64)
    _round_down(read_only(np.ascontiguousarray(times)), first, length, found)
    return found


@leaf_kernel
def _round_down(times: Vector, first: int, length: int, found: Vector) -> None:
    """In doubles, which vectorise. Half a unit keeps a rounding error from crossing a multiple."""
    inverse = 1 / length
    for row in range(len(times)):
        found[row] = first + np.int64((times[row] - first + 0.5) * inverse) * length


def counts_in_cycle(times: Vector, low: int, high: int, length: int, cycle: int) -> Vector:
    """`times // length % cycle`"""
    first = low - low % (length * cycle)
    if len(times) < _FEW_ROWS or high - first >= _EXACT_SPAN:
        return remainder(times // length, cycle)
    found = np.empty(len(times), np.int64)
    _count_in_cycle(read_only(np.ascontiguousarray(times)), first, length, cycle, found)
    return found


@leaf_kernel
def _count_in_cycle(times: Vector, first: int, length: int, cycle: int, found: Vector) -> None:
    inverse, inverse_of_cycle = 1 / length, 1 / (length * cycle)
    for row in range(len(times)):
        since = times[row] - first + 0.5
        found[row] = np.int64(since * inverse) - np.int64(since * inverse_of_cycle) * cycle
