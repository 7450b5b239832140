"""Functions of time that change only at known instants: a zone's offset, or a bucket's start."""

import numpy as np

from segments.kernel import Vector, kernel

_FEW_ROWS = 1024  # Too few to be worth loading the kernel for.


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
    frozen = np.ascontiguousarray(times).view()
    frozen.flags.writeable = False  # One variant of the kernel serves every caller.
    found = np.empty(len(times), np.int64)
    _look_up(frozen, low, shift, np.append(cuts, high + 1)[before], values[before], found)
    return found


@kernel
def _look_up(
    times: Vector, low: int, shift: int, next_cuts: Vector, values: Vector, found: Vector
) -> None:
    for row in range(len(times)):
        cell = np.uint64((times[row] - low) >> shift)
        found[row] = values[cell + np.uint64(times[row] >= next_cuts[cell])]
