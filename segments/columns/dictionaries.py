"""What is known, and remembered, of the dictionaries that many batches share."""

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakValueDictionary, finalize

import numpy as np
import pyarrow as pa

from segments.columns.parts import numbers
from segments.kernel import Vector, leaf_kernel, read_only

_T = TypeVar("_T")

_LARGE = 512
_HASHES: dict[tuple[int, ...], dict[object, Vector]] = {}  # By dictionary, then by function.
_SORTED: WeakValueDictionary[tuple[int, ...], pa.Array] = WeakValueDictionary()
_DISTINCT: WeakValueDictionary[tuple[int, ...], pa.Array] = WeakValueDictionary()


def identity(dictionary: pa.Array) -> tuple[int, ...]:
    """Equal for the dictionaries of one segment's batches, for as long as one is kept alive."""
    addresses = [buffer.address if buffer else 0 for buffer in dictionary.buffers()]
    return (len(dictionary), dictionary.offset, *addresses)


def mark_distinct(dictionary: pa.Array, *, ascending: bool) -> None:
    """Note that its values do not repeat, for as long as this object lives."""
    name = identity(dictionary)
    (_SORTED if ascending else _DISTINCT)[name] = dictionary
    if ascending and len(dictionary) >= _LARGE and name not in _HASHES:
        _HASHES[name] = {}
        finalize(dictionary, _HASHES.pop, name, None)


def is_sorted(dictionary: pa.Array) -> bool:
    """Whether it is known that codes compare as their values do."""
    return identity(dictionary) in _SORTED


def is_distinct(dictionary: pa.Array) -> bool:
    return (name := identity(dictionary)) in _SORTED or name in _DISTINCT


def per_dictionary(compute: Callable[[pa.Array], _T]) -> Callable[[pa.Array], _T]:
    """Remember results for the last few large dictionaries, which many batches share."""
    remembered: dict[tuple[int, ...], tuple[pa.Array, _T]] = {}

    def lookup(dictionary: pa.Array) -> _T:
        if len(dictionary) < _LARGE:
            return compute(dictionary)
        key = identity(dictionary)
        entry = remembered.pop(key, None) or (dictionary, compute(dictionary))
        remembered[key] = entry
        for oldest in list(remembered)[:-8]:
            remembered.pop(oldest, None)
        return entry[1]

    return lookup


def dictionary_hashes(compute: Callable[[pa.Array], Vector]) -> Callable[[pa.Array], Vector]:
    """As `per_dictionary`, but those of a segment's dictionary last as long as it is kept."""
    recent = per_dictionary(compute)

    def lookup(dictionary: pa.Array) -> Vector:
        known = _HASHES.get(identity(dictionary))
        if known is None:
            return recent(dictionary)
        if compute not in known:
            known[compute] = compute(dictionary)
        return known[compute]

    return lookup


def by_code(per_value: Vector, column: pa.Array) -> Vector:
    """Spread one number for each value of a dictionary over the rows. NULL rows get any."""
    bits = read_only(per_value.view(f"u{per_value.itemsize}"))
    spread = np.empty(len(column), bits.dtype)
    if len(bits):
        _spread(bits, numbers(column), spread)
    return spread.view(per_value.dtype)


@leaf_kernel
def _spread(per_value: Vector, codes: Vector, spread: Vector) -> None:
    last = np.uint32(len(per_value) - 1)
    for row in range(len(codes)):
        spread[row] = per_value[min(np.uint32(codes[row]), last)]
