"""Which arguments of an order-preserving function give results in some ranges.

The function is searched, not inverted, so the answer cannot disagree with what it computes.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from msq.functions import Evaluator
from msq.plan.expr import Call, Column
from msq.plan.ranges import Ranges, union
from segments import columns
from segments.batch import Batch
from segments.conditions import Range
from segments.errors import Error
from segments.kernel import Vector
from segments.types import BIGINT, DATE, DOUBLE, FLOAT, TIMESTAMP, SqlType, Value

_PROBES = 2048  # In each round of a search, shared among all the ends sought.
_DAYS = range(-719_000, 2_932_000)  # From the year 1 to the year 9997.
_DAY_MILLIS = 86_400_000

# The arguments to search among, in order. A function may fail at the ends of a type, so the
# next, narrower domain is tried then. Floating-point numbers are numbered by their bits.
_DOMAINS = {
    BIGINT: (
        range(1 - 2**63, 2**63),
        range(_DAYS.start * _DAY_MILLIS, _DAYS.stop * _DAY_MILLIS),
    ),
    TIMESTAMP: (range(_DAYS.start * _DAY_MILLIS * 1000, _DAYS.stop * _DAY_MILLIS * 1000),),
    DATE: (_DAYS,),
    FLOAT: (range(-0x7F7FFFFF, 0x7F800000),),
    DOUBLE: (range(-0x7FEFFFFFFFFFFFFF, 0x7FF0000000000000),),
}


@lru_cache(maxsize=64)
def preimage(call: Call, results: Ranges) -> Ranges | None:
    """At least the values of the call's first argument that give these results."""
    variable, *constants = call.args
    if variable.type not in _DOMAINS or call.type not in _DOMAINS:
        return None
    argument = Column("argument", variable.type)
    args = (argument, *constants)
    for domain in _DOMAINS[variable.type]:
        try:
            return _search(Call(call.function, args, call.type), argument, domain, results)
        except Error:
            continue
    return None


def _search(call: Call, argument: Column, domain: range, results: Ranges) -> Ranges | None:
    ends = [(span.low, not span.low_included) for span in results if span.low is not None]
    ends += [(span.high, span.high_included) for span in results if span.high is not None]
    if not ends:
        return results
    values, beyond = zip(*ends, strict=True)
    targets = columns.numbers(columns.from_values(values, call.type))
    places = _first_reaching(call, argument, domain, targets, np.array(beyond))
    if places is None:
        return None
    size = domain.stop - domain.start
    found = _arguments(np.minimum(places, np.uint64(size - 1)), domain, argument.type).tolist()
    cuts = iter(zip(places.tolist(), found, strict=True))
    lows = [(0, None) if span.low is None else next(cuts) for span in results]
    highs = [(size, None) if span.high is None else next(cuts) for span in results]
    return union(_span(low, high, size) for low, high in zip(lows, highs, strict=True))


def _span(low: tuple[int, Value], high: tuple[int, Value], size: int) -> Range:
    """Nothing is known beyond the domain, so a range that reaches its edge is left open."""
    return Range(
        low[1] if low[0] > 0 else None,
        high[1] if high[0] < size else None,
        low_included=low[0] < size,
        high_included=high[0] == size,
    )


def _first_reaching(
    call: Call, argument: Column, domain: range, targets: Vector, beyond: Vector
) -> Vector | None:
    """The first place in the domain whose result reaches each target, or exceeds it if `beyond`."""
    low = np.zeros(len(targets), np.uint64)
    high = np.full(len(targets), domain.stop - domain.start, np.uint64)
    count = max(_PROBES // len(targets), 1)
    steps = np.arange(count, dtype=np.uint64)
    evaluator = Evaluator()
    while len(open_ := np.flatnonzero(low < high)):
        start, stop = low[open_, None], high[open_, None]
        width = stop - start
        probes = start + np.minimum(width // (count + 1) * (steps + 1) + steps, width - 1)
        given = _arguments(probes.ravel(), domain, argument.type)
        batch = Batch({argument.name: columns.from_numbers(given, argument.type.arrow)}, len(given))
        answers = evaluator.evaluate(call, batch)
        if answers.null_count:
            return None
        results, target = columns.numbers(answers).reshape(probes.shape), targets[open_, None]
        reached = np.where(beyond[open_, None], results > target, results >= target)
        low[open_] = np.where(reached, start, probes + 1).max(axis=1)
        high[open_] = np.where(reached, probes, stop).min(axis=1)
    return low


def _arguments(places: Vector, domain: range, kind: SqlType) -> Vector:
    numbers = places.view(np.int64) + domain.start
    if kind == DOUBLE:
        return np.copysign(np.abs(numbers).view(np.float64), numbers)
    if kind == FLOAT:
        return np.copysign(np.abs(numbers).astype(np.int32).view(np.float32), numbers)
    return numbers
