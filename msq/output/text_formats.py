"""Result rows as CSV, as JSON lines or as a table for people."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from msq.output.arrow import unique_names
from msq.output.prefetch import map_ahead
from segments import columns as cols
from segments.calendar import civil, zone_named
from segments.calendar.formatting import format_times
from segments.json.writing import joined, json_objects, to_json

_TEXT = pa.large_string()
_PIECE_ROWS = 1 << 15  # The cells of so many rows are still in cache when they are joined.
_MEASURED_ROWS = 10_000
_MAX_PADDING = 1000  # Or one long cell would make every row as long.
# The main blocks of East Asian scripts and of emoji.
_TWO_COLUMNS = (
    "[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff00-\uff60"
    "\U0001f300-\U0001faff\U00020000-\U0003ffff]"
)
_NO_COLUMN = r"[\p{Mn}\p{Me}\p{Cf}]"


def csv_lines(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[memoryview]:
    """RFC 4180 with a header. NULL is an empty field, and the empty string is `""`."""
    yield csv_rows([pa.array([name], _TEXT) for name in schema.names])
    yield from _formatted(lambda batch: csv_rows(batch.columns), batches)


def json_lines(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[memoryview]:
    names = unique_names(schema.names)

    def objects(batch: pa.RecordBatch) -> memoryview:
        members = dict(zip(names, map(json_cells, batch.columns), strict=True))
        return lines([json_objects(members, batch.num_rows)], "")

    return _formatted(objects, batches)


def table_lines(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], cell_width: int | None = None
) -> Iterator[memoryview]:
    """The first rows set the columns' widths. Only `cell_width` cuts a value short."""
    header = [readable(pa.array([name], _TEXT), cell_width) for name in schema.names]
    pages = ([readable(column, cell_width) for column in batch.columns] for batch in batches)
    measured: list[list[pa.Array]] = []
    while sum(len(page[0]) for page in measured) < _MEASURED_ROWS and (page := next(pages, None)):
        measured.append(page)
    longest = (
        max(pc.max(_widths(page[at])).as_py() or 0 for page in (header, *measured))
        for at in range(len(header))
    )
    widths = [min(width, _MAX_PADDING) for width in longest]
    rule = [pa.array(["-" * width], _TEXT) for width in widths]
    flush_right = [_is_number(kind) for kind in schema.types]
    if not flush_right[-1]:
        widths[-1] = 0
    for page in chain([header, rule], measured, pages):
        yield lines(list(map(_padded, page, widths, flush_right)), "  ")


def _widths(texts: pa.Array) -> pa.Array:
    """In a terminal's columns."""
    widths = pc.utf8_length(texts)
    if widths.equals(pc.binary_length(texts)):
        return widths
    widths = pc.add(widths, pc.count_substring_regex(texts, _TWO_COLUMNS))
    return pc.subtract(widths, pc.count_substring_regex(texts, _NO_COLUMN))


def _padded(texts: pa.Array, width: int, flush_right: bool) -> pa.Array:
    lacking = pc.max_element_wise(pc.subtract(width, _widths(texts)), 0)
    spaces = pc.binary_repeat(pa.scalar(" ", _TEXT), lacking)
    return joined(spaces, texts) if flush_right else joined(texts, spaces)


def _formatted(
    format_rows: Callable[[pa.RecordBatch], memoryview], batches: Iterable[pa.RecordBatch]
) -> Iterator[memoryview]:
    """The text of each piece of the batches, in order, made on several cores."""
    pieces = (
        batch.slice(start, _PIECE_ROWS)
        for batch in batches
        for start in range(0, batch.num_rows, _PIECE_ROWS)
    )
    return map_ahead(format_rows, pieces)


def csv_rows(columns: Sequence[pa.Array]) -> memoryview:
    fields = [
        cells(column) if _is_bare(column.type) else _csv_field(cells(column)) for column in columns
    ]
    return lines(fields, ",")


def json_cells(column: pa.Array) -> pa.Array:
    return (
        joined('"', cells(column), '"') if pa.types.is_timestamp(column.type) else to_json(column)
    )


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _is_bare(kind: pa.DataType) -> bool:
    return _is_number(kind) or pa.types.is_temporal(kind) or kind == pa.bool_()


def cells(column: pa.Array) -> pa.Array:
    """Each value as plain text, and NULL for NULL."""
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
    offsets, data = cols.text_parts(text)
    used = data[offsets[0] : offsets[-1]]
    # One pass over all the bytes costs far less than a search of each value.
    present = (character for character in '",\n\r' if (used == ord(character)).any())
    special = (pc.match_substring(text, character) for character in present)
    needs_quotes = reduce(pc.or_, special, pc.equal(pc.binary_length(text), 0))
    if not pc.any(needs_quotes).as_py():
        return text
    return pc.if_else(needs_quotes, joined('"', pc.replace_substring(text, '"', '""'), '"'), text)


def readable(column: pa.Array, width: int | None = None) -> pa.Array:
    """Cells for people. Control characters would break a table, or drive the terminal."""
    text = cells(column)
    if width:
        cut = joined(pc.utf8_slice_codeunits(text, 0, width - 3), "...")
        text = pc.if_else(pc.greater(pc.utf8_length(text), width), cut, text)
    for character, shown in (("\n", "\\n"), ("\r", "\\r"), ("\t", "\\t")):
        text = pc.replace_substring(text, character, shown)
    return pc.replace_substring_regex(text, r"\p{Cc}", "\ufffd").fill_null("NULL")


def lines(fields: Sequence[pa.Array], separator: str) -> memoryview:
    """NULL is written as nothing."""
    between, end, nothing = (pa.scalar(text, _TEXT) for text in (separator, "\n", ""))
    last = pc.binary_join_element_wise(fields[-1], nothing, end, null_handling="replace")
    rows = pc.binary_join_element_wise(*fields[:-1], last, between, null_handling="replace")
    offsets, data = cols.text_parts(rows)
    return data[offsets[0] : offsets[-1]].data
