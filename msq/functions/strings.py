"""Functions of text."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions import number_text, text_kernels
from msq.functions.calls import call
from msq.functions.operands import (
    Operand,
    all_valid,
    any_row,
    as_column,
    both,
    column_of,
    invalid,
    is_constant,
    only_where,
    rebased,
    values_of,
)
from msq.functions.parameters import MaybeConstant, OneOrMore, Optional
from msq.functions.registry import macro, scalar
from msq.plan.expr import Call, Expr, Literal
from segments import columns
from segments.errors import Error
from segments.kernel import Vector
from segments.types import BIGINT, VARCHAR

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "string"

TEXT = MaybeConstant(VARCHAR)
INTEGER = MaybeConstant(BIGINT)
MAX_BATCH_BYTES = 1 << 31
_FAR = 1 << 40  # Beyond any text, yet safe to add to.
_NONE, _ALL = np.zeros(1, np.int64), np.full(1, _FAR)


def parts_of(text: Operand) -> tuple[Vector, Vector]:
    if not is_constant(text):
        return columns.text_parts(text)
    data = text.as_buffer().to_pybytes() if text.is_valid else b""
    offsets = np.frombuffer(np.array([0, len(data)]).tobytes(), np.int64)
    return offsets, np.frombuffer(data + bytes(text_kernels.SLACK), np.uint8)


def _or(given: Operand, default: str | int) -> Operand:
    if given is not None:
        return given
    return columns.from_values([default], VARCHAR if isinstance(default, str) else BIGINT)[0]


def _counts(operand: Operand) -> Vector:
    return np.clip(values_of(operand), -_FAR, _FAR)


def _is_ascii(offsets: Vector, data: Vector) -> bool:
    return bool(data[offsets[0] : offsets[-1]].max(initial=0) < 0x80)


def _lengths(text: Operand) -> Vector:
    offsets, data = parts_of(text)
    return np.diff(offsets) if _is_ascii(offsets, data) else text_kernels.lengths(offsets, data)


def _spans(text: pa.Array, skip: Vector, keep: Vector) -> tuple[Vector, Vector]:
    offsets, data = columns.text_parts(text)
    if not _is_ascii(offsets, data):
        return text_kernels.unit_spans(offsets, data, skip, keep)
    starts = np.minimum(offsets[:-1] + skip, offsets[1:])
    return starts, np.minimum(starts + keep, offsets[1:])


def from_spans(text: pa.Array, starts: Vector, stops: Vector, valid: Vector | None) -> pa.Array:
    data = columns.text_parts(text)[1]
    return columns.from_text_parts(*text_kernels.copy_spans(data, starts, stops), valid)


def _room_for(name: str, sizes: Vector, valid: Vector | None) -> Vector:
    """The offsets of results of these sizes, once they are known not to be too large."""
    sizes = sizes if valid is None else sizes * valid
    _check_room(name, sizes.sum(dtype=np.float64), len(sizes))
    return columns.offsets_from(sizes.astype(np.int64, copy=False))


def _check_room(name: str, size: float, rows: int) -> None:
    if size > MAX_BATCH_BYTES:
        raise Error(
            "ResourceLimitExceeded",
            f"{name} would make more than 2 GiB of text from {rows:,} rows. Ask for less.",
        )


def _length_may_be_negative(call: Call) -> bool:
    length = call.args[1]
    return not (isinstance(length, Literal) and isinstance(length.value, int) and length.value >= 0)


def _checked_length(name: str, length: Operand, text: pa.Array) -> Vector:
    counts = _counts(length)
    if any_row(counts < 0, length, text):
        raise invalid(f"{name} needs a length of 0 or more.")
    return np.maximum(counts, 0)


def _joined_once(concat: Call) -> Expr:
    parts: list[Expr] = []
    for arg in concat.args:
        parts += arg.args if isinstance(arg, Call) and arg.function == "CONCAT" else [arg]
    if any(isinstance(part, Literal) and part.value is None for part in parts):
        return Literal(None, VARCHAR)
    return parts[0] if len(parts) == 1 else Call("CONCAT", tuple(parts), VARCHAR)


@scalar("CONCAT", OneOrMore(TEXT), VARCHAR, aliases=("||", "TEXTCAT"), simplify=_joined_once)
def concat(*text: Operand) -> pa.Array:
    """The arguments joined together; NULL if any of them is NULL."""
    return columns.from_text_parts(*_joined(list(map(parts_of, text))), all_valid(*text))


def _joined(parts: Sequence[tuple[Vector, Vector]]) -> tuple[Vector, Vector]:
    if len(parts) == 1:
        return parts[0]
    halves = _joined(parts[: len(parts) // 2]), _joined(parts[len(parts) // 2 :])
    rows = max(len(offsets) - 1 for offsets, _ in halves)
    size = sum(int(at[-1] - at[0]) * rows // (len(at) - 1) for at, _ in halves)
    _check_room("CONCAT", size, rows)
    ends, out = np.empty(rows + 1, np.int64), np.empty(size + text_kernels.SLACK, np.uint8)
    text_kernels.joined(*halves[0], *halves[1], ends, out)
    ends.flags.writeable = out.flags.writeable = False  # As columns are, to share one variant.
    return ends, out


@scalar("LENGTH", VARCHAR, BIGINT, aliases=("CHAR_LENGTH", "CHARACTER_LENGTH", "STRLEN"))
def length_of(text: pa.Array) -> pa.Array:
    """The number of UTF-16 units, so that most emoji count as two."""
    return column_of(_lengths(text), text)


@scalar("LOWER", VARCHAR, VARCHAR)
def lower(text: pa.Array) -> pa.Array:
    """The text in lower case."""
    return pc.ascii_lower(rebased(text)) if _is_ascii(*parts_of(text)) else pc.utf8_lower(text)


@scalar("UPPER", VARCHAR, VARCHAR)
def upper(text: pa.Array) -> pa.Array:
    """The text in upper case."""
    if _is_ascii(*parts_of(text)):
        return pc.ascii_upper(rebased(text))
    return pc.utf8_upper(replace(text, _or(None, "ß"), _or(None, "SS")))


@scalar("REVERSE", VARCHAR, VARCHAR)
def reverse(text: pa.Array) -> pa.Array:
    """The characters in the opposite order."""
    offsets, data = columns.text_parts(text)
    backwards = text_kernels.reversed_text(offsets, data)
    return columns.from_text_parts(offsets - offsets[0], backwards, columns.validity(text))


@scalar("REPEAT", (VARCHAR, INTEGER), VARCHAR, fails=True)
def repeat(text: pa.Array, times: Operand) -> pa.Array:
    """The text that many times over; NULL if `times` is below 1."""
    offsets, data = columns.text_parts(text)
    counts = np.broadcast_to(_counts(times), len(text))
    valid = both(all_valid(text, times), counts > 0)
    ends = _room_for("REPEAT", np.diff(offsets) * counts.astype(np.float64), valid)
    return columns.from_text_parts(ends, text_kernels.cycled(offsets, data, ends), valid)


@scalar("LEFT", (VARCHAR, INTEGER), VARCHAR, fails=_length_may_be_negative)
def left(text: pa.Array, length: Operand) -> pa.Array:
    """The first `length` characters."""
    spans = _spans(text, _NONE, _checked_length("LEFT", length, text))
    return from_spans(text, *spans, all_valid(text, length))


@scalar("RIGHT", (VARCHAR, INTEGER), VARCHAR, fails=_length_may_be_negative)
def right(text: pa.Array, length: Operand) -> pa.Array:
    """The last `length` characters."""
    skip = np.maximum(_lengths(text) - _checked_length("RIGHT", length, text), 0)
    return from_spans(text, *_spans(text, skip, _ALL), all_valid(text, length))


@scalar("SUBSTRING", (VARCHAR, INTEGER, Optional(INTEGER)), VARCHAR, aliases=("SUBSTR",))
def substring(text: pa.Array, start: Operand, length: Operand = None) -> pa.Array:
    """The characters from position `start`, counted from 1; NULL if that is past the end.

    It takes `length` of them, or all that are left if `length` is absent or negative.
    """
    length = _or(length, -1)
    skip, keep = _counts(start) - 1, _counts(length)
    keep = np.where(keep < 0, _FAR, np.maximum(keep + np.minimum(skip, 0), 0))
    starts, stops = _spans(text, np.maximum(skip, 0), keep)
    is_within = starts < columns.offsets_of(text)[1:]
    valid = both(all_valid(text, start, length), None if is_within.all() else is_within)
    return from_spans(text, starts, stops, valid)


@scalar(
    "POSITION",
    takes=(TEXT, VARCHAR, Optional(INTEGER)),
    returns=BIGINT,
    syntax="POSITION(sought IN text [FROM start])",
)
def position(sought: Operand, text: pa.Array, start: Operand = None) -> pa.Array:
    """Where `sought` first occurs, at or after `start`, counted from 1; 0 if it does not."""
    start = _or(start, 1)
    found = text_kernels.positions(*parts_of(text), *parts_of(sought), _counts(start) - 1)
    return column_of(found, sought, text, start)


@macro("STRPOS", (VARCHAR, VARCHAR), BIGINT)
def strpos(session: Session, text: Expr, sought: Expr) -> Expr:
    """Where `sought` first occurs, counted from 1; 0 if it does not."""
    return call("POSITION", [sought, text], session)


@scalar("REPLACE", (VARCHAR, TEXT, TEXT), VARCHAR)
def replace(text: pa.Array, old: Operand, new: Operand) -> pa.Array:
    """The text with `new` in place of every `old`."""
    valid = all_valid(text, old, new)
    ours, olds, news = parts_of(text), parts_of(old), parts_of(new)
    counts = text_kernels.count_of(*ours, *olds) * (True if valid is None else valid)
    sizes = np.diff(ours[0]) + counts * (np.diff(news[0]) - np.diff(olds[0]))
    ends = _room_for("REPLACE", sizes, None)
    data = text_kernels.replaced(*ours, *olds, *news, counts, ends[-1])
    return columns.from_text_parts(ends, data, valid)


def _trim(text: pa.Array, characters: Operand, left: bool, right: bool) -> pa.Array:
    characters = _or(characters, " ")
    spans = text_kernels.trimmed_spans(*parts_of(text), *parts_of(characters), left, right)
    return from_spans(text, *spans, all_valid(text, characters))


@scalar("BTRIM", (VARCHAR, Optional(TEXT)), VARCHAR, aliases=("TRIM",))
def trim(text: pa.Array, characters: Operand = None) -> pa.Array:
    """The text without any of the characters, by default spaces, at either end.

    `TRIM([BOTH | LEADING | TRAILING] [characters FROM] text)` is BTRIM, LTRIM or RTRIM.
    """
    return _trim(text, characters, left=True, right=True)


@scalar("LTRIM", (VARCHAR, Optional(TEXT)), VARCHAR)
def trim_start(text: pa.Array, characters: Operand = None) -> pa.Array:
    """The text without any of the characters, by default spaces, at its start."""
    return _trim(text, characters, left=True, right=False)


@scalar("RTRIM", (VARCHAR, Optional(TEXT)), VARCHAR)
def trim_end(text: pa.Array, characters: Operand = None) -> pa.Array:
    """The text without any of the characters, by default spaces, at its end."""
    return _trim(text, characters, left=False, right=True)


def _cut_and_padding(
    name: str, text: pa.Array, length: Operand, pad: Operand
) -> Sequence[pa.Array]:
    pad = _or(pad, " ")
    wanted, valid = _checked_length(name, length, text), all_valid(text, length, pad)
    offsets, data = parts_of(pad)
    pad_units, pad_bytes = _lengths(pad), np.diff(offsets)
    sizes = np.maximum(wanted - _lengths(text), 0) * (pad_units > 0)
    if not _is_ascii(offsets, data):
        whole, rest = np.divmod(sizes, np.maximum(pad_units, 1))
        starts, stops = _spans(as_column(pad, len(text)), _NONE, rest)
        sizes = whole * pad_bytes.astype(np.float64) + (stops - starts)
    ends = _room_for(name, sizes, valid)
    padding = columns.from_text_parts(ends, text_kernels.cycled(offsets, data, ends))
    return from_spans(text, *_spans(text, _NONE, wanted), valid), padding


@scalar("LPAD", (VARCHAR, INTEGER, Optional(TEXT)), VARCHAR, fails=_length_may_be_negative)
def pad_start(text: pa.Array, length: Operand, pad: Operand = None) -> pa.Array:
    """The text cut to `length`, or filled out to it with `pad`, by default spaces, at its start."""
    return concat(*reversed(_cut_and_padding("LPAD", text, length, pad)))


@scalar("RPAD", (VARCHAR, INTEGER, Optional(TEXT)), VARCHAR, fails=_length_may_be_negative)
def pad_end(text: pa.Array, length: Operand, pad: Operand = None) -> pa.Array:
    """The text cut to `length`, or filled out to it with `pad`, by default spaces, at its end."""
    return concat(*_cut_and_padding("RPAD", text, length, pad))


@scalar("PARSE_LONG", (VARCHAR, Optional(INTEGER)), BIGINT)
def parse_long(text: pa.Array, radix: Operand = None) -> pa.Array:
    """The integer that the text spells in a radix from 2 to 36, by default 10; NULL if none."""
    radix = _or(radix, 10)
    return only_where(number_text.parse_integer(text, values_of(radix)), all_valid(text, radix))


def decode_base64(text: pa.Array) -> pa.Array:
    """The bytes that a text column spells in Base64."""
    alphabet = f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/"
    sextets = np.full(256, 64)
    sextets[list(alphabet.encode())] = np.arange(64)
    offsets, data, malformed = text_kernels.base64_decoded(*columns.text_parts(text), sextets)
    if any_row(malformed, text):
        raise invalid("A value is not Base64, so it cannot be decoded.")
    return columns.from_text_parts(offsets, data, columns.validity(text), pa.large_binary())


@scalar("DECODE_BASE64_UTF8", VARCHAR, VARCHAR, fails=True)
def decode_base64_utf8(text: pa.Array) -> pa.Array:
    """The UTF-8 text that is spelled in Base64. Anything else is an error."""
    try:
        return decode_base64(text).cast(pa.large_string())
    except pa.ArrowInvalid:
        raise invalid("DECODE_BASE64_UTF8 decoded bytes that are not UTF-8 text.") from None
