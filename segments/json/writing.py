"""Columns of any Arrow type as compact JSON text."""

import base64
import json
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segments import columns
from segments.errors import Error
from segments.instructions import store_word
from segments.json.scanner import ESCAPED
from segments.json.values import Values
from segments.kernel import Vector, leaf_kernel

_TEXT = pa.large_string()
_QUOTE = ord('"')
_TICKS_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_DAYS_A_CYCLE = 146_097
_NEAR_DAYS = 10_000_000


def to_json(column: pa.Array, is_json: bool = False) -> pa.Array:
    """Each value as JSON, and NULL for NULL. With `is_json`, text is taken to be JSON already.

    Times are ISO 8601 strings and bytes are base64. NaN and the infinities become strings.
    """
    kind, types = column.type, pa.types
    if isinstance(column, pa.ExtensionArray):
        if isinstance(kind, pa.JsonType):
            return Values.of(column.storage.cast(_TEXT)).json()
        return to_json(column.storage, is_json)
    if types.is_dictionary(kind):
        if len(column.dictionary) < len(column):
            return to_json(column.dictionary, is_json).take(column.indices)
        return to_json(column.dictionary_decode(), is_json)
    if types.is_struct(kind):
        members = zip(kind, column.flatten(), strict=True)
        texts = {field.name: to_json(member, is_json) for field, member in members}
        return _with_nulls_of(column, json_objects(texts, len(column)))
    if types.is_map(kind):
        entries = column.view(pa.list_(kind.field(0)))
        keys, values = entries.flatten().flatten()
        names = Values.of(to_json(keys)).text()
        objects = objects_of(_list_offsets(entries), names, to_json(values, is_json))
        return _with_nulls_of(column, objects)
    if types.is_nested(kind) and not types.is_union(kind):
        arrays = arrays_of(_list_offsets(column), to_json(column.flatten(), is_json))
        return _with_nulls_of(column, arrays)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return column.cast(_TEXT) if is_json else quoted(column.cast(_TEXT))
    return _scalars(column)


def _scalars(column: pa.Array) -> pa.Array:
    kind, types = column.type, pa.types
    if types.is_floating(kind):
        return _floats(column if kind.bit_width > 16 else column.cast(pa.float32()))
    if types.is_timestamp(kind):
        return joined('"', _instants(column), 'Z"')
    if types.is_date(kind):
        return joined('"', _dated(column.cast(pa.date32(), safe=False), 1), '"')
    if types.is_time(kind):
        return joined('"', column.cast(_TEXT), '"')
    if "binary" in str(kind):
        return joined('"', base64_text(column.cast(pa.large_binary())), '"')
    try:
        return column.cast(_TEXT)
    except pa.ArrowNotImplementedError:
        raise Error("QueryNotSupported", f"Values of type {kind} have no JSON form.") from None


def _floats(column: pa.Array) -> pa.Array:
    text, values = column.cast(_TEXT), columns.numbers(column)
    with np.errstate(invalid="ignore"):
        whole = values == np.rint(values)
    if whole.any():  # A point keeps a whole number from reading back as an integer.
        bare = pc.and_(pa.array(whole), pc.invert(pc.match_substring(text, "e")))
        text = joined(text, pc.if_else(bare, pa.scalar(".0", _TEXT), pa.scalar("", _TEXT)))
    if not np.isfinite(values).all():
        words = pa.array(['"NaN"', '"Infinity"', '"-Infinity"'], _TEXT)
        spelled = columns.take(words, (values > 0) + 2 * (values < 0))
        text = pc.if_else(pc.is_finite(column), text, spelled)
    return text


def _instants(column: pa.Array) -> pa.Array:
    """Milliseconds are always shown, and finer digits where they are not zeros."""
    unit = "ms" if column.type.unit == "s" else column.type.unit
    text = _dated(column.cast(pa.timestamp(unit)), _TICKS_A_DAY[unit])
    for _ in range({"us": 1, "ns": 2}.get(unit, 0)):
        text = pc.if_else(pc.ends_with(text, "000"), pc.utf8_slice_codeunits(text, 0, -3), text)
    return pc.replace_substring(text, " ", "T")


def _dated(column: pa.Array, ticks_a_day: int) -> pa.Array:
    """Arrow writes no year beyond 32,767, so far times are moved by whole 400-year cycles."""
    whole = pa.int32() if column.type == pa.date32() else pa.int64()
    ticks = columns.numbers(column.view(whole).cast(pa.int64()))
    days = ticks // ticks_a_day
    is_far = np.abs(days) > _NEAR_DAYS
    if not is_far.any():
        return column.cast(_TEXT)
    cycles = np.where(is_far, days // _DAYS_A_CYCLE, 0)
    near = ticks - cycles * _DAYS_A_CYCLE * ticks_a_day
    moved = columns.from_numbers(near, pa.int64(), columns.validity(column))
    text = moved.cast(whole).view(column.type).cast(_TEXT)
    year, rest = pc.extract_regex(text, r"(?P<year>-?\d+)(?P<rest>.*)").flatten()
    far = joined(pc.add(year.cast(pa.int64()), pa.array(400 * cycles)).cast(_TEXT), rest)
    return pc.if_else(pa.array(is_far), far, text)


def base64_text(column: pa.Array) -> pa.Array:
    """Each value of a large_binary column in base64."""
    filler = pa.array([b"", b"\0", b"\0\0"], column.type)
    lacking = -np.diff(columns.offsets_of(column)) % 3
    padded = pc.binary_join_element_wise(column, columns.take(filler, lacking), filler[0])
    offsets, data = columns.text_parts(padded)
    text = np.frombuffer(bytearray(base64.b64encode(data[: offsets[-1]].data)), np.uint8)
    offsets = offsets // 3 * 4
    for count in (1, 2):
        text[offsets[1:][(lacking >= count) & (np.diff(offsets) > 0)] - count] = ord("=")
    return columns.from_text_parts(offsets, text, columns.validity(column))


def _list_offsets(lists: pa.Array) -> Vector:
    """Offsets into `lists.flatten()`, for any kind of list."""
    return columns.offsets_from(columns.numbers(pc.list_value_length(lists).fill_null(0)))


def _with_nulls_of(column: pa.Array, text: pa.Array) -> pa.Array:
    return columns.from_text_parts(*columns.text_parts(text), columns.validity(column))


def joined(*pieces: pa.Array | str) -> pa.Array:
    """Text columns and constants side by side; NULL where any is NULL."""
    parts = [pa.scalar(piece, _TEXT) if isinstance(piece, str) else piece for piece in pieces]
    return pc.binary_join_element_wise(*parts, pa.scalar("", _TEXT))


def json_objects(members: Mapping[str, pa.Array], rows: int) -> pa.Array:
    """An object for each row, from columns of JSON text. NULL is written as null."""
    if not members:
        return pa.repeat(pa.scalar("{}", _TEXT), rows)
    pieces: list[pa.Array | str] = []
    for name, values in members.items():
        key = json.dumps(name, ensure_ascii=False)
        pieces += [f"{',' if pieces else '{'}{key}:", columns.decoded(values).fill_null("null")]
    return joined(*pieces, "}")


def objects_of(offsets: Vector, keys: pa.Array, values: pa.Array) -> pa.Array:
    """An object for each run of plain keys and JSON values."""
    return _enclosed("{", offsets, joined(quoted(keys), ":", values.fill_null("null")), "}")


def arrays_of(offsets: Vector, elements: pa.Array) -> pa.Array:
    """An array for each run of JSON values."""
    return _enclosed("[", offsets, elements.fill_null("null"), "]")


def _enclosed(opening: str, offsets: Vector, items: pa.Array, closing: str) -> pa.Array:
    lists = columns.from_list_parts(offsets, items)
    return joined(opening, pc.binary_join(lists, pa.scalar(",", _TEXT)), closing)


def quoted(text: pa.Array) -> pa.Array:
    """A plain text column as JSON strings."""
    offsets, data = columns.text_parts(text)
    used = data[offsets[0] : offsets[-1]]
    special = np.count_nonzero((used < 32) | (used == _QUOTE) | (used == ord("\\")))
    ends = np.zeros(len(offsets), np.int64)
    out = np.empty(len(used) + 2 * len(text) + 5 * special + 8, np.uint8)
    _quote(offsets, data, ESCAPED, ends, out)
    return columns.from_text_parts(ends, out[: ends[-1]], columns.validity(text))


@leaf_kernel
def _quote(offsets: Vector, data: Vector, escaped: Vector, ends: Vector, out: Vector) -> None:
    end = 0
    for row in range(len(offsets) - 1):
        out[end] = _QUOTE
        end += 1
        for at in range(offsets[row], offsets[row + 1]):
            spelling = escaped[data[np.uint64(at)]]
            store_word(out, end, np.uint64(spelling))
            end += spelling >> 56
        out[end] = _QUOTE
        end += 1
        ends[row + 1] = end
