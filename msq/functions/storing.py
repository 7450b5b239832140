"""What statements do to values on their way into a table."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions.operands import all_valid, both, invalid
from msq.functions.parameters import ANY, Constant
from msq.functions.registry import scalar
from segments import columns
from segments.types import VARCHAR, array_of

_TEXT_ARRAY = array_of(VARCHAR)


@scalar("EXACT_IN_DOUBLE", (ANY, Constant(VARCHAR)), lambda t: t[0], fails=True, internal=True)
def exact_in_double(value: pa.Array, column_name: str) -> pa.Array:
    """Integers, or arrays of them, as they are. One that DOUBLE would round is an error."""
    integers = value.flatten() if pa.types.is_large_list(value.type) else value
    exact = columns.numbers(integers)
    widened = exact.astype(np.float64)
    with np.errstate(invalid="ignore"):
        differs = (widened.astype(np.int64) != exact) | (widened >= 2.0**63)
    for rounded in exact[both(differs, all_valid(integers))][:1]:
        raise invalid(
            f'Column "{column_name}" mixes BIGINT with DOUBLE, and DOUBLE cannot hold {rounded} '
            "exactly. CAST the new values to the column's type, or retype it with "
            "REPLACE ... OVERWRITE ALL."
        )
    return value


@scalar("ARRAY_WITHOUT_NULS", _TEXT_ARRAY, _TEXT_ARRAY, internal=True)
def array_without_nuls(lists: pa.Array) -> pa.Array:
    """The texts without their NUL characters."""
    offsets, texts = columns.list_parts(lists)
    stripped = pc.replace_substring(texts, "\0", "")
    return columns.from_list_parts(offsets, stripped, columns.validity(lists))
