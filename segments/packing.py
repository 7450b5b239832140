"""Integers as small unsigned steps above their minimum, packed into as few bits as those need.

A block's frame is (low, step, top): each value is `low + step * q` for some q in 0..top. The frame
is also the block's zone map. Arithmetic wraps, so that the whole int64 range works.

Blocks lie together in pages. A kernel that reads them takes a column's frames, where each page
starts in the packed bytes, and those bytes. It marks an `ABSENT` page that it needs as `WANTED`,
and then gives False, to be called again.
"""

import numpy as np

from segments.instructions import (
    NARROW_BITS,
    copy_bytes,
    count_ones,
    fields_within,
    leading_zeros,
    load_word,
    narrow_within,
    prefetch,
    store_fields,
    store_word,
    trailing_zeros,
)
from segments.kernel import Vector, inline_kernel, leaf_kernel, read_only

BLOCK_ROWS = 1 << 13
BLOCK_WORDS = BLOCK_ROWS // 64  # Of a bitmap.
PAGE_BLOCKS = 16
ABSENT, WANTED = -1, -2
READ_BEYOND = 8  # Bytes that `sift` may read past a page. A file always has so many more.
_ONE = np.uint64(1)
_ALL = np.uint64(2**64 - 1)
_MAX_PAIRED_BITS = 29  # Two wider values, from an odd place in a byte, would not fit in a word.
_AHEAD_BYTES = 2048  # The processor does not foresee reads that skip.
_SPARSE_ROWS = BLOCK_ROWS // 16  # Fewer are tested sooner one by one than all are at once.
_SPARSE_NARROW_ROWS = BLOCK_ROWS // 128  # The same, where sixteen are tested at once.
_SPARSE_LISTED_ROWS = BLOCK_ROWS // 4  # The same, where each is looked up in a bitmap.


def _widened(values: Vector) -> Vector:
    return read_only(np.ascontiguousarray(values, np.int64))


def reduced(values: Vector) -> tuple[Vector, int]:
    """Each value's q in the frame of them all, and the top."""
    steps = np.empty(len(values), np.uint64)
    return steps, int(_reduce(_widened(values), steps)[2])


def pack(values: Vector, pages: Vector) -> tuple[Vector, Vector, Vector]:
    """The frames of the pages' blocks, their bytes, and where each page lies in those.

    A page is a row of a start and a stop.
    """
    values, pages = _widened(values[pages[0, 0] : pages[-1, 1]]), pages - pages[0, 0]
    frames = np.empty((len(values) // BLOCK_ROWS + len(pages), 3), np.int64)
    packed = np.empty(8 * (len(values) + 2 * len(pages)), np.uint8)
    blocks = _pack_pages(values, pages, frames, packed, np.empty(2 * BLOCK_ROWS, np.uint64))
    return frames[:blocks], packed[: pages[-1, 1]].copy(), pages


def filled(values: Vector, valid: Vector, spans: Vector, block_rows: int = BLOCK_ROWS) -> Vector:
    """NULL rows repeat a value of their block, or else of their span, and so widen no frame.

    A span is a row of a start and a stop, and must hold a value. Other rows become zero.
    """
    bits = read_only(values.view(f"u{values.itemsize}"))
    out = np.zeros_like(bits)
    _fill(bits, read_only(valid), spans, block_rows, out)
    return read_only(out.view(values.dtype))


@leaf_kernel
def _fill(values: Vector, valid: Vector, spans: Vector, block_rows: int, out: Vector) -> None:
    for span in range(len(spans)):
        found, end = spans[span, 0], spans[span, 1]
        filler = values[found]
        for start in range(spans[span, 0], end, block_rows):
            found, stop = max(found, start), min(start + block_rows, end)
            while found < end and not valid[found]:
                found += 1
            filler = values[found] if found < end else filler
            part, known, result = values[start:stop], valid[start:stop], out[start:stop]
            for row in range(len(part)):
                value = part[row]
                result[row] = value if known[row] else filler


def highs(frames: Vector) -> Vector:
    tops: Vector = frames[:, 0] + frames[:, 1] * frames[:, 2]
    return tops


@leaf_kernel
def _reduce(values: Vector, steps: Vector) -> tuple[int, int, np.uint64]:
    low = high = values[0]
    for at in range(len(values)):
        low, high = min(low, values[at]), max(high, values[at])
    step = span = np.uint64(high) - np.uint64(low)
    odd_one_out = len(values) // 2
    for at in range(1, 8):  # A few values nearly always show that there is no common step.
        step = _common_divisor(step, np.uint64(values[at * len(values) // 8]) - np.uint64(low))
    while step > _ONE:
        step = _common_divisor(step, np.uint64(values[odd_one_out]) - np.uint64(low))
        if step == _ONE:
            break
        # A multiple of `step` is divided exactly by a product and a rotation, which vectorise.
        # Any other number comes out above the top.
        shift = np.uint64(trailing_zeros(step))
        odd = inverse = step >> shift
        for _ in range(5):
            inverse *= np.uint64(2) - odd * inverse
        top, largest = span // step, np.uint64(0)
        for at in range(len(values)):
            product = (np.uint64(values[at]) - np.uint64(low)) * inverse
            steps[at] = (product >> shift) | (product << ((np.uint64(64) - shift) & np.uint64(63)))
            largest = max(largest, steps[at])
        if largest <= top:
            return low, int(np.int64(step)), top
        odd_one_out = 0
        while steps[odd_one_out] <= top:
            odd_one_out += 1
    for at in range(len(values)):
        steps[at] = np.uint64(values[at]) - np.uint64(low)
    return low, 1, span


@inline_kernel
def _common_divisor(first: np.uint64, second: np.uint64) -> np.uint64:
    while second and first != _ONE:
        first, second = second, first % second
    return first


@inline_kernel
def _width(top: int) -> int:
    """Bits for each value. Above 56, a value at an odd bit could straddle nine bytes."""
    bits: int = 64 - leading_zeros(np.uint64(top))
    return 64 if bits > 56 else bits


@leaf_kernel
def _pack_pages(
    values: Vector, pages: Vector, frames: Vector, packed: Vector, steps: Vector
) -> int:
    """Turns each page's rows into its bytes. Gives the number of blocks."""
    size = blocks = 0
    for page in range(len(pages)):
        part, first = values[pages[page, 0] : pages[page, 1]], blocks
        blocks += (len(part) + BLOCK_ROWS - 1) // BLOCK_ROWS
        end = size + _pack(part, frames[first:blocks], packed[size:], steps)
        store_word(packed, end, np.uint64(0))  # So that the last value can be read as a whole word.
        pages[page, 0], pages[page, 1], size = size, end + 8, end + 8
    return blocks


@inline_kernel
def _pack(values: Vector, frames: Vector, packed: Vector, steps: Vector) -> int:
    size = 0
    for block in range(len(frames)):
        part = values[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS]
        frames[block, 0], frames[block, 1], frames[block, 2] = _reduce(part, steps)
        bits = _width(frames[block, 2])
        if bits == 0:
            continue
        fields, spare, width = steps[: len(part)], steps[BLOCK_ROWS:], bits
        while width <= 32 and len(fields) % 2 == 0:  # This vectorises, and the loop below does not.
            paired = spare[: len(fields) // 2]
            for pair in range(len(paired)):
                paired[pair] = fields[2 * pair] | fields[2 * pair + 1] << np.uint64(width)
            fields, spare, width = paired, fields, 2 * width
        word, used, at = np.uint64(0), 0, size
        for row in range(len(fields)):
            word |= fields[row] << np.uint64(used)
            used += width
            if used >= 64:
                store_word(packed, at, word)
                at, used = at + 8, used - 64
                word = fields[row] >> np.uint64(width - used) if used else np.uint64(0)
        store_word(packed, at, word)
        size += (len(part) * bits + 7) // 8
    return size


@inline_kernel
def _start_of(block: int, frames: Vector, pages: Vector) -> int:
    """Where a block's bytes lie; negative if they are absent. A block of one value needs none."""
    if frames[block, 2] == 0:
        return 0
    at: int = pages[block // PAGE_BLOCKS]
    if at < 0:
        pages[block // PAGE_BLOCKS] = WANTED
        return at
    for before in range(block - block % PAGE_BLOCKS, block):
        at += BLOCK_ROWS // 8 * _width(frames[before, 2])
    return at


@inline_kernel
def _mask(bits: int) -> np.uint64:
    return _ALL if bits == 64 else (_ONE << np.uint64(bits)) - _ONE


@inline_kernel
def _field(packed: Vector, at: int, bit: int, mask: np.uint64) -> np.uint64:
    word: np.uint64 = load_word(packed, at + (bit >> 3))
    return (word >> np.uint64(bit & 7)) & mask


@inline_kernel
def _count_below(rows: Vector, end: int, limit: int) -> int:
    """How many of the ascending rows are below the limit, given that the first `end` are."""
    beyond = min(len(rows), end + BLOCK_ROWS)
    while end < beyond:
        middle = (end + beyond) >> 1
        if rows[middle] < limit:
            end = middle + 1
        else:
            beyond = middle
    return end


@leaf_kernel
def unpack(
    frames: Vector, pages: Vector, packed: Vector, start: int, rows: Vector, out: Vector
) -> bool:
    """Fill `out` with the values at `start + rows` (ascending), or from `start` on if none."""
    end, is_whole = 0, True
    while end < len(out):
        block = (start + (rows[end] if len(rows) else end)) // BLOCK_ROWS
        first, done = block * BLOCK_ROWS - start, end
        end = _count_below(rows, end, first + BLOCK_ROWS) if len(rows) else first + BLOCK_ROWS
        at = _start_of(block, frames, pages)
        if at < 0:
            is_whole = False
            continue
        low, step = np.uint64(frames[block, 0]), np.uint64(frames[block, 1])
        bits = _width(frames[block, 2])
        mask, part = _mask(bits), out[done:end]
        if len(rows):
            inside = rows[done:end]
            for row in range(len(part)):
                bit = (inside[row] - first) * bits
                prefetch(packed, at + (bit >> 3) + _AHEAD_BYTES)
                part[row] = np.int64(low + step * _field(packed, at, bit, mask))
        else:
            skipped, whole = (done - first) * bits, 0
            if skipped & 7 == 0 and 0 < bits < 64:
                whole = _unpack_eights(packed, at + (skipped >> 3), bits, mask, low, step, part)
            for row in range(len(part) if bits == 64 else 0):
                part[row] = np.int64(low + step * load_word(packed, at + (skipped >> 3) + 8 * row))
            for row in range(whole, len(part) if bits & 63 else 0):
                bit = skipped + row * bits
                part[np.uint64(row)] = np.int64(low + step * _field(packed, at, bit, mask))
            for row in range(0 if bits else len(part)):
                part[row] = np.int64(low)
    return is_whole


@inline_kernel
def _shifts(bits: int, run: int) -> tuple[np.uint64, ...]:
    """Where eight values lie, if each run of them is in a word loaded from its first byte."""
    return (
        _shift(0, bits, run), _shift(1, bits, run), _shift(2, bits, run), _shift(3, bits, run),
        _shift(4, bits, run), _shift(5, bits, run), _shift(6, bits, run), _shift(7, bits, run),
    )  # fmt: skip


@inline_kernel
def _shift(value: int, bits: int, run: int) -> np.uint64:
    return np.uint64(value * bits - ((value & -run) * bits & -8))


@inline_kernel
def _unpack_eights(
    packed: Vector, at: int, bits: int, mask: np.uint64, low: np.uint64, step: np.uint64,
    out: Vector,
) -> int:  # fmt: skip
    """Eight values fill `bits` bytes, and are unpacked at once. Gives how many rows are done."""
    shifts = _shifts(bits, 8 if bits <= 8 else 2 if bits <= _MAX_PAIRED_BITS else 1)
    for row in range(0, len(out) & -8, 8):
        if bits <= 8:
            store_fields(out, row, (load_word(packed, at),), shifts, mask, low, step)
        elif bits <= _MAX_PAIRED_BITS:
            store_fields(out, row, _pairs(packed, at, bits), shifts, mask, low, step)
        else:
            store_fields(out, row, _singles(packed, at, bits), shifts, mask, low, step)
        at += bits
    return len(out) & -8


@inline_kernel
def _pairs(packed: Vector, at: int, bits: int) -> tuple[np.uint64, ...]:
    """Eight values, two to a word."""
    second, third = load_word(packed, at + (bits >> 2)), load_word(packed, at + (bits >> 1))
    return load_word(packed, at), second, third, load_word(packed, at + (3 * bits >> 2))


@inline_kernel
def _singles(packed: Vector, at: int, bits: int) -> tuple[np.uint64, ...]:
    """Eight values, each in a word of its own."""
    prefetch(packed, at + _AHEAD_BYTES)
    return (
        load_word(packed, at), load_word(packed, at + (bits >> 3)),
        load_word(packed, at + (2 * bits >> 3)), load_word(packed, at + (3 * bits >> 3)),
        load_word(packed, at + (4 * bits >> 3)), load_word(packed, at + (5 * bits >> 3)),
        load_word(packed, at + (6 * bits >> 3)), load_word(packed, at + (7 * bits >> 3)),
    )  # fmt: skip


@leaf_kernel
def unpack_flags(frames: Vector, pages: Vector, packed: Vector, start: int, bitmap: Vector) -> bool:
    """Fill a bitmap with values of 0 and 1, from a `start` that is a multiple of eight."""
    is_whole = True
    for block in range(start // BLOCK_ROWS, (start + 8 * len(bitmap) - 1) // BLOCK_ROWS + 1):
        first, at = (block * BLOCK_ROWS - start) // 8, _start_of(block, frames, pages)
        part = bitmap[max(first, 0) : first + BLOCK_ROWS // 8]
        if at < 0:
            is_whole = False
        elif frames[block, 2]:
            copy_bytes(part, 0, packed, at + max(-first, 0), len(part))
        else:
            for byte in range(len(part)):
                part[byte] = 255 * frames[block, 0]
    return is_whole


@leaf_kernel
def sift(
    frames: Vector, pages: Vector, packed: Vector, least: int, top: np.uint64, listed: Vector,
    first_block: int, counts: Vector, kept: Vector, rows: int, only_frames: bool,
) -> bool:  # fmt: skip
    """Drop each row unless its value, less `least`, is at most `top`, and is a bit of `listed` if
    that has any. `counts` are the rows left in each block, and `kept` is their bitmap, which is
    not filled in for a block with all of its rows or none.
    """
    is_whole = True
    for index in range(len(counts)):
        block, count = first_block + index, counts[index]
        if count == 0:
            continue
        low, step = np.uint64(frames[block, 0]) - np.uint64(least), np.uint64(frames[block, 1])
        high = low + step * np.uint64(frames[block, 2])
        if low <= high:
            if low > top or (len(listed) and not _any_listed(listed, low, min(high, top))):
                counts[index] = 0
                continue
            if high <= top and (low == high or not len(listed)):
                continue
        if only_frames:
            continue
        at = _start_of(block, frames, pages)
        if at < 0:
            is_whole = False
            continue
        words, bits = kept[index * BLOCK_WORDS :][:BLOCK_WORDS], _width(frames[block, 2])
        if count == BLOCK_ROWS:
            for word in range(BLOCK_WORDS):
                words[word] = _ALL
        has_eights = (block + 1) * BLOCK_ROWS <= rows
        is_narrow = bits <= (5 if len(listed) else NARROW_BITS)
        if has_eights and is_narrow and count > _SPARSE_NARROW_ROWS:
            _sift_narrow(packed, at, bits, low, step, top, listed, words)
        elif has_eights and len(listed) <= 1 and count > _SPARSE_ROWS:
            _sift_all(packed, at, bits, low, step, top, listed[0] if len(listed) else _ALL, words)
        elif has_eights and count > _SPARSE_LISTED_ROWS:
            _sift_all(packed, at, bits, low, step, top, listed, words)
        else:
            _sift_each(packed, at, bits, low, step, top, listed, words)
        count = 0
        for word in range(BLOCK_WORDS):
            count += count_ones(words[word])
        counts[index] = count
    return is_whole


@inline_kernel
def _any_listed(listed: Vector, low: np.uint64, high: np.uint64) -> bool:
    """Whether a bit in a range may be set. One bit is told exactly; a long range is not read."""
    first, last = np.int64(low >> np.uint64(6)), np.int64(high >> np.uint64(6))
    found = np.uint64(last - first > 4 * BLOCK_WORDS)
    for word in range(first, first if found else last + 1):
        above = _ALL << (low & np.uint64(63)) if word == first else _ALL
        below = _ALL >> (~high & np.uint64(63)) if word == last else _ALL
        found |= listed[word] & above & below
    return bool(found != 0)


@inline_kernel
def _sift_narrow(
    packed: Vector, at: int, bits: int, low: np.uint64, step: np.uint64,
    top: np.uint64, listed: Vector, words: Vector,
) -> None:  # fmt: skip
    """Turns the test into one of q, whose range wraps around if the values' does."""
    most, flags = _ONE << np.uint64(NARROW_BITS), np.uint64(0) if len(listed) else _ALL
    first = min(~low // step, most) + _ONE if low else np.uint64(0)
    last = min((top - low) // step, most)
    for q in range(1 << bits if len(listed) else 0):
        place = min(low + step * np.uint64(q), top)
        flags |= (listed[place >> np.uint64(6)] >> (place & np.uint64(63)) & _ONE) << np.uint64(q)
    if low > top and first > last:
        flags = np.uint64(0)
    test = np.uint32(first), np.uint32(last - first), np.uint32(flags)
    for word in range(BLOCK_WORDS):
        words[word] &= narrow_within(packed, at + 8 * bits * word, bits, *test)


@inline_kernel
def _sift_all(
    packed: Vector, at: int, bits: int, low: np.uint64, step: np.uint64,
    top: np.uint64, listed: np.uint64 | Vector, words: Vector,
) -> None:  # fmt: skip
    shifts, mask = _shifts(bits, 2 if bits <= _MAX_PAIRED_BITS else 1), _mask(bits)
    for word in range(BLOCK_WORDS):
        passed = np.uint64(0)
        for byte in range(8):
            if bits <= _MAX_PAIRED_BITS:
                eight = fields_within(
                    _pairs(packed, at, bits), shifts, mask, low, step, top, listed
                )
            else:
                eight = fields_within(
                    _singles(packed, at, bits), shifts, mask, low, step, top, listed
                )
            passed |= np.uint64(eight) << np.uint64(8 * byte)
            at += bits
        words[word] &= passed


@inline_kernel
def _sift_each(
    packed: Vector, at: int, bits: int, low: np.uint64, step: np.uint64,
    top: np.uint64, listed: Vector, words: Vector,
) -> None:  # fmt: skip
    mask = _mask(bits)
    for word in range(BLOCK_WORDS):
        left, passed = words[word], np.uint64(0)
        while left:
            row = trailing_zeros(left)
            value = low + step * _field(packed, at, (64 * word + row) * bits, mask)
            passes = np.uint64(value <= top)
            if len(listed):
                passes &= listed[min(value, top) >> np.uint64(6)] >> (value & np.uint64(63))
            passed |= passes << np.uint64(row)
            left &= left - _ONE
        words[word] = passed


@leaf_kernel
def locate(
    frames: Vector, pages: Vector, packed: Vector, block_starts: Vector,
    start: int, rows: Vector, offsets: Vector, starts: Vector, ends: Vector,
) -> bool:  # fmt: skip
    """Of packed lengths: where `start + rows` start in their stream, and would end if they were
    all that it held. `offsets` is room for those of a block."""
    end, is_whole, ends[0] = 0, True, 0
    while end < len(rows):
        block = (start + rows[end]) // BLOCK_ROWS
        first, done = block * BLOCK_ROWS - start, end
        end = _count_below(rows, end, first + BLOCK_ROWS)
        needed = offsets[: rows[end - 1] - first + 2]
        is_whole &= unpack(frames, pages, packed, first + start, rows[:0], needed[1:])
        needed[0] = block_starts[block]
        accumulate(needed)
        for at in range(done, end):
            row = np.uint64(rows[at] - first)
            starts[at] = needed[row]
            ends[at + 1] = ends[at] + needed[row + _ONE] - needed[row]
    return is_whole


@leaf_kernel
def accumulate(values: Vector) -> None:
    """Replace each value by the sum so far, several times as fast as NumPy does."""
    total = 0
    for at in range(len(values)):
        total += values[at]
        values[at] = total


@leaf_kernel
def divide(words: Vector, divisor: float) -> None:
    """Replace the bits of each int64, in an array of doubles, by its quotient."""
    for at in range(len(words)):
        words[at] = np.int64(load_word(words, 8 * at)) / divisor
