"""Dense numbers for distinct integers and distinct texts, in order of first appearance."""

import os

import numpy as np

from segments.kernel import (
    Vector,
    count_ones,
    folded_product,
    inline_kernel,
    leaf_kernel,
    load_word,
    prefetch,
    read_only,
)

_SPREAD, _SALT = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xA0761D6478BD642F)
_SMALL_SPACE = 1 << 16
_SMALL_SPARSE_SPACE = 1 << 22
_MAX_DIRECT_SPARSENESS = 2
_MAX_SPARSENESS = 256
_FIRST_SLOTS = 1 << 12
_CACHED_SLOTS = 1 << 16  # Up to here a table is kept sparse, as that costs nothing.
_AHEAD = 24  # Rows between asking for a slot and using it.
_RUN, _BLOCK = 32, 1024
_SHORT = 7  # A text of up to so many bytes is its own hash.


class IntegerNumbering:
    """Numbers int64 keys, by the fastest means that the size of their space allows.

    If a space is given, keys lie in `range(space)`, and a negative key is looked up as absent.
    A small space is a table's index. In a sparse one, a bit marks each key that occurs, and a
    key's rank among those is the index. Any other key is hashed.
    """

    def __init__(self, keys: Vector, space: int | None) -> None:
        keys = read_only(keys)
        self.ids = np.empty(len(keys), np.int32)
        first_rows = np.empty(len(keys), np.int64)
        self._marks: Vector | None = None
        self._hashed = space is None or space > _MAX_SPARSENESS * len(keys) + _SMALL_SPARSE_SPACE
        if space is None or self._hashed:
            count, self._table = _hashed(keys, self.ids, first_rows)
        else:
            if space > _MAX_DIRECT_SPARSENESS * len(keys) + _SMALL_SPACE:
                self._marks = np.zeros(2 * (space // 64 + 1), np.uint64)
                space = _mark(keys, self._marks)
                keys, sparse = np.empty(len(keys), np.int64), keys
                _rank_all(sparse, self._marks, keys)
                keys = read_only(keys)
            self._table = np.zeros(space, np.int32)
            count = _number_directly(keys, self._table, self.ids, first_rows)
        self.first_rows = first_rows[:count]

    def lookup(self, keys: Vector) -> Vector:
        keys, ids = read_only(keys), np.empty(len(keys), np.int32)
        if self._hashed:
            _find_by_hash(keys, self._table, ids)
        elif self._marks is not None:
            _find_by_rank(keys, self._marks, self._table, ids)
        else:
            _find_directly(keys, self._table, ids)
        return ids


def _hashed(keys: Vector, ids: Vector, first_rows: Vector) -> tuple[int, Vector]:
    """The count and the table, which grows by the rate at which new keys have lately come."""
    table = np.zeros(2 * min(4 * len(keys) + 4 * _RUN, _FIRST_SLOTS), np.int64)
    scratch = np.empty((2, _BLOCK), np.uint64)
    row = count = 0
    while True:
        slots, since, known = len(table) // 2, row, count
        most = slots // 4 if slots < _CACHED_SLOTS else slots * 5 // 8
        row, count = _number_by_hash(keys, table, row, count, most, ids, first_rows, scratch)
        if row == len(keys):
            return count, table
        expected = count + (count - known) * (len(keys) - row) // (row - since)
        # Keys that are drawn evenly from n values repeat about rows * rows / 2n times.
        plausible = max(row * row // (row - count + 1), 16 * slots * (slots >= _CACHED_SLOTS))
        slots = max(min(5 * expected // 2, plausible), (4 if slots < _CACHED_SLOTS else 2) * slots)
        table, distinct = np.zeros(2 * slots, np.int64), read_only(keys[first_rows[:count]])
        unused = np.empty(count, np.int32), np.empty(count, np.int64)
        _number_by_hash(distinct, table, 0, 0, count + _BLOCK, *unused, scratch)


class TextNumbering:
    """Numbers the texts' hashes, and checks that they tell the texts apart."""

    def __init__(self, offsets: Vector, data: Vector) -> None:
        self._offsets, self._data, self._seed = offsets, data, 0
        while True:
            self._hashes = IntegerNumbering(hash_texts(offsets, data, self._seed), None)
            self.ids, self.first_rows = self._hashes.ids, self._hashes.first_rows
            if len(self.first_rows) == len(self.ids) or not self._dropped(offsets, data, self.ids):
                return
            self._seed = int.from_bytes(os.urandom(7))  # The numbers do not depend on it.

    def lookup(self, offsets: Vector, data: Vector) -> Vector:
        ids = self._hashes.lookup(hash_texts(offsets, data, self._seed))
        self._dropped(offsets, data, ids)
        return ids

    def _dropped(self, offsets: Vector, data: Vector, ids: Vector) -> int:
        known = self._offsets, self._data, self.first_rows
        return drop_unequal_texts(offsets, data, ids, *known, ids is self.ids, True)


@leaf_kernel
def _number_directly(keys: Vector, table: Vector, ids: Vector, first_rows: Vector) -> int:
    count = 0
    if 16 * len(table) < len(keys):  # New keys are rare, so a branch is foreseen.
        for row in range(len(keys)):
            key = np.uint64(keys[row])
            if table[key] == 0:
                first_rows[count] = row
                count += 1
                table[key] = count
            ids[row] = table[key] - 1
        return count
    for row in range(len(keys)):
        ahead = keys[np.uint64(min(row + _AHEAD, len(keys) - 1))]
        prefetch(table, 4 * np.int64(ahead))
        key = np.uint64(keys[row])
        number = table[key]
        first_rows[np.uint64(count)] = row
        count += number == 0
        table[key] = number = number | count & -np.int64(number == 0)
        ids[row] = number - 1
    return count


@leaf_kernel
def _find_directly(keys: Vector, table: Vector, ids: Vector) -> None:
    for row in range(len(keys)):
        ids[row] = table[np.uint64(keys[row])] - 1 if keys[row] >= 0 else -1


@leaf_kernel
def _mark(keys: Vector, marks: Vector) -> int:
    """For each 64 keys, a word of their bits and the count of keys below them. Gives the total."""
    for row in range(len(keys)):
        marks[np.uint64(keys[row] >> 6 << 1)] |= np.uint64(1) << np.uint64(keys[row] & 63)
    count = 0
    for word in range(0, len(marks), 2):
        marks[word + 1] = count
        count += count_ones(marks[word])
    return count


@inline_kernel
def _rank(key: int, marks: Vector) -> int:
    """How many marked keys are below this one; -1 if it is not marked."""
    word = np.uint64(key >> 6 << 1)
    up_to_key = marks[word] << np.uint64(63 - (key & 63))
    rank: int = np.int64(marks[word + np.uint64(1)]) + count_ones(up_to_key) - 1
    return rank if np.int64(up_to_key) < 0 else -1


@leaf_kernel
def _rank_all(keys: Vector, marks: Vector, ranks: Vector) -> None:
    for row in range(len(keys)):
        ranks[row] = _rank(keys[row], marks)


@leaf_kernel
def _find_by_rank(keys: Vector, marks: Vector, table: Vector, ids: Vector) -> None:
    for row in range(len(keys)):
        rank = _rank(max(keys[row], 0), marks)
        # With no branch, because hits and misses come in no order.
        ids[row] = (table[np.uint64(max(rank, 0))] - 1) | ((rank | keys[row]) >> 63)


@inline_kernel
def _home(key: int, table: Vector) -> np.uint64:
    """Where the search for a key starts. A slot is two words: a key, and its number plus one."""
    mixed = np.uint64(key) * _SPREAD
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _SPREAD
    home: np.uint64 = (mixed >> np.uint64(32)) * np.uint64(len(table) >> 1) >> np.uint64(32)
    return home << np.uint64(1)


@inline_kernel
def _slot(key: int, table: Vector) -> np.uint64:
    """The slot that holds the key, or the free one where it belongs."""
    slot = _home(key, table)
    # One test of both, as hits and misses come in no order.
    while min(np.uint64(table[slot] ^ key), np.uint64(table[slot + np.uint64(1)])):
        slot += np.uint64(2)
        slot = slot if slot < np.uint64(len(table)) else np.uint64(0)
    return slot


@leaf_kernel
def _number_by_hash(
    keys: Vector, table: Vector, start: int, count: int, most: int,
    ids: Vector, first_rows: Vector, scratch: Vector,
) -> tuple[int, int]:  # fmt: skip
    """From a row on, until there are about `most` keys. Gives the next row, and the count."""
    slots, is_new_rare = scratch[0], False
    while start < len(keys) and count < most:
        size, known = min(max(most - count, _RUN), _BLOCK), count
        part, numbers = keys[start : start + size], ids[start : start + size]
        if is_new_rare and len(table) <= 2 * _CACHED_SLOTS:
            count = _number_familiar(part, table, start, count, numbers, first_rows)
        else:
            _claim_slots(part, table, slots, scratch[1])
            for at in range(len(part)):
                number = table[slots[at] + np.uint64(1)]
                is_new = number >> 63
                first_rows[np.uint64(count)] = start + at
                count -= is_new
                number = number & ~is_new | count & is_new
                table[slots[at] + np.uint64(1)], numbers[at] = number, number - 1
        start, is_new_rare = start + len(part), 16 * (count - known) < size
    return start, count


@inline_kernel
def _claim_slots(keys: Vector, table: Vector, slots: Vector, waiting: Vector) -> None:
    """Find each key's slot; a new one's number is -1. A mispredicted branch costs several probes,
    so each round makes one probe for every key that is still waiting, with no branch."""
    for at in range(len(keys)):
        slots[at], waiting[at] = _home(keys[at], table), at
    left, last = len(keys), len(keys) - 1
    is_large = len(table) > _CACHED_SLOTS
    while left:
        missed = np.uint64(0)
        for turn in range(left):
            if is_large:
                prefetch(table, 8 * np.int64(slots[np.uint64(min(turn + 2 * _AHEAD, last))]))
            at = waiting[turn]
            slot, key = slots[at], keys[at]
            number = table[slot + np.uint64(1)]
            is_free = -np.int64(number == 0)
            held = table[slot] | key & is_free
            table[slot], table[slot + np.uint64(1)] = held, number | is_free
            misses = np.uint64(held != key)
            slot += misses + misses
            slots[at], waiting[missed] = slot * np.uint64(slot < np.uint64(len(table))), at
            missed += misses
        left, is_large = int(np.int64(missed)), False


@inline_kernel
def _number_familiar(
    keys: Vector, table: Vector, start: int, count: int, ids: Vector, first_rows: Vector
) -> int:
    """For keys that are seldom new, and often come in runs."""
    for run in range(0, len(keys), _RUN):
        part, numbers = keys[run : run + _RUN], ids[run : run + _RUN]
        differing = part[0] ^ part[-1]
        for at in range(0 if differing else len(part)):
            differing |= part[at] ^ part[0]
        for at in range(len(part) if differing else 1):
            slot = _slot(part[at], table)
            if table[slot + np.uint64(1)] == 0:
                first_rows[count] = start + run + at
                count += 1
                table[slot], table[slot + np.uint64(1)] = part[at], count
            numbers[at] = table[slot + np.uint64(1)] - 1
        first = numbers[0]
        for at in range(0 if differing else len(part)):
            numbers[at] = first
    return count


@leaf_kernel
def _find_by_hash(keys: Vector, table: Vector, ids: Vector) -> None:
    for row in range(len(keys)):
        if len(table) > _CACHED_SLOTS:
            ahead = keys[np.uint64(min(row + _AHEAD, len(keys) - 1))]
            prefetch(table, 8 * np.int64(_home(ahead, table)))
        ids[row] = table[_slot(keys[row], table) + np.uint64(1)] - 1


@inline_kernel
def _word(data: Vector, start: int, end: int) -> np.uint64:
    """Up to eight bytes of a text, without reading past the array."""
    length = min(max(end - start, 0), 8)
    if start + 8 <= len(data):
        whole: np.uint64 = load_word(data, start)
        half = np.uint64(4 * length)  # Two shifts, as one of 64 bits is undefined.
        return whole & ((np.uint64(1) << half << half) - np.uint64(1))
    word = np.uint64(0)
    for at in range(length):
        word |= np.uint64(data[start + at]) << np.uint64(8 * at)
    return word


def hash_texts(offsets: Vector, data: Vector, seed: int = 0) -> Vector:
    hashes = np.empty(len(offsets) - 1, np.int64)
    _hash_texts(offsets, data, seed, hashes)
    return hashes


@leaf_kernel
def _hash_texts(offsets: Vector, data: Vector, seed: int, hashes: Vector) -> None:
    salt = np.uint64(seed) ^ _SALT
    for row in range(len(hashes)):
        start, end = offsets[row], offsets[row + 1]
        if end - start <= _SHORT:
            hashes[row] = np.int64(_word(data, start, end)) | (end - start) << 56
            continue
        mixed = (np.uint64(end - start) + salt) * _SPREAD
        while start + 16 < end:
            mixed = folded_product(
                load_word(data, start) ^ salt, load_word(data, start + 8) ^ mixed
            )
            start += 16
        mixed = folded_product(_word(data, start, end) ^ salt, _word(data, start + 8, end) ^ mixed)
        hashes[row] = np.int64(mixed | np.uint64(1 << 63))


@leaf_kernel
def drop_unequal_texts(
    offsets: Vector, data: Vector, ids: Vector,
    known_offsets: Vector, known_data: Vector, first_rows: Vector,
    is_same: bool, are_hashed: bool,
) -> int:  # fmt: skip
    """Make a row's id -1 unless its text is that of the id's first row. Gives how many it made."""
    dropped, last = 0, len(ids) - 1
    is_large = len(first_rows) > _CACHED_SLOTS // 8 and len(known_data) > 32 * _CACHED_SLOTS
    for row in range(len(ids)):
        if is_large:  # Each of three reads needs the one before.
            far, near, next_ = (
                max(ids[min(row + _AHEAD, last)], 0),
                max(ids[min(row + _AHEAD * 2 // 3, last)], 0),
                max(ids[min(row + _AHEAD // 3, last)], 0),
            )
            prefetch(first_rows, 8 * np.int64(far))
            prefetch(known_offsets, 8 * first_rows[near])
            prefetch(known_data, known_offsets[first_rows[next_]])
            prefetch(known_data, known_offsets[first_rows[next_] + 1])
        if ids[row] < 0 or (are_hashed and offsets[row + 1] - offsets[row] <= _SHORT):
            continue
        first = np.uint64(first_rows[np.uint64(ids[row])])
        if is_same and first == np.uint64(row):
            continue
        at, end, other = offsets[row], offsets[row + 1], known_offsets[first]
        other_end = known_offsets[first + np.uint64(1)]
        differing = np.uint64((end - at) ^ (other_end - other))
        while at + 16 < end and not differing:
            differing = load_word(data, at) ^ load_word(known_data, other)
            differing |= load_word(data, at + 8) ^ load_word(known_data, other + 8)
            at, other = at + 16, other + 16
        differing |= _word(data, at, end) ^ _word(known_data, other, other_end)
        differing |= _word(data, at + 8, end) ^ _word(known_data, other + 8, other_end)
        if differing:
            ids[row] = -1
            dropped += 1
    return dropped
