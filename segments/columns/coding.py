"""Gives text a dictionary that suits its rows, or none."""

import numpy as np
import pyarrow as pa

from segments.columns.parts import (
    from_codes,
    from_text_parts,
    is_dictionary,
    numbers,
    text_parts,
    validity,
)
from segments.columns.taking import decoded, take
from segments.numbering import IntegerNumbering, TextNumbering

MIN_REPEATS = 2  # Rows for each value, below which merging dictionaries costs more than decoding.
_FEW_ROWS = 256
_PROBED_ROWS = 4096
_ROWS_PER_VALUE = 4  # With fewer, making a dictionary costs more than it saves.


def coded(text: pa.Array) -> pa.Array:
    """With a dictionary, if its values repeat enough."""
    if is_dictionary(text):
        return text
    probe = TextNumbering(*text_parts(text.slice(0, _PROBED_ROWS)))
    if len(probe.first_rows) > 0.93 * _PROBED_ROWS:  # As tens of thousands of values would give.
        return text
    numbering = probe if len(text) <= _PROBED_ROWS else TextNumbering(*text_parts(text))
    if len(numbering.first_rows) * _ROWS_PER_VALUE > len(text):
        return text
    dictionary = take(from_text_parts(*text_parts(text)), numbering.first_rows)
    return from_codes(numbering.ids, dictionary, validity(text))


def compacted(column: pa.Array) -> pa.Array:
    """With only the values that its rows use, and with no dictionary if they hardly repeat."""
    if not is_dictionary(column) or MIN_REPEATS * len(column.dictionary) <= len(column):
        return column
    if len(column) < _FEW_ROWS or column.null_count == len(column):
        return decoded(column)
    codes, valid = numbers(column).astype(np.int64), validity(column)
    if valid is not None:
        codes[~valid] = codes[valid.argmax()]
    used = IntegerNumbering(codes, len(column.dictionary))
    if MIN_REPEATS * len(used.first_rows) > len(column):
        return decoded(column)
    return from_codes(used.ids, take(column.dictionary, codes[used.first_rows]), valid)
