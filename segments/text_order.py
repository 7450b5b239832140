"""Plain texts in the order of their bytes: their ranks, and the least and greatest of a block."""

import numpy as np

from segments.instructions import load_word, prefetch, swap_bytes, trailing_zeros
from segments.kernel import Vector, inline_kernel, leaf_kernel

_FEW = 32
_CACHED_ROWS = 256


def text_ranks(offsets: Vector, data: Vector) -> Vector:
    """For each text, how many are smaller."""
    count = len(offsets) - 1
    return ranks_within(offsets, data, np.arange(count, dtype=np.uint32), np.array([0, count]))


def ranks_within(offsets: Vector, data: Vector, rows: Vector, edges: Vector) -> Vector:
    """For each of some rows, the start of its group among them plus how many there are smaller.

    `edges` cut `rows` into groups. The result is by row number, and `rows` is used up.
    """
    ranked = np.empty(len(offsets) - 1, np.int64)
    keys = np.empty(len(rows) + _FEW, np.uint64)
    stack, groups = np.empty((len(rows) + 1, 3), np.int64), len(edges) - 1
    first = stack[groups - 1 :: -1]
    first[:, 0], first[:, 1], first[:, 2] = edges[:-1], edges[1:], ~0
    scratch = np.empty((3, _FEW), np.uint64)
    _rank_texts(offsets, data, rows, keys, stack.ravel(), 3 * groups, scratch, ranked)
    return ranked


@inline_kernel
def _prefix(data: Vector, start: int, end: int) -> np.uint64:
    """Seven bytes of a text as a number, then its length, where 8 means that it goes on."""
    length = min(end - start, 8)
    word = np.uint64(0)
    if start + 8 <= len(data):
        word = load_word(data, start)
    else:
        for at in range(length):
            word |= np.uint64(data[start + at]) << np.uint64(8 * at)
    word &= (np.uint64(1) << np.uint64(8 * min(length, 7))) - np.uint64(1)
    prefix: np.uint64 = swap_bytes(word) | np.uint64(length)
    return prefix


@inline_kernel
def _shared(data: Vector, start: int, other: int, most: int) -> int:
    """How many bytes are the same from two places on, up to `most`."""
    count, last = 0, len(data) - 8 - max(start, other)
    while count < most and count <= last:
        difference = load_word(data, start + count) ^ load_word(data, other + count)
        if difference:
            shared: int = min(count + (trailing_zeros(difference) >> 3), most)
            return shared
        count += 8
    while count < most and data[start + count] == data[other + count]:
        count += 1
    return min(count, most)


@inline_kernel
def _partition(keys: Vector, rows: Vector, pivot: np.uint64) -> int:
    """Move the keys below the pivot to the front, without a branch to mispredict."""
    edge = np.uint64(0)
    for at in range(len(rows)):
        key, row = keys[at], rows[at]
        keys[at], rows[at] = keys[edge], rows[edge]
        keys[edge], rows[edge] = key, row
        edge += np.uint64(key < pivot)
    return int(np.int64(edge))


@inline_kernel
def _load_keys(offsets: Vector, data: Vector, rows: Vector, keys: Vector, depth: int) -> int:
    """From this depth on, or from the end of a longer beginning that they all share."""
    while len(rows):
        differences = np.uint64(0)
        for at in range(len(rows)):
            if at + 64 < len(rows):
                prefetch(offsets, 8 * np.int64(rows[at + 64]))
                prefetch(data, offsets[rows[at + 32]] + depth)
            keys[at] = _prefix(data, offsets[rows[at]] + depth, offsets[rows[at] + np.uint32(1)])
            differences |= keys[at] ^ keys[0]
        if differences or not keys[0] & np.uint64(8):
            break
        first = offsets[rows[0]] + depth
        shared = offsets[rows[0] + np.uint32(1)] - first
        for at in range(1, len(rows)):
            if at + 32 < len(rows):
                prefetch(data, offsets[rows[at + 32]] + depth)
                prefetch(data, offsets[rows[at + 32]] + depth + 63)
            start, end = offsets[rows[at]] + depth, offsets[rows[at] + np.uint32(1)]
            shared = _shared(data, first, start, min(shared, end - start))
        depth += shared
    return depth


@leaf_kernel
def _rank_texts(
    offsets: Vector, data: Vector, all_rows: Vector, all_keys: Vector,
    stack: Vector, top: int, scratch: Vector, ranked: Vector,
) -> None:  # fmt: skip
    """Quicksort on seven bytes at a time; texts that tie are sorted on their next seven.

    A task is a start, a stop and a depth, which is negative while the keys are yet to be loaded.
    """
    fetched, seed = 0, np.uint64(1)
    few_keys, few_rows, placed = scratch[0], scratch[1], scratch[2]
    while top:
        top -= 3
        low, high, depth = stack[top], stack[top + 1], stack[top + 2]
        keys, rows = all_keys[low:], all_rows[low:high]
        if depth < 0:
            depth = _load_keys(offsets, data, rows, keys, ~depth)
        while len(rows) > _FEW:
            if len(rows) <= _CACHED_ROWS and low >= fetched:
                # Ties will need these texts a few at a time, with nothing to hide the wait.
                fetched = low + len(rows)
                for at in range(len(rows)):
                    prefetch(data, offsets[rows[at]] + depth + 7)
                    prefetch(data, offsets[rows[at]] + depth + 30)
                    prefetch(offsets, 8 * np.int64(rows[min(at + 64, len(rows) - 1)]))
                    prefetch(ranked, 8 * np.int64(rows[at]))
            seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            third = len(rows) // 3
            first = (np.int64(seed >> np.uint64(33)) * third) >> 31
            a, b, c = keys[first], keys[first + third], keys[first + 2 * third]
            pivot = max(min(a, b), min(max(a, b), c))
            edge = _partition(keys, rows, pivot)
            all_equal = edge == 0
            if all_equal:
                edge = _partition(keys, rows, pivot + np.uint64(1))
            if edge < len(rows):
                stack[top], stack[top + 1], stack[top + 2] = low + edge, low + len(rows), depth
                top += 3
            rows = rows[:edge]
            if all_equal:
                if pivot & np.uint64(8):
                    stack[top], stack[top + 1], stack[top + 2] = low, low + edge, ~(depth + 7)
                    top += 3
                else:
                    for at in range(edge):
                        ranked[rows[at]] = low
                rows = rows[:0]
        # Among a few keys, counting the smaller ones vectorises, where sorting would mispredict.
        for at in range(_FEW):
            few_keys[at], placed[at] = keys[at] if at < len(rows) else ~np.uint64(0), 0
        for at in range(len(rows)):
            few_rows[at] = rows[at]
        for at in range(len(rows)):
            key, smaller = few_keys[at], np.uint64(0)
            for other in range(_FEW):
                smaller += np.uint64(few_keys[other] < key)
            ranked[few_rows[at]] = low + np.int64(smaller)
            rows[smaller + placed[smaller]] = few_rows[at]
            placed[smaller] += key >> np.uint64(3) & np.uint64(1)
        for at in range(len(rows)):
            stack[top], stack[top + 1] = low + at, low + at + np.int64(placed[at])
            stack[top + 2] = ~(depth + 7)
            top += 3 * (placed[at] > 1)


@inline_kernel
def _precedes(offsets: Vector, data: Vector, row: int, other: int) -> bool:
    start, other_start = offsets[row], offsets[other]
    length, other_length = offsets[row + 1] - start, offsets[other + 1] - other_start
    shared = _shared(data, start, other_start, min(length, other_length))
    if shared == min(length, other_length):
        return bool(length < other_length)
    return bool(data[start + shared] < data[other_start + shared])


@leaf_kernel
def extreme_texts(
    offsets: Vector, data: Vector, rows: Vector, blocks: Vector, extremes: Vector
) -> None:
    """Fill in the rows of the least and the greatest text in each block of `rows`."""
    for block in range(len(extremes)):
        # Starting from the two ends settles a sorted block at once.
        at, stop = blocks[block, 0], blocks[block, 1]
        least, greatest = rows[at], rows[stop - 1]
        if _precedes(offsets, data, greatest, least):
            least, greatest = greatest, least
        while at < stop:
            # Most texts share what the two share, and lie between them in the next few bytes.
            first, last = offsets[least], offsets[greatest]
            most = min(offsets[least + 1] - first, offsets[greatest + 1] - last)
            depth = _shared(data, first, last, most)
            low = _prefix(data, first + depth, offsets[least + 1])
            high = _prefix(data, last + depth, offsets[greatest + 1])
            known = least, greatest
            while at < stop and known == (least, greatest):
                row, at = rows[at], at + 1
                start, end = offsets[row], offsets[row + 1]
                shares = _shared(data, start, first, min(depth, end - start)) == depth
                prefix = _prefix(data, min(start + depth, end), end)
                if not (shares & (low < prefix) & (prefix < high)):
                    if _precedes(offsets, data, row, least):
                        least = row
                    elif _precedes(offsets, data, greatest, row):
                        greatest = row
        extremes[block, 0], extremes[block, 1] = least, greatest
