"""Makes one column of several."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa

from segments.columns.coding import MIN_REPEATS, compacted
from segments.columns.dictionaries import identity, mark_distinct
from segments.columns.parts import (
    from_codes,
    is_dictionary,
    numbers,
    offsets_from,
    text_parts,
    valid_flags,
)
from segments.columns.taking import decoded, take
from segments.kernel import Vector, leaf_kernel
from segments.numbering import TextNumbering


def concat(columns: Sequence[pa.Array]) -> pa.Array:
    """One column from pieces of one SQL type, keeping dictionaries where every piece has one."""
    if len(columns) == 1:
        return columns[0]
    if all(map(is_dictionary, columns)):
        return _concat_coded(columns)
    if all(column.null_count == len(column) for column in columns):
        return pa.nulls(sum(map(len, columns)), decoded(columns[0]).type)
    return pa.concat_arrays([decoded(column) for column in columns])


def _concat_coded(columns: Sequence[pa.Array]) -> pa.Array:
    dictionaries: list[pa.Array] = []
    owners, last = [], None
    for dictionary in (column.dictionary for column in columns):
        if (name := identity(dictionary)) != last:
            dictionaries.append(dictionary)
        owners.append(len(dictionaries) - 1)
        last = name
    starts = offsets_from(np.array([*map(len, dictionaries)]))
    if len(dictionaries) > 1 and MIN_REPEATS * starts[-1] > sum(map(len, columns)):
        sharing = groupby(zip(owners, columns, strict=True), itemgetter(0))
        return concat([compacted(concat([piece for _, piece in same])) for _, same in sharing])
    indices = pa.concat_arrays([column.indices for column in columns])
    if len(dictionaries) == 1:
        return pa.DictionaryArray.from_arrays(indices, dictionaries[0], safe=False)
    # Merged, or the dictionary would grow with each concatenation until it was of no use.
    values = pa.concat_arrays(dictionaries)
    merged = TextNumbering(*text_parts(values))
    codes, ends = np.empty(len(indices), np.int32), offsets_from(np.array([*map(len, columns)]))
    _recode(numbers(indices), ends, starts[owners], np.append(merged.ids, np.int32(0)), codes)
    whole = from_codes(codes, take(values, merged.first_rows), valid_flags(indices))
    mark_distinct(whole.dictionary, ascending=False)
    return whole


@leaf_kernel
def _recode(codes: Vector, ends: Vector, firsts: Vector, new_codes: Vector, out: Vector) -> None:
    """Each piece of `codes` counts from its own first in `new_codes`. NULL rows get any."""
    for piece in range(len(firsts)):
        old, new = codes[ends[piece] : ends[piece + 1]], out[ends[piece] : ends[piece + 1]]
        known = new_codes[firsts[piece] :]
        last = np.uint32(len(known) - 1)
        for row in range(len(old)):
            new[row] = known[min(np.uint32(old[row]), last)]
