"""Numbers to text and back, as Java spells and reads them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions.operands import both
from segments import columns
from segments.digits import EMPTY, EXACT_INTEGERS, quotients, read_digits
from segments.instructions import copy_bytes
from segments.kernel import Vector, kernel, leaf_kernel

_NUMBER = r"^[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|Infinity|NaN)$"
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _SMALL_E, _BIG_E = b"-+.09eE"
_WORDS = np.frombuffer(b"InfinityNaN", np.uint8)
_MAY_START_NUMBER = np.array([byte <= _NINE or byte in b"tTfFIN" for byte in range(256)])
_SHORTEST, _FIXED, _GROUPED, _SCIENTIFIC = range(4)


def integer_text(number: pa.Array) -> pa.Array:
    return pc.cast(number, pa.large_string())


def float_text(number: pa.Array) -> pa.Array:
    """The shortest digits that read back the same: `3.0`, `0.001`, `1.0E10`."""
    return _respelled(number, _SHORTEST, 0, 26)


def fixed_text(number: pa.Array, places: int, grouped: bool = False, shift: int = 0) -> pa.Array:
    """`number / 10**shift` with that many places, and perhaps commas. Halves go away from zero."""
    values = columns.numbers(number).astype(np.float64)
    digits = len(str(int(np.abs(values).max(initial=0, where=np.isfinite(values)))))
    return _respelled(
        number, _GROUPED if grouped else _FIXED, places, 2 * digits + places + 10, shift
    )


def scientific_text(number: pa.Array, places: int) -> pa.Array:
    """Such as `1.50e+03`."""
    return _respelled(number, _SCIENTIFIC, places, places + 10)


def _respelled(
    number: pa.Array, style: int, places: int, most_bytes: int, shift: int = 0
) -> pa.Array:
    shortest = columns.text_parts(pc.cast(number, pa.large_string()))
    out = np.empty(most_bytes * len(number), np.uint8)
    offsets = _respell(*shortest, style, places, shift, _WORDS, out)
    return columns.from_text_parts(offsets, out[: offsets[-1]].copy(), columns.validity(number))


@kernel
def _respell(
    offsets: Vector, data: Vector, style: int, places: int, shift: int, words: Vector, out: Vector
) -> Vector:
    ends = np.zeros(len(offsets), np.int64)
    digits = np.empty(40, np.uint8)
    to = 0
    for row in range(len(offsets) - 1):
        at, stop = offsets[row], offsets[row + 1]
        if at < stop and data[at] == _MINUS:
            out[to] = _MINUS
            to += 1
            at += 1
        if at < stop and data[at] > _NINE:
            first, last = (0, 8) if data[at] == ord("i") else (8, 11)
            copy_bytes(out, to, words, first, last - first)
            to += last - first
        elif at < stop:
            count, point = _read_digits(data, at, stop, digits)
            point -= shift
            if style != _SHORTEST:
                kept = places + (1 if style == _SCIENTIFIC else point)
                count, point = _round_digits(digits, count, point, kept)
            has_power = style == _SCIENTIFIC or (style == _SHORTEST and not -2 <= point <= 7)
            whole = 1 if has_power else point
            fraction = max(count - whole, 1) if style == _SHORTEST else places
            for position in range(min(whole - 1, 0), whole + fraction):
                if position == whole:
                    out[to] = _POINT
                    to += 1
                elif style == _GROUPED and 0 < position < whole and (whole - position) % 3 == 0:
                    out[to] = ord(",")
                    to += 1
                out[to] = digits[position] if 0 <= position < count else _ZERO
                to += 1
            if has_power:
                to = _write_power(out, to, point - 1, style == _SCIENTIFIC)
        ends[row + 1] = to
    return ends


@leaf_kernel
def _read_digits(data: Vector, at: int, stop: int, digits: Vector) -> tuple[int, int]:
    """The count of significant digits, and the power of ten that multiplies 0.digits."""
    count, point, past_point = 0, 0, False
    while at < stop and data[at] != _SMALL_E:
        if data[at] == _POINT:
            past_point = True
        elif count or data[at] != _ZERO:
            digits[count] = data[at]
            count += 1
            point += not past_point
        else:
            point -= past_point
        at += 1
    power = 0
    for position in range(at + 1, stop):
        if data[position] >= _ZERO:
            power = power * 10 + data[position] - _ZERO
    point += -power if at + 1 < stop and data[at + 1] == _MINUS else power
    while count and digits[count - 1] == _ZERO:
        count -= 1
    return count, point if count else 1


@leaf_kernel
def _round_digits(digits: Vector, count: int, point: int, kept: int) -> tuple[int, int]:
    if kept >= count or kept < 0 or digits[kept] < ord("5"):
        return max(min(count, kept), 0), point
    while kept and digits[kept - 1] == _NINE:
        kept -= 1
    if kept:
        digits[kept - 1] += 1
        return kept, point
    digits[0] = ord("1")
    return 1, point + 1


@leaf_kernel
def _write_power(out: Vector, to: int, power: int, as_printf: bool) -> int:
    out[to] = _SMALL_E if as_printf else _BIG_E
    out[to + 1] = _MINUS if power < 0 else _PLUS
    to += 1 + (power < 0 or as_printf)
    for unit in (100, 10, 1):
        if abs(power) >= unit or (as_printf and unit < 100):
            out[to] = _ZERO + abs(power) // unit % 10
            to += 1
    return to


def parse_integer(text: pa.Array, radix: Vector) -> pa.Array:
    """NULL unless the text is a sign and digits that fit. `radix` has one entry, or one a row."""
    values, is_integer = _integers(*columns.text_parts(text), np.array(radix, np.int64))
    return columns.from_numbers(values, pa.int64(), both(columns.validity(text), is_integer))


@kernel
def _integers(offsets: Vector, data: Vector, radixes: Vector) -> tuple[Vector, Vector]:
    values = np.zeros(len(offsets) - 1, np.int64)
    parsed = np.zeros(len(values), np.bool_)
    for row in range(len(values)):
        at, stop = offsets[row], offsets[row + 1]
        radix = radixes[row if len(radixes) > 1 else 0]
        negative = at < stop and data[at] == _MINUS
        at += at < stop and (negative or data[at] == _PLUS)
        if radix == 16 and at + 2 < stop and data[at] == _ZERO and data[at + 1] | 32 == ord("x"):
            at += 2
        fits = at < stop and 2 <= radix <= 36
        size, most = np.uint64(0), np.uint64((1 << 63) - 1) + np.uint64(negative)
        while fits and at < stop:
            byte = np.int64(data[np.uint64(at)])
            digit = byte - _ZERO if byte <= _NINE else (byte | 32) - ord("a") + 10
            fits = 0 <= digit < radix and (byte <= _NINE or digit >= 10)
            if size > np.uint64(1 << 56) and fits:
                fits = size <= (most - np.uint64(digit)) // np.uint64(radix)
            size = size * np.uint64(radix) + np.uint64(digit)
            at += 1
        parsed[row] = fits
        values[row] = np.int64(np.uint64(0) - size if negative else size)
    return values, parsed


def parse_bigint(text: pa.Array) -> pa.Array:
    """An integer, or else the whole part of whatever number the text spells."""
    exact = parse_integer(text, np.array([10]))
    if exact.null_count == text.null_count:
        return exact
    rest = np.flatnonzero(columns.truth(pc.and_(exact.is_null(), text.is_valid())))
    trimmed = pc.ascii_trim_whitespace(columns.take(text, rest))
    doubles = parse_double(trimmed)
    with np.errstate(invalid="ignore"):
        whole = columns.numbers(doubles).astype(np.int64)
        fits = both(np.abs(columns.numbers(doubles)) < 2.0**63, columns.validity(doubles))
    # Digits before a plain fraction are exact, even past the 53 bits of a DOUBLE.
    long = columns.truth(pc.greater(pc.binary_length(trimmed), 15))
    others = columns.from_numbers(whole, pa.int64(), fits)
    if long.any():
        digits = pc.replace_substring_regex(trimmed, r"\.[0-9]*$", "")
        others = pc.coalesce(parse_integer(digits, np.array([10])), others)
    values, valid = columns.numbers(exact).copy(), columns.truth(exact.is_valid())
    values[rest], valid[rest] = columns.numbers(others), columns.truth(others.is_valid())
    return columns.from_numbers(values, pa.int64(), valid)


def parse_double(text: pa.Array) -> pa.Array:
    """NULL unless the text spells a number, `true` or `false`."""
    offsets, data = columns.text_parts(text)
    padded = np.concatenate([data[offsets[0] : offsets[-1]], np.zeros(8, np.uint8)])
    padded.flags.writeable = False
    starts = offsets[:-1] - offsets[0]
    digits, places = read_digits(padded, starts, np.diff(offsets).astype(np.int32))
    values, valid = quotients(digits, places), columns.truth(text.is_valid()) & (places != EMPTY)
    rest = np.flatnonzero(valid & ((places < 0) | (np.abs(digits) > EXACT_INTEGERS)))
    valid[rest] = _MAY_START_NUMBER[padded[starts[rest]]]  # Words are spared the slow way.
    rest = rest[valid[rest]]
    if len(rest):
        hard = _parse_any_double(columns.take(text, rest))
        values[rest], valid[rest] = columns.numbers(hard), columns.truth(hard.is_valid())
    return columns.from_numbers(values, pa.float64(), valid)


def _parse_any_double(text: pa.Array) -> pa.Array:
    text = pc.ascii_trim_whitespace(text)
    is_number = pc.match_substring_regex(text, _NUMBER)
    number = pc.cast(pc.if_else(is_number, text, None), pa.float64())
    if not number.null_count:
        return number
    flag = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"], text.type))
    return pc.coalesce(number, pc.cast(flag, pa.float64()))
