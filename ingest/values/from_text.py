"""Text as any type."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest.values import numbers, times
from ingest.values.cells import Cells, matching
from ingest.values.outcome import Converted, Rules, unless_empty
from segments import columns
from segments.json.writing import to_json
from segments.kernel import Vector
from segments.types import BIGINT, BOOLEAN, DATE, DOUBLE, FLOAT, JSON, TIMESTAMP, SqlType

NOT_UTF8 = 'is not UTF-8 text; name the file\'s "encoding" in the input format'
_JSON_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?"


def from_text(cells: Cells, target: SqlType, rules: Rules) -> Converted:
    converted = _converted(cells, target, rules)
    if rules.inferred and converted.column.null_count and converted.faults is None:
        # Only an empty field is NULL: one of spaces is text.
        blank = columns.truth(converted.column.is_null()) & (cells.lengths > 0)
        return converted.with_misfits(blank)
    return converted


def _converted(cells: Cells, target: SqlType, rules: Rules) -> Converted:
    if target == BIGINT:
        return numbers.to_integers(cells, rules.inferred)
    if target == DOUBLE:
        return numbers.to_doubles(cells, rules.inferred)
    if target == FLOAT:
        return as_floats(numbers.to_doubles(cells, rules.inferred))
    if target == DATE:
        return times.to_dates(cells, rules)
    if target == TIMESTAMP:
        return times.to_timestamps(cells, rules)
    if target == BOOLEAN:
        return _to_booleans(cells, rules.inferred)
    text, broken = cells.checked_text()
    if target.element:
        converted = _to_lists(cells, text, target.element, rules)
    elif target == JSON:
        converted = Converted(_to_json(cells, text))
    else:
        converted = Converted(text, _holding(text, cells.spelling.list_delimiter))
    return converted if broken is None else replace(converted, faults=broken, reason=NOT_UTF8)


def as_floats(doubles: Converted) -> Converted:
    wide, valid = columns.numbers(doubles.column), columns.validity(doubles.column)
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = wide.astype(np.float32)
    misfits = np.isinf(narrow) & np.isfinite(wide) & (True if valid is None else valid)
    if doubles.misfits is not None:
        misfits |= doubles.misfits
    return Converted(columns.from_numbers(narrow, FLOAT.arrow, valid), unless_empty(misfits))


def _to_booleans(cells: Cells, inferred: bool) -> Converted:
    text = pc.ascii_lower(cells.trimmed())
    words = ["", "false", "true"] if inferred else ["", "false", "true", "0", "1", "no", "yes"]
    codes = columns.numbers(pc.index_in(text, pa.array(words, text.type)).fill_null(-1))
    column = columns.from_numbers(codes % 2 == 0, pa.bool_(), codes > 0)
    return Converted(column, unless_empty((codes < 0) & (cells.lengths > 0)))


def _holding(text: pa.Array, delimiter: str | None) -> Vector | None:
    if not delimiter or not (columns.text_parts(text)[1] == delimiter.encode()[0]).any():
        return None
    return unless_empty(columns.truth(pc.match_substring(text, delimiter)))


def _split(text: pa.Array, delimiter: str | None) -> tuple[Vector, pa.Array]:
    if delimiter:
        return columns.list_parts(pc.split_pattern(text, delimiter).cast(pa.large_list(text.type)))
    return columns.offsets_from(columns.truth(text.is_valid())), text.drop_null()


def _to_lists(cells: Cells, text: pa.Array, element: SqlType, rules: Rules) -> Converted:
    offsets, items = _split(text, cells.spelling.list_delimiter)
    inner = from_text(Cells.of(items, replace(cells.spelling, list_delimiter=None)), element, rules)
    return inner.in_lists(offsets, columns.validity(text))


def _to_json(cells: Cells, text: pa.Array) -> pa.Array:
    """As in Druid, the text is a JSON string, or a list of them; PARSE_JSON reads JSON text."""

    def scalars(values: pa.Array) -> pa.Array:
        if not cells.spelling.numbers_in_json:
            return to_json(values)
        return pc.if_else(matching(values, _JSON_NUMBER), values, to_json(values))

    lists = _holding(text, cells.spelling.list_delimiter)
    if lists is None:
        return scalars(text)
    offsets, items = _split(text, cells.spelling.list_delimiter)
    marked = pa.ExtensionArray.from_storage(pa.json_(pa.large_string()), scalars(items))
    return pc.if_else(lists, to_json(pa.LargeListArray.from_arrays(offsets, marked)), scalars(text))
