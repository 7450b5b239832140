"""Loops over UTF-8 text. Positions and lengths are in UTF-16 units, as Druid's are.

A character of two units is never split: it goes with its first unit. An argument that may be a
constant has either one entry or one for each row.
"""

import numpy as np

from segments.instructions import (
    copy_bytes,
    equal_bytes,
    load_word,
    prefetch,
    store_word,
    swap_bytes,
    trailing_zeros,
)
from segments.kernel import Vector, inline_kernel, kernel, leaf_kernel

ANY_TEXT, ANY_CHARACTER = 0xFE, 0xFF  # Wildcards, as bytes that UTF-8 never has.
_HIGH_BITS = np.uint64(0x8080808080808080)
SLACK = 32  # Short pieces are copied as this many bytes, which beats a call to memcpy.


@leaf_kernel
def _entry(entries: int, row: int) -> int:
    return row if entries > 1 else 0


@leaf_kernel
def _units_between(data: Vector, at: int, stop: int) -> int:
    units = 0
    while at + 8 <= stop and not load_word(data, at) & _HIGH_BITS:
        at += 8
        units += 8
    for position in range(at, stop):
        byte = data[np.uint64(position)]
        units += int(byte & 0xC0 != 0x80) + int(byte >= 0xF0)
    return units


@leaf_kernel
def _advance(data: Vector, at: int, stop: int, units: int) -> tuple[int, int]:
    """The byte that many units on, and how many units the text fell short by."""
    while units >= 8 and at + 8 <= stop and not load_word(data, at) & _HIGH_BITS:
        at += 8
        units -= 8
    while units > 0 and at < stop:
        byte = data[np.uint64(at)]
        at += 1 + int(byte >= 0xC0) + int(byte >= 0xE0) + int(byte >= 0xF0)
        units -= 1 + int(byte >= 0xF0)
    return min(at, stop), units


@inline_kernel
def _holds(data: Vector, at: int, piece: Vector, start: int, stop: int) -> bool:
    while start + 8 <= stop:
        if load_word(data, at) != load_word(piece, start):
            return False
        at, start = at + 8, start + 8
    while start < stop and data[np.uint64(at)] == piece[np.uint64(start)]:
        at += 1
        start += 1
    return start == stop


@leaf_kernel
def _find(data: Vector, at: int, end: int, piece: Vector, start: int, stop: int) -> int:
    """Where `piece[start:stop]` first lies within `data[at:end]`, or -1."""
    size = stop - start
    if size == 0:
        return at if at <= end else -1
    # Tries 64 places at once, by their first, middle and last bytes.
    while at + size <= end and at + size + 63 <= len(data):
        prefetch(data, at + 2048)
        likely = equal_bytes(data, at, piece[start])
        likely &= equal_bytes(data, at + size // 2, piece[start + size // 2])
        likely &= equal_bytes(data, at + size - 1, piece[stop - 1])
        while likely:
            place = at + trailing_zeros(likely)
            if place + size > end:
                return -1
            if _holds(data, place, piece, start, stop):
                return int(place)
            likely &= likely - np.uint64(1)
        at += 64
    while at + size <= end:
        if _holds(data, at, piece, start, stop):
            return at
        at += 1
    return -1


@leaf_kernel
def _copy(out: Vector, to: int, data: Vector, start: int, size: int) -> int:
    if size <= SLACK and start + SLACK <= len(data):
        copy_bytes(out, to, data, start, SLACK)
    else:
        copy_bytes(out, to, data, start, size)
    return to + size


@kernel
def lengths(offsets: Vector, data: Vector) -> Vector:
    units = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(units)):
        units[row] = _units_between(data, offsets[row], offsets[row + 1])
    return units


@kernel
def unit_spans(offsets: Vector, data: Vector, skip: Vector, keep: Vector) -> tuple[Vector, Vector]:
    """The bytes of `keep` units after `skip` units."""
    starts, stops = np.empty(len(offsets) - 1, np.int64), np.empty(len(offsets) - 1, np.int64)
    for row in range(len(starts)):
        stop = offsets[row + 1]
        start, short = _advance(data, offsets[row], stop, skip[_entry(len(skip), row)])
        units = keep[_entry(len(keep), row)] + short
        starts[row] = start
        stops[row] = stop if units >= stop - start else _advance(data, start, stop, units)[0]
    return starts, stops


@kernel
def copy_spans(data: Vector, starts: Vector, stops: Vector) -> tuple[Vector, Vector]:
    ends = np.empty(len(starts) + 1, np.int64)
    total = ends[0] = 0
    for row in range(len(starts)):
        total += stops[row] - starts[row]
    out = np.empty(total + SLACK, np.uint8)
    to = 0
    for row in range(len(starts)):
        to = ends[row + 1] = _copy(out, to, data, starts[row], stops[row] - starts[row])
    return ends, out[:total]


@kernel
def joined(
    offsets: Vector, data: Vector, other_offsets: Vector, other: Vector, ends: Vector, out: Vector
) -> None:
    to = ends[0] = 0
    for row in range(len(ends) - 1):
        first, second = _entry(len(offsets) - 1, row), _entry(len(other_offsets) - 1, row)
        to = _copy(out, to, data, offsets[first], offsets[first + 1] - offsets[first])
        start = other_offsets[second]
        to = ends[row + 1] = _copy(out, to, other, start, other_offsets[second + 1] - start)


@kernel
def positions(
    offsets: Vector, data: Vector, sought_offsets: Vector, sought: Vector, skip: Vector
) -> Vector:
    found = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(found)):
        entry = _entry(len(sought_offsets) - 1, row)
        start, stop = offsets[row], offsets[row + 1]
        at = _advance(data, start, stop, skip[_entry(len(skip), row)])[0]
        at = _find(data, at, stop, sought, sought_offsets[entry], sought_offsets[entry + 1])
        found[row] = 0 if at < 0 else 1 + _units_between(data, start, at)
    return found


@kernel
def equals(offsets: Vector, data: Vector, text: Vector) -> Vector:
    matched = np.empty(len(offsets) - 1, np.bool_)
    for row in range(len(matched)):
        matched[row] = offsets[row + 1] - offsets[row] == len(text)
    for row in range(len(matched) if len(text) else 0):
        if matched[row]:
            matched[row] = _holds(data, offsets[row], text, 0, len(text))
    return matched


def holds_in_order(offsets: Vector, data: Vector, bounds: Vector, pieces: Vector) -> Vector:
    """Which rows start with the first piece, end with the last, and hold the others in between."""
    matched = np.zeros(len(offsets) - 1, bool)
    start = pieces[: min(bounds[1], 8)].tobytes()
    word, mask = (
        np.uint64(int.from_bytes(each, "little")) for each in (start, b"\xff" * len(start))
    )
    _hold_in_order(offsets, data, bounds, pieces, word, mask, matched)
    return matched


@leaf_kernel
def _hold_in_order(
    offsets: Vector, data: Vector, bounds: Vector, pieces: Vector,
    start: np.uint64, start_mask: np.uint64, matched: Vector,
) -> None:  # fmt: skip
    last = len(bounds) - 2
    head, tail = bounds[1], bounds[last + 1] - bounds[last]
    ahead = -1  # The next place of the second piece in any row: one search skips many rows.
    following = 0
    while following < len(matched):
        row = _first_reaching(offsets, following, ahead)
        following = row + 1
        first = offsets[np.uint64(row)]
        if first + 8 <= len(data) and load_word(data, first) & start_mask != start:
            continue
        at, stop = offsets[row] + head, offsets[row + 1] - tail
        if at > stop or ahead > stop or not _holds(data, offsets[row], pieces, 0, head):
            continue
        if not _holds(data, stop, pieces, bounds[last], bounds[last + 1]):
            continue
        if last > 1:
            if ahead < at:
                ahead = _find(data, at, offsets[-1], pieces, bounds[1], bounds[2])
                if ahead < 0:
                    break
            at = ahead + bounds[2] - bounds[1]
        for piece in range(2, last):
            found = _find(data, at, stop, pieces, bounds[piece], bounds[piece + 1])
            at = stop + 1 if found < 0 else found + bounds[piece + 1] - bounds[piece]
        matched[row] = at <= stop


@inline_kernel
def _first_reaching(offsets: Vector, row: int, place: int) -> int:
    """From that row on. Eight are counted at a time, which takes no branch."""
    while row + 9 < len(offsets) and offsets[np.uint64(row + 1)] < place:
        passed = 0
        for step in range(1, 9):
            passed += offsets[np.uint64(row + step)] < place
        row += passed
    return row


@kernel
def fits_pattern(offsets: Vector, data: Vector, pattern: Vector) -> Vector:
    """Which rows fit a pattern with both wildcards. Only the last ANY_TEXT ever needs to give."""
    size = len(pattern)
    run_ends = np.full(size + 1, size)
    for part in range(size - 1, -1, -1):
        run_ends[part] = part if pattern[part] >= ANY_TEXT else run_ends[part + 1]
    matched = np.zeros(len(offsets) - 1, np.bool_)
    for row in range(len(matched)):
        at, stop = offsets[row], offsets[row + 1]
        part, retry_part, retry_at = 0, 0, stop
        while at >= 0 and (part < size or at < stop):
            wanted = pattern[np.uint64(part)] if part < size else -1
            if wanted == ANY_TEXT:
                retry_part, part = part, part + 1
                at = stop if part == size else _find(data, at, stop, pattern, part, run_ends[part])
                retry_at = at
            elif at < stop and wanted == ANY_CHARACTER:
                at, part = _advance(data, at, stop, 1)[0], part + 1
            elif at < stop and wanted == data[np.uint64(at)]:
                at, part = at + 1, part + 1
            else:
                at = _advance(data, retry_at, stop, 1)[0] if retry_at < stop else -1
                part = retry_part
        matched[row] = at >= 0
    return matched


@kernel
def count_of(offsets: Vector, data: Vector, sought_offsets: Vector, sought: Vector) -> Vector:
    counts = np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(counts)):
        entry = _entry(len(sought_offsets) - 1, row)
        start, stop = sought_offsets[entry], sought_offsets[entry + 1]
        at = offsets[row] if start < stop else -1
        while at >= 0:
            at = _find(data, at, offsets[row + 1], sought, start, stop)
            if at >= 0:
                counts[row] += 1
                at += stop - start
    return counts


@kernel
def replaced(
    offsets: Vector,
    data: Vector,
    old_offsets: Vector,
    old: Vector,
    new_offsets: Vector,
    new: Vector,
    counts: Vector,
    total: int,
) -> Vector:
    out = np.empty(total + SLACK, np.uint8)
    to = 0
    for row in range(len(counts)):
        old_at, new_at = _entry(len(old_offsets) - 1, row), _entry(len(new_offsets) - 1, row)
        old_start, old_stop = old_offsets[old_at], old_offsets[old_at + 1]
        new_start, new_stop = new_offsets[new_at], new_offsets[new_at + 1]
        at, stop = offsets[row], offsets[row + 1]
        for _ in range(counts[row]):
            found = _find(data, at, stop, old, old_start, old_stop)
            to = _copy(out, to, data, at, found - at)
            to = _copy(out, to, new, new_start, new_stop - new_start)
            at = found + old_stop - old_start
        to = _copy(out, to, data, at, stop - at)
    return out[:total]


@kernel
def trimmed_spans(
    offsets: Vector, data: Vector, set_offsets: Vector, sets: Vector, left: bool, right: bool
) -> tuple[Vector, Vector]:
    starts, stops = offsets[:-1].copy(), offsets[1:].copy()
    for row in range(len(starts)):
        entry = _entry(len(set_offsets) - 1, row)
        first, last = set_offsets[entry], set_offsets[entry + 1]
        start, stop = starts[row], stops[row]
        while left and start < stop:
            after = _advance(data, start, stop, 1)[0]
            if _find(sets, first, last, data, start, after) < 0:
                break
            start = after
        while right and start < stop:
            before = stop - 1
            while before > start and data[before] & 0xC0 == 0x80:
                before -= 1
            if _find(sets, first, last, data, before, stop) < 0:
                break
            stop = before
        starts[row], stops[row] = start, stop
    return starts, stops


@kernel
def cycled(offsets: Vector, data: Vector, ends: Vector) -> Vector:
    """Each row's text, over and over until it fills the bytes that `ends` gives the row."""
    out = np.empty(ends[-1] + SLACK, np.uint8)
    for row in range(len(ends) - 1):
        entry = _entry(len(offsets) - 1, row)
        start, size, to = offsets[entry], offsets[entry + 1] - offsets[entry], ends[row]
        while to < ends[row + 1]:
            to = _copy(out, to, data, start, min(size, ends[row + 1] - to))
    return out[: ends[-1]]


@kernel
def reversed_text(offsets: Vector, data: Vector) -> Vector:
    out = np.empty(offsets[-1] - offsets[0], np.uint8)
    for row in range(len(offsets) - 1):
        at, stop, to = offsets[row], offsets[row + 1], offsets[row + 1] - offsets[0]
        while at < stop:
            if at + 8 <= stop and not load_word(data, at) & _HIGH_BITS:
                store_word(out, to - 8, swap_bytes(load_word(data, at)))
                at, to = at + 8, to - 8
                continue
            size = 1 if data[np.uint64(at)] < 0x80 else _advance(data, at, stop, 1)[0] - at
            to -= size
            for byte in range(size):
                out[np.uint64(to + byte)] = data[np.uint64(at + byte)]
            at += size
    return out


@kernel
def base64_decoded(offsets: Vector, data: Vector, sextets: Vector) -> tuple[Vector, Vector, Vector]:
    """The offsets and bytes, and which rows are not Base64."""
    ends = np.zeros(len(offsets), np.int64)
    out = np.empty(offsets[-1] - offsets[0], np.uint8)
    malformed = np.zeros(len(offsets) - 1, np.bool_)
    to = 0
    for row in range(len(malformed)):
        start, stop = offsets[row], offsets[row + 1]
        if (stop - start) % 4 == 0:
            for _ in range(2):
                stop -= stop > start and data[stop - 1] == ord("=")
        bits, held, seen = 0, 0, 0
        for at in range(start, stop):
            sextet = sextets[data[np.uint64(at)]]
            seen |= sextet
            bits, held = bits << 6 | sextet, held + 6
            if held >= 8:
                held -= 8
                out[np.uint64(to)] = bits >> held
                to += 1
        malformed[row] = seen > 63 or held == 6
        ends[row + 1] = to
    return ends, out[:to], malformed
