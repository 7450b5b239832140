"""Hashes values as DataSketches does: 128-bit MurmurHash3 with the seed 9001."""

import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.instructions import copy_bytes, load_word, trailing_zeros
from segments.kernel import Vector, inline_kernel, kernel, read_only
from segments.keys import hash_rows

SLOT_BITS = 26  # An HLL coupon is a register's value above this many bits of its address.
_SEED = np.uint64(9001)
_C1, _C2 = np.uint64(0x87C37B91114253D5), np.uint64(0x4CF5AD432745937F)


def hashed(column: pa.Array, *, coupons: bool) -> Vector:
    """Each row's HLL coupon, or else its 63-bit Theta hash. NULL rows get any."""
    if cols.is_dictionary(column):
        of_dictionary = _dictionary_coupons if coupons else _dictionary_hashes
        return cols.by_code(of_dictionary(column.dictionary), column)
    if cols.is_text(column):
        return _hash_texts(*cols.text_parts(column), coupons)
    return _hash_words(read_only(_words(column).view(np.uint64)), coupons)


_dictionary_coupons = cols.dictionary_hashes(lambda values: hashed(values, coupons=True))
_dictionary_hashes = cols.dictionary_hashes(lambda values: hashed(values, coupons=False))


def _words(column: pa.Array) -> Vector:
    if isinstance(column, pa.LargeListArray):
        return hash_rows([column], len(column))
    values = cols.numbers(column)
    if pa.types.is_timestamp(column.type):
        # Whole milliseconds hash as in Druid; other times are moved out of their way.
        millis = values // 1000
        return np.where(millis * 1000 == values, millis, values ^ (1 << 62))
    if pa.types.is_floating(column.type):
        with np.errstate(invalid="ignore"):
            return np.where(np.isnan(values), np.nan, values + 0.0)
    return values


@inline_kernel
def _rotated(word: np.uint64, bits: int) -> np.uint64:
    return (word << np.uint64(bits)) | (word >> np.uint64(64 - bits))


@inline_kernel
def _avalanche(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(33))) * np.uint64(0xFF51AFD7ED558CCD)
    word = (word ^ (word >> np.uint64(33))) * np.uint64(0xC4CEB9FE1A85EC53)
    return word ^ (word >> np.uint64(33))


@inline_kernel
def _finished(first: np.uint64, second: np.uint64, length: int, coupon: bool) -> np.int64:
    first, second = first ^ np.uint64(length), second ^ np.uint64(length)
    first += second
    first, second = _avalanche(first), _avalanche(second + first)
    first += second
    if not coupon:
        return np.int64(first >> np.uint64(1))
    second += first
    for shift in range(6):  # Set every bit below the highest, to count the zeros above it.
        second |= second >> np.uint64(1 << shift)
    value = min(64 - trailing_zeros(~second), 62) + 1
    return np.int64(value << SLOT_BITS) | np.int64(first & np.uint64((1 << SLOT_BITS) - 1))


@kernel
def _hash_words(words: Vector, coupons: bool) -> Vector:
    hashes = np.empty(len(words), np.int64)
    for row in range(len(words)):
        hashes[row] = _finished(_SEED ^ (_rotated(words[row] * _C1, 31) * _C2), _SEED, 8, coupons)
    return hashes


@inline_kernel
def _low_bytes(word: np.uint64, count: int) -> np.uint64:
    half = np.uint64(4 * min(max(count, 0), 8))  # Two shifts, as one of 64 bits is undefined.
    return word & ((np.uint64(1) << half << half) - np.uint64(1))


@kernel
def _hash_texts(offsets: Vector, data: Vector, coupons: bool) -> Vector:
    hashes, spare = np.empty(len(offsets) - 1, np.int64), np.zeros(16, np.uint8)
    for row in range(len(hashes)):
        at, end = offsets[row], offsets[row + 1]
        first = second = _SEED
        while at + 16 <= end:
            first ^= _rotated(load_word(data, at) * _C1, 31) * _C2
            first = (_rotated(first, 27) + second) * np.uint64(5) + np.uint64(0x52DCE729)
            second ^= _rotated(load_word(data, at + 8) * _C2, 33) * _C1
            second = (_rotated(second, 31) + first) * np.uint64(5) + np.uint64(0x38495AB5)
            at += 16
        if at + 16 <= len(data):
            low, high = load_word(data, at), load_word(data, at + 8)
        else:
            copy_bytes(spare, 0, data, at, end - at)
            low, high = load_word(spare, 0), load_word(spare, 8)
        first ^= _rotated(_low_bytes(low, end - at) * _C1, 31) * _C2
        second ^= _rotated(_low_bytes(high, end - at - 8) * _C2, 33) * _C1
        hashes[row] = _finished(first, second, end - offsets[row], coupons)
    return hashes
