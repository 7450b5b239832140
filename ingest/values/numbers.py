"""Numbers from text.

A kernel reads the plain spellings. The few cells that it leaves are rewritten into plain ones with
Arrow's string functions, so an odd value costs time only for itself.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest.values.cells import Cells, Spelling, matching
from ingest.values.outcome import Converted, unless_empty
from segments import columns
from segments.json.writing import joined
from segments.kernel import Vector, leaf_kernel, load_word

EXACT_INTEGERS = 1 << 53
POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # Each is exact.

# What the kernel gives in place of a count of decimal places.
_EMPTY, _EXPONENT, _LONG, _ODD = -1, -2, -3, -4
_PLUS, _MINUS, _ZERO, _E = b"+-0e"
_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_NOT_FINITE = r"(?i:-?(?:nan|inf|infinity))"
_SPACES = "[ '\u00a0\u202f\u2019]"


def grouped_number(mark: str) -> str:
    """A pattern for a number with `mark` as its decimal mark and its thousands set apart."""
    other = r"\." if mark == "," else ","
    return rf"-?[1-9]\d{{0,2}}(?:(?:{other}|{_SPACES})\d{{3}})+(?:[{mark}]\d+)?"


def to_integers(cells: Cells, inferred: bool) -> Converted:
    values, places = _digits(cells)
    if not places.any():
        return Converted(columns.from_numbers(values, pa.int64()))
    misfits = np.zeros(len(cells), bool)
    valid = places != _EMPTY
    rows = np.flatnonzero(valid & (places != 0))
    if len(rows):
        text = _plain(cells.take(rows), inferred)
        values[rows], fits = _odd_integers(text, inferred)
        valid[rows] = fits
        misfits[rows] = ~fits & ~matching(text, "")
    return Converted(columns.from_numbers(values, pa.int64(), valid), unless_empty(misfits))


def _odd_integers(text: pa.Array, inferred: bool) -> tuple[Vector, Vector]:
    values = np.zeros(len(text), np.int64)
    if not inferred:
        text = _as_whole_digits(text)
    whole = matching(text, r"-?0*\d{1,19}")
    wide = text.filter(whole).cast(pa.decimal128(38, 0))
    low, high = np.frombuffer(wide.buffers()[1] or b"", np.int64, 2 * len(wide)).reshape(-1, 2).T
    values[whole] = low
    whole[whole] = high == low >> 63
    return values, whole


def _as_whole_digits(text: pa.Array) -> pa.Array:
    """`12.0` and `1.2e3` as `12` and `1200`, exactly. Other text stays as it is."""
    text = pc.replace_substring_regex(text, r"^(-?\d+)\.0*$|^-?(0)[0.]*[eE][+-]?\d+$", r"\1\2")
    scientific = matching(text, r"-?\d+\.?\d*[eE][+-]?\d{1,3}")
    if not scientific.any():
        return text
    pattern = r"(?P<sign>-?)(?P<whole>\d+)\.?(?P<fraction>\d*)[eE]\+?(?P<power>-?\d+)"
    sign, whole, fraction, power = pc.extract_regex(text.filter(scientific), pattern).flatten()
    digits = pc.ascii_rtrim(joined(whole, fraction), "0")
    zeros = columns.numbers(power.cast(pa.int64()))
    zeros = zeros + columns.numbers(pc.subtract(pc.binary_length(whole), pc.binary_length(digits)))
    padding = pc.binary_repeat(pa.scalar("0", text.type), np.maximum(zeros, 0))
    written = pc.if_else(zeros < 0, text.filter(scientific), joined(sign, digits, padding))
    return pc.replace_with_mask(text, pa.array(scientific), written)


def to_doubles(cells: Cells, inferred: bool) -> Converted:
    values, places, misfits = _plain_doubles(cells, inferred)
    if places.min(initial=0) >= 0:
        return Converted(columns.from_numbers(values, pa.float64()), unless_empty(misfits))
    valid = places != _EMPTY
    rows = np.flatnonzero(places == _ODD)
    if len(rows):
        text = _plain(cells.take(rows), inferred)
        odd_values, odd_places, changed = _plain_doubles(Cells.of(text), inferred)
        named = matching(text, _NOT_FINITE)
        doubtful = inferred and not cells.spelling.known_numbers
        lenient = named if doubtful else named | matching(text, _NUMBER)
        odd_values[lenient] = columns.numbers(text.filter(lenient).cast(pa.float64()))
        fits = (lenient | (odd_places != _ODD)) & (np.isfinite(odd_values) | named)
        values[rows], valid[rows] = odd_values, odd_places != _EMPTY
        misfits[rows] = ~fits | changed | columns.truth(text.is_null())
    return Converted(columns.from_numbers(values, pa.float64(), valid), unless_empty(misfits))


def _plain_doubles(cells: Cells, inferred: bool) -> tuple[Vector, Vector, Vector]:
    """The values, the kernel's verdicts, and which values a double cannot hold."""
    digits, places = _digits(cells)
    # The quotient of two exact doubles is the nearest double to the decimal.
    values = digits / POWERS_OF_TEN.take(places, mode="clip")
    misfits = np.zeros(len(cells), bool)
    hard = (np.abs(digits) >= 10**15) | (places == _EXPONENT) | (places == _LONG)
    if hard.any():
        rows = np.flatnonzero(hard)
        text = cells.take(rows).unchecked_text()
        if cells.spelling.decimal_mark != ".":
            text = pc.replace_substring(text, cells.spelling.decimal_mark, ".")
        found = values[rows] = columns.numbers(text.cast(pa.float64()))
        misfits[rows] = np.isinf(found)
        if inferred:
            kept = _prints_back(found, digits[rows], places[rows]) & (places[rows] != _LONG)
            misfits[rows] |= ~kept & (places[rows] != _EXPONENT)
            if not found.all():  # A number too small for a double.
                misfits[rows] |= (found == 0) & matching(text, r"[^eE]*[1-9].*")
    return values, places, misfits


def _prints_back(doubles: Vector, digits: Vector, places: Vector) -> Vector:
    """Whether each double, printed with `places` decimals, spells the digits that it came from."""
    scale = POWERS_OF_TEN.take(places, mode="clip")
    with np.errstate(over="ignore", invalid="ignore"):
        product = doubles * scale
        (a, b), (c, d) = _halves(doubles), _halves(scale)
        lost = a * c - product + a * d + b * c + b * d  # Dekker's exact error of the product.
        whole = np.rint(product)
        distance = (whole.astype(np.int64) - digits) + (product - whole) + lost
    within: Vector = np.abs(distance) <= 0.5
    return within


def _halves(values: Vector) -> tuple[Vector, Vector]:
    spread = values * (2**27 + 1)
    high = spread - (spread - values)
    return high, values - high


def _plain(cells: Cells, inferred: bool) -> pa.Array:
    """The text with a decimal point and no other marks. NULL where it cannot be a number."""
    text = _ungrouped(cells.trimmed(), cells.spelling, inferred)
    if inferred:  # A leading zero or plus marks an identifier, such as a postcode or a telephone.
        text = pc.replace_substring_regex(text, r"^(-?)\.(\d)", r"\10.\2")
        text = pc.replace_substring_regex(text, r"^\+(\d+\.\d+)$", r"\1")
        return pc.if_else(matching(text, r"-?0\d.*"), None, text)
    for pattern, plain in ((r"^\+([\d.])", r"\1"), ("^(?i:true)$", "1"), ("^(?i:false)$", "0")):
        text = pc.replace_substring_regex(text, pattern, plain)
    return pc.replace_substring_regex(text, "^\u2212", "-")


def _ungrouped(text: pa.Array, spelling: Spelling, inferred: bool) -> pa.Array:
    mark = spelling.decimal_mark
    grouped = matching(text, grouped_number(mark))
    if not spelling.grouped:  # Then 1,234 may as well be a fraction.
        grouped &= not inferred and ~matching(text, r"-?\d+[.,]\d{3}")
    if grouped.any():
        text = pc.if_else(grouped, pc.replace_substring_regex(text, rf"[^-\d{mark}]", ""), text)
    if mark == ".":
        return text
    pointed = columns.truth(pc.match_substring(text, "."))
    return pc.if_else(pointed, None, pc.replace_substring(text, mark, "."))


def _digits(cells: Cells) -> tuple[Vector, Vector]:
    digits, places = np.empty(len(cells), np.int64), np.empty(len(cells), np.int8)
    mark = ord(cells.spelling.decimal_mark)
    _read_digits(cells.data, cells.starts, cells.lengths, mark, digits, places)
    return digits, places


_ZEROS = np.uint64(0x3030303030303030)
_HIGH_BITS = np.uint64(0x8080808080808080)
_ABOVE_NINE = np.uint64(0x7676767676767676)


@leaf_kernel
def _read_digits(
    data: Vector, starts: Vector, lengths: Vector, mark: int, digits: Vector, places: Vector
) -> None:
    """Each cell as its digits without the mark, and how many of them follow the mark."""
    for row in range(len(starts)):
        at, length = starts[row], np.int64(lengths[row])
        digits[row], places[row] = 0, _EMPTY
        if length <= 0:
            continue
        if length <= 8:
            # All the digits at once: a loop over them would mispredict its end.
            first = load_word(data, at) ^ _ZEROS
            word = first << np.uint64(64 - 8 * length)
            others = (word | (word + _ABOVE_NINE)) & _HIGH_BITS
            scale: Any = 0
            if others and not others & (others - np.uint64(1)):
                one = others >> np.uint64(7)
                scale = np.int64((one * np.uint64(0x0706050403020100)) >> np.uint64(56))
                if 0 < scale < length - 1 and data[at + length - 1 - scale] == mark:
                    before = word & (one - np.uint64(1))
                    word = (word & ~(one * np.uint64(256) - np.uint64(1))) | before << np.uint64(8)
                    others = np.uint64(0)
            whole_digits = length - scale - (scale > 0)
            if not others and ((whole_digits == 1) | (first & np.uint64(0xFF) != 0)):
                word = (word * np.uint64(2561)) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
                word = (word * np.uint64(6553601)) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
                digits[row], places[row] = (
                    (word * np.uint64(42949672960001)) >> np.uint64(32),
                    scale,
                )
                continue

        end, negative = at + length, data[at] == _MINUS
        begin = at = at + negative
        value, scale, long, point = 0, 0, False, -1
        while at < end:
            digit: Any = np.int64(data[np.uint64(at)]) - _ZERO
            if 0 <= digit <= 9:
                if value < 10**17 and scale < 22:
                    value = value * 10 + digit
                    scale += point >= 0
                else:
                    long |= digit > 0 or point < 0
            elif digit + _ZERO == mark and point < 0:
                point = at
            else:
                break
            at += 1
        whole_digits = (at if point < 0 else point) - begin
        places[row] = _ODD
        if whole_digits == 0 or point == at - 1 or (whole_digits > 1 and data[begin] == _ZERO):
            continue
        if at == end:
            while value >= 10**15 and scale > 1 and value % 10 == 0:
                value, scale = value // 10, scale - 1
            digits[row] = -value if negative else value
            # Arrow reads what these digits cannot say, which includes the sign of zero.
            places[row] = _LONG if long else _EXPONENT if negative and not value else scale
        elif data[at] | 0x20 == _E and at + 1 < end:
            signed = data[at + 1] == _PLUS or data[at + 1] == _MINUS
            exponent = at = at + 1 + signed
            while at < end and _ZERO <= data[at] <= _ZERO + 9:
                at += 1
            if exponent < at == end and (signed or point >= 0):  # 12E34 may be an identifier.
                places[row] = _EXPONENT
