"""Plain decimal numbers in text, for reading input and for CAST alike."""

from typing import Any

import numpy as np

from segments.instructions import load_word
from segments.kernel import Vector, leaf_kernel

EXACT_INTEGERS = 1 << 53
POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # Each is exact.
# What stands in place of a count of decimal places. ODD is any other text, number or not.
EMPTY, EXPONENT, LONG, ODD = -1, -2, -3, -4

_PLUS, _MINUS, _ZERO, _E = b"+-0e"
_ZEROS = np.uint64(0x3030303030303030)
_HIGH_BITS = np.uint64(0x8080808080808080)
_ABOVE_NINE = np.uint64(0x7676767676767676)


def read_digits(
    data: Vector, starts: Vector, lengths: Vector, mark: str = "."
) -> tuple[Vector, Vector]:
    """Each text as its digits without the mark, and how many of them follow the mark.

    `data` is read-only, and has eight bytes to spare after the last text.
    """
    digits, places = np.empty(len(starts), np.int64), np.empty(len(starts), np.int8)
    _read_digits(data, starts, lengths, ord(mark), digits, places)
    return digits, places


def quotients(digits: Vector, places: Vector) -> Vector:
    """The nearest doubles, where the digits are at most `EXACT_INTEGERS`."""
    return np.asarray(digits / POWERS_OF_TEN.take(places, mode="clip"))


@leaf_kernel
def _read_digits(
    data: Vector, starts: Vector, lengths: Vector, mark: int, digits: Vector, places: Vector
) -> None:
    for row in range(len(starts)):
        at, length = starts[row], np.int64(lengths[row])
        digits[row], places[row] = 0, EMPTY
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
        places[row] = ODD
        if whole_digits == 0 or point == at - 1 or (whole_digits > 1 and data[begin] == _ZERO):
            continue
        if at == end:
            while value >= 10**15 and scale > 1 and value % 10 == 0:
                value, scale = value // 10, scale - 1
            digits[row] = -value if negative else value
            # Arrow reads what these digits cannot say, which includes the sign of zero.
            places[row] = LONG if long else EXPONENT if negative and not value else scale
        elif data[at] | 0x20 == _E and at + 1 < end:
            signed = data[at + 1] == _PLUS or data[at + 1] == _MINUS
            exponent = at = at + 1 + signed
            while at < end and _ZERO <= data[at] <= _ZERO + 9:
                at += 1
            if exponent < at == end and (signed or point >= 0):  # 12E34 may be an identifier.
                places[row] = EXPONENT
