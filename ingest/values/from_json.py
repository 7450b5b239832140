"""JSON values as any type."""

import numpy as np

from ingest.values.cells import PADDING, Cells, Spelling
from ingest.values.from_text import from_text
from ingest.values.outcome import Converted, Rules, unless_empty
from segments import columns
from segments.json.values import BOOLEANS, NUMBERS, Kind, Values
from segments.types import BOOLEAN, JSON, VARCHAR, SqlType

_NOTHING = (Kind.MISSING, Kind.NULL)
_NUMERIC = Spelling(known_numbers=True)


def from_json(values: Values, target: SqlType, rules: Rules) -> Converted:
    if target == JSON:
        return Converted(values.json())
    if target.element:
        return _to_lists(values, target.element, rules)
    if target == VARCHAR:
        nested = values.are(Kind.ARRAY, Kind.OBJECT) if rules.inferred else values.are(Kind.ARRAY)
        return Converted(values.text(), unless_empty(nested))
    if target == BOOLEAN and (rules.inferred or values.are(*_NOTHING, *BOOLEANS).all()):
        return Converted(values.booleans(), unless_empty(~values.are(*_NOTHING, *BOOLEANS)))
    if not rules.inferred:
        return from_text(_cells(values), target, rules)
    # JSON says what is a number and what is a string, and inference takes its word.
    own = values.are(*NUMBERS) if target.is_number else values.are(Kind.STRING)
    cells = _cells(values.where(own))
    others = (~own & ~values.are(*_NOTHING)) | (cells.lengths == 0)
    return from_text(cells, target, rules).with_misfits(others)


def _cells(values: Values) -> Cells:
    """The values as text, left where they are unless one has to be unescaped."""
    starts, stops = values.starts, values.stops
    if values.untidy.any() or stops.max(initial=0) + PADDING > len(values.data):
        return Cells.of(values.text(), _NUMERIC)
    quoted = values.are(Kind.STRING)
    lengths = (stops - starts).astype(np.int32) - 2 * quoted.view(np.int8)
    lengths[values.are(*_NOTHING)] = -1
    return Cells(values.data, starts + quoted, lengths, _NUMERIC)


def _to_lists(values: Values, element: SqlType, rules: Rules) -> Converted:
    offsets, elements = values.elements()
    present = ~values.are(*_NOTHING)
    single = present & ~values.are(Kind.ARRAY)
    if single.any() and not rules.inferred:
        places = offsets[:-1][single]
        cells = np.insert(elements.cells, places, values.cells[single], axis=0)
        offsets, elements = offsets + columns.offsets_from(single), Values(values.data, cells)
    if element == VARCHAR and not rules.inferred:
        inner = Converted(elements.text())
    else:
        inner = from_json(elements, element, rules)
    lists = inner.in_lists(offsets, present)
    return lists.with_misfits(single) if rules.inferred else lists
