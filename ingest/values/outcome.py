"""What a conversion is told, and what it gives."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa

from segments import columns
from segments.kernel import Vector

DateOrder: TypeAlias = Literal["DMY", "MDY"]


@dataclass(frozen=True, slots=True)
class Rules:
    # An inferred type takes only the values that it gives back unchanged. A declared one takes
    # every value that it can hold: "007" as BIGINT, or 0.1234567890123456789 as DOUBLE.
    inferred: bool = False
    zone: str = "UTC"  # Of times that are written without one.
    date_order: DateOrder | None = None
    guessed_order: bool = False  # The user did not state it, so the year may be in any place.
    binary_as_string: bool = False
    declarable: bool = True  # Whether the user could declare the columns, for advice.


@dataclass(frozen=True, slots=True, eq=False)
class Converted:
    """A column, in which the rows that the masks name hold anything. None is an empty mask."""

    column: pa.Array
    misfits: Vector | None = None  # Another type could hold these.
    faults: Vector | None = None  # These are bad rows under any type, for the `reason`.
    reason: str = ""

    def in_lists(self, offsets: Vector, valid: Vector | None) -> Converted:
        """Lists of these elements. What is wrong with an element is wrong with its list."""

        def any_of(mask: Vector | None) -> Vector | None:
            return None if mask is None else np.diff(columns.offsets_from(mask)[offsets]) > 0

        column = columns.from_list_parts(offsets, self.column, valid)
        return Converted(column, any_of(self.misfits), any_of(self.faults), self.reason)

    def with_misfits(self, more: Vector) -> Converted:
        misfits = more if self.misfits is None else more | self.misfits
        return replace(self, misfits=unless_empty(misfits))


def unless_empty(mask: Vector) -> Vector | None:
    return mask if mask.any() else None
