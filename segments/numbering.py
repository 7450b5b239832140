"""Dense numbers for distinct integers and distinct texts, in order of first appearance."""

import os

import numpy as np

from segments.instructions import count_ones, folded_product, load_word, prefetch
from segments.kernel import Vector, inline_kernel, kernel, leaf_kernel, read_only
from segments.lazy import lazy

_SPREAD, _SALT = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xA0761D6478BD642F)
_SMALL_SPACE = 1 << 16
_SMALL_SPARSE_SPACE = 1 << 22
_MAX_DIRECT_SPARSENESS = 2
_MAX_SPARSENESS = 256
_CACHED_ROWS = 1 << 18  # The hashing of more waits for memory.
_CACHED_SLOTS = 1 << 16  # Up to here a table is kept sparse, as that costs nothing.
_AHEAD = 24  # Rows between asking for a slot and using it.
_BLOCK = 1024
_SHORT = 7  # A text of up to so many bytes is its own hash.


class IntegerNumbering:
    """Numbers int64 keys, by the fastest means that the size of their space allows.

    If a space is given, keys lie in `range(space)`, and a negative key is looked up as absent.
    A small space is a table's index. In a sparse one, a bit marks each key that occurs, and a
    key's rank among those is the index. Any other key is hashed.
    """

    def __init__(self, keys: Vector, space: int | None) -> None:
        self._keys, self._space = read_only(keys), space or 0
        rows = len(keys)
        self._is_hashed = space is None or space > _MAX_SPARSENESS * rows + _SMALL_SPARSE_SPACE
        self._is_ranked = self._space > _MAX_DIRECT_SPARSENESS * rows + _SMALL_SPACE
        self.ids, first_rows = np.empty(rows, np.int32), np.empty(rows + 1, np.int64)
        if self._is_hashed or (self._is_ranked and rows <= 2 * _CACHED_ROWS):
            slots, waiting = np.empty((2, rows + 1), np.uint32)
            table = np.empty(2 * rows, np.uint32)
            _find_first_rows(self._keys, self.ids.view(np.uint32), table, slots, waiting)
            count = _number_first_rows(self.ids, first_rows)
        else:
            places = self._ranks(self._keys) if self._is_ranked else self._keys
            self._table = np.zeros(rows if self._is_ranked else self._space, np.int32)
            count = _number_directly(places, self._table, self.ids, first_rows)
        self.first_rows = first_rows[:count]

    def lookup(self, keys: Vector) -> Vector:
        keys, ids = read_only(keys), np.empty(len(keys), np.int32)
        if self._is_hashed:
            _find_by_hash(keys, self._table, ids)
        elif self._is_ranked:
            _find_by_rank(keys, self._marks, self._table, ids)
        else:
            _find_directly(keys, self._table, ids)
        return ids

    @lazy
    def _table(self) -> Vector:
        """Each key's number plus one. Most numberings are never looked up in, and need none."""
        distinct, count = read_only(self._keys[self.first_rows]), len(self.first_rows)
        if self._is_hashed:
            table = np.zeros(2 * max(min(8 * count, _CACHED_SLOTS), 5 * count // 2, 2), np.int64)
            _insert(distinct, table)
        else:
            table = np.zeros(count + 1, np.int32)
            table[self._ranks(distinct)] = np.arange(1, count + 1, dtype=np.int32)
        return table

    @lazy
    def _marks(self) -> Vector:
        marks = np.zeros(2 * (self._space // 64 + 1), np.uint64)
        _mark(self._keys, marks)
        return marks

    def _ranks(self, keys: Vector) -> Vector:
        ranks = np.empty(len(keys), np.int64)
        _rank_all(keys, self._marks, ranks)
        return read_only(ranks)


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
def _mark(keys: Vector, marks: Vector) -> None:
    """For each 64 keys, a word of their bits and the count of keys below them."""
    for row in range(len(keys)):
        marks[np.uint64(keys[row] >> 6 << 1)] |= np.uint64(1) << np.uint64(keys[row] & 63)
    count = 0
    for word in range(0, len(marks), 2):
        marks[word + 1] = count
        count += count_ones(marks[word])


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
def _scattered(key: np.uint64, size: int) -> np.uint64:
    """A place below `size`."""
    mixed = key * _SPREAD
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _SPREAD
    place: np.uint64 = (mixed >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)
    return place


@leaf_kernel
def _find_first_rows(
    keys: Vector, firsts: Vector, table: Vector, slots: Vector, waiting: Vector
) -> None:
    """For each row, the first that has its key. A search of a table would branch at every step,
    and be mispredicted. Here each slot goes to the first row that hashes to it, and the rows of
    other keys try again with another hash."""
    left = _contest(keys, firsts, table, slots, waiting, len(keys), np.uint64(0), True)
    salt = _SPREAD
    while left:
        left = _contest(keys, firsts, table[: 4 * left], slots, waiting, left, salt, False)
        salt += _SPREAD


@inline_kernel
def _contest(
    keys: Vector, firsts: Vector, table: Vector, slots: Vector, waiting: Vector,
    count: int, salt: np.uint64, is_every_row: bool,
) -> int:  # fmt: skip
    """Gives how many rows are still waiting. Only slots that it has written are read."""
    is_large, last, left = count > _CACHED_ROWS, count - 1, np.uint64(0)
    for at in range(count):
        row = np.uint32(at) if is_every_row else waiting[at]
        slots[at] = _scattered(np.uint64(keys[row]) ^ salt, len(table))
    for turn in range(count):
        if is_large:
            prefetch(table, 4 * np.int64(slots[np.uint64(max(last - turn - 2 * _AHEAD, 0))]))
        back = np.uint64(last - turn)
        table[slots[back]] = np.uint32(back) if is_every_row else waiting[back]
    for at in range(count):
        if is_large:
            prefetch(table, 4 * np.int64(slots[np.uint64(min(at + 4 * _AHEAD, last))]))
            prefetch(keys, 8 * np.int64(table[slots[np.uint64(min(at + 2 * _AHEAD, last))]]))
        row = np.uint32(at) if is_every_row else waiting[at]
        firsts[row] = winner = table[slots[at]]
        waiting[left] = row
        left += np.uint64(keys[winner] != keys[row])
    return int(np.int64(left))


@leaf_kernel
def _number_first_rows(ids: Vector, first_rows: Vector) -> int:
    """Each id is that of a first row, and becomes its number. Gives how many there are."""
    count = 0
    for row in range(len(ids)):
        first = np.uint32(ids[row])
        ids[row], first_rows[np.uint64(count)] = count, row
        count += first == row
        ids[row] = ids[first]
    return count


@inline_kernel
def _home(key: int, table: Vector) -> np.uint64:
    """Where the search for a key starts. A slot is two words: a key, and its number plus one."""
    return _scattered(np.uint64(key), len(table) >> 1) << np.uint64(1)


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
def _insert(distinct: Vector, table: Vector) -> None:
    for at in range(len(distinct)):
        ahead = distinct[np.uint64(min(at + _AHEAD, len(distinct) - 1))]
        prefetch(table, 8 * np.int64(_home(ahead, table)))
        slot = _slot(distinct[at], table)
        table[slot], table[slot + np.uint64(1)] = distinct[at], at + 1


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
        for at in range(start, end - 16, 16):
            mixed = folded_product(load_word(data, at) ^ salt, load_word(data, at + 8) ^ mixed)
        # The last two words may overlap each other, and those before.
        last_but_one, last = load_word(data, max(end - 16, start)), load_word(data, end - 8)
        mixed = folded_product(last_but_one ^ salt, last ^ mixed)
        hashes[row] = np.int64(mixed | np.uint64(1 << 63))


@kernel
def drop_unequal_texts(
    offsets: Vector, data: Vector, ids: Vector,
    known_offsets: Vector, known_data: Vector, first_rows: Vector,
    is_same: bool, are_hashed: bool,
) -> int:  # fmt: skip
    """Make a row's id -1 unless its text is that of the id's first row. Gives how many it made."""
    dropped, doubtful = 0, np.empty((_BLOCK, 3), np.int64)
    for start in range(0, len(ids) if len(first_rows) else 0, _BLOCK):
        count = np.uint64(0)
        # With no branch, so that these reads, each of which may miss the cache, overlap.
        for row in range(start, min(start + _BLOCK, len(ids))):
            here = np.uint64(row)
            doubtful[count, 0] = row
            doubtful[count, 1] = first = first_rows[np.uint64(max(ids[here], 0))]
            is_certain = are_hashed & (offsets[here + np.uint64(1)] - offsets[here] <= _SHORT)
            count += np.uint64((ids[here] >= 0) & ~is_certain & ~(is_same & (first == row)))
        for at in range(count):
            first = np.uint64(doubtful[at, 1])
            doubtful[at, 1] = known_offsets[first]
            doubtful[at, 2] = known_offsets[first + np.uint64(1)]
        for at in range(count):
            coming = min(np.uint64(at) + np.uint64(_AHEAD), count - np.uint64(1))
            prefetch(known_data, doubtful[coming, 1])
            prefetch(known_data, doubtful[coming, 2] - 1)
            row, other, other_end = doubtful[at, 0], doubtful[at, 1], doubtful[at, 2]
            if _differ(data, offsets[row], offsets[row + 1], known_data, other, other_end):
                ids[row] = -1
                dropped += 1
    return dropped


@inline_kernel
def _differ(data: Vector, at: int, end: int, known: Vector, other: int, other_end: int) -> bool:
    if end - at != other_end - other:
        return True
    if end - at <= _SHORT:
        return bool(_word(data, at, end) != _word(known, other, other_end))
    differing = load_word(data, at) ^ load_word(known, other)
    while end - at > 16:
        differing |= load_word(data, end - 8) ^ load_word(known, other_end - 8)
        differing |= load_word(data, end - 16) ^ load_word(known, other_end - 16)
        end, other_end = end - 16, other_end - 16
    rest = max(end - at - 8, 0)
    return bool(differing | load_word(data, at + rest) ^ load_word(known, other + rest))
