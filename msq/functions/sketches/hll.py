"""HLL sketches.

A state is a list of coupons and the number of address bits that they have. As in the library, few
coupons are kept whole; more are folded into registers, and each register that is set is a coupon.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions.aggregates import blobs
from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.lists import sorted_lists
from msq.functions.aggregates.reduction import Columns, Reduction, taken
from msq.functions.aggregates.sums import integers
from msq.functions.operands import only_where
from msq.functions.sketches.hashing import SLOT_BITS, hashed
from msq.functions.sketches.library import answers, for_each, library, replaced
from msq.functions.sketches.types import HLL
from segments import columns as cols
from segments.kernel import Vector, kernel
from segments.keys import Groups, group_rows
from segments.types import BIGINT, DOUBLE, array_of

LAYOUTS = ("HLL_4", "HLL_6", "HLL_8")
LG_K_RANGE = range(4, 22)
_HEAD = np.dtype(
    [
        (name, "u1")
        for name in ("ints", "version", "family", "lg_k", "lg_table", "flags", "count", "mode")
    ]
)
_VERSION, _FAMILY = 1, 7
_LIST, _SET, _REGISTERS = range(3)
_EMPTY, _COMPACT, _OUT_OF_ORDER = 4, 8, 16
_MAX_LIST = 7
_TALLIES = np.dtype(
    [
        ("running", "<f8"),
        ("below_32", "<f8"),
        ("from_32", "<f8"),
        ("zeros", "<u4"),
        ("spilled", "<u4"),
    ]
)
_REGISTERS_AT = _HEAD.itemsize + _TALLIES.itemsize
_INVERSE_POWERS = 0.5 ** np.arange(64)


@dataclass(frozen=True)
class Hll(Reduction):
    lg_k: int
    stored: bool  # The input is sketches.
    types = (array_of(BIGINT), BIGINT)

    @property
    def width(self) -> float:
        return 1 << self.lg_k

    def start(self, values: Columns, groups: Grouping) -> Columns:
        if self.stored:
            sketches, owners = groups.known_rows(values[0])
            return self.merge(parsed(sketches), owners)
        coupons = hashed(values[0], coupons=True)
        return self._united(coupons, groups.known(values[0]), np.full(groups.count, SLOT_BITS))

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        bits = groups.least(cols.numbers(states[1]), SLOT_BITS)
        coupons, owners = groups.spread(states[0])
        return self._united(cols.numbers(coupons), owners, bits)

    def _united(self, coupons: Vector, owners: Grouping, bits: Vector) -> Columns:
        most = _MAX_LIST if self.lg_k < 8 else 3 << (self.lg_k - 5)
        offsets, kept = _unite(owners.offsets, owners.gathered(coupons), self.lg_k, most, bits)
        return [cols.from_list_parts(offsets, integers(kept)), integers(bits)]

    def serialized(self, layout: str, coupons: pa.Array, bits: pa.Array) -> pa.Array:
        dense = np.flatnonzero(cols.numbers(bits) < SLOT_BITS)
        sparse = only_where(coupons, cols.numbers(bits) == SLOT_BITS)
        column = _coupon_form(sorted_lists(sparse), self.lg_k, LAYOUTS.index(layout))
        if not len(dense):
            return column
        registers = _register_form(cols.take(coupons, dense), cols.numbers(bits)[dense], layout)
        return replaced(column, dense, registers)

    def estimates(self, coupons: pa.Array, bits: pa.Array) -> pa.Array:
        counts = np.diff(cols.offsets_of(coupons))
        alike = _alike(counts, cols.numbers(bits) < SLOT_BITS)
        examples = self.serialized("HLL_8", *taken([coupons, bits], alike.first_rows))
        return cols.take(_estimated(examples), alike.ids)


def estimates(sketches: pa.Array) -> pa.Array:
    """Of a column without NULLs."""
    heads, coupons = _read_coupons(sketches)
    alike = _alike(np.diff(cols.offsets_of(coupons)), heads["mode"] & 3 == _REGISTERS)
    return cols.take(_estimated(cols.take(sketches, alike.first_rows)), alike.ids)


def _alike(counts: Vector, dense: Vector) -> Groups:
    """Sketches with equal estimates: that of whole coupons depends on their number alone."""
    return group_rows([integers(np.where(dense, ~np.arange(len(counts)), counts))], len(counts))


def _estimated(sketches: pa.Array) -> pa.Array:
    return pa.array(for_each(sketches, HLL, lambda sketch: sketch.get_estimate()), DOUBLE.arrow)


def parsed(sketches: pa.Array) -> Columns:
    """The states of a column without NULLs."""
    heads, coupons = _read_coupons(sketches)
    is_dense = heads["mode"] & 3 == _REGISTERS
    if len(dense := np.flatnonzero(is_dense)):
        lists: list[Any] = for_each(cols.take(sketches, dense), HLL, _register_coupons)
        offsets = cols.offsets_from(np.array([len(entries) for entries in lists]))
        coupons = replaced(
            coupons, dense, cols.from_list_parts(offsets, integers(np.concatenate(lists)))
        )
    return [coupons, integers(np.where(is_dense, heads["lg_k"], SLOT_BITS))]


def _read_coupons(sketches: pa.Array) -> tuple[Vector, pa.Array]:
    """The headers, and the coupons of the sketches that have no registers."""
    reader = blobs.Reader(sketches, HLL)
    heads = reader.record(_HEAD)
    mode = heads["mode"] & 3
    reader.require(
        (heads["family"] == _FAMILY) & (heads["version"] == _VERSION) & (mode <= _REGISTERS)
    )
    reader.require((heads["lg_k"] >= LG_K_RANGE.start) & (heads["lg_k"] < LG_K_RANGE.stop))
    counts = np.where(mode == _LIST, heads["count"], reader.record(np.uint32, mode == _SET))
    places = np.where(mode == _REGISTERS, 0, reader.left(np.uint32))
    table = reader.values(np.uint32, places)
    used = table >> SLOT_BITS > 0  # The updatable form has empty places.
    offsets = cols.offsets_from(used)[cols.offsets_from(places)]
    reader.require(np.diff(offsets) == counts)
    return heads, cols.from_list_parts(offsets, integers(table[used]))


def _as(sketch: Any, layout: str) -> bytes:
    union = library().hll_union(sketch.lg_config_k)
    union.update(sketch)
    return bytes(union.get_result(getattr(library(), layout)).serialize_compact())


def _register_coupons(sketch: Any) -> Vector:
    registers = np.frombuffer(_as(sketch, "HLL_8"), np.uint8, offset=_REGISTERS_AT)
    slots = np.flatnonzero(registers)
    coupons: Vector = (registers[slots].astype(np.int64) & 63) << SLOT_BITS | slots
    return coupons


def _coupon_form(coupons: pa.Array, lg_k: int, layout: int) -> pa.Array:
    offsets, entries = cols.list_parts(coupons)
    counts = np.diff(offsets)
    is_set = counts > _MAX_LIST
    heads = _heads(len(counts))
    heads["ints"], heads["lg_k"] = 2 + is_set, lg_k
    heads["lg_table"] = np.where(is_set, np.ceil(np.log2(np.maximum(counts * 4 / 3, 32))), 3)
    heads["flags"] = _COMPACT | _EMPTY * (counts == 0)
    heads["count"] = counts * ~is_set
    heads["mode"] = layout << 2 | is_set
    return blobs.joined(
        blobs.of_records(heads),
        blobs.of_records(counts.astype(np.uint32), is_set),
        blobs.of_lists(offsets, cols.numbers(entries).astype(np.uint32)),
    )


def _register_form(coupons: pa.Array, lg_ks: Vector, layout: str) -> pa.Array:
    """Sketches that are marked as results of unions, so they need no running estimate."""
    offsets, entries = cols.list_parts(coupons)
    starts = cols.offsets_from(1 << lg_ks)
    registers, sums = np.zeros(starts[-1], np.uint8), np.zeros((len(lg_ks), 2))
    _fill_registers(offsets, cols.numbers(entries), starts, registers, sums)
    heads, tallies = _heads(len(lg_ks)), np.zeros(len(lg_ks), _TALLIES)
    heads["ints"], heads["lg_k"], heads["flags"] = (
        _REGISTERS_AT // 4,
        lg_ks,
        _COMPACT | _OUT_OF_ORDER,
    )
    heads["mode"] = LAYOUTS.index("HLL_8") << 2 | _REGISTERS
    tallies["zeros"] = np.diff(starts) - np.diff(offsets)
    tallies["below_32"], tallies["from_32"] = sums[:, 0] + tallies["zeros"], sums[:, 1]
    # HLL_4 is two registers a byte if one is 0 and none needs the table of exceptions.
    small = (tallies["zeros"] > 0) & (np.maximum.reduceat(registers, starts[:-1]) < 15)
    if (halved := small & (layout == "HLL_4")).any():
        heads["mode"][halved] = _REGISTERS
        pairs = registers.view(np.uint16)
        halves = blobs.of_lists(starts // 2, (pairs | pairs >> 4).astype(np.uint8))
        body = pc.if_else(halved, halves, blobs.of_lists(starts, registers))
    else:
        body = blobs.of_lists(starts, registers)
    sketches = blobs.joined(blobs.of_records(heads), blobs.of_records(tallies), body)
    if layout == "HLL_8" or not len(rest := np.flatnonzero(~halved)):
        return sketches
    converted = answers(cols.take(sketches, rest), HLL, lambda sketch: _as(sketch, layout), HLL)
    return replaced(sketches, rest, converted)


def _heads(count: int) -> Vector:
    heads = np.zeros(count, _HEAD)
    heads["version"], heads["family"] = _VERSION, _FAMILY
    return heads


@kernel
def _fill_registers(
    offsets: Vector, coupons: Vector, starts: Vector, registers: Vector, sums: Vector
) -> None:
    for sketch in range(len(sums)):
        low = high = 0.0
        for at in range(offsets[sketch], offsets[sketch + 1]):
            value, address = divmod(coupons[at], 1 << SLOT_BITS)
            registers[starts[sketch] + address] = value
            low += _INVERSE_POWERS[value] * (value < 32)
            high += _INVERSE_POWERS[value] * (value >= 32)
        sums[sketch, 0], sums[sketch, 1] = low, high


@kernel
def _unite(
    offsets: Vector, coupons: Vector, lg_k: int, most: int, bits: Vector
) -> tuple[Vector, Vector]:
    """Each group's coupons without repeats; folded, which lowers `bits`, if more than `most`."""
    ends, kept = np.zeros(len(offsets), np.int64), np.empty(len(coupons) + 1, np.int64)
    registers = np.zeros(1 << lg_k, np.uint8)
    # An entry is a coupon below its group's number, so the table never needs clearing.
    places = 2 << lg_k
    while places > 32 * (len(coupons) + 1):
        places //= 2
    table, last = np.full(places, -1), np.uint64(places - 1)
    for group in range(len(bits)):
        start, stop, end = offsets[group], offsets[group + 1], ends[group]
        if bits[group] == SLOT_BITS:
            for row in range(start, stop):
                coupon = coupons[np.uint64(row)]
                entry, at = group << 32 | coupon, np.uint64(coupon) & last
                while table[at] >> 32 == group and table[at] != entry:
                    at = (at + np.uint64(1)) & last
                kept[np.uint64(end)] = coupon
                end += table[at] != entry
                table[at] = entry
                if end - ends[group] > most:
                    break
        if bits[group] < SLOT_BITS or end - ends[group] > most:
            bits[group], end = min(bits[group], lg_k), ends[group]
            mask = np.uint64((1 << bits[group]) - 1)
            for row in range(start, stop):
                coupon = coupons[np.uint64(row)]
                at = np.uint64(coupon) & mask
                registers[at] = max(registers[at], coupon >> SLOT_BITS)
            for address in range(1 << bits[group]):
                kept[np.uint64(end)] = np.int64(registers[address]) << SLOT_BITS | address
                end += registers[address] > 0
                registers[address] = 0
        ends[group + 1] = end
    return ends, kept[: ends[-1]].copy()
