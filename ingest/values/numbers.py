"""Numbers from text.

A kernel reads the plain spellings. The few cells that it leaves are rewritten into plain ones with
Arrow's string functions, so an odd value costs time only for itself.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest.values.cells import Cells, Spelling, matching
from ingest.values.outcome import Converted, unless_empty
from segments import columns
from segments.digits import EMPTY, EXPONENT, LONG, ODD, POWERS_OF_TEN, quotients, read_digits
from segments.json.writing import joined
from segments.kernel import Vector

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
    valid = places != EMPTY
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
    valid = places != EMPTY
    rows = np.flatnonzero(places == ODD)
    if len(rows):
        text = _plain(cells.take(rows), inferred)
        odd_values, odd_places, changed = _plain_doubles(Cells.of(text), inferred)
        named = matching(text, _NOT_FINITE)
        doubtful = inferred and not cells.spelling.known_numbers
        lenient = named if doubtful else named | matching(text, _NUMBER)
        odd_values[lenient] = columns.numbers(text.filter(lenient).cast(pa.float64()))
        fits = (lenient | (odd_places != ODD)) & (np.isfinite(odd_values) | named)
        values[rows], valid[rows] = odd_values, odd_places != EMPTY
        misfits[rows] = ~fits | changed | columns.truth(text.is_null())
    return Converted(columns.from_numbers(values, pa.float64(), valid), unless_empty(misfits))


def _plain_doubles(cells: Cells, inferred: bool) -> tuple[Vector, Vector, Vector]:
    """The values, the kernel's verdicts, and which values a double cannot hold."""
    digits, places = _digits(cells)
    values = quotients(digits, places)
    misfits = np.zeros(len(cells), bool)
    hard = (np.abs(digits) >= 10**15) | (places == EXPONENT) | (places == LONG)
    if hard.any():
        rows = np.flatnonzero(hard)
        text = cells.take(rows).unchecked_text()
        if cells.spelling.decimal_mark != ".":
            text = pc.replace_substring(text, cells.spelling.decimal_mark, ".")
        found = values[rows] = columns.numbers(text.cast(pa.float64()))
        misfits[rows] = np.isinf(found)
        if inferred:
            kept = _prints_back(found, digits[rows], places[rows]) & (places[rows] != LONG)
            misfits[rows] |= ~kept & (places[rows] != EXPONENT)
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
    return read_digits(cells.data, cells.starts, cells.lengths, cells.spelling.decimal_mark)
