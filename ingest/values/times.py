"""Dates and times from text. Other spellings are rewritten as ISO 8601 and read as that."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest.values.cells import Cells, matching
from ingest.values.outcome import Converted, DateOrder, Rules, unless_empty
from segments import columns
from segments.calendar import civil
from segments.calendar.iso import parse_iso
from segments.instructions import load_word
from segments.kernel import Vector, leaf_kernel

_EITHER_ORDER = (
    'may have the day or the month first; set "dateOrder" to "DMY" or "MDY" in the input format,'
    " or declare the column as VARCHAR"
)
_MONTHS = "january february march april may june july august september october november december"
_CLOCK = r"(?P<clock>(?:(?:,? +|T)\d.*)?)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH_NAME = r"(?P<month>[A-Za-z]{3,9})\.?"
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_SPELLINGS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    rf"{_WEEKDAY}{_DAY}[- /]{_MONTH_NAME}[- /](?P<year>\d{{4}}|\d\d)",
    rf"{_WEEKDAY}{_MONTH_NAME} {_DAY},? (?P<year>\d{{4}})",
)
_ORDERS = {
    "DMY": r"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>{year})",
    "MDY": r"(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/](?P<year>{year})",
}
_FOUR_DIGITS = r"\d{4}"
_ANY_YEAR = r"\d{4}|\d\d"
_ISO_CLOCK = r"(?: \d\d?:\d\d.*)?"
# Smaller numbers are more likely seconds, or a date such as 20240131.
_MILLISECONDS = r"-?\d{12,15}(?:\.\d{1,3})?"


def to_dates(cells: Cells, rules: Rules) -> Converted:
    days, valid = np.empty(len(cells), np.int32), np.empty(len(cells), bool)
    if not _read_dates(cells.data, cells.starts, cells.lengths, civil.MONTH_STARTS, days, valid):
        return Converted(columns.from_numbers(days, pa.date32()))
    misfits, faults = np.zeros((2, len(cells)), bool)
    rows = np.flatnonzero(~valid & (cells.lengths > 0))
    if len(rows):
        text = cells.take(rows).trimmed()
        times, found, faults[rows] = _respelled(text, rules, "UTC")
        found &= times % civil.DAY == 0
        if rules.inferred:
            found &= ~columns.truth(pc.match_substring(text, ":"))
        days[rows], valid[rows] = times // civil.DAY, found
        misfits[rows] = ~found & ~matching(text, "")
    return _converted(columns.from_numbers(days, pa.date32(), valid), misfits, faults)


def to_timestamps(cells: Cells, rules: Rules) -> Converted:
    parsed = parse_iso(cells.unchecked_text(), rules.zone)
    valid = _has_whole_date(cells)
    if parsed.null_count:
        valid &= columns.validity(parsed)
    if rules.inferred:
        valid &= ~_has_nanoseconds(cells)
    if valid.all():
        return Converted(parsed)
    times = columns.numbers(parsed).copy()
    misfits, faults = np.zeros((2, len(cells)), bool)
    rows = np.flatnonzero(~valid & (cells.lengths > 0))
    if len(rows):
        text = cells.take(rows).trimmed()
        times[rows], valid[rows], faults[rows] = _respelled(text, rules, rules.zone)
        misfits[rows] = ~valid[rows] & ~matching(text, "")
    return _converted(columns.from_numbers(times, parsed.type, valid), misfits, faults)


def _converted(column: pa.Array, misfits: Vector, faults: Vector) -> Converted:
    return Converted(column, unless_empty(misfits), unless_empty(faults), _EITHER_ORDER)


def _has_whole_date(cells: Cells) -> Vector:
    """ISO 8601 also calls "12" a time, but a file that says so means something else."""
    dashes = (cells.data[cells.starts + 4] == ord("-")) & (cells.data[cells.starts + 7] == ord("-"))
    whole: Vector = dashes & (cells.lengths >= 10)
    return whole


def _has_nanoseconds(cells: Cells) -> Vector:
    found = np.zeros(len(cells), bool)
    rows = np.flatnonzero(cells.lengths > len("2000-01-01T00:00:00.000000"))
    rows = rows[cells.data[cells.starts[rows] + 26] - ord("0") <= 9]
    found[rows] = _finer_than_microseconds(cells.take(rows).trimmed())
    return found


def _finer_than_microseconds(text: pa.Array) -> Vector:
    return columns.truth(pc.match_substring_regex(text, r"[.,]\d{6}0*[1-9]"))


def orders_shown(text: pa.Array) -> set[DateOrder]:
    """The orders of day and month that some date, such as 31/01/2024, leaves no doubt about."""
    data = columns.text_parts(text)[1]
    if not ((data == ord("/")) | (data == ord("-"))).any():
        return set()
    high, low, rest = r"(?:1[3-9]|2\d|3[01])", r"(?:0?[1-9]|1[0-2])", r"[-/]\d{4}(?:[ ,T].*)?"
    shapes: dict[DateOrder, str] = {"DMY": f"{high}[-/]{low}", "MDY": f"{low}[-/]{high}"}
    return {order for order, shape in shapes.items() if matching(text, f" *{shape}{rest}").any()}


def _respelled(text: pa.Array, rules: Rules, zone: str) -> tuple[Vector, Vector, Vector]:
    """Microseconds; which texts are times; and which of those may be either of two days."""
    encoded = text.dictionary_encode(null_encoding="encode")  # Dates repeat, and regexes are slow.
    text, codes = encoded.dictionary, columns.numbers(encoded)
    times = np.zeros(len(text), np.int64)
    found, doubtful = np.zeros((2, len(text)), bool)
    if rules.date_order:
        year = _FOUR_DIGITS if rules.guessed_order else _ANY_YEAR
        orders = [_ORDERS[rules.date_order].replace("{year}", year)]
    else:
        orders = [order.replace("{year}", _FOUR_DIGITS) for order in _ORDERS.values()]
    for spelling in (*_SPELLINGS, *orders):
        pattern = f"^{spelling}{_CLOCK}$"
        rows = np.flatnonzero(columns.truth(pc.match_substring_regex(text, pattern)))
        if len(rows):
            parsed = _from_parts(pc.extract_regex(text.take(rows), pattern), zone)
            good = columns.truth(parsed.is_valid())
            rows, values = rows[good], columns.numbers(parsed)[good]
            doubtful[rows] = found[rows] & (times[rows] != values)
            times[rows], found[rows] = values, True
    if rules.inferred:
        found &= ~_finer_than_microseconds(text)
    else:
        rows = np.flatnonzero(matching(text, _MILLISECONDS))
        thousandths = text.take(rows).cast(pa.decimal64(18, 3)).view(pa.int64())
        times[rows] = columns.numbers(thousandths)
        found[rows] = True
    return times[codes], found[codes], doubtful[codes]


def _from_parts(parts: pa.Array, zone: str) -> pa.Array:
    year, month, day, clock = (parts.field(name) for name in ("year", "month", "day", "clock"))
    year = pc.replace_substring_regex(year, r"^(69|[7-9]\d)$", r"19\1")  # POSIX's rule.
    year = pc.replace_substring_regex(year, r"^(\d\d)$", r"20\1")
    clock = pc.replace_substring_regex(clock, "^(?:,? +|T)", " ")
    afternoon = matching(clock, r".*\d ?(?i:pm)")
    twelve_hours = r"(?i)^ (?:(0?[1-9]|1[01])|12)(:[\d:.]+) ?[ap]m$"
    clock = pc.replace_substring_regex(clock, twelve_hours, r" \1\2")
    clock = pc.replace_substring_regex(clock, "^ :", " 0:")
    if afternoon.any():
        for hour in range(12):
            later = pc.replace_substring_regex(clock, f"^ 0?{hour}:", f" {hour + 12}:")
            clock = pc.if_else(afternoon, later, clock)
    clock = pc.replace_substring_regex(clock, " ?(?:UTC|GMT)$", "Z")
    clock = pc.replace_substring_regex(clock, r"(\d) ([-+]\d\d:?\d\d)$", r"\1\2")
    clock = pc.if_else(matching(clock, _ISO_CLOCK), clock, None)
    dash, nothing = (pa.scalar(text, pa.large_string()) for text in ("-", ""))
    date = pc.binary_join_element_wise(year, _month_numbers(month), day, dash)
    return parse_iso(pc.binary_join_element_wise(date, clock, nothing), zone)


def _month_numbers(month: pa.Array) -> pa.Array:
    numbers = {
        spelled: str(number)
        for number, name in enumerate(_MONTHS.split(), 1)
        for spelled in (name, name[:3], name[:4])
    }
    named = pc.index_in(pc.ascii_lower(month), pa.array(list(numbers), month.type))
    return pc.coalesce(pa.array(list(numbers.values()), month.type).take(named), month)


@leaf_kernel
def _read_dates(
    data: Vector, starts: Vector, lengths: Vector, month_starts: Vector, days: Vector, valid: Vector
) -> int:
    """Reads the cells that are spelled YYYY-MM-DD, and counts the others."""
    others = 0
    for row in range(len(starts)):
        head = load_word(data, starts[row]) ^ np.uint64(0x2D30302D30303030)
        tail = (load_word(data, starts[row] + 8) ^ np.uint64(0x3030)) & np.uint64(0xFFFF)
        high = head | tail | (head + np.uint64(0x7F76767F76767676)) | (tail + np.uint64(0x7676))
        pairs = np.int64(head * np.uint64(10) + (head >> np.uint64(8)))
        year, month = (pairs & 0xFF) * 100 + (pairs >> 16 & 0xFF), pairs >> 40 & 0xFF
        day = np.int64(tail & np.uint64(0xFF)) * 10 + np.int64(tail >> np.uint64(8))
        fits = lengths[row] == 10 and not high & np.uint64(0x8080808080808080) and 1 <= month <= 12
        days[row] = 0
        if fits:
            cycles = (year + 30) // 400 - 5
            months = (year - 1970 - 400 * cycles) * 12 + month - 1
            fits = 1 <= day <= month_starts[months + 1] - month_starts[months]
            days[row] = month_starts[months] + day - 1 + cycles * civil.CYCLE_DAYS
        valid[row] = fits
        others += not fits
    return others
