"""Which segments, blocks or row groups a condition lets a scan skip."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segments import columns
from segments.conditions import AnyOf, Condition, Range, Within, Zones
from segments.kernel import Vector
from segments.types import VARCHAR, Value

_Side: TypeAlias = Literal["left", "right"]


@dataclass(frozen=True, slots=True, eq=False)
class KeyPart:
    """One column's part in each segment's least and greatest key."""

    position: Vector  # In the key; negative where the column is not in it.
    first: pa.Array
    last: pa.Array


def might_match(
    condition: Condition, zones_of: Callable[[str], Zones | None], count: int
) -> Vector:
    """False for each of `count` zones that certainly holds no row that meets the condition."""
    return _evaluate(condition, lambda test: _by_bounds(test, zones_of(test.column)), (count,))


def might_match_keys(
    condition: Condition,
    zones_of: Callable[[str], Zones | None],
    parts: dict[str, KeyPart],
    shared: Vector,
) -> Vector:
    """`might_match`, given also that each row's key is between a first and a last one.

    Those two agree in their first `shared` columns. The keys between them fall into boxes: the next
    column is strictly between the two; or the key follows one of them for some columns more, and
    then turns inward. A segment might match if one of its boxes does.
    """
    longest = max(int(part.position.max(initial=0)) for part in parts.values()) + 1
    turns = np.maximum(np.arange(1, longest + 1)[:, None], shared + 1)

    def by_box(test: Within) -> Vector:
        bounded = _by_bounds(test, zones_of(test.column))
        part = parts.get(test.column)
        return bounded if part is None else bounded & _by_key(test, part, shared, turns)

    boxes = _evaluate(condition, by_box, (2 * longest + 1, len(shared)))
    return np.asarray(boxes.any(axis=0))


def columns_tested(condition: Condition) -> Iterator[str]:
    if isinstance(condition, Within):
        yield condition.column
    else:
        for part in condition.parts:
            yield from columns_tested(part)


def _evaluate(
    condition: Condition, test: Callable[[Within], Vector], shape: tuple[int, ...]
) -> Vector:
    needs_all = not isinstance(condition, AnyOf)
    combine = np.logical_and if needs_all else np.logical_or
    result = np.empty(shape, bool)
    result.fill(needs_all)
    for part in (condition,) if isinstance(condition, Within) else condition.parts:
        found = test(part) if isinstance(part, Within) else _evaluate(part, test, shape)
        combine(result, found, out=result)
    return result


def _by_bounds(test: Within, zones: Zones | None) -> Vector:
    if zones is None:
        return np.ones(1, bool)
    started = _Ends.lows(test.ranges).passed_at(zones.high, if_null=len(test.ranges))
    ended = _Ends.highs(test.ranges).passed_at(zones.low, if_null=0)
    # Ranges are in order, so one overlaps a zone if more start by its end than end before it.
    overlaps = (started > ended) & zones.may_hold_value
    return np.asarray(overlaps | zones.may_hold_null if test.null else overlaps)


def _by_key(test: Within, part: KeyPart, shared: Vector, turns: Vector) -> Vector:
    """Whether the test might hold in each box of each segment. NULL is the lowest key."""
    lows, highs = _Ends.lows(test.ranges), _Ends.highs(test.ranges)
    started_first, ended_first = lows.passed(part.first, 0), highs.passed(part.first, 0)
    started_last, ended_last = lows.passed(part.last, 0), highs.passed(part.last, 0)
    first_null, last_null = _is_null(part.first), _is_null(part.last)

    at_first = np.where(first_null, test.null, started_first.at > ended_first.at)
    at_last = np.where(last_null, test.null, started_last.at > ended_last.at)
    between = started_last.before > ended_first.after
    above_first = len(test.ranges) > ended_first.after
    below_last = ~last_null & (test.null | (started_last.before > 0))

    def box(turn: Vector, fixed: Vector, turning: Vector) -> Vector:
        free = (part.position < 0) | (part.position > turn)
        return np.asarray(free | np.where(part.position < turn, fixed, turning))

    return np.vstack(
        [
            box(shared, at_first, between),
            box(turns, at_first, above_first),
            box(turns, at_last, below_last),
        ]
    )


def _is_null(column: pa.Array) -> Vector:
    valid = columns.validity(column)
    return np.zeros(len(column), bool) if valid is None else ~valid


class _Passed(NamedTuple):
    """How many ends lie behind a point just before each value, at it, and just after it."""

    before: Vector
    at: Vector
    after: Vector


class _Ends(NamedTuple):
    """The low ends, or the high ends, of sorted and disjoint ranges."""

    values: Sequence[Value]
    passed_at_value: Sequence[bool]  # An included low end, or an excluded high one.
    always_passed: int = 0

    @staticmethod
    def lows(ranges: Sequence[Range]) -> _Ends:
        bounded = [each for each in ranges if each.low is not None]
        included = [each.low_included for each in bounded]
        return _Ends([each.low for each in bounded], included, len(ranges) - len(bounded))

    @staticmethod
    def highs(ranges: Sequence[Range]) -> _Ends:
        bounded = [each for each in ranges if each.high is not None]
        return _Ends([each.high for each in bounded], [not each.high_included for each in bounded])

    def passed(self, points: pa.Array, if_null: int) -> _Passed:
        before, after = self._count(points, "left"), self._count(points, "right")
        passed_on_arrival = columns.offsets_from(np.array(self.passed_at_value, bool))
        at = before + passed_on_arrival[after] - passed_on_arrival[before]
        return _Passed(*(self._total(count, points, if_null) for count in (before, at, after)))

    def passed_at(self, points: pa.Array, if_null: int) -> Vector:
        """One search is enough where the ends are all included, or all excluded."""
        kinds = set(self.passed_at_value)
        if len(kinds) > 1:
            return self.passed(points, if_null).at
        return self._total(self._count(points, "right" if any(kinds) else "left"), points, if_null)

    def _total(self, count: Vector, points: pa.Array, if_null: int) -> Vector:
        count = count + self.always_passed if self.always_passed else count
        valid = columns.validity(points)
        return count if valid is None else np.where(valid, count, if_null)

    def _count(self, points: pa.Array, side: _Side) -> Vector:
        """How many ends are below each point, or on the right side, not above it."""
        if not self.values or points.null_count == len(points):
            return np.zeros(len(points), np.int64)
        if columns.is_text(points):
            texts = columns.from_values(self.values, VARCHAR)
            filled = points.fill_null(texts[0]) if points.null_count else points
            found = pc.search_sorted(texts, filled, options=_side(side))
            return columns.numbers(found.view(pa.int64()))
        # NumPy's order is ours: -0.0 equals 0.0, and NaN is last and equals itself.
        values = columns.numbers(points)
        ends = np.array(self.values, np.float64 if values.dtype.kind == "f" else np.int64)
        return ends.searchsorted(values, side)


@cache
def _side(side: _Side) -> pc.SearchSortedOptions:
    return pc.SearchSortedOptions(side)
