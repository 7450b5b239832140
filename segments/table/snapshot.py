"""One version of a table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segments import columns
from segments.conditions import ALWAYS, Condition, Zones
from segments.kernel import Vector
from segments.metadata import (
    PSEUDO_COLUMNS,
    ColumnStats,
    Definition,
    Entry,
    SegmentFile,
    SegmentOutline,
    StoredColumn,
)
from segments.pruning import KeyPart, columns_tested, might_match, might_match_keys
from segments.store import Store
from segments.table.facts import PATH, ROWS, SHARED_KEY_COLUMNS, ColumnFacts
from segments.table.log_format import damaged
from segments.table.segment_list import SegmentList
from segments.types import TIME_COLUMN, TIMESTAMP, Value

_MANY_SEGMENTS = 1000
_FEW_SEGMENTS = 50


@dataclass(frozen=True)
class Snapshot:
    """Version 0 is the table before its first commit."""

    store: Store
    folder: str
    name: str
    version: int = 0
    subset: frozenset[str] | None = field(default=None, repr=False)  # Its paths, for equality.
    left_out: int = field(default=0, compare=False, repr=False)
    time: int = field(default=0, compare=False)
    definition: Definition = field(default=Definition(), compare=False, repr=False)
    contents: SegmentList = field(default_factory=SegmentList, compare=False, repr=False)
    # The latest version that used each idempotency key.
    keys: Mapping[str, int] = field(default_factory=dict, compare=False, repr=False)
    oldest: int = field(default=1, compare=False)  # VACUUM has freed the versions before it.

    @property
    def exists(self) -> bool:
        return self.definition.born > 0

    @property
    def columns(self) -> tuple[StoredColumn, ...]:
        return self.definition.columns

    @cached_property
    def by_name(self) -> Mapping[str, StoredColumn]:
        return {column.name: column for column in self.columns}

    @property
    def time_column(self) -> StoredColumn:
        column = self.by_name.get(TIME_COLUMN)
        if column is None or column.type != TIMESTAMP:
            raise damaged(self.store.locate(f"{self.folder}/log"), f"defines no {TIME_COLUMN}")
        return column

    @property
    def segment_count(self) -> int:
        """Of the whole table: to a report, what a subset leaves out has been pruned."""
        return len(self.contents) + self.left_out

    @cached_property
    def rows(self) -> int:
        return int(self.contents.numbers(ROWS).sum())

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset(self.contents.column(PATH).to_pylist())

    def version_with_key(self, key: str | None) -> int | None:
        """The version that used an idempotency key. A table made anew starts with none."""
        version = self.keys.get(key, 0) if key is not None else 0
        if version == 0 or not self.exists:
            return None
        return version if version >= self.definition.born else None

    def segments(self, condition: Condition = ALWAYS) -> list[SegmentFile]:
        """The segments that might hold a row that meets the condition, in time and key order."""
        return [entry.file for entry in self.entries(condition)]

    def outlines(self, condition: Condition) -> list[SegmentOutline]:
        """`segments` without their statistics."""
        found = self.contents.outlines(np.flatnonzero(self.might_match(condition)))
        return sorted(found, key=lambda file: file.start)

    def entries(self, condition: Condition = ALWAYS) -> list[Entry]:
        found = self.contents.entries(np.flatnonzero(self.might_match(condition)))
        return sorted(found, key=lambda entry: entry.file.start)

    def with_paths(self, paths: Collection[str]) -> Snapshot:
        return self.holding(self.contents.entries(self.contents.find(paths)))

    def holding(self, entries: Iterable[Entry]) -> Snapshot:
        """The table as if it had these segments and no others."""
        contents = SegmentList.of(entries)
        subset, left_out = frozenset(contents.recent), max(self.segment_count - len(contents), 0)
        return replace(self, subset=subset, left_out=left_out, contents=contents, keys={})

    def might_match(self, condition: Condition) -> Vector:
        """For each segment, as committed, whether it might hold a row that meets the condition."""
        kept = might_match(condition, self.zones, len(self.contents))
        if len(kept) > _MANY_SEGMENTS and np.count_nonzero(kept) <= _FEW_SEGMENTS:
            # Laying out the key ranges of all segments would cost more than the whole plan.
            few = self.holding(self.contents.entries(np.flatnonzero(kept)))
            kept[kept] = few.might_match(condition)
            return kept
        keyed = {
            name: self._facts(name)
            for name in columns_tested(condition)
            if name in self.by_name and self._deepest_key_position(name) >= 0
        }
        # Of the first key alone, the key range says no more than its bounds do.
        if any(self._deepest_key_position(name) > 0 for name in keyed) and kept.any():
            kept[kept] = self._might_match_keys(condition, keyed, np.flatnonzero(kept))
        return kept

    def zones(self, name: str) -> Zones | None:
        if name not in self.by_name:
            return None
        facts = self._facts(name)
        low, nulls = self.contents.column(facts.low), self.contents.numbers(facts.nulls)
        may_hold_value = nulls < self.contents.numbers(ROWS)
        if self.by_name[name].type.element is not None:
            # A multi-value row can hold both a NULL and a value, and may have become an array.
            may_hold_value |= columns.truth(low.is_valid()) | self.by_name[name].type.is_array
        return Zones(low, self.contents.column(facts.high), nulls > 0, may_hold_value)

    def stats(self, name: str) -> ColumnStats:
        """Bounds and counts over the whole table; `distinct` is an estimate."""
        if name not in self._stats:
            self._stats[name] = self._summed_stats(name)
        return self._stats[name]

    def _summed_stats(self, name: str) -> ColumnStats:
        zones = self.zones(name)
        if zones is None:
            return ColumnStats(PSEUDO_COLUMNS[name], None, None, 0)
        facts, holding = self._facts(name), columns.from_numbers(zones.may_hold_value, pa.bool_())
        return ColumnStats(
            self.by_name[name].type,
            _extreme(zones.low.filter(holding), greatest=False),
            _extreme(zones.high.filter(holding), greatest=True),
            int(self.contents.numbers(facts.nulls).sum()),
            self._distinct(facts),
        )

    def _distinct(self, facts: ColumnFacts) -> int | None:
        counts = self.contents.column(facts.distinct)
        if counts.null_count or not self.rows:
            return None
        each = columns.numbers(counts)
        most, total = int(each.max()), int(each.sum())
        # Segments share the values that they repeat, unless that is what they were cut by.
        is_first_key = (self.contents.numbers(facts.key_position) == 0).all()
        one_chunk = is_first_key and self.definition.layout and not self.definition.layout.period
        return total if one_chunk else most + (total - most) * total // self.rows

    def _might_match_keys(
        self, condition: Condition, keyed: Mapping[str, ColumnFacts], rows: Vector
    ) -> Vector:
        indices = columns.from_numbers(rows, pa.int64())

        def taken(column: pa.Array) -> pa.Array:
            return column if len(rows) == len(column) else column.take(indices)

        def zones_of(name: str) -> Zones | None:
            whole = self.zones(name)
            return whole and Zones(
                taken(whole.low),
                taken(whole.high),
                whole.may_hold_null[rows],
                whole.may_hold_value[rows],
            )

        parts = {
            name: KeyPart(
                self.contents.numbers(facts.key_position)[rows],
                taken(self.contents.column(facts.first_key)),
                taken(self.contents.column(facts.last_key)),
            )
            for name, facts in keyed.items()
        }
        shared = self.contents.numbers(SHARED_KEY_COLUMNS)[rows]
        return might_match_keys(condition, zones_of, parts, shared)

    def _deepest_key_position(self, name: str) -> int:
        return int(self.contents.numbers(self._facts(name).key_position).max(initial=-1))

    def _facts(self, name: str) -> ColumnFacts:
        return ColumnFacts.of(self.by_name[name])

    @cached_property
    def _stats(self) -> dict[str, ColumnStats]:
        return {}


def _extreme(bounds: pa.Array, greatest: bool) -> Value:
    if bounds.null_count or not len(bounds):
        return None
    if pa.types.is_floating(bounds.type):
        # Arrow's max skips NaN, which is our greatest number.
        values = columns.numbers(bounds)
        return float(values.max() if greatest else np.fmin.reduce(values))
    extreme = pc.max(bounds) if greatest else pc.min(bounds)
    value: Value = extreme.value if pa.types.is_temporal(bounds.type) else extreme.as_py()
    return value
