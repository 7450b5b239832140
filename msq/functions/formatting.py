"""Numbers and other values laid out for people."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions import number_text, strings
from msq.functions.calls import call
from msq.functions.coercion import cast
from msq.functions.operands import column_of, invalid
from msq.functions.parameters import ANY, Constant, Optional, ZeroOrMore
from msq.functions.per_setting import per_setting
from msq.functions.registry import macro, scalar
from msq.plan.expr import Expr, Literal
from segments import columns
from segments.errors import Error
from segments.types import BIGINT, BOOLEAN, DOUBLE, VARCHAR

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "string"

_SPECIFIER = re.compile(r"%(?:(\d+)\$)?([-#+ 0,(<]*)(\d*)(?:\.(\d+))?(.?)", re.DOTALL)
_MAX_WIDTH = 1000
_READS_AS = {"s": VARCHAR, "b": VARCHAR, "f": DOUBLE, "e": DOUBLE, **dict.fromkeys("dxo", BIGINT)}


@dataclass(frozen=True, slots=True)
class _Layout:
    flags: str
    width: int
    precision: int | None
    letter: str


def _layout(specifier: str) -> _Layout:
    match = _SPECIFIER.fullmatch(specifier)
    assert match is not None
    _, flags, width, precision, letter = match.groups()
    if letter.lower() not in _READS_AS or "(" in flags or "#" in flags:
        raise Error(
            "QueryNotSupported",
            f"STRING_FORMAT does not support {specifier}. Use %s, %d, %f, %e, %x, %o or %b.",
        )
    if max(float(width or 0), float(precision or 0)) > _MAX_WIDTH:
        raise invalid(f"A width or precision in STRING_FORMAT can be at most {_MAX_WIDTH}.")
    return _Layout(flags, int(width or 0), int(precision) if precision else None, letter)


@macro("STRING_FORMAT", (Constant(VARCHAR), ZeroOrMore(ANY)), VARCHAR, strict=False)
def string_format(session: Session, pattern: Literal, *value: Expr) -> Expr:
    """The values laid out as by Java's `String.format`. A NULL value prints as `null`.

    It takes `%s`, `%d`, `%f`, `%e`, `%x`, `%o`, `%b`, `%n` and `%%`, with a position, a width, a
    precision and the flags `-`, `+`, `0`, `,` and space: `%2$,12.2f`.
    """
    if not isinstance(pattern.value, str):
        return pattern
    parts: list[Expr] = []
    done, following, index = 0, 0, -1
    for match in _SPECIFIER.finditer(pattern.value):
        fixed = {"%": "%", "n": "\n"}.get(match[5], "")
        parts.append(Literal(pattern.value[done : match.start()] + fixed, VARCHAR))
        done = match.end()
        if fixed:
            continue
        letter = _layout(match[0]).letter.lower()
        if match[1]:
            index = int(match[1][:9]) - 1
        elif "<" not in match[2]:
            index, following = following, following + 1
        if not 0 <= index < len(value):
            raise invalid(f"STRING_FORMAT has no value for {match[0]} in {pattern.value!r}.")
        shown = value[index]
        if letter == "b":
            is_false = shown if shown.type == BOOLEAN else call("IS NULL", [shown], session)
            shown = call("IS TRUE" if shown.type == BOOLEAN else "NOT", [is_false], session)
        elif shown.type.is_array:
            listed = call("ARRAY_TO_STRING", [shown, Literal(", ", VARCHAR)], session)
            shown = call("CONCAT", [Literal("[", VARCHAR), listed, Literal("]", VARCHAR)], session)
        shown = cast(shown, _READS_AS[letter], session)
        parts.append(call("FORMAT ONE", [shown, Literal(match[0], VARCHAR)], session))
    parts.append(Literal(pattern.value[done:], VARCHAR))
    return call("CONCAT", [p for p in parts if p != Literal("", VARCHAR)] or parts, session)


@scalar("FORMAT ONE", (ANY, Constant(VARCHAR, _layout)), VARCHAR, strict=False, internal=True)
def format_one(value: pa.Array, layout: _Layout) -> pa.Array:
    text = _unpadded(value, layout)
    if not columns.is_text(value):
        for sign in set(layout.flags) & {"+", " "}:
            signed = strings.concat(pa.scalar(sign, text.type), text)
            text = pc.if_else(pc.starts_with(text, "-"), text, signed)
        if "0" in layout.flags:
            text = pc.utf8_zero_fill(text, layout.width)
    text = text.fill_null("null") if text.null_count else text
    if layout.width:
        text = (pc.utf8_rpad if "-" in layout.flags else pc.utf8_lpad)(text, layout.width)
    return strings.upper(text) if layout.letter.isupper() else text


def _unpadded(value: pa.Array, layout: _Layout) -> pa.Array:
    places, grouped = 6 if layout.precision is None else layout.precision, "," in layout.flags
    match layout.letter.lower():
        case "d":
            return (
                number_text.fixed_text(value, 0, grouped) if grouped else value.cast(VARCHAR.arrow)
            )
        case "f":
            return number_text.fixed_text(value, places, grouped)
        case "e":
            return number_text.scientific_text(value, places)
        case "x" | "o" as letter:
            return _unsigned_digits(value, 4 if letter == "x" else 3)
    return value if layout.precision is None else strings.left(value, pa.scalar(layout.precision))


def _unsigned_digits(value: pa.Array, bits: int) -> pa.Array:
    unsigned = columns.numbers(value).view(np.uint64)
    width = max(-(-int(unsigned.max()).bit_length() // bits), 1)
    shifted = unsigned[:, np.newaxis] >> np.arange(width, dtype=np.uint64)[::-1] * np.uint64(bits)
    digits = np.frombuffer(b"0123456789abcdef", np.uint8)[shifted.astype(np.uint8) & 2**bits - 1]
    offsets = np.arange(len(value) + 1) * width
    padded = columns.from_text_parts(offsets, digits.ravel(), columns.validity(value))
    starts = offsets[1:] - np.maximum(np.count_nonzero(shifted, axis=1), 1)
    return strings.from_spans(padded, starts, offsets[1:], columns.validity(value))


def _in_units(number: pa.Array, places: int, base: int, units: Sequence[str]) -> pa.Array:
    if not 0 <= places <= 3:
        raise invalid(f"The precision of a readable size is from 0 to 3, not {places}.")
    values = columns.numbers(number)
    sizes, steps = np.abs(values).view(np.uint64), base ** np.arange(7, dtype=np.uint64)
    unit = np.searchsorted(steps[1:], sizes, side="right")
    if base == 1000:  # Druid drops all but three decimal places before it rounds.
        shift, scaled = 3, sizes // steps[np.maximum(unit - 1, 0)]
    else:
        shift, scaled = 4, (sizes / steps[unit] * 10**4).astype(np.uint64)
    signed = column_of(scaled.astype(np.int64) * np.sign(values), number)
    text = number_text.fixed_text(signed, places, shift=shift)
    if not unit.all():
        text = pc.if_else(column_of(unit == 0), number_text.integer_text(number), text)
    return strings.concat(text, columns.take(columns.from_values(units, VARCHAR), unit))


_SIZE = (BIGINT, Optional(strings.INTEGER))


@scalar("HUMAN_READABLE_BINARY_BYTE_FORMAT", _SIZE, VARCHAR, fails=True, topic="numeric")
@per_setting(VARCHAR, "precision")
def binary_bytes(size: pa.Array, precision: int = 2) -> pa.Array:
    """A size in powers of 1024, such as `3.50 KiB`, with 0 to 3 decimal places; 2 by default."""
    return _in_units(size, precision, 1024, [" B", *(f" {prefix}iB" for prefix in "KMGTPE")])


@scalar("HUMAN_READABLE_DECIMAL_BYTE_FORMAT", _SIZE, VARCHAR, fails=True, topic="numeric")
@per_setting(VARCHAR, "precision")
def decimal_bytes(size: pa.Array, precision: int = 2) -> pa.Array:
    """A size in powers of 1000, such as `2.00 GB`."""
    return _in_units(size, precision, 1000, [" B", *(f" {prefix}B" for prefix in "KMGTPE")])


@scalar("HUMAN_READABLE_DECIMAL_FORMAT", _SIZE, VARCHAR, fails=True, topic="numeric")
@per_setting(VARCHAR, "precision")
def decimal_count(count: pa.Array, precision: int = 2) -> pa.Array:
    """A number in powers of 1000, such as `2.00 G`."""
    return _in_units(count, precision, 1000, ["", *(f" {prefix}" for prefix in "KMGTPE")])
