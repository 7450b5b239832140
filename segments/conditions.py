"""Filters in the form that statistics and indexes can answer.

A condition holds for at least every row that the real filter keeps. It has no NOT: whoever builds
one pushes negation down into the ranges.
"""

from __future__ import annotations

from typing import TypeAlias

import pyarrow as pa
from msgspec import Struct

from segments.kernel import Vector
from segments.types import Value


class Range(Struct, frozen=True):
    """Values between two ends, in the order that `segments.types` states. None is no end."""

    low: Value = None
    high: Value = None
    low_included: bool = True
    high_included: bool = True


class Within(Struct, frozen=True):
    """The column is in one of the sorted, disjoint ranges, or is NULL if `null` is set.

    Ends are values of the column's type. A multi-value string is within if any of its values is.
    """

    column: str
    ranges: tuple[Range, ...]
    null: bool = False


class AllOf(Struct, frozen=True):
    parts: tuple[Condition, ...]


class AnyOf(Struct, frozen=True):
    parts: tuple[Condition, ...]


Condition: TypeAlias = Within | AllOf | AnyOf
ALWAYS = AllOf(())
NEVER = AnyOf(())


class Zones(Struct, frozen=True, eq=False):
    """What is known of one column in each of many zones: segments, blocks or row groups.

    `low` and `high` bound the values that are not NULL, and are NULL where no bound is known.
    """

    low: pa.Array
    high: pa.Array
    may_hold_null: Vector
    may_hold_value: Vector
