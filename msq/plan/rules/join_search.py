"""Find a cheap order of joins. Inputs are numbered, and a set of them is a bit mask."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from msq.plan.estimates import KEY_FILTER_RATIO, MOST_ROWS

# Up to this many parts, every order is tried. More are first merged greedily.
_MOST_EXHAUSTIVE = 8
_BUILD_COST = 2.0  # Of a row, relative to one row of output.
_PROBE_COST = 0.5
_ROW_BYTES = 48  # Carrying so many through a join costs as much as the row itself.


class Equality(NamedTuple):
    """A value that several inputs share, so that any two of them can be joined on it."""

    inputs: int
    share: float


class Restriction(NamedTuple):
    """A predicate that applies as soon as all its inputs are joined."""

    inputs: int
    share: float
    sides: tuple[int, int] | None  # The inputs of each side, if it is an equality.


class Attachment(NamedTuple):
    """The right side of a left, semi, anti or mark join, which can only be added to others."""

    needs: int
    share: float  # Rows out, for each row in.
    matches: float  # Rows of this input that each row in is compared with.
    keyed: bool


class Tree(NamedTuple):
    inputs: int
    rows: float
    width: float  # The bytes of a row that are wanted after all the joins.
    cost: float = 0
    streaming: float = 0  # The part of the cost that falls as the probe rows are filtered.
    parts: tuple[Tree, Tree] | None = None
    keyed: bool = True


class Graph(Struct, frozen=True):
    leaves: Sequence[Tree]
    equalities: Sequence[Equality]
    restrictions: Sequence[Restriction]
    attachments: dict[int, Attachment]  # By mask.

    def best_tree(self) -> Tree:
        trees = list(self.leaves)
        pairs = self._joins(trees, None) if len(trees) > _MOST_EXHAUSTIVE else None
        while len(trees) > 1:
            if len(trees) <= _MOST_EXHAUSTIVE and (best := self._exhaustive(trees)):
                return best
            pairs = self._joins(trees, None) if pairs is None else pairs
            merged = min(pairs, key=_promise) if pairs else self._cross_product(trees)
            trees = [tree for tree in trees if not tree.inputs & merged.inputs]
            pairs = [pair for pair in pairs if not pair.inputs & merged.inputs]
            pairs += self._joins(trees, merged)
            trees.append(merged)
        return trees[0]

    def _joins(self, trees: Sequence[Tree], partner: Tree | None) -> list[Tree]:
        """Each tree's join with the partner, or with each other tree, where there is a link."""
        pairs = itertools.product(trees, [partner]) if partner else itertools.combinations(trees, 2)
        return [joined for pair in pairs if (joined := self._join(*pair))]

    def _exhaustive(self, trees: Sequence[Tree]) -> Tree | None:
        by_size: list[list[Tree]] = [[], list(trees)]
        for size in range(2, len(trees) + 1):
            best: dict[int, Tree] = {}
            for few in range(1, size // 2 + 1):
                for first, second in itertools.product(by_size[few], by_size[size - few]):
                    repeated = 2 * few == size and first.inputs > second.inputs
                    if repeated or first.inputs & second.inputs:
                        continue
                    joined = self._join(first, second)
                    if joined and joined.cost < best.setdefault(joined.inputs, joined).cost:
                        best[joined.inputs] = joined
            by_size.append(list(best.values()))
        return next(iter(by_size[-1]), None)

    def _cross_product(self, trees: Sequence[Tree]) -> Tree:
        free = (tree for tree in trees if tree.inputs not in self.attachments)
        first, second, *_ = sorted(free, key=lambda tree: tree.rows)
        return _inner(first, second, 1, (), keyed=False)

    def _join(self, first: Tree, second: Tree) -> Tree | None:
        """None if nothing links the two."""
        if first.inputs in self.attachments:
            first, second = second, first
        left, right = first.inputs, second.inputs
        both = left | right
        attachment = self.attachments.get(right)
        if attachment and (left in self.attachments or attachment.needs & ~left):
            return None
        keys = [kept for inputs, kept in self.equalities if inputs & left and inputs & right]
        share, linked, keyed = math.prod(keys), bool(keys), bool(keys)
        for inputs, kept, sides in self.restrictions:
            if not inputs & ~both and inputs & right and (attachment or inputs & left):
                share, linked = share * kept, True
                keyed = keyed or (sides is not None and _separates(sides, left, right))
        if attachment:
            return _attached(first, second, attachment, share)
        return _inner(first, second, share, keys, keyed) if linked else None


def _separates(sides: tuple[int, int], left: int, right: int) -> bool:
    first, second = sides
    return not (first & right or second & left) or not (first & left or second & right)


def _inner(first: Tree, second: Tree, share: float, keys: Sequence[float], keyed: bool) -> Tree:
    """`keys` has the share of all pairs that each equality keeps."""
    large, small = (second, first) if first.rows < second.rows else (first, second)
    pairs = min(large.rows * float(small.rows), MOST_ROWS)
    rows, width = max(pairs * share, 1), first.width + second.width
    # The small side runs first, and its keys drop rows ahead of the large side's own joins.
    passing = 1.0
    if small.rows * KEY_FILTER_RATIO < large.rows:
        passing = math.prod(min(small.rows * kept, 1) for kept in keys)
    earlier = large.streaming * passing
    probing = _PROBE_COST * large.rows + (0 if keyed else pairs) + rows * (1 + width / _ROW_BYTES)
    building = small.rows * (_BUILD_COST + small.width / _ROW_BYTES)
    cost = small.cost + large.cost - large.streaming + earlier + building + probing
    both = first.inputs | second.inputs
    return Tree(both, rows, width, cost, earlier + probing, (large, small), keyed)


def _attached(left: Tree, right: Tree, attachment: Attachment, share: float) -> Tree:
    rows = max(min(left.rows * attachment.share, MOST_ROWS) * share, 1)
    compared = left.rows * attachment.matches
    # The keys of a small left side filter the right side before it is hashed.
    work = _BUILD_COST * min(right.rows, compared) + _PROBE_COST * (left.rows + compared)
    width = left.width + right.width
    cost = left.cost + work + rows * (1 + width / _ROW_BYTES)
    both = left.inputs | right.inputs
    return Tree(both, rows, width, cost, left.streaming, (left, right), attachment.keyed)


def _promise(tree: Tree) -> tuple[bool, float]:
    return not tree.keyed, tree.rows
