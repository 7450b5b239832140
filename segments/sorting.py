"""Sorting by any columns: keys and row numbers are packed into uint64s for NumPy's SIMD sort."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.kernel import Vector, inline_kernel, leaf_kernel, load_word, prefetch, swap_bytes
from segments.keys import integers_of, spelled
from segments.packing import reduced

_FEW = 32
_CACHED_ROWS = 2048


def sort_order(
    columns: Sequence[pa.Array],
    rows: int,
    descending: Sequence[bool] | None = None,
    nulls_first: Sequence[bool] | None = None,
) -> Vector:
    """The row numbers in sorted order. Equal rows keep their order."""
    digits = (
        digit
        for at, column in enumerate(columns if rows > 1 else ())
        for digit in _digits(
            column, bool(descending and descending[at]), not nulls_first or nulls_first[at]
        )
        if digit[1]
    )
    digit = next(digits, None)
    order: Vector | None = None
    places: Vector | None = None
    words = np.zeros(rows, np.uint64)
    # A pass sorts by as many bits as fit in a word. The next one takes only the rows that tied,
    # at their `places` in the order, and starts their words with the number of their tie.
    while digit is not None and len(words):
        subset = None if order is None else order[places]
        row_bits = (len(words) - 1).bit_length()
        room = 64 - row_bits - int(words[-1]).bit_length()
        while digit is not None and room:
            values, bits = digit
            taken = min(bits, room)
            _append_bits(words, values if subset is None else values[subset], bits - taken, taken)
            digit, room = (
                (values, bits - taken) if taken < bits else next(digits, None),
                room - taken,
            )
        _append_bits(words, np.arange(len(words), dtype=np.uint64), 0, row_bits)
        words.sort()
        moved = (words & np.uint64((1 << row_bits) - 1)).view(np.int64)
        if order is None or subset is None:
            order = moved
        else:
            order[places] = subset[moved]
        if digit is not None:
            tied = np.empty(len(words), np.int64)
            count = _number_ties(words, row_bits, tied)
            words, places = words[:count], tied[:count] if places is None else places[tied[:count]]
    return np.arange(rows) if order is None else order


@leaf_kernel
def _append_bits(words: Vector, values: Vector, lowest: int, count: int) -> None:
    mask = (np.uint64(1) << np.uint64(count)) - np.uint64(1)
    for row in range(len(words)):
        words[row] = words[row] << np.uint64(count) | values[row] >> np.uint64(lowest) & mask


@leaf_kernel
def _number_ties(words: Vector, row_bits: int, tied: Vector) -> int:
    """List the sorted words that share their key, and put their ties' numbers in `words`."""
    count, tie, continues = 0, -1, False
    for at in range(len(words)):
        ties_next = at + 1 < len(words) and (words[at] ^ words[at + 1]) >> np.uint64(row_bits) == 0
        tie += ties_next and not continues
        words[count], tied[count] = max(tie, 0), at
        count += ties_next or continues
        continues = ties_next
    return count


def _digits(column: pa.Array, descending: bool, nulls_first: bool) -> Iterator[tuple[Vector, int]]:
    """Unsigned values and their width in bits, the more significant first."""
    if column.null_count == len(column):
        return
    valid = cols.validity(column)
    values = _ordered_integers(column)
    if valid is not None:
        yield (valid if nulls_first else ~valid).astype(np.uint64), 1
        values = np.where(valid, values, values[valid.argmax()])
    digit, top = reduced(values)
    yield np.uint64(top) - digit if descending else digit, top.bit_length()


def ranks(column: pa.Array) -> Vector:
    """Non-negative int64s that compare as the values do. NULL is lowest."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.int64)
    values = _ordered_integers(column)
    if cols.is_dictionary(column) or cols.is_text(column):
        ranked = values.astype(np.int64) + 1
    else:
        ranked = np.unique(values, return_inverse=True)[1] + 1
    valid = cols.validity(column)
    return ranked if valid is None else ranked * valid


def _ordered_integers(column: pa.Array) -> Vector:
    if cols.is_dictionary(column):
        return cols.by_code(_dictionary_ranks(column.dictionary), column)
    if cols.is_text(column):
        return text_ranks(*cols.text_parts(column))
    if isinstance(column, pa.LargeListArray):
        offsets, elements = cols.list_parts(column)
        return text_ranks(*spelled(offsets, ranks(elements).byteswap()))
    return integers_of(column)


@cols.per_dictionary
def _dictionary_ranks(dictionary: pa.Array) -> Vector:
    return text_ranks(*cols.text_parts(dictionary))


def text_ranks(offsets: Vector, data: Vector) -> Vector:
    """For each text, how many are smaller."""
    count = len(offsets) - 1
    ranked, keys = np.empty(count, np.int64), np.empty(count + _FEW, np.uint64)
    rows, stack = np.arange(count, dtype=np.uint32), np.empty(3 * count + 3, np.int64)
    _rank_texts(offsets, data, rows, keys, stack, np.empty((3, _FEW), np.uint64), ranked)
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
def _partition(keys: Vector, rows: Vector, pivot: np.uint64) -> int:
    """Move the keys below the pivot to the front, without a branch to mispredict."""
    edge = np.uint64(0)
    for at in range(len(rows)):
        key, row = keys[at], rows[at]
        keys[at], rows[at] = keys[edge], rows[edge]
        keys[edge], rows[edge] = key, row
        edge += np.uint64(key < pivot)
    return int(np.int64(edge))


@leaf_kernel
def _rank_texts(
    offsets: Vector, data: Vector, all_rows: Vector, all_keys: Vector,
    stack: Vector, scratch: Vector, ranked: Vector,
) -> None:  # fmt: skip
    """Quicksort on seven bytes at a time; texts that tie are sorted on their next seven.

    A task is a start, a stop and a depth, which is negative while the keys are yet to be loaded.
    """
    stack[0], stack[1], stack[2] = 0, len(all_rows), ~0
    top, fetched, seed = 3, 0, np.uint64(1)
    few_keys, few_rows, placed = scratch[0], scratch[1], scratch[2]
    while top:
        top -= 3
        low, high, depth = stack[top], stack[top + 1], stack[top + 2]
        keys, rows = all_keys[low:], all_rows[low:high]
        if depth < 0:
            depth = ~depth
            for at in range(len(rows)):
                keys[at] = _prefix(
                    data, offsets[rows[at]] + depth, offsets[rows[at] + np.uint32(1)]
                )
        while len(rows) > _FEW:
            if len(rows) <= _CACHED_ROWS and low >= fetched:
                # Ties will need these texts a few at a time, with nothing to hide the wait.
                fetched = low + len(rows)
                for at in range(len(rows)):
                    prefetch(data, offsets[rows[at]] + depth + 7)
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
def _precedes(data: Vector, start: int, end: int, other: int, other_end: int) -> bool:
    while min(end - start, other_end - other) > 8 and load_word(data, start) == load_word(
        data, other
    ):
        start, other = start + 8, other + 8
    while True:
        mine, theirs = _prefix(data, start, end), _prefix(data, other, other_end)
        if mine != theirs or not mine & np.uint64(8):
            return bool(mine < theirs)
        start, other = start + 7, other + 7


@leaf_kernel
def extreme_texts(offsets: Vector, data: Vector, blocks: Vector, extremes: Vector) -> None:
    """Fill in the rows of each block's least and greatest text."""
    for block in range(len(extremes)):
        # Starting from the two ends settles a sorted block at once.
        least, greatest = blocks[block, 0], blocks[block, 1] - 1
        low = _prefix(data, offsets[least], offsets[least + 1])
        high = _prefix(data, offsets[greatest], offsets[greatest + 1])
        for row in range(least, greatest + 1):
            start, end = offsets[row], offsets[row + 1]
            prefix = _prefix(data, start, end)
            if prefix <= low and _precedes(data, start, end, offsets[least], offsets[least + 1]):
                least, low = row, prefix
            if prefix >= high and _precedes(
                data, offsets[greatest], offsets[greatest + 1], start, end
            ):
                greatest, high = row, prefix
        extremes[block, 0], extremes[block, 1] = least, greatest


def order_by_code(codes: Vector, count: int) -> tuple[Vector, Vector]:
    """Row numbers in stable order of their int32 codes, and where each code's rows start."""
    order, offsets = np.empty(len(codes), np.int64), np.zeros(count + 2, np.int64)
    _count_and_place(codes, offsets, order)
    return order, offsets[:-1]


@leaf_kernel
def _count_and_place(codes: Vector, offsets: Vector, order: Vector) -> None:
    for row in range(len(codes)):
        offsets[np.uint64(codes[row] + 2)] += 1
    for code in range(2, len(offsets)):
        offsets[code] += offsets[code - 1]
    for row in range(len(codes)):
        slot = np.uint64(codes[row] + 1)
        order[np.uint64(offsets[slot])] = row
        offsets[slot] += 1
