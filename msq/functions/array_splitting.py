"""Splitting text into an array."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions import lists
from msq.functions.java_regex import java_regex
from msq.functions.per_setting import Setting, per_setting
from msq.functions.registry import scalar
from msq.plan.expr import Call, Literal
from segments import columns
from segments.kernel import Vector
from segments.types import VARCHAR, array_of

TOPIC = "arrays"

_TEXTS = array_of(VARCHAR)
_PLAIN = re.compile(r"(?:[^\\.^$|?*+()\[\]{}]|\\[^0-9A-Za-z])+")
_MARK = b"\xff"  # No UTF-8 text holds this byte.

PATTERN = Setting(java_regex)


def has_varying_pattern(call: Call) -> bool:
    return not isinstance(call.args[1], Literal)


@scalar("STRING_TO_ARRAY", (VARCHAR, PATTERN), _TEXTS, fails=has_varying_pattern)
@per_setting(_TEXTS, "separator")
def string_to_array(text: pa.Array, separator: str) -> pa.Array:
    """The pieces between the matches of a regular expression, less empty ones at the end."""
    plain = _PLAIN.fullmatch(separator)
    if plain:
        pieces = pc.split_pattern(text, re.sub(r"\\(.)", r"\1", separator, flags=re.DOTALL))
    else:
        # Arrow's own split forgets what came before a piece, and never gets past an empty match.
        marked = pc.replace_substring_regex(text, java_regex(separator).pattern, _MARK)
        pieces = pc.split_pattern(marked.view(pa.large_binary()), _MARK)
    offsets, elements = columns.list_parts(pieces.cast(pa.large_list(pieces.type.value_type)))
    elements = elements.view(VARCHAR.arrow)
    filled = lists.lengths_of(elements) > 0
    if not filled.all():
        rows = columns.rows_of(offsets)
        later = columns.offsets_from(filled)
        keep = later[offsets[1:]][rows] > later[:-1]
        firsts = offsets[:-1][np.diff(offsets) > 0]
        first_rows = rows[firsts]
        if not plain:
            keep[firsts] &= filled[firsts] | _starts_with_match(text, separator)[first_rows]
        keep[firsts] |= lists.lengths_of(text)[first_rows] == 0
        offsets, elements = lists.kept(offsets, elements, keep)
    return columns.from_list_parts(offsets, elements, columns.validity(text))


def _starts_with_match(text: pa.Array, separator: str) -> Vector:
    """As in Java, an empty match at the start makes no empty piece."""
    rest = pc.replace_substring_regex(text, rf"\A(?:{java_regex(separator).pattern})", "")
    return np.less(lists.lengths_of(rest), lists.lengths_of(text))
