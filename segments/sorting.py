"""Sorting by any columns: keys and row numbers are packed into uint64s for NumPy's SIMD sort."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.kernel import Vector, leaf_kernel
from segments.keys import integers_of, spelled
from segments.packing import filled, reduced
from segments.text_order import ranks_within, text_ranks


def sort_order(
    columns: Sequence[pa.Array],
    rows: int,
    descending: Sequence[bool] | None = None,
    nulls_first: Sequence[bool] | None = None,
) -> Vector:
    """The row numbers in sorted order. Equal rows keep their order."""
    if rows < 2:
        return np.arange(rows)
    sort = _Sort(rows)
    for at, column in enumerate(columns):
        if column.null_count < len(column) and sort.has_ties():
            sort.by(column, bool(descending and descending[at]), not nulls_first or nulls_first[at])
    return sort.finish()


class _Sort:
    """A pass sorts by as many bits of the keys as fit in a word. The next one takes only the rows
    that tied, and starts their words with the number of their tie."""

    def __init__(self, rows: int) -> None:
        self._order: Vector | None = None
        self._places: Vector | None = None  # In the order, of the rows that still tie.
        self._rows: Vector | None = None  # Those rows. None is every row, as they came.
        self._words = np.zeros(rows, np.uint64)
        self._bits = 0  # In use in each word.
        self._is_sorted = True

    def has_ties(self) -> bool:
        if not self._room:
            self._keep_ties()
        return len(self._words) > 0

    def by(self, column: pa.Array, descending: bool, nulls_first: bool) -> None:
        valid = cols.validity(column)
        if valid is not None:
            self._append((valid if nulls_first else ~valid).astype(np.uint64), 1)
        if cols.is_text(column):
            return self._by_text(column if valid is None else column.fill_null(""), descending)
        values = _ordered_integers(column)
        digit, top = reduced(
            values
            if valid is None
            else filled(values, valid, np.array([[0, len(values)]]), len(values))
        )
        return self._append(np.uint64(top) - digit if descending else digit, top.bit_length())

    def finish(self) -> Vector:
        if not self._is_sorted:
            self._pass()
        return np.arange(len(self._words)) if self._order is None else self._order

    @property
    def _row_bits(self) -> int:
        return (len(self._words) - 1).bit_length()

    @property
    def _room(self) -> int:
        return 64 - self._row_bits - self._bits

    def _append(self, values: Vector, bits: int) -> None:
        while bits and self.has_ties():
            taken = min(bits, self._room)
            bits -= taken
            _append_bits(self._words, self._of_tied(values), bits, taken)
            self._bits, self._is_sorted = self._bits + taken, False

    def _of_tied(self, values: Vector) -> Vector:
        return values if self._rows is None else values[self._rows]

    def _by_text(self, column: pa.Array, descending: bool) -> None:
        """Ranking is dear, so it is done only within the ties that the keys before have left."""
        if not self._is_sorted:
            self._keep_ties()
        if not (count := len(self._words)):
            return
        edges = np.concatenate(
            [[0], np.flatnonzero(self._words[1:] != self._words[:-1]) + 1, [count]]
        )
        rows = (np.arange(count) if self._rows is None else self._rows).astype(np.uint32)
        ranked = self._of_tied(ranks_within(*cols.text_parts(column), rows, edges))
        if descending:
            ranked = np.repeat(edges[:-1] + edges[1:] - 1, np.diff(edges)) - ranked
        self._words, self._bits, self._is_sorted = ranked.view(np.uint64), self._row_bits, False

    def _pass(self) -> None:
        words, row_bits = self._words, self._row_bits
        if not _number_rows(words, row_bits):
            words.sort()
        moved = (words & np.uint64((1 << row_bits) - 1)).view(np.int64)
        if self._order is None or self._rows is None:
            self._order = moved
        else:
            self._order[self._places] = self._rows[moved]

    def _keep_ties(self) -> None:
        self._pass()
        assert self._order is not None
        tied = np.empty(len(self._words), np.int64)
        count = _number_ties(self._words, self._row_bits, tied)
        self._places = tied[:count] if self._places is None else self._places[tied[:count]]
        self._words, self._rows = self._words[:count], self._order[self._places]
        self._bits, self._is_sorted = int(self._words[-1]).bit_length() if count else 0, True


@leaf_kernel
def _number_rows(words: Vector, row_bits: int) -> bool:
    """End each word with its position. Gives whether they ascend already."""
    descents = 0
    for at in range(1, len(words)):
        descents += words[at] < words[at - 1]
    for at in range(len(words)):
        words[at] = words[at] << np.uint64(row_bits) | np.uint64(at)
    return descents == 0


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
    if cols.is_dictionary(column) and cols.is_sorted(column.dictionary):
        return cols.numbers(column)
    if cols.is_dictionary(column) and len(column.dictionary) > 16 * len(column):
        column = cols.decoded(column)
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
