"""Columns in memory.

A column is one `pa.Array` of its `SqlType.arrow`. A text column (VARCHAR or JSON) may instead be a
dictionary array with int32 codes. Its dictionary holds no NULL, but may hold repeats and values
that no row uses. The elements of a list are never dictionary-encoded.
"""

from segments.columns.coding import coded
from segments.columns.concatenation import concat
from segments.columns.dictionaries import (
    by_code,
    dictionary_hashes,
    identity,
    is_distinct,
    is_sorted,
    mark_distinct,
    per_dictionary,
)
from segments.columns.parts import (
    Flags,
    from_codes,
    from_numbers,
    from_text_parts,
    from_values,
    is_dictionary,
    is_fixed_width,
    is_text,
    list_parts,
    numbers,
    offsets_from,
    offsets_of,
    repeated,
    rows_of,
    size_of,
    text_parts,
    truth,
    valid_flags,
    validity,
)
from segments.columns.taking import (
    decoded,
    from_list_parts,
    joined,
    runs,
    take,
    take_coded,
    take_or_null,
    to_values,
)

__all__ = [
    "Flags",
    "by_code",
    "coded",
    "concat",
    "decoded",
    "dictionary_hashes",
    "from_codes",
    "from_list_parts",
    "from_numbers",
    "from_text_parts",
    "from_values",
    "identity",
    "is_dictionary",
    "is_distinct",
    "is_fixed_width",
    "is_sorted",
    "is_text",
    "joined",
    "list_parts",
    "mark_distinct",
    "numbers",
    "offsets_from",
    "offsets_of",
    "per_dictionary",
    "repeated",
    "rows_of",
    "runs",
    "size_of",
    "take",
    "take_coded",
    "take_or_null",
    "text_parts",
    "to_values",
    "truth",
    "valid_flags",
    "validity",
]
