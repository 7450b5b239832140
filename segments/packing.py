"""Integers as small unsigned steps above their minimum, packed into as few bits as those need.

A block's frame is (low, step, top): each value is `low + step * q` for some q in 0..top. The frame
is also the block's zone map. Arithmetic wraps, so that the whole int64 range works.
"""

import numpy as np

from segments.columns import read_only
from segments.kernel import (
    Vector,
    copy_bytes,
    inline_kernel,
    leaf_kernel,
    load_word,
    store_fields,
    store_word,
    trailing_zeros,
)

BLOCK_ROWS = 1 << 13
_ONE = np.uint64(1)


def _widened(values: Vector) -> Vector:
    return read_only(np.ascontiguousarray(values, np.int64))


def reduced(values: Vector) -> tuple[Vector, int]:
    """Each value's q in the frame of them all, and the top."""
    steps = np.empty(len(values), np.uint64)
    return steps, int(_reduce(_widened(values), steps)[2])


def pack(values: Vector, pages: Vector) -> tuple[Vector, Vector, Vector]:
    """The frames of the pages' blocks, their bytes, and where each page lies in those.

    A page is a row of a start and a stop.
    """
    values, pages = _widened(values[pages[0, 0] : pages[-1, 1]]), pages - pages[0, 0]
    frames = np.empty((len(values) // BLOCK_ROWS + len(pages), 3), np.int64)
    packed = np.empty(8 * (len(values) + 2 * len(pages)), np.uint8)
    blocks = _pack_pages(values, pages, frames, packed, np.empty(BLOCK_ROWS, np.uint64))
    return frames[:blocks], packed[: pages[-1, 1]].copy(), pages


def highs(frames: Vector) -> Vector:
    tops: Vector = frames[:, 0] + frames[:, 1] * frames[:, 2]
    return tops


@leaf_kernel
def _reduce(values: Vector, steps: Vector) -> tuple[int, int, np.uint64]:
    low = high = values[0]
    for at in range(len(values)):
        low, high = min(low, values[at]), max(high, values[at])
    step = span = np.uint64(high) - np.uint64(low)
    odd_one_out = len(values) // 2
    while step > _ONE:
        rest = np.uint64(values[odd_one_out]) - np.uint64(low)
        while rest:
            step, rest = rest, step % rest
        if step == _ONE:
            break
        # A multiple of `step` is divided exactly by a product and a rotation, which vectorise.
        # Any other number comes out above the top.
        shift = np.uint64(trailing_zeros(step))
        odd = inverse = step >> shift
        for _ in range(5):
            inverse *= np.uint64(2) - odd * inverse
        top, largest = span // step, np.uint64(0)
        for at in range(len(values)):
            product = (np.uint64(values[at]) - np.uint64(low)) * inverse
            steps[at] = (product >> shift) | (product << ((np.uint64(64) - shift) & np.uint64(63)))
            largest = max(largest, steps[at])
        if largest <= top:
            return low, int(np.int64(step)), top
        odd_one_out = 0
        while steps[odd_one_out] <= top:
            odd_one_out += 1
    for at in range(len(values)):
        steps[at] = np.uint64(values[at]) - np.uint64(low)
    return low, 1, span


@inline_kernel
def _width(top: int) -> int:
    """Bits for each value. Above 56, a value at an odd bit could straddle nine bytes."""
    bits = 0
    while bits <= 56 and np.uint64(top) >> np.uint64(bits):
        bits += 1
    return 64 if bits > 56 else bits


@leaf_kernel
def _pack_pages(
    values: Vector, pages: Vector, frames: Vector, packed: Vector, steps: Vector
) -> int:
    """Turns each page's rows into its bytes. Gives the number of blocks."""
    size = blocks = 0
    for page in range(len(pages)):
        part, first = values[pages[page, 0] : pages[page, 1]], blocks
        blocks += (len(part) + BLOCK_ROWS - 1) // BLOCK_ROWS
        end = size + _pack(part, frames[first:blocks], packed[size:], steps)
        store_word(packed, end, np.uint64(0))  # So that the last value can be read as a whole word.
        pages[page, 0], pages[page, 1], size = size, end + 8, end + 8
    return blocks


@inline_kernel
def _pack(values: Vector, frames: Vector, packed: Vector, steps: Vector) -> int:
    size = 0
    for block in range(len(frames)):
        part = values[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS]
        frames[block, 0], frames[block, 1], frames[block, 2] = _reduce(part, steps)
        bits = _width(frames[block, 2])
        if bits == 0:
            continue
        word, used, at = np.uint64(0), 0, size
        for row in range(len(part)):
            word |= steps[row] << np.uint64(used)
            used += bits
            if used >= 64:
                store_word(packed, at, word)
                at, used = at + 8, used - 64
                word = steps[row] >> np.uint64(bits - used) if used else np.uint64(0)
        store_word(packed, at, word)
        size += (len(part) * bits + 7) // 8
    return size


@leaf_kernel
def unpack(frames: Vector, packed: Vector, start: int, rows: Vector, out: Vector) -> None:
    """Fill `out` with the values at `start + rows` (ascending), or from `start` on if none."""
    at = done = 0
    for block in range(len(frames)):
        low, step = np.uint64(frames[block, 0]), np.uint64(frames[block, 1])
        bits = _width(frames[block, 2])
        mask = ~np.uint64(0) if bits == 64 else (_ONE << np.uint64(bits)) - _ONE
        first = block * BLOCK_ROWS - start
        if len(rows):
            end, beyond = done, len(rows)
            while end < beyond:
                middle = (end + beyond) >> 1
                if rows[middle] < first + BLOCK_ROWS:
                    end = middle + 1
                else:
                    beyond = middle
            inside, part, done = rows[done:end], out[done:end], end
            for row in range(len(part)):
                bit = (inside[row] - first) * bits
                word = load_word(packed, at + (bit >> 3)) >> np.uint64(bit & 7)
                part[row] = np.int64(low + step * (word & mask))
        else:
            part = out[max(first, 0) : max(first + BLOCK_ROWS, 0)]
            skipped = max(-first, 0) * bits
            whole = 0
            if skipped & 7 == 0:
                whole = _unpack_eights(packed, at + (skipped >> 3), bits, mask, low, step, part)
            for row in range(whole, len(part)):
                bit = skipped + row * bits
                word = load_word(packed, at + (bit >> 3)) >> np.uint64(bit & 7)
                part[np.uint64(row)] = np.int64(low + step * (word & mask))
        at += BLOCK_ROWS // 8 * bits


@inline_kernel
def _shifts(bits: int, run: int) -> tuple[np.uint64, ...]:
    """Where eight values lie, if each run of them is in a word loaded from its first byte."""
    return (
        _shift(0, bits, run), _shift(1, bits, run), _shift(2, bits, run), _shift(3, bits, run),
        _shift(4, bits, run), _shift(5, bits, run), _shift(6, bits, run), _shift(7, bits, run),
    )  # fmt: skip


@inline_kernel
def _shift(value: int, bits: int, run: int) -> np.uint64:
    return np.uint64(value * bits - ((value & -run) * bits & -8))


@inline_kernel
def _unpack_eights(
    packed: Vector, at: int, bits: int, mask: np.uint64, low: np.uint64, step: np.uint64,
    out: Vector,
) -> int:  # fmt: skip
    """Eight values fill `bits` bytes, and are unpacked at once. Gives how many rows are done."""
    if bits > 29:  # Two values, from an odd place in a byte, would not fit in a word.
        return 0
    shifts = _shifts(bits, 8 if bits <= 8 else 2)
    for row in range(0, len(out) & -8, 8):
        first = load_word(packed, at)
        if bits <= 8:
            store_fields(out, row, (first,), shifts, mask, low, step)
        else:
            second, third = load_word(packed, at + (bits >> 2)), load_word(packed, at + (bits >> 1))
            words = first, second, third, load_word(packed, at + (3 * bits >> 2))
            store_fields(out, row, words, shifts, mask, low, step)
        at += bits
    return len(out) & -8


@leaf_kernel
def unpack_flags(frames: Vector, packed: Vector, start: int, bitmap: Vector) -> None:
    """Fill a bitmap with values of 0 and 1, from a `start` that is a multiple of eight."""
    at = 0
    for block in range(len(frames)):
        first = (block * BLOCK_ROWS - start) // 8
        part = bitmap[max(first, 0) : max(first + BLOCK_ROWS // 8, 0)]
        if frames[block, 2]:
            copy_bytes(part, 0, packed, at + max(-first, 0), len(part))
            at += BLOCK_ROWS // 8
        else:
            for byte in range(len(part)):
                part[byte] = 255 * frames[block, 0]


@leaf_kernel
def accumulate(values: Vector) -> None:
    """Replace each value by the sum so far, several times as fast as NumPy does."""
    total = 0
    for at in range(len(values)):
        total += values[at]
        values[at] = total


@leaf_kernel
def divide(words: Vector, divisor: float) -> None:
    """Replace the bits of each int64, in an array of doubles, by its quotient."""
    for at in range(len(words)):
        words[at] = np.int64(load_word(words, 8 * at)) / divisor


@leaf_kernel
def keep(values: Vector, rows: Vector) -> None:
    """Move the values of the given rows, which ascend, to the front."""
    for at in range(len(rows)):
        values[at] = values[np.uint64(rows[at])]
