"""A path of a stored JSON column, read as a column of its own.

A segment keeps the whole text and, under ids derived from the column's, the scalars at its common
paths. So one segment may have a sub-column that another lacks, or have it in another type.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache

import numpy as np
import pyarrow.compute as pc
import xxhash

from segments.conditions import Zones
from segments.json.paths import Path, format_path
from segments.metadata import FIRST_SUBCOLUMN_ID, ColumnStats, StoredColumn
from segments.table.facts import ColumnFacts, Fact
from segments.table.snapshot import Snapshot
from segments.types import BIGINT, BOOLEAN, DOUBLE, NULL, VARCHAR, SqlType

SUBCOLUMN_TYPES = (VARCHAR, BIGINT, DOUBLE)


@lru_cache(maxsize=4096)
def subcolumn_id(parent_id: int, path: Path, sql_type: SqlType) -> int:
    """Above every id of a table's own columns."""
    parts = [str(parent_id), sql_type.name, *map(_spelled_step, path)]
    return FIRST_SUBCOLUMN_ID | xxhash.xxh3_64_intdigest(" ".join(parts).encode()) >> 2


def _spelled_step(step: str | int) -> str:
    return str(step) if isinstance(step, int) else f"{len(step.encode())}:{step}"


def completeness_id(parent_id: int) -> int:
    """An empty column with this id says that no scalar at a path of keys alone was left out."""
    return subcolumn_id(parent_id, (), NULL)


class SubColumn(StoredColumn, frozen=True):
    """`CAST(JSON_VALUE(parent, path) AS type)`."""

    parent: StoredColumn
    path: Path

    @staticmethod
    def of(parent: StoredColumn, path: Path, sql_type: SqlType, taken: Container[str]) -> SubColumn:
        """With a name for EXPLAIN to show that is none of those `taken`."""
        name = f"{parent.name}{format_path(path)[1:]} AS {sql_type}"
        while name in taken:
            name += "'"
        return SubColumn(subcolumn_id(parent.id, path, sql_type), name, sql_type, parent, path)

    def id_as(self, sql_type: SqlType) -> int:
        return subcolumn_id(self.parent.id, self.path, sql_type)

    @property
    def stand_ins(self) -> list[StoredColumn]:
        """Stored columns, any of which reads and prunes as this one."""
        held = (DOUBLE, BIGINT) if self.type == DOUBLE else (self.type,)
        return [StoredColumn(self.id_as(kind), self.name, self.type) for kind in held]

    def is_absent(self, ids: Container[int]) -> bool:
        """Whether a segment with these columns certainly has no scalar at the path."""
        return (
            completeness_id(self.parent.id) in ids
            and all(isinstance(step, str) for step in self.path)
            and not any(self.id_as(kind) in ids for kind in SUBCOLUMN_TYPES)
        )


@dataclass(frozen=True)
class SplitSnapshot(Snapshot):
    """A snapshot in which a scan may also name some sub-columns."""

    subcolumns: tuple[StoredColumn, ...] = ()

    @staticmethod
    def of(snapshot: Snapshot, subcolumns: Iterable[SubColumn]) -> SplitSnapshot:
        same = {each.name: getattr(snapshot, each.name) for each in fields(Snapshot)}
        known = snapshot.subcolumns if isinstance(snapshot, SplitSnapshot) else ()
        return SplitSnapshot(**same, subcolumns=(*known, *subcolumns))

    @cached_property
    def by_name(self) -> Mapping[str, StoredColumn]:
        return {column.name: column for column in (*self.columns, *self.subcolumns)}

    def zones(self, name: str) -> Zones | None:
        column = self.by_name.get(name)
        if not isinstance(column, SubColumn):
            return super().zones(name)
        facts = [ColumnFacts.of(stand_in) for stand_in in column.stand_ins]
        low = pc.coalesce(*(self.contents.column(each.low) for each in facts))
        high = pc.coalesce(*(self.contents.column(each.high) for each in facts))
        # A segment counts a column that it lacks as all NULL.
        nulls = np.min([self.contents.numbers(each.nulls) for each in facts], axis=0)
        absent = Fact(
            f"absent {column.id}", BOOLEAN, lambda files: [column.is_absent(f.stats) for f in files]
        )
        parent = super().zones(column.parent.name)
        assert parent is not None
        return Zones(low, high, nulls > 0, parent.may_hold_value & ~self.contents.numbers(absent))

    def stats(self, name: str) -> ColumnStats:
        """A sub-column's counts are those of the stand-in that the most rows are stored in."""
        own, column = super().stats(name), self.by_name.get(name)
        if not isinstance(column, SubColumn):
            return own
        counted = (replace(self, subcolumns=(each,)).stats(name) for each in column.stand_ins)
        best = min(counted, key=lambda stats: stats.nulls)
        nulls, distinct = (best.nulls, best.distinct) if best.nulls < self.rows else (0, None)
        return ColumnStats(own.type, own.low, own.high, nulls, distinct)
