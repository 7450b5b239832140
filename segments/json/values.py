"""Many JSON values of any kinds, as spans of one buffer, and the columns that they convert to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from segments import columns
from segments.errors import Error
from segments.json import scanner
from segments.json.paths import Path
from segments.kernel import Vector, read_only

MAX_DEPTH = scanner.MAX_DEPTH
_SHOWN = 80
_NESTED_KINDS = np.zeros(256, np.uint8)  # By first byte.
_NESTED_KINDS[list(b"[{")] = scanner.ARRAY, scanner.OBJECT


class Kind(IntEnum):
    MISSING = scanner.MISSING
    NULL = scanner.NULL
    FALSE = scanner.FALSE
    TRUE = scanner.TRUE
    INTEGER = scanner.INTEGER  # Written without a point or an exponent, and within 64 bits.
    BIG_INTEGER = scanner.BIG_INTEGER
    NUMBER = scanner.NUMBER
    STRING = scanner.STRING
    ARRAY = scanner.ARRAY
    OBJECT = scanner.OBJECT


BOOLEANS = (Kind.FALSE, Kind.TRUE)
NUMBERS = (Kind.INTEGER, Kind.BIG_INTEGER, Kind.NUMBER)


class Malformed(NamedTuple):
    """Text that is not JSON. Positions are in bytes, within the buffer."""

    start: int
    stop: int
    position: int
    reason: str


@dataclass(eq=False, slots=True)
class Values:
    """Valid JSON values. Nothing is copied until a column is asked for."""

    data: Vector
    cells: Vector  # As the scanner writes them.
    _kinds: Vector | None = field(default=None, init=False)

    @staticmethod
    def parse(column: pa.Array) -> Values:
        """The values of a plain text column; MISSING where it is NULL or not JSON."""
        spans = _spans_of(column)
        return Values(spans.data, Scan(spans.data, spans.cells, ()).run().wholes)

    @staticmethod
    def of(column: pa.Array) -> Values:
        """The values of a plain text column. Text that is not JSON is an error."""
        spans = _spans_of(column)
        values = Values(spans.data, Scan(spans.data, spans.cells, ()).checked().wholes)
        if np.count_nonzero(values.are(Kind.MISSING)) > column.null_count:
            raise _not_json(b"", 0, "expected a value")
        return values

    @staticmethod
    def stored(column: pa.Array) -> Values:
        """The values of a plain JSON column, which are compact already and so are not parsed."""
        spans = _spans_of(column)
        if not len(spans.data):
            return spans
        filled = spans.cells[:, 1] > 0
        kinds = _NESTED_KINDS.take(spans.data.take(spans.starts, mode="clip")) * filled
        spans.cells[:, 1] |= kinds
        scalars = np.flatnonzero(filled & (kinds == 0))
        if len(scalars):
            spans.cells[scalars] = Scan(spans.data, spans.cells[scalars], ()).checked().wholes
        return spans

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def kinds(self) -> Vector:
        if self._kinds is None:  # Before Python 3.12, cached_property makes all threads queue.
            self._kinds = self.cells[:, 1].astype(np.uint8) & np.uint8(scanner.KIND_BITS)
        return self._kinds

    @property
    def starts(self) -> Vector:
        return self.cells[:, 0]

    @property
    def stops(self) -> Vector:
        """Where each value ends in `data`. A string's span includes its quotes."""
        return np.asarray(self.starts + (self.cells[:, 1] >> 8))

    @property
    def untidy(self) -> Vector:
        """True for each string that has escapes, and each nested value that is not compact."""
        return (self.cells[:, 1] & scanner.UNTIDY).astype(bool)

    @property
    def has_other_fields(self) -> Vector:
        """True for each object in which the scan that gave these values met a key not asked for."""
        return (self.cells[:, 1] & scanner.OTHER_FIELDS).astype(bool)

    def kinds_present(self) -> set[Kind]:
        present = int(np.bitwise_or.reduce(np.uint16(1) << self.kinds))
        return {kind for kind in Kind if present >> kind & 1}

    def are(self, *kinds: Kind) -> Vector:
        found = np.zeros(len(self), bool)
        for kind in kinds:
            found |= self.kinds == kind.value
        return found

    def take(self, rows: Vector) -> Values:
        """The given rows; MISSING for each negative row number."""
        if not len(self):
            return Values(self.data, np.zeros((len(rows), 2), np.int64))
        return Values(self.data, self.cells.take(rows, axis=0, mode="clip")).where(rows >= 0)

    def where(self, keep: Vector) -> Values:
        """The same rows, with MISSING for those not kept."""
        if keep.all():
            return self
        cells = self.cells.copy()
        cells[:, 1] *= keep
        return Values(self.data, cells)

    def scalars(self) -> Values:
        """The same rows, with MISSING for arrays and objects."""
        return self.where(self.kinds < scanner.ARRAY)

    def text(self) -> pa.Array:
        """Strings unescaped, and other values as `json` gives them."""
        return self._gathered(as_json=False)

    def json(self) -> pa.Array:
        """Compact JSON with the fewest escapes and numbers as spelled; NULL for null or missing."""
        return self._gathered(as_json=True)

    def _gathered(self, as_json: bool) -> pa.Array:
        offsets = np.zeros(len(self) + 1, np.int64)
        out = np.empty(int((self.cells[:, 1] >> 8).sum()) + 32, np.uint8)
        scanner.gather(self.data, self.cells, as_json, offsets, out)
        return columns.from_text_parts(offsets, out[: offsets[-1]], self.kinds > scanner.NULL)

    def booleans(self) -> pa.Array:
        return columns.from_numbers(self.are(Kind.TRUE), pa.bool_(), self.are(*BOOLEANS))

    def fields(self, names: Sequence[str]) -> dict[str, Values]:
        """The named fields of objects. Of two equal keys the last counts."""
        return self.scanned(names)[1]

    def scanned(self, names: Sequence[str]) -> tuple[Values, dict[str, Values]]:
        """These values, now knowing which have fields other than the named ones, and `fields`."""
        objects = self.are(Kind.OBJECT)
        if not objects.any():
            return self, dict.fromkeys(names, self.where(objects))
        scan = Scan(self.data, self.where(objects).cells.copy(), names).checked()
        whole = (
            scan.wholes if objects.all() else np.where(objects[:, None], scan.wholes, self.cells)
        )
        return Values(self.data, whole), scan.fields()

    def indexed(self, first: int, count: int = 1) -> list[Values]:
        """The elements of arrays at so many indexes. A negative one counts from the end."""
        arrays = self.where(self.are(Kind.ARRAY))
        scan = Scan(self.data, arrays.cells.copy(), ())
        scan.cells = np.zeros((count, len(self), 2), np.int64)
        scan.first_indexes = np.full(len(self), first)
        if first < 0:
            scan.first_indexes += np.diff(arrays._listed(room=0).child_ends)
        return [Values(self.data, cells) for cells in scan.checked().cells]

    def elements(self) -> tuple[Vector, Values]:
        """Offsets from 0, and the elements of arrays. Other values have none."""
        offsets, _, elements = self.where(self.are(Kind.ARRAY)).children()
        return offsets, elements

    def members(self) -> tuple[Vector, pa.Array, Values]:
        """Offsets from 0, and the keys and values of objects, with any repeated keys."""
        offsets, keys, values = self.where(self.are(Kind.OBJECT)).children()
        return offsets, keys.text(), values

    def children(self) -> tuple[Vector, Values, Values]:
        """Offsets from 0, keys and values. The key of an array's element is MISSING."""
        nested = self.where(self.kinds >= scanner.ARRAY)
        # A guess, which spares a pass to count them unless it is too small.
        scan = nested._listed(room=int((nested.cells[:, 1] >> 8).sum()) // 5)
        count = int(scan.child_ends[-1])
        keys, values = (scan if count <= scan.cells.shape[1] else nested._listed(count)).cells
        return scan.child_ends, Values(self.data, keys[:count]), Values(self.data, values[:count])

    def _listed(self, room: int) -> Scan:
        scan = Scan(self.data, self.cells.copy(), ())
        scan.cells = np.empty((2, room, 2), np.int64)
        scan.child_ends = np.zeros(len(self) + 1, np.int64)
        return scan.checked()

    def at(self, path: Path) -> Values:
        """What each value holds at a path."""
        found = self
        for step in path:
            found = found.fields([step])[step] if isinstance(step, str) else found.indexed(step)[0]
        return found


def _spans_of(column: pa.Array) -> Values:
    """Each text of a column, with no kind yet."""
    offsets, data = columns.text_parts(column)
    lengths, valid = np.diff(offsets), columns.validity(column)
    cells = np.empty((len(column), 2), np.int64)
    cells[:, 0] = offsets[:-1]
    np.left_shift(lengths if valid is None else lengths * valid, 8, out=cells[:, 1])
    return Values(data, cells)


def _not_json(text: bytes, position: int, reason: str) -> Error:
    shown = text[:_SHOWN].decode(errors="replace") + "..." * (len(text) > _SHOWN)
    return Error(
        "QueryRuntimeError",
        f"{shown!r} is not valid JSON at byte {position + 1}: {reason}. "
        "TRY_PARSE_JSON gives NULL for such text.",
    )


class Scan:
    """One call of the scanner: the arrays that it fills, and what they then mean."""

    def __init__(self, data: Vector, wholes: Vector, names: Sequence[str], faults: int = 1) -> None:
        self.data, self.wholes = data, wholes
        self.names = tuple(dict.fromkeys(names))
        # Padded, or with 2**n rows the fields would all compete for the same lines of the cache.
        self.cells = np.zeros((len(self.names), len(wholes) + 12, 2), np.int64)
        self.first_indexes = self.child_ends = np.empty(0, np.int64)
        self.faults = np.empty((faults, 4), np.int64)
        self.progress = np.zeros(scanner.PROGRESS_LENGTH, np.int64)

    def run(self, layout: int = scanner.SPANS, final: bool = True) -> Scan:
        names, table = _name_table(self.names)
        key_buffer = np.empty(6 * int(table[:, 1].max()) + 8, np.uint8)  # An escape is 6 bytes.
        scanner.scan(
            self.data, layout, final, names, table.copy(), key_buffer, read_only(key_buffer),
            np.empty(MAX_DEPTH, np.uint8), self.wholes, self.cells, self.first_indexes,
            self.child_ends, self.faults, self.progress,
        )  # fmt: skip
        return self

    def checked(self) -> Scan:
        """Scan spans that must all be valid."""
        for start, stop, position, reason in self.run().malformed():
            raise _not_json(self.data[start:stop].tobytes(), position - start, reason)
        return self

    def fields(self) -> dict[str, Values]:
        filled = self.cells[:, : self.progress[scanner.ROWS]]
        return {name: Values(self.data, filled[at]) for at, name in enumerate(self.names)}

    def malformed(self) -> list[Malformed]:
        return [
            Malformed(start, stop, position, scanner.REASONS[reason])
            for start, stop, position, reason in self.faults[
                : self.progress[scanner.FAULTS]
            ].tolist()
        ]


@lru_cache(maxsize=256)
def _name_table(names: tuple[str, ...]) -> tuple[Vector, Vector]:
    encoded = [name.encode() + scanner.KEY_END for name in names]
    text = np.frombuffer(b"".join(encoded) + bytes(8), np.uint8)
    table = np.full((8 << len(names).bit_length(), 4), -1, np.int64)
    scanner.fill_table(text, columns.offsets_from(np.array(list(map(len, encoded)), int)), table)
    return text, table
