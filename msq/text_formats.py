"""Result rows as CSV, as JSON lines or as a table for people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from segments import columns as cols
from segments.calendar import civil, zone_named
from segments.calendar.formatting import format_times
from segments.json.writing import joined, json_objects, to_json

_TEXT = pa.large_string()


def csv_lines(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[memoryview]:
    """RFC 4180 with a header. NULL is an empty field, and the empty string is `""`."""
    yield _lines([_csv_field(pa.array([name], _TEXT)) for name in schema.names], ",")
    for batch in batches:
        fields = [
            _cells(column) if _is_bare(column.type) else _csv_field(_cells(column))
            for column in batch.columns
        ]
        yield _lines([field.fill_null("") for field in fields], ",")


def json_lines(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[memoryview]:
    """A repeated column name gets a suffix, because a JSON reader would keep only one."""
    names: list[str] = []
    for name in schema.names:
        while name in names:
            name += "_"
        names.append(name)
    for batch in batches:
        members = {
            name: joined('"', _cells(column), '"')
            if pa.types.is_timestamp(column.type)
            else to_json(column)
            for name, column in zip(names, batch.columns, strict=True)
        }
        yield _lines([json_objects(members, batch.num_rows)], "")


def table_lines(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[memoryview]:
    header = [_printable(pa.array([name], _TEXT)) for name in schema.names]
    pages = [[_printable(_cells(column)) for column in batch.columns] for batch in batches]
    widths = [
        max(pc.max(pc.utf8_length(page[at])).as_py() or 0 for page in (header, *pages))
        for at in range(len(header))
    ]
    rule = [pa.array(["-" * width], _TEXT) for width in widths]
    pads = [pc.utf8_lpad if _is_number(kind) else pc.utf8_rpad for kind in schema.types]
    for page in (header, rule, *pages):
        padded = [pad(cells, width) for pad, cells, width in zip(pads, page, widths, strict=True)]
        yield _lines([*padded[:-1], page[-1] if pads[-1] is pc.utf8_rpad else padded[-1]], "  ")


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _is_bare(kind: pa.DataType) -> bool:
    return _is_number(kind) or pa.types.is_temporal(kind) or kind == pa.bool_()


def _cells(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return column.cast(_TEXT)
    if pa.types.is_timestamp(kind):
        return _iso_times(column)
    text = to_json(column)
    nested = pa.types.is_nested(kind) or isinstance(column, pa.ExtensionArray)
    return text if nested or pa.types.is_integer(kind) else pc.ascii_trim(text, '"')


def _iso_times(column: pa.Array) -> pa.Array:
    """In the column's zone, with its offset. Arrow's zones have no daylight saving after 2037."""
    instants = column.view(pa.timestamp("us"))
    if column.type.tz in (None, "UTC"):
        return pc.ascii_trim(to_json(instants), '"')
    zone, valid = zone_named(column.type.tz), cols.validity(column)
    times = civil.filled(instants, valid)
    local = to_json(cols.from_numbers(zone.to_local(times), instants.type, valid))
    return joined(pc.ascii_trim(local, '"Z'), cols.decoded(format_times(times, "ZZ", zone)))


def _csv_field(text: pa.Array) -> pa.Array:
    special = (pc.match_substring(text, character) for character in '",\n\r')
    needs_quotes = reduce(pc.or_, special, pc.equal(pc.binary_length(text), 0))
    if not pc.any(needs_quotes).as_py():
        return text
    return pc.if_else(needs_quotes, joined('"', pc.replace_substring(text, '"', '""'), '"'), text)


def _printable(text: pa.Array) -> pa.Array:
    """Control characters would break the table, or drive the terminal."""
    for character, shown in (("\n", "\\n"), ("\r", "\\r"), ("\t", "\\t")):
        text = pc.replace_substring(text, character, shown)
    return pc.replace_substring_regex(text, r"\p{Cc}", "\ufffd").fill_null("NULL")


def _lines(fields: Sequence[pa.Array], separator: str) -> memoryview:
    pieces = [piece for field in fields for piece in (separator, field)]
    offsets, data = cols.text_parts(joined(*pieces[1:], "\n"))
    return data[offsets[0] : offsets[-1]].data
