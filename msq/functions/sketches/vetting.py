"""What a serialised sketch must be like before the library sees it.

The library trusts some of a sketch's counts and tables, and wrong ones crash the process.
"""

import struct

import numpy as np

from msq.functions.sketches.types import HLL, QUANTILES, THETA

_EMPTY, _COMPACT = 4, 8
_LIST, _SET, _REGISTERS = range(3)
_HLL_4, _HLL_6, _HLL_8 = range(3)
_REGISTERS_AT = 40
_ESCAPE = 15  # The HLL_4 register whose value is in the table of exceptions.
_SLOT_BITS, _MAX_REGISTER = 26, 63


def _is_safe_hll(blob: bytes) -> bool:
    ints, _, _, lg_k, lg_table, flags, count, mode = blob[:8]
    layout, form = mode >> 2 & 3, mode & 3
    if not 4 <= lg_k <= 21 or layout > _HLL_8 or (ints, form) not in ((2, 0), (3, 1), (10, 2)):
        return False
    if lg_table > lg_k + 1:
        return False
    if form != _REGISTERS:
        count, most = (count, 7) if form == _LIST else (_uint32(blob, 8), 3 << lg_table >> 2)
        places = count if flags & _COMPACT else 8 if form == _LIST else 1 << lg_table
        coupons = np.frombuffer(blob, "<u4", places, 4 * ints)
        return bool(np.count_nonzero(coupons) == count <= most)
    slots, exception_count = 1 << lg_k, _uint32(blob, 36)
    body = np.frombuffer(blob, np.uint8, offset=_REGISTERS_AT)
    if layout != _HLL_4:
        is_in_range = layout == _HLL_6 or body.max(initial=0) <= _MAX_REGISTER
        return bool(is_in_range) and not exception_count
    halves, table = body[: slots // 2], body[slots // 2 :]
    registers = np.stack([halves & 15, halves >> 4], axis=1).ravel()
    entries = np.frombuffer(table, "<u4", exception_count if flags & _COMPACT else len(table) // 4)
    entries = entries[entries > 0]
    return (
        count + _ESCAPE <= _MAX_REGISTER
        and (flags & _COMPACT > 0 or not exception_count or len(table) == 4 << lg_table)
        and len(entries) == exception_count
        and np.array_equal(np.sort(entries & (slots - 1)), np.flatnonzero(registers == _ESCAPE))
        and bool((entries >> _SLOT_BITS >= count + _ESCAPE).all())
    )


def _is_safe_theta(blob: bytes) -> bool:
    _, version, _, entry_bits, count_bytes = blob[:5]
    return version != 4 or (0 < entry_bits < 64 and count_bytes <= 4)


def _is_safe_quantiles(blob: bytes) -> bool:
    _, version, _, flags, k = struct.unpack_from("<4BH", blob)
    if flags & _EMPTY:
        return True
    levels, loose = divmod(struct.unpack_from("<Q", blob, 8)[0], 2 * k or 1)
    if levels and version != 2 and not flags & _COMPACT:
        loose = 2 * k
    return bool(len(blob) >= 8 * (4 + (version == 1) + loose + k * levels.bit_count()))


def _uint32(blob: bytes, at: int) -> int:
    return int.from_bytes(blob[at : at + 4], "little")


# Each may also raise ValueError or struct.error, for a blob that is too short.
IS_SAFE = {HLL: _is_safe_hll, THETA: _is_safe_theta, QUANTILES: _is_safe_quantiles}
