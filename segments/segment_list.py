"""A version's segments, with their facts laid out in columns so that pruning is vectorised."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TypeAlias, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segments import columns
from segments.errors import Error
from segments.kernel import Vector
from segments.log_format import damaged, decoding
from segments.metadata import Entry, SegmentFile, SegmentOutline, StoredColumn
from segments.soundness import check_entry, check_outline, require
from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOAT,
    MULTI_VALUE,
    TIMESTAMP,
    VARCHAR,
    SqlType,
    Value,
)

_ENTRY = "entry"
_Decoded = TypeVar("_Decoded", bound="Entry | _OutlinedEntry")
_Reading: TypeAlias = Callable[[Sequence[SegmentFile]], Sequence[Value]]
KEY_TYPES = frozenset({BOOLEAN, BIGINT, FLOAT, DOUBLE, VARCHAR, TIMESTAMP, DATE})


@dataclass(frozen=True, slots=True)
class Fact:
    """One value of each segment. A checkpoint stores it under its name, which fixes its meaning."""

    name: str
    type: SqlType
    of: _Reading
    may_be_unknown: bool = False

    def column(self, entries: Iterable[Entry]) -> pa.Array:
        values = self.of([entry.file for entry in entries])
        try:
            return columns.from_values(values, self.type)
        except (pa.ArrowException, OverflowError) as fault:
            message = f'The table\'s log has a wrong "{self.name}". Restore it from a backup.'
            raise Error("CorruptTable", message) from fault


def _shared_key_columns(file: SegmentFile) -> int:
    pairs = enumerate(zip(file.first_key, file.last_key, strict=True))
    # NaN differs from itself in Python, but not in a key.
    differing = (at for at, (a, b) in pairs if a != b and (a == a or b == b))
    return next(differing, len(file.first_key))


PATH = Fact("path", VARCHAR, lambda files: [file.path for file in files])
ROWS = Fact("rows", BIGINT, lambda files: [file.rows for file in files])
START = Fact("start", BIGINT, lambda files: [file.start for file in files])
SHARED_KEY_COLUMNS = Fact(
    "shared_key_columns", BIGINT, lambda files: [*map(_shared_key_columns, files)]
)


@dataclass(frozen=True, slots=True)
class ColumnFacts:
    """Statistics of one column, as values of the type that it now has."""

    low: Fact
    high: Fact
    nulls: Fact
    distinct: Fact
    key_position: Fact
    first_key: Fact
    last_key: Fact

    @staticmethod
    @lru_cache(maxsize=4096)
    def of(column: StoredColumn) -> ColumnFacts:
        id, kind = column.id, VARCHAR if column.type == MULTI_VALUE else column.type
        ordered, is_double = kind in KEY_TYPES, kind == DOUBLE

        def bound(files: Sequence[SegmentFile], end: str) -> list[Value]:
            if not ordered:
                return [None] * len(files)
            values = [getattr(file.stats.get(id), end, None) for file in files]
            # Widening rounds the values and their bounds alike.
            return [float(v) if isinstance(v, int) else v for v in values] if is_double else values

        def nulls(files: Sequence[SegmentFile]) -> list[Value]:
            return [getattr(file.stats.get(id), "nulls", file.rows) for file in files]

        def distinct(files: Sequence[SegmentFile]) -> list[Value]:
            return [getattr(file.stats.get(id), "distinct", 0) for file in files]

        def positions(files: Sequence[SegmentFile]) -> list[int]:
            # A key range holds in the order of the written type only. Leaving a column out of
            # the condition's boxes merely makes them wider.
            return [
                file.key_columns.index(id)
                if id in file.key_columns and file.stats[id].type.name == column.type.name
                else -1
                for file in files
            ]

        def key(files: Sequence[SegmentFile], end: str) -> list[Value]:
            placed = zip(files, positions(files), strict=True)
            return [None if at < 0 else getattr(file, end)[at] for file, at in placed]

        def fact(name: str, fact_type: SqlType, of: _Reading) -> Fact:
            may_be_unknown = name not in ("nulls", "key_position")
            return Fact(f"{name} {id} {column.type.name}", fact_type, of, may_be_unknown)

        held = kind if ordered else BOOLEAN
        return ColumnFacts(
            fact("low", held, lambda files: bound(files, "low")),
            fact("high", held, lambda files: bound(files, "high")),
            fact("nulls", BIGINT, nulls),
            fact("distinct", BIGINT, distinct),
            fact("key_position", BIGINT, positions),
            fact("first_key", held, lambda files: key(files, "first_key")),
            fact("last_key", held, lambda files: key(files, "last_key")),
        )


def facts_of(table_columns: Iterable[StoredColumn]) -> Iterator[Fact]:
    yield from (PATH, ROWS, START, SHARED_KEY_COLUMNS)
    for column in table_columns:
        facts = ColumnFacts.of(column)
        yield from (facts.low, facts.high, facts.nulls, facts.distinct)
        yield from (facts.key_position, facts.first_key, facts.last_key)


class _OutlinedEntry(msgspec.Struct, gc=False):
    file: SegmentOutline


class Packed:
    """The segments of a checkpoint. An entry is decoded only when it is asked for."""

    def __init__(self, batch: pa.RecordBatch, where: str) -> None:
        self._where = where
        self._columns: dict[str, pa.Array] = dict(
            zip(batch.schema.names, batch.columns, strict=True)
        )
        self.count: int = batch.num_rows
        with decoding(where):
            require(_ENTRY in self._columns and self.encoded.type == pa.large_binary(), "entries")

    @property
    def encoded(self) -> pa.Array:
        return self._columns[_ENTRY]

    def entries(self, rows: Vector, kind: type[_Decoded]) -> list[_Decoded]:
        offsets, data = columns.text_parts(self.encoded)
        view, decode = data.data, msgspec.msgpack.Decoder(kind).decode
        spans = zip(offsets[rows].tolist(), offsets[rows + 1].tolist(), strict=True)
        with decoding(self._where):
            entries = [decode(view[start:stop]) for start, stop in spans]
            for entry in entries:
                if isinstance(entry, Entry):
                    check_entry(entry)
                else:
                    check_outline(entry.file)
            if entries and PATH.name in self._columns:
                paths = self.column(PATH).take(columns.from_numbers(rows, pa.int64()))
                require(paths.to_pylist() == [entry.file.path for entry in entries], "path")
        return entries

    def column(self, fact: Fact) -> pa.Array:
        if fact.name not in self._columns:
            self._columns[fact.name] = fact.column(self._all_entries)
        column = self._columns[fact.name]
        with decoding(self._where):
            is_whole = fact.may_be_unknown or not column.null_count
            require(column.type == fact.type.arrow and is_whole, fact.name)
        return column

    def require_absent(self, paths: Collection[str]) -> None:
        """A segment that a later commit adds again would be read twice."""
        if _among(self.column(PATH), paths).any():
            raise damaged(self._where, "disagrees with the commits after it")

    @cached_property
    def _all_entries(self) -> list[Entry]:
        return self.entries(np.arange(self.count), Entry)


@dataclass(frozen=True, eq=False)
class SegmentList:
    """A checkpoint's segments less those removed since, then those added since, as committed."""

    packed: Packed | None = None
    removed: frozenset[str] = frozenset()
    recent: Mapping[str, Entry] = field(default_factory=dict)
    _columns: dict[str, pa.Array] = field(default_factory=dict, init=False)

    @staticmethod
    def of(entries: Iterable[Entry]) -> SegmentList:
        return SegmentList(recent={entry.file.path: entry for entry in entries})

    def __len__(self) -> int:
        return len(self._packed_rows) + len(self.recent)

    def changed(self, steps: Iterable[tuple[Sequence[str], Sequence[Entry]]]) -> SegmentList:
        """The list after each step has removed some paths and added some entries."""
        removed, recent = set(self.removed), dict(self.recent)
        for paths, entries in steps:
            removed.update(path for path in paths if recent.pop(path, None) is None)
            recent.update((entry.file.path, entry) for entry in entries)
        return SegmentList(self.packed, frozenset(removed), recent)

    def entries(self, rows: Vector | None = None) -> list[Entry]:
        """The entries at the given ascending positions, or all."""
        return self._decoded(np.arange(len(self)) if rows is None else rows, Entry)

    def outlines(self, rows: Vector) -> list[SegmentOutline]:
        return [entry.file for entry in self._decoded(rows, _OutlinedEntry)]

    def _decoded(self, rows: Vector, kind: type[_Decoded]) -> list[_Decoded | Entry]:
        packed_count = len(self._packed_rows)
        split = int(rows.searchsorted(packed_count))
        older = self.packed.entries(self._packed_rows[rows[:split]], kind) if self.packed else []
        return [*older, *(self._recent[row] for row in (rows[split:] - packed_count).tolist())]

    def find(self, paths: Collection[str]) -> Vector:
        return np.flatnonzero(_among(self.column(PATH), paths))

    def column(self, fact: Fact) -> pa.Array:
        if fact.name not in self._columns:
            recent = fact.column(self._recent)
            whole = self._joined(self.packed.column(fact), recent) if self.packed else recent
            self._columns[fact.name] = whole
        return self._columns[fact.name]

    def numbers(self, fact: Fact) -> Vector:
        return columns.numbers(self.column(fact))

    def pack(self, table_columns: Iterable[StoredColumn]) -> pa.RecordBatch:
        encoded = pa.array(map(msgspec.msgpack.encode, self._recent), pa.large_binary())
        if self.packed:
            encoded = self._joined(self.packed.encoded, encoded)
        facts = {fact.name: self.column(fact) for fact in facts_of(table_columns)}
        return pa.RecordBatch.from_pydict({_ENTRY: encoded, **facts})

    def _joined(self, packed: pa.Array, recent: pa.Array) -> pa.Array:
        if self.removed:
            packed = packed.take(columns.from_numbers(self._packed_rows, pa.int64()))
        return pa.concat_arrays([packed, recent]) if len(recent) else packed

    @cached_property
    def _recent(self) -> list[Entry]:
        return list(self.recent.values())

    @cached_property
    def _packed_rows(self) -> Vector:
        if self.packed and self.recent:
            self.packed.require_absent(self.recent.keys() - self.removed)
        if self.packed and self.removed:
            return np.flatnonzero(~_among(self.packed.column(PATH), self.removed))
        return np.arange(self.packed.count if self.packed else 0)


def _among(paths: pa.Array, wanted: Collection[str]) -> Vector:
    return columns.truth(pc.is_in(paths, columns.from_values(list(wanted), VARCHAR)))
