"""Build rows in an order in which a join's inequalities leave each probe row a short span."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from msq.plan.physical import Bound
from segments import columns as cols
from segments.kernel import Vector
from segments.keys import integers_of


class BoundedRows:
    """Sorted by key group, then by the first bound's value.

    The other bounds' values need not be in order then. A lower bound is searched in their running
    maximum and an upper one in their minimum from the end, which are, and rule out no match.
    """

    def __init__(self, bounds: Sequence[Bound], values: Sequence[pa.Array], groups: Vector) -> None:
        self._bounds = bounds
        self._distinct: list[Vector] = []
        places = []
        for bound, column in zip(bounds, values, strict=True):
            distinct, ranks = np.unique(_comparable(column), return_inverse=True)
            self._distinct.append(distinct)
            if (valid := cols.validity(column)) is not None:  # Beyond the reach of any probe row.
                ranks[~valid] = len(distinct) if bound.is_upper else -1
            places.append(_places(groups, ranks, distinct))
        self.order = np.argsort(places[0])
        self._extremes = [
            np.minimum.accumulate(place[self.order][::-1])[::-1].copy()
            if bound.is_upper
            else np.maximum.accumulate(place[self.order])
            for bound, place in zip(bounds, places, strict=True)
        ]

    def narrow(
        self, limits: Sequence[pa.Array], groups: Vector, starts: Vector, stops: Vector
    ) -> None:
        """Shorten each probe row's span of `order`, which is at first its whole group."""
        for bound, distinct, extremes, column in zip(
            self._bounds, self._distinct, self._extremes, limits, strict=True
        ):
            after_ties = bound.is_upper != bound.strict
            ranks = distinct.searchsorted(_comparable(column), "right" if after_ties else "left")
            edges = extremes.searchsorted(_places(groups, ranks, distinct))
            if bound.is_upper:
                np.minimum(stops, edges, out=stops)
            else:
                np.maximum(starts, edges, out=starts)
            if (valid := cols.validity(column)) is not None:
                stops[~valid] = 0


def _comparable(column: pa.Array) -> Vector:
    """Values that NumPy orders as SQL does; any value in place of a NULL."""
    if cols.is_fixed_width(column):
        return integers_of(column)
    texts: Vector = cols.decoded(column).fill_null("").to_numpy(zero_copy_only=False)
    return texts


def _places(groups: Vector, ranks: Vector, distinct: Vector) -> Vector:
    """Group and rank as one integer. A rank is from -1 to the number of distinct values."""
    places: Vector = groups.astype(np.int64) * (len(distinct) + 2) + ranks
    return places
