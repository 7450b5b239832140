"""Key columns as compact integers, for GROUP BY, joins and hash shuffles.

Each column becomes one digit of a mixed-radix key, and the distinct keys are then numbered.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.kernel import Vector, leaf_kernel
from segments.numbering import IntegerNumbering, TextNumbering, hash_texts

_MAX_SPACE = 1 << 62
_MAX_DIGIT_SPAN = 1 << 31
_MAX_SET_BITS = 1 << 28
_NO_NULLS = np.empty(0, bool)
_NULL_HASH = 0x2545F4914F6CDD1D
_SPREAD = np.uint64(0xD6E8FEB86659FD93)


@dataclass(frozen=True, slots=True, eq=False)
class Groups:
    ids: Vector  # Each row's group, as int32. Groups are numbered as they first appear.
    first_rows: Vector

    @property
    def count(self) -> int:
        return len(self.first_rows)


def group_rows(columns: Sequence[pa.Array], rows: int) -> Groups:
    """Rows with equal values, NULL included, share a group."""
    if not columns:
        return Groups(np.zeros(rows, np.int32), np.zeros(min(rows, 1), np.int64))
    return KeyIndex(columns, rows).groups


class KeyIndex:
    """The distinct keys of some rows, in which the keys of other rows can be found."""

    def __init__(self, columns: Sequence[pa.Array], rows: int) -> None:
        self._steps: list[tuple[IntegerNumbering | None, _Digit]] = []
        keys, space = np.zeros(rows, np.int64), 1
        for column in columns:
            digit, values = _digit_of(column)
            so_far = IntegerNumbering(keys, space) if space * digit.span > _MAX_SPACE else None
            if so_far:
                keys, space = so_far.ids.astype(np.int64), len(so_far.first_rows)
            digit.append(keys, values, column)
            space *= digit.span
            self._steps.append((so_far, digit))
        self._numbering = IntegerNumbering(keys, space)
        self.groups = Groups(self._numbering.ids, self._numbering.first_rows)

    def lookup(self, columns: Sequence[pa.Array], rows: int) -> Vector:
        """The group of each row's key, or -1. The columns are of the indexed ones' SQL types."""
        keys = np.zeros(rows, np.int64)
        for (so_far, digit), column in zip(self._steps, columns, strict=True):
            if so_far:
                keys = so_far.lookup(keys).astype(np.int64)
            digit.append(keys, digit.values_of(column), column)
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
        self.words = cols.read_only(words)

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


@dataclass(frozen=True, slots=True)
class _Digit:
    """Maps a column to integers in `range(low, low + count)`. NULL is the digit after those."""

    values_of: Callable[[pa.Array], Vector]
    low: int
    count: int

    @property
    def span(self) -> int:
        return self.count + 1

    def append(self, keys: Vector, values: Vector, column: pa.Array) -> None:
        valid = cols.validity(column)
        _append_digit(keys, values, _NO_NULLS if valid is None else valid, self.low, self.count)


@leaf_kernel
def _append_digit(keys: Vector, values: Vector, valid: Vector, low: int, count: int) -> None:
    """A value outside the digit's range makes the key -1 for good."""
    for row in range(len(keys)):
        digit = np.int64(np.uint64(values[row]) - np.uint64(low))
        known = np.uint64(digit) < np.uint64(count)
        if len(valid) and not valid[row]:
            digit, known = np.int64(count), np.True_
        keys[row] = keys[row] * (count + 1) + digit if known and keys[row] >= 0 else -1


def _digit_of(column: pa.Array) -> tuple[_Digit, Vector]:
    if column.null_count == len(column):
        nothing = _Digit(lambda other: np.zeros(len(other), np.int32), 0, 0)
        return nothing, nothing.values_of(column)
    if cols.is_dictionary(column):
        texts = _numbered_dictionary(column.dictionary)
        distinct = len(texts.first_rows) == len(texts.ids)
        values = cols.numbers(column) if distinct else cols.by_code(texts.ids, column)
        return _text_digit(texts), values
    if cols.is_text(column):
        texts = TextNumbering(*cols.text_parts(column))
        return _text_digit(texts), texts.ids
    if isinstance(column, pa.LargeListArray):
        return _list_digit(column)
    values = integers_of(column)
    valid = cols.validity(column)
    present = values if valid is None else values[valid]
    low, high = int(present.min()), int(present.max())
    if high - low < _MAX_DIGIT_SPAN:
        return _Digit(integers_of, low, high - low + 1), values
    wide = IntegerNumbering(values.astype(np.int64), None)

    def find(other: pa.Array) -> Vector:
        return wide.lookup(integers_of(other).astype(np.int64))

    return _Digit(find, 0, len(wide.first_rows)), wide.ids


@cols.per_dictionary
def _numbered_dictionary(dictionary: pa.Array) -> TextNumbering:
    return TextNumbering(*cols.text_parts(dictionary))


def _text_digit(texts: TextNumbering) -> _Digit:
    find_dictionary = cols.per_dictionary(lambda values: texts.lookup(*cols.text_parts(values)))

    def find(other: pa.Array) -> Vector:
        if cols.is_dictionary(other):
            return cols.by_code(find_dictionary(other.dictionary), other)
        return texts.lookup(*cols.text_parts(other))

    return _Digit(find, 0, len(texts.first_rows))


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
    if values.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            return float_order(values + 0)  # Adding 0 turns -0.0 into 0.0.
    return values


def float_order(values: Vector) -> Vector:
    """Floats as integers of the same width and order, with every NaN as one value at the top."""
    unordered = np.isnan(values)
    if unordered.any():
        values = np.where(unordered, np.nan, values)
    return flip_negatives(values.view(f"i{values.itemsize}"))


def flip_negatives(bits: Vector) -> Vector:
    """Between a float's bits and its place in the order; its own inverse."""
    flipped: Vector = bits ^ ((bits >> (8 * bits.itemsize - 1)) & np.iinfo(bits.dtype).max)
    return flipped


def hash_rows(columns: Sequence[pa.Array], rows: int) -> Vector:
    """A uint64 for each row that depends on its values alone, in every process."""
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        valid = cols.validity(column)
        _mix(hashes, _value_hashes(column), _NO_NULLS if valid is None else valid)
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


@cols.per_dictionary
def _hashed_dictionary(dictionary: pa.Array) -> Vector:
    return hash_texts(*cols.text_parts(dictionary))


@leaf_kernel
def _mix(hashes: Vector, values: Vector, valid: Vector) -> None:
    for row in range(len(hashes)):
        value = _NULL_HASH if len(valid) and not valid[row] else values[row]
        mixed = (hashes[row] + np.uint64(value)) * _SPREAD
        hashes[row] = (mixed ^ (mixed >> np.uint64(32))) * _SPREAD
