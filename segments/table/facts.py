"""What the log knows of each segment, as columns with a row for each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeAlias

import pyarrow as pa

from segments import columns
from segments.errors import Error
from segments.metadata import ColumnStats, Entry, SegmentFile, StoredColumn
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

KEY_TYPES = frozenset({BOOLEAN, BIGINT, FLOAT, DOUBLE, VARCHAR, TIMESTAMP, DATE})


class Files(list[SegmentFile]):
    """A pass over thousands of them misses the cache at each, so facts share what they can."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        super().__init__(entry.file for entry in entries)
        self._last: tuple[int | None, list[ColumnStats | None]] = None, []

    def stats(self, column_id: int) -> list[ColumnStats | None]:
        if (last := self._last)[0] != column_id:
            last = self._last = column_id, [file.stats.get(column_id) for file in self]
        return last[1]

    @cached_property
    def key_columns(self) -> set[int]:
        return {id for ids in {file.key_columns for file in self} for id in ids}


_Reading: TypeAlias = Callable[[Files], Sequence[Value]]


@dataclass(frozen=True, slots=True)
class Fact:
    """One value of each segment. A checkpoint stores it under its name, which fixes its meaning."""

    name: str
    type: SqlType
    of: _Reading
    may_be_unknown: bool = False

    def column(self, files: Files) -> pa.Array:
        values = self.of(files)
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

        def bound(files: Files, end: str) -> list[Value]:
            if not ordered:
                return [None] * len(files)
            values = [getattr(stats, end, None) for stats in files.stats(id)]
            # Widening rounds the values and their bounds alike.
            return [float(v) if isinstance(v, int) else v for v in values] if is_double else values

        def nulls(files: Files) -> list[Value]:
            known = zip(files, files.stats(id), strict=True)
            return [stats.nulls if stats else file.rows for file, stats in known]

        def distinct(files: Files) -> list[Value]:
            return [stats.distinct if stats else 0 for stats in files.stats(id)]

        def positions(files: Files) -> list[int]:
            if id not in files.key_columns:
                return [-1] * len(files)
            # A key range holds in the order of the written type only. Leaving a column out of
            # the condition's boxes merely makes them wider.
            return [
                file.key_columns.index(id)
                if id in file.key_columns and file.stats[id].type.name == column.type.name
                else -1
                for file in files
            ]

        def key(files: Files, end: str) -> list[Value]:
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
