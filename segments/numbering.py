"""Dense numbers for distinct integers and distinct texts, in order of first appearance."""

import numpy as np

from segments.kernel import Vector, count_ones, inline_kernel, kernel, leaf_kernel, load_word

_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_SMALL_SPACE = 1 << 16
_SMALL_SPARSE_SPACE = 1 << 22
_MAX_DIRECT_SPARSENESS = 2
_MAX_SPARSENESS = 256


class IntegerNumbering:
    """Numbers int64 keys, by the fastest means that the size of their space allows.

    If a space is given, keys lie in `range(space)`, and a negative key is looked up as absent.
    A small space is a table's index. In a sparse one, a bit marks each key that occurs, and a
    key's rank among those is the index. Any other key is hashed.
    """

    def __init__(self, keys: Vector, space: int | None) -> None:
        self.ids = np.empty(len(keys), np.int32)
        first_rows = np.empty(len(keys), np.int64)
        self._marks: Vector | None = None
        self._hashed = space is None or space > _MAX_SPARSENESS * len(keys) + _SMALL_SPARSE_SPACE
        if space is None or self._hashed:
            count, self._table = _number_by_hash(keys, self.ids, first_rows)
        else:
            if space > _MAX_DIRECT_SPARSENESS * len(keys) + _SMALL_SPACE:
                self._marks = np.zeros(2 * (space // 64 + 1), np.uint64)
                space = _mark(keys, self._marks)
                keys, sparse = np.empty(len(keys), np.int64), keys
                _rank_all(sparse, self._marks, keys)
            self._table = np.zeros(space, np.int32)
            count = _number_directly(keys, self._table, self.ids, first_rows)
        self.first_rows = first_rows[:count]

    def lookup(self, keys: Vector) -> Vector:
        ids = np.empty(len(keys), np.int32)
        if self._hashed:
            _find_by_hash(keys, self._table, ids)
        elif self._marks is not None:
            _find_by_rank(keys, self._marks, self._table, ids)
        else:
            _find_directly(keys, self._table, ids)
        return ids


class TextNumbering:
    def __init__(self, offsets: Vector, data: Vector) -> None:
        self.ids = np.empty(len(offsets) - 1, np.int32)
        first_rows = np.empty(len(self.ids), np.int64)
        count, self._table = _number_texts(offsets, data, self.ids, first_rows)
        self.first_rows = first_rows[:count]
        self._offsets, self._data = offsets, data

    def lookup(self, offsets: Vector, data: Vector) -> Vector:
        ids = np.empty(len(offsets) - 1, np.int32)
        _find_texts(offsets, data, self._table, self._offsets, self._data, self.first_rows, ids)
        return ids


@leaf_kernel
def _number_directly(keys: Vector, table: Vector, ids: Vector, first_rows: Vector) -> int:
    count = 0
    for row in range(len(keys)):
        key = np.uint64(keys[row])
        if table[key] == 0:
            first_rows[count] = row
            count += 1
            table[key] = count
        ids[row] = table[key] - 1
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
    return (mixed >> np.uint64(28)) & np.uint64(len(table) - 2)


@inline_kernel
def _slot(key: int, table: Vector) -> np.uint64:
    """The slot that holds the key, or the free one where it belongs."""
    slot = _home(key, table)
    while table[slot] != key and table[slot + np.uint64(1)] != 0:
        slot = (slot + np.uint64(2)) & np.uint64(len(table) - 1)
    return slot


@kernel
def _grown(table: Vector) -> Vector:
    larger = np.zeros(len(table) * 4, np.int64)
    for old in range(0, len(table), 2):
        if table[old + 1] != 0:
            slot = _home(table[old], larger)
            while larger[slot + np.uint64(1)] != 0:
                slot = (slot + np.uint64(2)) & np.uint64(len(larger) - 1)
            larger[slot], larger[slot + np.uint64(1)] = table[old], table[old + 1]
    return larger


@kernel
def _number_by_hash(keys: Vector, ids: Vector, first_rows: Vector) -> tuple[int, Vector]:
    table = np.zeros(1 << 12, np.int64)
    count = row = 0
    while True:
        # The table is not replaced inside this loop, which keeps reference counting out of it.
        while row < len(keys) and count * 4 < len(table):
            slot = _slot(keys[row], table)
            if table[slot + np.uint64(1)] == 0:
                first_rows[count] = row
                count += 1
                table[slot], table[slot + np.uint64(1)] = keys[row], count
            ids[row] = table[slot + np.uint64(1)] - 1
            row += 1
        if row == len(keys):
            return count, table
        table = _grown(table)


@leaf_kernel
def _find_by_hash(keys: Vector, table: Vector, ids: Vector) -> None:
    for row in range(len(keys)):
        ids[row] = table[_slot(keys[row], table) + np.uint64(1)] - 1


@inline_kernel
def _last_word(data: Vector, start: int, length: int) -> np.uint64:
    """Fewer than eight bytes as a word, without reading past the array."""
    if start + 8 <= len(data):
        whole: np.uint64 = load_word(data, start)
        return whole & ((np.uint64(1) << np.uint64(8 * length)) - np.uint64(1))
    word = np.uint64(0)
    for at in range(length):
        word |= np.uint64(data[start + at]) << np.uint64(8 * at)
    return word


@inline_kernel
def _hash_text(data: Vector, start: int, end: int) -> np.int64:
    mixed = np.uint64(end - start) * _SPREAD
    while start + 8 <= end:
        mixed = (mixed ^ load_word(data, start)) * _SPREAD
        mixed ^= mixed >> np.uint64(29)
        start += 8
    return np.int64((mixed ^ _last_word(data, start, end - start)) * _SPREAD)


@kernel
def hash_texts(offsets: Vector, data: Vector) -> Vector:
    hashes = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(hashes)):
        hashes[row] = _hash_text(data, offsets[row], offsets[row + 1])
    return hashes


@inline_kernel
def _text_slot(
    key: int, data: Vector, start: int, end: int,
    table: Vector, known_offsets: Vector, known_data: Vector, first_rows: Vector,
) -> np.uint64:  # fmt: skip
    slot = _home(key, table)
    while table[slot + np.uint64(1)] != 0:
        if table[slot] == key:
            row = first_rows[table[slot + np.uint64(1)] - 1]
            at, other = start, known_offsets[row]
            if known_offsets[row + 1] - other == end - start:
                while at + 8 <= end and load_word(data, at) == load_word(known_data, other):
                    at, other = at + 8, other + 8
                rest = end - at
                if rest < 8 and _last_word(data, at, rest) == _last_word(known_data, other, rest):
                    break
        slot = (slot + np.uint64(2)) & np.uint64(len(table) - 1)
    return slot


@kernel
def _number_texts(
    offsets: Vector, data: Vector, ids: Vector, first_rows: Vector
) -> tuple[int, Vector]:
    hashes = hash_texts(offsets, data)
    table = np.zeros(1 << 10, np.int64)
    count = row = 0
    while True:
        while row < len(ids) and count * 4 < len(table):
            start, end = offsets[row], offsets[row + 1]
            slot = _text_slot(hashes[row], data, start, end, table, offsets, data, first_rows)
            if table[slot + np.uint64(1)] == 0:
                first_rows[count] = row
                count += 1
                table[slot], table[slot + np.uint64(1)] = hashes[row], count
            ids[row] = table[slot + np.uint64(1)] - 1
            row += 1
        if row == len(ids):
            return count, table
        table = _grown(table)


@kernel
def _find_texts(
    offsets: Vector, data: Vector,
    table: Vector, known_offsets: Vector, known_data: Vector, first_rows: Vector, ids: Vector,
) -> None:  # fmt: skip
    hashes = hash_texts(offsets, data)
    for row in range(len(ids)):
        start, end = offsets[row], offsets[row + 1]
        slot = _text_slot(
            hashes[row], data, start, end, table, known_offsets, known_data, first_rows
        )
        ids[row] = table[slot + np.uint64(1)] - 1
