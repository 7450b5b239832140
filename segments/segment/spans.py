"""Where each of several segments lies in an array, so that one call can encode them all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, compress, pairwise
from typing import TypeAlias

import numpy as np

from segments.kernel import Vector
from segments.lazy import lazy
from segments.packing import BLOCK_ROWS
from segments.segment.format import PAGE_ROWS

Span: TypeAlias = tuple[int, int, int]  # A segment's number, a start and a stop.


@dataclass(frozen=True, eq=False)
class Spans:
    """They ascend, and do not overlap."""

    items: list[Span]

    @staticmethod
    def of(lengths: Iterable[int]) -> Spans:
        """One for each segment, end to end."""
        ends = pairwise(accumulate(lengths, initial=0))
        return Spans([(segment, start, stop) for segment, (start, stop) in enumerate(ends)])

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Span]:
        return iter(self.items)

    @lazy
    def segments(self) -> list[int]:
        return [segment for segment, _, _ in self.items]

    @lazy
    def ends(self) -> Vector:
        """A row of a start and a stop for each."""
        return np.array([span[1:] for span in self.items], np.int64).reshape(-1, 2)

    @lazy
    def lengths(self) -> Vector:
        lengths: Vector = self.ends[:, 1] - self.ends[:, 0]
        return lengths

    @property
    def first_and_last(self) -> Vector:
        """The first and the last place of each, in turn."""
        places: Vector = (self.ends - np.array([0, 1])).ravel()
        return places

    def at(self, ends: Vector) -> Spans:
        """The same segments, elsewhere."""
        return Spans(list(zip(self.segments, *ends.T.tolist(), strict=True)))

    def where(self, wanted: Vector) -> Spans:
        return self if wanted.all() else Spans(list(compress(self.items, wanted.tolist())))

    def count(self, flags: Vector | None) -> Vector:
        """How many flags are set in each. None has them all set."""
        if flags is None:
            return self.lengths
        return np.array([np.count_nonzero(flags[start:stop]) for _, start, stop in self], np.int64)

    def cut(self, size: int) -> Spans:
        return Spans(
            [
                (segment, first, min(first + size, stop))
                for segment, start, stop in self.items
                for first in range(start, stop, size)
            ]
        )

    def groups(self, size: int) -> Iterator[Spans]:
        """Pieces of at most this size, with small ones together until they reach it."""
        group: list[Span] = []
        for piece in self.cut(size):
            group.append(piece)
            if piece[2] - group[0][1] >= size:
                yield Spans(group)
                group = []
        if group:
            yield Spans(group)

    @lazy
    def blocks(self) -> Spans:
        return self.cut(BLOCK_ROWS)

    @lazy
    def pages(self) -> list[Spans]:
        return list(self.groups(PAGE_ROWS))
