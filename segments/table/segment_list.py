"""A version's segments, with their facts laid out in columns so that pruning is vectorised."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segments import columns
from segments.kernel import Vector
from segments.metadata import Entry, SegmentOutline, StoredColumn
from segments.soundness import check_entry, check_outline, require
from segments.table.facts import PATH, Fact, Files, facts_of
from segments.table.log_format import damaged, decoding
from segments.types import (
    VARCHAR,
)

_ENTRY = "entry"
_Decoded = TypeVar("_Decoded", bound="Entry | _OutlinedEntry")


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
            self._columns[fact.name] = fact.column(self._files)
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
    def _files(self) -> Files:
        return Files(self.entries(np.arange(self.count), Entry))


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
            recent = fact.column(self._recent_files)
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
    def _recent_files(self) -> Files:
        return Files(self._recent)

    @cached_property
    def _packed_rows(self) -> Vector:
        if self.packed and self.recent:
            self.packed.require_absent(self.recent.keys() - self.removed)
        if self.packed and self.removed:
            return np.flatnonzero(~_among(self.packed.column(PATH), self.removed))
        return np.arange(self.packed.count if self.packed else 0)


def _among(paths: pa.Array, wanted: Collection[str]) -> Vector:
    return columns.truth(pc.is_in(paths, columns.from_values(list(wanted), VARCHAR)))
