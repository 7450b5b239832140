"""Key columns as compact integers, for GROUP BY, joins and hash shuffles.

Each column becomes one digit of a mixed-radix key, and the distinct keys are then numbered.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from msgspec import Struct

from segments import columns as cols
from segments.bitmaps import true_rows
from segments.kernel import Vector, leaf_kernel, read_only
from segments.numbering import IntegerNumbering, TextNumbering, drop_unequal_texts, hash_texts

_GREATEST = 2**63 - 1
_MAX_SPACE = 1 << 62
_MAX_DIGIT_SPAN = 1 << 31
_MAX_SET_BITS = 1 << 28
_SAMPLE_ROWS = 64
_FEW_ROWS = 1 << 14
_MANY_GROUPS_SHARE = 16
_NO_KEYS = np.empty(0, np.int64)
NO_NULLS = np.empty(0, bool)
_NULL_HASH = 0x2545F4914F6CDD1D
_SPREAD = np.uint64(0xD6E8FEB86659FD93)


class Groups(Struct, frozen=True, eq=False):
    ids: Vector  # Each row's group, as int32. Groups are numbered as they first appear.
    first_rows: Vector

    @property
    def count(self) -> int:
        return len(self.first_rows)


def group_rows(columns: Sequence[pa.Array], rows: int) -> Groups:
    """Rows with equal values, NULL included, share a group."""
    if not columns:
        return Groups(np.zeros(rows, np.int32), np.zeros(min(rows, 1), np.int64))
    is_large = len(columns) > 1 and rows > _FEW_ROWS
    leading, rest = _split(columns) if is_large else (columns, ())
    groups = KeyIndex(leading, rows).groups
    if not rest or groups.count == rows:
        return groups
    if groups.count * _MANY_GROUPS_SHARE < rows:
        return KeyIndex([cols.from_numbers(groups.ids, pa.int32()), *rest], rows).groups
    return _refined(groups, rest)


def _split(columns: Sequence[pa.Array]) -> tuple[Sequence[pa.Array], Sequence[pa.Array]]:
    """The keys to group by first, and the rest: a wide number, or else all but plain text."""
    if any(isinstance(column, pa.LargeListArray) for column in columns):
        return columns, ()
    for at, column in enumerate(columns):
        if not cols.is_fixed_width(column):
            continue
        sample = np.unique(cols.numbers(column)[:: len(column) // _SAMPLE_ROWS])
        if sample.dtype.kind == "f" or int(sample[-1]) - int(sample[0]) >= _MAX_DIGIT_SPAN:
            rest = [*columns[:at], *columns[at + 1 :]]
            return [_salted(column, rest) if 2 * len(sample) > _SAMPLE_ROWS else column], rest
    texts = [column for column in columns if cols.is_text(column)]
    others = [column for column in columns if not cols.is_text(column)]
    return (others, texts) if others else (texts[:1], texts[1:])


def _salted(column: pa.Array, others: Sequence[pa.Array]) -> pa.Array:
    """The numbers plus a hash of the others. Rows that agree in those and in this agree in all."""
    salts = [
        cols.from_numbers(_digit_of(other)[1], pa.int32(), cols.validity(other))
        if cols.is_dictionary(other)
        else other
        for other in others
        if not cols.is_text(other)
    ]
    if not salts:
        return column
    sums = hash_rows(salts, len(column)).view(np.int64)
    sums += integers_of(column)
    return cols.from_numbers(sums, pa.int64(), cols.validity(column))


def _refined(groups: Groups, columns: Sequence[pa.Array]) -> Groups:
    """Of many groups, most rows agree with their group's first. Only the others are numbered."""
    rows, ids = len(groups.ids), groups.ids.copy()
    for column in columns:
        if column.null_count == rows:
            continue
        valid, agreeing = cols.validity(column), ids
        if valid is not None:
            _drop_unequal(read_only(valid.astype(np.int32)), ids, groups.first_rows)
            agreeing = np.where(valid, ids, -1)
        if cols.is_text(column):
            parts = cols.text_parts(column)
            drop_unequal_texts(*parts, agreeing, *parts, groups.first_rows, True, False)
        else:
            values = _digit_of(column)[1] if cols.is_dictionary(column) else integers_of(column)
            _drop_unequal(read_only(values), agreeing, groups.first_rows)
        ids = agreeing if valid is None else np.where(valid, agreeing, ids)
    if not len(others := true_rows(ids < 0)):
        return groups
    keys = [cols.from_numbers(groups.ids, pa.int32()), *columns]
    added = KeyIndex([cols.take(key, others) for key in keys], len(others)).groups
    ids[others] = groups.count + added.ids
    ordered = IntegerNumbering(ids.astype(np.int64), groups.count + added.count)
    return Groups(ordered.ids, ordered.first_rows)


@leaf_kernel
def _drop_unequal(values: Vector, ids: Vector, first_rows: Vector) -> None:
    for row in range(len(ids)):
        first = np.uint64(first_rows[np.uint64(max(ids[row], 0))])
        ids[row] |= -np.int32(values[row] != values[first])


class KeyIndex:
    """The distinct keys of some rows, in which the keys of other rows can be found."""

    def __init__(self, columns: Sequence[pa.Array], rows: int) -> None:
        self._steps: list[tuple[IntegerNumbering | None, _Digit]] = []
        self._numbering: IntegerNumbering | None = None  # None if the one digit is the group.
        keys, space = _NO_KEYS, 1
        for column in columns:
            digit, values = _digit_of(column)
            if len(columns) == 1 and digit.groups and not column.null_count:
                self._steps, self.groups = [(None, digit)], digit.groups
                return
            so_far = IntegerNumbering(keys, space) if space * digit.span > _MAX_SPACE else None
            if so_far:
                keys, space = so_far.ids.astype(np.int64), len(so_far.first_rows)
            keys = digit.appended(keys, values, column)
            space *= digit.span
            self._steps.append((so_far, digit))
        self._numbering = IntegerNumbering(keys if columns else np.zeros(rows, np.int64), space)
        self.groups = Groups(self._numbering.ids, self._numbering.first_rows)

    def lookup(self, columns: Sequence[pa.Array], rows: int) -> Vector:
        """The group of each row's key, or -1. The columns are of the indexed ones' SQL types."""
        if self._numbering is None:
            if columns[0].null_count == rows:
                return np.full(rows, -1, np.int32)
            ids, valid = self._steps[0][1].values_of(columns[0]), cols.validity(columns[0])
            return ids if valid is None else np.where(valid, ids, -1)
        keys = _NO_KEYS if columns else np.zeros(rows, np.int64)
        for (so_far, digit), column in zip(self._steps, columns, strict=True):
            if so_far:
                keys = so_far.lookup(keys).astype(np.int64)
            keys = digit.appended(keys, digit.values_of(column), column)
        return self._numbering.lookup(keys)


class KeySet:
    """The values of one column, to filter by. Close-lying integers are one bit each."""

    def __init__(self, column: pa.Array) -> None:
        present = column.drop_null()
        values = integers_of(present) if len(present) and cols.is_fixed_width(column) else None
        self.low, self.words = 0, np.empty(0, np.uint64)
        self._index: KeyIndex | None = None
        if values is None or int(values.max()) - int(values.min()) >= _MAX_SET_BITS:
            self._index = KeyIndex([present], len(present))
            return
        self.low = int(values.min())
        # The last bit stays clear, and answers for every value beyond the ends.
        words = np.zeros((int(values.max()) - self.low + 1) // 64 + 1, np.uint64)
        set_bits(values, self.low, words.view(np.uint8))
        self.words = read_only(words)

    def holds(self, column: pa.Array) -> Vector:
        """For each row, whether its value is in the set. NULL never is."""
        if self._index is not None:
            return self._index.lookup([column], len(column)) >= 0
        found = np.empty(len(column), bool)
        _test_bits(integers_of(column), self.low, self.words.view(np.uint8), found)
        valid = cols.validity(column)
        return found if valid is None else found & valid


@leaf_kernel
def set_bits(values: Vector, low: int, bits: Vector) -> None:
    for row in range(len(values)):
        place = values[row] - low
        bits[np.uint64(place >> 3)] |= 1 << (place & 7)


@leaf_kernel
def _test_bits(values: Vector, low: int, bits: Vector, found: Vector) -> None:
    beyond = np.uint64(8 * len(bits) - 1)
    for row in range(len(values)):
        place = min(np.uint64(values[row]) - np.uint64(low), beyond)
        found[row] = (bits[place >> np.uint64(3)] >> (place & np.uint64(7))) & np.uint64(1)


class _Digit(Struct, frozen=True):
    """Maps a column to integers in `range(low, low + count)`. NULL is the digit after those."""

    values_of: Callable[[pa.Array], Vector]
    low: int
    count: int
    groups: Groups | None = None  # If the integers already number the rows' values.

    @property
    def span(self) -> int:
        return self.count + 1

    def appended(self, keys: Vector, values: Vector, column: pa.Array) -> Vector:
        """The keys are used up. The first digit is appended to none."""
        valid, is_first = cols.validity(column), not len(keys)
        keys = np.empty(len(values), np.int64) if is_first else keys
        flags = NO_NULLS if valid is None else valid
        _append_digit(keys, is_first, read_only(values), flags, self.low, self.count)
        return keys


@leaf_kernel
def _append_digit(
    keys: Vector, is_first: bool, values: Vector, valid: Vector, low: int, count: int
) -> None:
    """A value outside the digit's range makes the key -1 for good."""
    for row in range(len(keys)):
        digit = np.int64(np.uint64(values[row]) - np.uint64(low))
        known = np.uint64(digit) < np.uint64(count)
        if len(valid) and not valid[row]:
            digit, known = np.int64(count), np.True_
        key = 0 if is_first else keys[row]
        keys[row] = key * (count + 1) + digit if known and key >= 0 else -1


@leaf_kernel
def ends_of(values: Vector, valid: Vector) -> tuple[int, int]:
    """The least and the greatest of the valid integers, which are all if `valid` is empty."""
    low, high = _GREATEST, -_GREATEST - 1
    for row in range(len(values)):
        counts = len(valid) == 0 or valid[row]
        low = min(low, values[row] if counts else _GREATEST)
        high = max(high, values[row] if counts else -_GREATEST - 1)
    return low, high


def _digit_of(column: pa.Array) -> tuple[_Digit, Vector]:
    if column.null_count == len(column):
        nothing = _Digit(lambda other: np.zeros(len(other), np.int32), 0, 0)
        return nothing, nothing.values_of(column)
    if cols.is_dictionary(column):
        dictionary = column.dictionary
        if cols.is_distinct(dictionary):
            finder = _text_finder(lambda: _numbered_dictionary(dictionary))
            return _Digit(finder, 0, len(dictionary)), cols.numbers(column)
        texts = _numbered_dictionary(dictionary)
        distinct = len(texts.first_rows) == len(texts.ids)
        values = cols.numbers(column) if distinct else cols.by_code(texts.ids, column)
        return _Digit(_text_finder(lambda: texts), 0, len(texts.first_rows)), values
    if cols.is_text(column):
        texts = TextNumbering(*cols.text_parts(column))
        groups = Groups(texts.ids, texts.first_rows)
        return _Digit(_text_finder(lambda: texts), 0, groups.count, groups), texts.ids
    if isinstance(column, pa.LargeListArray):
        return _list_digit(column)
    values, valid = read_only(integers_of(column)), cols.validity(column)
    low, high = ends_of(values, NO_NULLS if valid is None else valid)
    if high - low < _MAX_DIGIT_SPAN:
        return _Digit(integers_of, low, high - low + 1), values
    wide = IntegerNumbering(_wide(values), None)

    def find(other: pa.Array) -> Vector:
        return wide.lookup(_wide(integers_of(other)))

    return _Digit(find, 0, len(wide.first_rows), Groups(wide.ids, wide.first_rows)), wide.ids


def _wide(values: Vector) -> Vector:
    return values.astype(np.int64, copy=False)


@cols.per_dictionary
def _numbered_dictionary(dictionary: pa.Array) -> TextNumbering:
    return TextNumbering(*cols.text_parts(dictionary))


def _text_finder(number: Callable[[], TextNumbering]) -> Callable[[pa.Array], Vector]:
    """The texts are numbered only once something is looked up in them."""
    held: list[TextNumbering] = []

    def find_plain(other: pa.Array) -> Vector:
        held[:] = held or [number()]
        return held[0].lookup(*cols.text_parts(other))

    find_dictionary = cols.per_dictionary(find_plain)

    def find(other: pa.Array) -> Vector:
        if cols.is_dictionary(other):
            return cols.by_code(find_dictionary(other.dictionary), other)
        return find_plain(other)

    return find


def _list_digit(column: pa.Array) -> tuple[_Digit, Vector]:
    """A list is numbered as the text that its elements' numbers spell."""
    offsets, elements = cols.list_parts(column)
    index = KeyIndex([elements], len(elements))
    texts = TextNumbering(*spelled(offsets, index.groups.ids))

    def find(other: pa.Array) -> Vector:
        offsets, elements = cols.list_parts(other)
        return texts.lookup(*spelled(offsets, index.lookup([elements], len(elements))))

    return _Digit(find, 0, len(texts.first_rows)), texts.ids


def spelled(offsets: Vector, words: Vector) -> tuple[Vector, Vector]:
    """Lists of integers as the offsets and bytes of texts."""
    return cols.text_parts(cols.from_text_parts(offsets * words.itemsize, words.view(np.uint8)))


def integers_of(column: pa.Array) -> Vector:
    """A fixed-width column as integers that compare as its values do."""
    values = cols.numbers(column)
    if values.dtype == bool:
        return values.astype(np.int32)
    return float_order(values, signed_zero=False) if values.dtype.kind == "f" else values


def float_order(values: Vector, signed_zero: bool = True) -> Vector:
    """Floats as integers of the same width and order, with every NaN as one value at the top."""
    kind = f"i{values.itemsize}"
    ordered = np.empty(len(values), kind)
    special = np.array([np.inf, np.nan, -0.0], values.dtype).view(kind)
    _order_floats(read_only(values.view(kind)), special, signed_zero, ordered)
    return ordered


@leaf_kernel
def _order_floats(bits: Vector, special: Vector, signed_zero: bool, ordered: Vector) -> None:
    infinity, nan, sign = special[0], special[1], special[2]
    for row in range(len(bits)):
        size = bits[row] & ~sign
        is_below = (bits[row] < 0) & (signed_zero | (size > 0))
        ordered[row] = nan if size > infinity else ~size if is_below else size


def flip_negatives(bits: Vector) -> Vector:
    """Between a float's bits and its place in the order; its own inverse."""
    flipped: Vector = bits ^ ((bits >> (8 * bits.itemsize - 1)) & np.iinfo(bits.dtype).max)
    return flipped


def hash_rows(columns: Sequence[pa.Array], rows: int, bits: int = 64) -> Vector:
    """A uint64 of so many bits for each row, that depends on its values alone, in every process."""
    hashes = np.empty(rows, np.uint64) if columns else np.zeros(rows, np.uint64)
    for at, column in enumerate(columns):
        valid, shift = cols.validity(column), 64 - bits if at == len(columns) - 1 else 0
        _mix(hashes, not at, _value_hashes(column), NO_NULLS if valid is None else valid, shift)
    return hashes


def _value_hashes(column: pa.Array) -> Vector:
    if column.null_count == len(column):
        return np.zeros(len(column), np.int64)
    if cols.is_dictionary(column):
        return cols.by_code(_hashed_dictionary(column.dictionary), column)
    if cols.is_text(column):
        return hash_texts(*cols.text_parts(column))
    if isinstance(column, pa.LargeListArray):
        offsets, elements = cols.list_parts(column)
        return hash_texts(*spelled(offsets, hash_rows([elements], len(elements))))
    return integers_of(column)


@cols.dictionary_hashes
def _hashed_dictionary(dictionary: pa.Array) -> Vector:
    return hash_texts(*cols.text_parts(dictionary))


@leaf_kernel
def _mix(hashes: Vector, is_first: bool, values: Vector, valid: Vector, shift: int) -> None:
    for row in range(len(hashes)):
        value = _NULL_HASH if len(valid) and not valid[row] else values[row]
        mixed = ((np.uint64(0) if is_first else hashes[row]) + np.uint64(value)) * _SPREAD
        hashes[row] = (mixed ^ (mixed >> np.uint64(32))) * _SPREAD >> np.uint64(shift)
