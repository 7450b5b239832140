"""Raw values as a declared type, and the narrowest type that holds them unchanged."""

from __future__ import annotations

import re
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from ingest.values.cells import Cells
from ingest.values.from_arrow import from_arrow, natural_type
from ingest.values.from_json import from_json
from ingest.values.from_text import from_text
from ingest.values.outcome import Converted, Rules
from segments import columns
from segments.json.values import Kind, Values
from segments.json.writing import to_json
from segments.kernel import Vector
from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOAT,
    JSON,
    MULTI_VALUE,
    NULL,
    TIMESTAMP,
    VARCHAR,
    SqlType,
    array_of,
)

# One field of many records: from a text format, from JSON, or from a typed format.
Raw: TypeAlias = "Cells | Values | pa.Array"

_SCALARS = (BIGINT, DOUBLE, BOOLEAN, DATE, TIMESTAMP, VARCHAR)
_NEXT = {BIGINT: DOUBLE, FLOAT: DOUBLE, DATE: TIMESTAMP}
_TRIAL_ROWS = 64
_WORD = re.compile(r"(?i)[a-z]\D*")


def convert(raw: Raw, target: SqlType, rules: Rules) -> Converted:
    if isinstance(raw, Cells):
        return from_text(raw, target, rules)
    if isinstance(raw, Values):
        return from_json(raw, target, rules)
    return from_arrow(raw, target, rules)


def present(raw: Raw) -> Vector:
    """Which rows are not NULL."""
    if isinstance(raw, Cells):
        return raw.lengths >= 0
    if isinstance(raw, Values):
        return ~raw.are(Kind.MISSING, Kind.NULL)
    return columns.truth(raw.is_valid())


def taken(raw: Raw, rows: Vector) -> Raw:
    if isinstance(raw, Cells | Values) or raw.type not in (pa.string_view(), pa.binary_view()):
        return raw.take(rows)
    return raw.cast(pa.large_binary()).take(rows)  # Arrow cannot take from a view.


def shown(raw: Raw, rows: Vector) -> list[str]:
    """Some values as they were written, for messages."""
    raw = taken(raw, rows)
    if isinstance(raw, Cells):
        text = raw.unchecked_text()
    elif isinstance(raw, Values):
        text = raw.text()
    elif isinstance(raw, pa.ExtensionArray):
        return shown(raw.storage, np.arange(len(raw)))
    elif pa.types.is_nested(raw.type):
        text = to_json(raw)
    else:
        text = raw.cast(pa.large_string(), safe=False)
    return [(value or b"").decode(errors="replace") for value in text.view("large_binary").tolist()]


def _has_digits(raw: Cells | Values) -> bool:
    text = raw.unchecked_text() if isinstance(raw, Cells) else raw.text()
    return bool((columns.text_parts(text)[1] - ord("0") <= 9).any())


def widenings(current: SqlType) -> tuple[SqlType, ...]:
    """The type, then each type that holds its values too, narrowest first."""
    if current == NULL:
        return (NULL, *_SCALARS, *map(array_of, _SCALARS), JSON)
    if current == JSON:
        return (JSON,)
    if current.is_array and current.element:
        return (*(array_of(kind) for kind in widenings(current.element)[:-1]), JSON)
    if current in (VARCHAR, MULTI_VALUE):
        return (current, JSON)
    return (current, *widenings(_NEXT.get(current, VARCHAR)))


def common_type(first: SqlType, second: SqlType) -> SqlType:
    if NULL in (first, second):
        return second if first == NULL else first
    if MULTI_VALUE in (first, second):  # Only text formats give it, and it holds any text.
        return MULTI_VALUE
    return next(kind for kind in widenings(first) if kind in widenings(second))


def widened_for(raw: Raw, current: SqlType, rules: Rules) -> SqlType:
    """The narrowest type, from `current` on, that gives these values back unchanged."""
    if not isinstance(raw, Cells | Values):
        current = common_type(current, natural_type(raw.type))
    rows = np.flatnonzero(raw.lengths > 0 if isinstance(raw, Cells) else present(raw))
    if not len(rows):
        return VARCHAR if current == NULL and present(raw).any() else current
    trial = taken(raw, rows[:_TRIAL_ROWS])

    def fits(kind: SqlType) -> bool:
        return all(convert(values, kind, rules).misfits is None for values in (trial, raw))

    choices = [kind for kind in widenings(current) if kind != NULL]
    if isinstance(raw, Cells | Values) and _WORD.fullmatch(shown(trial, np.arange(1))[0]):
        # This spares wide inputs many slow trials. NaN is a number only among other numbers.
        ruled_out = [BIGINT, DATE, TIMESTAMP]
        if current == NULL and not _has_digits(raw):
            ruled_out.append(DOUBLE)
        choices = [kind for kind in choices if kind not in ruled_out]
    if isinstance(raw, Cells):  # Text that VARCHAR does not take holds the list delimiter.
        choices = [*(kind for kind in choices if kind in (current, *_SCALARS)), MULTI_VALUE]
    return next(filter(fits, choices))
