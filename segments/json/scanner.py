"""The one JSON parser: a kernel that validates values and notes where their children lie.

It copies nothing. A value is noted as a cell of two integers: where it starts, and
`length << 8 | flags | kind`. A cell of zeros is a missing value.
"""

import json

import numpy as np

from segments.instructions import copy_bytes, load_word, store_word, trailing_zeros
from segments.kernel import Vector, inline_kernel, leaf_kernel

MAX_DEPTH = 1000
KEY_END = b'":'
_KEY_END_LENGTH = len(KEY_END)

MISSING, NULL, FALSE, TRUE, INTEGER, BIG_INTEGER, NUMBER, STRING, ARRAY, OBJECT = range(10)
KIND_BITS = 15
UNTIDY = 16  # The value holds an escape, or white space outside its strings.
OTHER_FIELDS = 32  # The object has a key that was not asked for.

# How values follow each other. SPANS are given as cells; ITEMS end with a comma or a bracket.
LINES, VALUES, ITEMS, SPANS = range(4)
# What a scan has done so far, as places in its `progress` array.
POSITION, ROWS, FAULTS, ENDED, PROGRESS_LENGTH = range(5)

_NO_VALUE, _NO_KEY, _NO_COLON, _NO_COMMA, _BAD_STRING, _BAD_NUMBER, _TOO_DEEP, _EXTRA = range(1, 9)
REASONS = {
    _NO_VALUE: "expected a value",
    _NO_KEY: "expected a key in double quotes",
    _NO_COLON: "expected a colon",
    _NO_COMMA: "expected a comma or a closing bracket",
    _BAD_STRING: "a string is not closed, or has a bad escape, a control character or bad UTF-8",
    _BAD_NUMBER: "a number is malformed",
    _TOO_DEEP: f"values are nested more than {MAX_DEPTH:,} deep",
    _EXTRA: "unexpected text after the value",
}

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _BACKSLASH = b'\t\n\r "\\'
_COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _U = b",:-+.09eu"
_OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_NULL_WORD, _TRUE_WORD, _FALSE_WORD = (
    int.from_bytes(word, "little") for word in (b"null", b"true", b"false")
)
_LONGEST_TOKEN = 12  # A surrogate pair: a fault this near the end may be only a cut.
_INT64_MAX = np.frombuffer(b"9223372036854775807", np.uint8)
_ONES, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_QUOTES, _BACKSLASHES, _SPACES = (_ONES * np.uint64(byte) for byte in b'"\\ ')

# How each byte is written in a string, with the length of that in the word's top byte.
_SPELLINGS = [
    json.dumps(chr(byte), ensure_ascii=False)[1:-1].encode("latin-1") for byte in range(256)
]
ESCAPED = np.array([len(text) << 56 | int.from_bytes(text, "little") for text in _SPELLINGS])
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_VALUES = np.full(256, -1 << 20, np.int32)
_HEX_VALUES[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@inline_kernel
def _byte(data: Vector, at: int, stop: int) -> int:
    """Zero, which JSON allows nowhere, stands for the end."""
    return int(data[np.uint64(at)]) if at < stop else 0


@inline_kernel
def _word(data: Vector, at: int, stop: int) -> np.uint64:
    """Up to eight bytes, padded with zeros."""
    count = min(stop - at, 8)
    word = np.uint64(0)
    if count > 0 and at + 8 <= len(data):
        word = load_word(data, at) & (~word >> np.uint64(64 - 8 * count))
    else:
        while count > 0:
            count -= 1
            word = word << np.uint64(8) | np.uint64(data[np.uint64(at + count)])
    return word


@inline_kernel
def _after_blanks(data: Vector, at: int, stop: int, newline: int) -> int:
    """`newline` is that byte where it counts as white space, and else a space."""
    while at < stop:
        byte = data[np.uint64(at)]
        if byte > _SPACE or byte not in (_SPACE, newline, _RETURN, _TAB):
            break
        at += 1
    return at


@inline_kernel
def _after_digits(data: Vector, at: int, stop: int) -> int:
    while at < stop and _ZERO <= data[np.uint64(at)] <= _NINE:
        at += 1
    return at


@inline_kernel
def _after_plain_text(data: Vector, at: int, stop: int) -> int:
    """Where the next quote, backslash, control character or byte outside ASCII is."""
    while True:
        word = load_word(data, at) if at + 8 <= stop else _word(data, at, stop)
        found = (word ^ _QUOTES) - _ONES | (word ^ _BACKSLASHES) - _ONES | word - _SPACES | word
        if found & _HIGH_BITS:
            return at + (int(trailing_zeros(found & _HIGH_BITS)) >> 3)
        at += 8


@leaf_kernel
def _escape(data: Vector, at: int, stop: int) -> tuple[int, int]:
    """The code point of the escape at a backslash, and its length, which is 0 if it is bad."""
    letter = _byte(data, at + 1, stop)
    if letter != _U:
        return int(_UNESCAPED[letter]), 2 if _UNESCAPED[letter] else 0
    high = 0
    for start in range(at, at + 12, 6):
        unit = 0 if _byte(data, start, stop) == _BACKSLASH else -1
        unit |= 0 if _byte(data, start + 1, stop) == _U else -1
        for digit in range(start + 2, start + 6):
            unit = unit << 4 | _HEX_VALUES[_byte(data, digit, stop)]
        if high and 0xDC00 <= unit < 0xE000:
            return 0x10000 + (high - 0xD800 << 10) + unit - 0xDC00, 12
        if high or unit < 0 or 0xDC00 <= unit < 0xE000:
            break
        if not 0xD800 <= unit < 0xDC00:
            return unit, 6
        high = unit
    return 0, 0


@leaf_kernel
def _character_length(data: Vector, at: int, stop: int) -> int:
    """The length of the UTF-8 sequence of several bytes that starts here; 0 if there is none."""
    word = np.int64(_word(data, at, stop))
    first_two = (word & 0xFF) << 8 | word >> 8 & 0xFF
    if word & 0xC0E0 == 0x80C0:
        return 2 if first_two >= 0xC280 else 0
    if word & 0xC0C0F0 == 0x8080E0:
        return 3 if 0xE0A0 <= first_two < 0xEDA0 or first_two >= 0xEE80 else 0
    return 4 if word & 0xC0C0C0F8 == 0x808080F0 and 0xF090 <= first_two < 0xF490 else 0


@leaf_kernel
def _rest_of_string(data: Vector, at: int, stop: int) -> tuple[int, int]:
    """The closing quote's position and the string's flags, or a fault's position and -1."""
    flags = 0
    while True:
        byte = _byte(data, at, stop)
        if byte == _QUOTE:
            return at, flags
        if byte == _BACKSLASH:
            length, flags = _escape(data, at, stop)[1], UNTIDY
        elif _SPACE <= byte < 0x80:
            length = _after_plain_text(data, at, stop) - at
        else:
            length = _character_length(data, at, stop)
        if not length:
            return at, -1
        at += length


@inline_kernel
def _number(data: Vector, at: int, stop: int) -> tuple[int, int]:
    """As `_scalar`, at a digit or a minus sign."""
    negative = int(data[np.uint64(at)] == _MINUS)
    first = at + negative
    at = _after_digits(data, first, stop)
    digits = at - first
    if not digits or (digits > 1 and data[np.uint64(first)] == _ZERO):
        return first, -_BAD_NUMBER
    kind = INTEGER if digits <= 19 else BIG_INTEGER
    if digits == 19:
        for place in range(19):
            excess = data[first + place] - (_INT64_MAX[place] + (negative if place == 18 else 0))
            if excess:
                kind = BIG_INTEGER if excess > 0 else INTEGER
                break
    if _byte(data, at, stop) == _POINT:
        first = at + 1
        at, kind = _after_digits(data, first, stop), NUMBER
    if at > first and _byte(data, at, stop) | 0x20 == _E:
        first = at + 1 + (_byte(data, at + 1, stop) in (_PLUS, _MINUS))
        at, kind = _after_digits(data, first, stop), NUMBER
    return at, kind if at > first else -_BAD_NUMBER


@leaf_kernel
def _copy_tidily(data: Vector, at: int, stop: int, as_json: bool, out: Vector, end: int) -> int:
    """Copy valid JSON to `out[end:]`, which it never outgrows, and return the new end.

    As JSON it keeps only the escapes that it needs. Otherwise it is the inside of a string.
    """
    inside = not as_json
    while at < stop:
        code = int(data[np.uint64(at)])
        if code != _BACKSLASH:
            inside ^= code == _QUOTE
            out[np.uint64(end)] = code
            end += inside or code > _SPACE
            at += 1
            continue
        code, length = _escape(data, at, stop)
        at += length
        if code >= 0x80:
            more = 1 + (code >= 0x800) + (code >= 0x10000)
            out[end] = 0xFF80 >> more & 0xFF | code >> 6 * more
            for place in range(more):
                out[end + more - place] = 0x80 | code >> 6 * place & 0x3F
            end += more + 1
        elif as_json:
            store_word(out, end, np.uint64(ESCAPED[code]))
            end += ESCAPED[code] >> 56
        else:
            out[end] = code
            end += 1
    return end


@leaf_kernel
def gather(data: Vector, cells: Vector, as_json: bool, offsets: Vector, out: Vector) -> None:
    """Copy values to a text column, whose `out` has 32 bytes to spare. Nulls become empty."""
    end = offsets[0]
    for row in range(len(cells)):
        at, tag = cells[row, 0], cells[row, 1]
        bare = tag & KIND_BITS == STRING and not as_json
        length = (tag >> 8) - 2 * bare if tag & KIND_BITS > NULL else 0
        at += bare
        if tag & UNTIDY:
            length = _copy_tidily(data, at, at + length, not bare, out, end) - end
        elif length <= 32 and at + 32 <= len(data):
            copy_bytes(out, end, data, at, 32)  # One move beats a call to memcpy.
        else:
            copy_bytes(out, end, data, at, length)
        end += length
        offsets[row + 1] = end


@inline_kernel
def _is_same(text: Vector, at: int, names: Vector, name: int, length: int) -> bool:
    """Whether so many bytes are the same in both. `names` has a word to spare at its end."""
    while length > 8 and load_word(text, at) == load_word(names, name):
        at, name, length = at + 8, name + 8, length - 8
    return length <= 8 and _word(text, at, at + length) == _word(names, name, name + length)


@leaf_kernel
def _slot(text: Vector, start: int, stop: int, names: Vector, table: Vector) -> int:
    """Where a key is, or would be, in a table of (start in names, length, field, next slot)."""
    hashed = np.uint64(stop - start)
    for at in range(start, stop, 8):
        hashed = (hashed ^ hashed >> np.uint64(29) ^ _word(text, at, stop)) * _GOLDEN
    slot = int(np.int64(hashed >> np.uint64(40))) & len(table) - 1
    while table[slot, 1] >= 0:
        if table[slot, 1] == stop - start and _is_same(
            text, start, names, table[slot, 0], stop - start
        ):
            break
        slot = slot + 1 & len(table) - 1
    return slot


@leaf_kernel
def fill_table(names: Vector, offsets: Vector, table: Vector) -> None:
    """Enter distinct names, each followed by KEY_END, in a table of -1s with 2**n rows."""
    for field in range(len(offsets) - 1):
        start, stop = offsets[field], offsets[field + 1] - _KEY_END_LENGTH
        slot = _slot(names, start, stop, names, table)
        table[slot, 0], table[slot, 1], table[slot, 2] = start, stop - start, field


@inline_kernel
def _string(data: Vector, at: int, stop: int) -> tuple[int, int]:
    """The end and the flags of the string at a quote, or a fault's position and -1."""
    at, flags = _after_plain_text(data, at + 1, stop), 0
    if _byte(data, at, stop) != _QUOTE:
        at, flags = _rest_of_string(data, at, stop)
    return at + (flags >= 0), flags


@inline_kernel
def _scalar(data: Vector, at: int, stop: int) -> tuple[int, int]:
    """A scalar's end and its kind with its flags, or a fault's position and its negated reason."""
    byte = _byte(data, at, stop)
    if byte == _QUOTE:
        at, flags = _string(data, at, stop)
        return at, STRING | flags if flags >= 0 else -_BAD_STRING
    if _ZERO <= byte <= _NINE or byte == _MINUS:
        return _number(data, at, stop)
    word = np.int64(_word(data, at, stop))
    if word & 0xFFFFFFFF == _NULL_WORD:
        return at + 4, NULL
    if word & 0xFFFFFFFFFF == _FALSE_WORD:
        return at + 5, FALSE
    return (at + 4, TRUE) if word & 0xFFFFFFFF == _TRUE_WORD else (at, -_NO_VALUE)


@inline_kernel
def _value(
    data: Vector,
    at: int,
    stop: int,
    newline: int,
    names: Vector,
    table: Vector,
    key_buffer: Vector,
    key_text: Vector,
    stack: Vector,
    cells: Vector,
    row: int,
    element: int,
    listed: int,
) -> tuple[int, int, int]:
    """Scan any value as `_scalar` does, noting its children. Also gives the new `listed`.

    An array's first element goes to the field `element`, if there is one, and so on upwards.
    Each turn reads one value, after its key if it has one, and then any brackets that close.
    """
    depth = closer = flags = earlier_flags = key = key_tag = slot = 0
    child, field = at, -1
    while True:
        if closer == _CLOSE_OBJECT:
            if _byte(data, at, stop) != _QUOTE:
                return at, -_NO_KEY, listed
            # Records mostly have their keys in one order, so try the one that came next last time.
            likely = table[np.uint64(slot), 3] if depth == 1 else -1
            length = table[np.uint64(max(likely, 0)), 1] + _KEY_END_LENGTH
            if (
                likely >= 0
                and at + length < stop
                and _is_same(data, at + 1, names, table[np.uint64(likely), 0], length)
            ):
                slot, field = likely, table[np.uint64(likely), 2]
                colon = end = at + length
            else:
                end, escaped = _string(data, at, stop)
                if escaped < 0:
                    return end, -_BAD_STRING, listed
                flags |= escaped
                if depth == 1 and listed >= 0:
                    key, key_tag = at, end - at << 8 | escaped | STRING
                elif depth == 1 and not escaped:
                    found = _slot(data, at + 1, end - 1, names, table)
                    field = table[found, 2]
                    if field >= 0:
                        table[slot, 3], slot = found, found
                elif depth == 1:
                    field, zero = -1, depth - 1  # A literal would compile the helpers twice.
                    if end - at <= len(key_buffer):
                        length = _copy_tidily(data, at + 1, end - 1, zero > 0, key_buffer, zero)
                        field = table[_slot(key_text, zero, length, names, table), 2]
                colon = _after_blanks(data, end, stop, newline)
                if _byte(data, colon, stop) != _COLON:
                    return colon, -_NO_COLON, listed
            at = _after_blanks(data, colon + 1, stop, newline)
            flags |= UNTIDY if at > end + 1 else 0
        elif depth == 1:
            field, element = element if element < len(cells) else -1, element + 1
        if depth == 1:
            child, earlier_flags, flags = at, earlier_flags | flags, 0

        byte = _byte(data, at, stop)
        if byte | 0x20 != _OPEN_OBJECT:  # A square bracket differs in that one bit.
            at, kind = _scalar(data, at, stop)
            if kind < 0:
                return at, kind, listed
            flags |= kind & UNTIDY
        elif depth == MAX_DEPTH:
            return at, -_TOO_DEEP, listed
        else:
            end = _after_blanks(data, at + 1, stop, newline)
            flags |= UNTIDY if end > at + 1 else 0
            if _byte(data, end, stop) != byte + 2:  # Each closing bracket is two above its opening.
                stack[depth] = closer
                at, closer, depth = end, byte + 2, depth + 1
                continue
            at, kind = end + 1, OBJECT if byte == _OPEN_OBJECT else ARRAY

        while depth:
            if depth == 1:
                tag = at - child << 8 | flags | kind
                if field >= 0:
                    cell = cells[np.uint64(field), np.uint64(row)]
                    cell[0], cell[1] = child, tag
                elif listed < 0:
                    earlier_flags |= OTHER_FIELDS
                else:
                    if listed < cells.shape[1]:
                        cells[0, listed, 0], cells[0, listed, 1] = key, key_tag
                        cells[1, listed, 0], cells[1, listed, 1] = child, tag
                    listed += 1
            end = _after_blanks(data, at, stop, newline)
            byte = _byte(data, end, stop)
            if byte == _COMMA:
                end = _after_blanks(data, end + 1, stop, newline)
                flags |= UNTIDY if end > at + 1 else 0
                at = end
                break
            if byte != closer:
                return end, -_NO_COMMA, listed
            flags |= UNTIDY if end > at else 0
            at, kind = end + 1, OBJECT if closer == _CLOSE_OBJECT else ARRAY
            depth -= 1
            closer = stack[depth]
        if not depth:
            return at, earlier_flags | flags | kind, listed


@leaf_kernel
def scan(
    data: Vector,
    layout: int,
    final: bool,
    names: Vector,
    table: Vector,
    key_buffer: Vector,
    key_text: Vector,
    stack: Vector,
    wholes: Vector,
    cells: Vector,
    first_indexes: Vector,
    child_ends: Vector,
    faults: Vector,
    progress: Vector,
) -> None:
    """Scan values until the input, `wholes` or `faults` runs out.

    `wholes[row]` gets the value, and `cells[field, row]` its named fields, or its elements from
    `first_indexes[row]` on. If `child_ends` is not empty, `cells[0]` and `cells[1]` list all keys
    and children instead; what does not fit is only counted.
    A fault is (start, stop, position, reason). `key_text` is a read-only view of `key_buffer`.
    """
    at, stop, row, fault_count = progress[POSITION], len(data), progress[ROWS], 0
    newline = _SPACE if layout == LINES else _NEWLINE
    listed = 0 if len(child_ends) else -1
    while row < len(wholes) and not progress[ENDED]:
        if layout == SPANS:
            at = wholes[row, 0]
            stop = at + (wholes[row, 1] >> 8)
            if at == stop:
                row += 1
                if listed >= 0:
                    child_ends[row] = listed
                continue
        at = start = _after_blanks(data, at, stop, int(np.int64(_NEWLINE)))
        if at == stop and layout != SPANS:
            break
        element = -first_indexes[row] if len(first_indexes) else len(cells)
        at, kind, listed = _value(
            data, at, stop, newline, names, table, key_buffer, key_text, stack, cells, row,
            element, listed,
        )  # fmt: skip
        tag, fault = at - start << 8 | kind, max(-kind, 0)
        cut = at + _LONGEST_TOKEN > stop if fault else at == stop and kind & KIND_BITS < STRING
        if not fault and layout != VALUES:
            at = _after_blanks(data, at, stop, newline)
            byte, cut = _byte(data, at, stop), at + (layout == ITEMS) * 2 > stop
            if layout == ITEMS:
                fault = 0 if byte in (_COMMA, _CLOSE_ARRAY) else _NO_COMMA
                progress[ENDED] = byte == _CLOSE_ARRAY and (final or not cut)
                at += not fault
            elif at < stop and byte != _NEWLINE:
                fault = _EXTRA
        end = stop if layout == SPANS else at
        if layout == LINES:
            while end < stop and data[np.uint64(end)] != _NEWLINE:
                end += 1
            cut = end == stop
        unfinished = cut and not final
        if fault or unfinished:
            tag = 0
            for field in range(len(cells) if listed < 0 else 0):
                cells[field, row, 0] = cells[field, row, 1] = 0
        if unfinished:
            at = start
            break
        if layout == SPANS or not fault:
            wholes[row, 0], wholes[row, 1] = start, tag
            row += 1
            if listed >= 0:
                child_ends[row] = listed
        if fault and fault_count < len(faults):
            faults[fault_count, 0], faults[fault_count, 1] = start, end
            faults[fault_count, 2], faults[fault_count, 3] = at, fault
            fault_count += 1
        at = end
        if fault and layout != SPANS and (layout != LINES or fault_count == len(faults)):
            break
    progress[POSITION], progress[ROWS], progress[FAULTS] = at, row, fault_count
