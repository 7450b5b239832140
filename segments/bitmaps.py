"""The numbers of the rows that a bitmap, or a flag for each row, has marked."""

import numpy as np

from segments.instructions import copy_eight, count_ones, trailing_zeros
from segments.kernel import Vector, inline_kernel, leaf_kernel
from segments.packing import BLOCK_ROWS, BLOCK_WORDS

_ONE = np.uint64(1)
_DENSE_ROWS = BLOCK_ROWS // 12
# For each byte, eight places that start with those of its set bits.
_SET_PLACES = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").ravel()


def true_rows(flags: Vector) -> Vector:
    """As `np.flatnonzero`, which mispredicts a branch for each row that it finds among few."""
    if len(flags) < 2 * BLOCK_ROWS:
        return np.flatnonzero(flags)
    bits = np.packbits(flags, bitorder="little")
    words = np.zeros((-(-len(flags) // BLOCK_ROWS), BLOCK_WORDS), np.uint64)
    words.reshape(-1).view(np.uint8)[: len(bits)] = bits
    counts = np.bitwise_count(words).sum(axis=1, dtype=np.int64)
    return kept_rows(counts, words.reshape(-1), int(counts.sum()))


def kept_rows(counts: Vector, words: Vector, total: int) -> Vector:
    """`counts` are by block. The words of a block with all of its rows, or none, are not read."""
    rows = np.empty(total + 8, np.int64)
    _list_rows(counts, words, rows)
    return rows[:total]


@leaf_kernel
def _list_rows(counts: Vector, words: Vector, rows: Vector) -> None:
    done = 0
    for block in range(len(counts)):
        first, part = block * BLOCK_ROWS, words[block * BLOCK_WORDS :][:BLOCK_WORDS]
        if counts[block] == BLOCK_ROWS:
            for row in range(BLOCK_ROWS):
                rows[np.uint64(done + row)] = first + row
        elif counts[block] > _DENSE_ROWS:
            _list_by_byte(part, first, rows, done)
        elif counts[block]:
            _list_by_bit(part, first, rows, np.uint64(done))
        done += counts[block]


@inline_kernel
def _list_by_byte(words: Vector, first: int, rows: Vector, at: int) -> None:
    for word in range(BLOCK_WORDS):
        for shift in range(0, 64, 8):
            byte = words[word] >> np.uint64(shift) & np.uint64(255)
            copy_eight(rows, at, _SET_PLACES, 8 * np.int64(byte), first + 64 * word + shift)
            at += count_ones(byte)


@inline_kernel
def _list_by_bit(words: Vector, first: int, rows: Vector, done: np.uint64) -> None:
    for word in range(BLOCK_WORDS):
        left, at = words[word], done
        done += np.uint64(count_ones(left))
        while True:  # Four at a time, wanted or not, mispredicts less.
            for _ in range(4):
                rows[at] = first + 64 * word + trailing_zeros(left)
                left, at = left & (left - _ONE), at + _ONE
            if not left:
                break
