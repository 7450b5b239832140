"""Lets a kernel that needs a constant, such as a pattern, take it from a column."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from msq.functions.operands import Operand, as_column, is_constant
from segments import columns
from segments.types import SqlType


def for_each_setting(
    apply: Callable[..., pa.Array], result: SqlType, subject: pa.Array, *settings: Operand
) -> pa.Array:
    """Calls `apply(part of subject, *values)` once for each distinct set of values without NULL."""

    def applied(part: pa.Array, values: list[object]) -> pa.Array:
        is_null = None in values or part.null_count == len(part)
        return pa.nulls(len(part), result.arrow) if is_null else apply(part, *values)

    if all(map(is_constant, settings)):
        return applied(subject, [setting.as_py() for setting in settings])
    from segments.keys import group_rows

    varying = [as_column(setting, len(subject)) for setting in settings]
    groups = group_rows(varying, len(subject))
    order = np.argsort(groups.ids, kind="stable")
    starts = columns.offsets_from(np.bincount(groups.ids))
    grouped = columns.take(subject, order)
    distinct = zip(*(column.take(groups.first_rows).to_pylist() for column in varying), strict=True)
    parts = [
        applied(grouped[starts[group] : starts[group + 1]], list(values))
        for group, values in enumerate(distinct)
    ]
    return columns.take(columns.concat(parts), np.argsort(order))
