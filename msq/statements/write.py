"""Rows on their way into segments: the types that they are stored as, and their arrangement."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import msgspec
import numpy as np
from msgspec.structs import replace

from ingest.chunks import Grain
from msq.functions import call, cast
from msq.plan.expr import Column, Expr, Literal, Named
from msq.plan.nodes import Plan, Project
from msq.plan.sinks import SegmentSink
from msq.session import Session
from msq.settings import Settings
from msq.sql.statements import TimeRanges
from msq.statements.widening import widened
from segments.errors import Error, suggestion
from segments.metadata import Layout, StoredColumn
from segments.table.snapshot import Snapshot
from segments.types import (
    BOOLEAN,
    DATE,
    DOUBLE,
    MULTI_VALUE,
    NULL,
    TIME_COLUMN,
    TIMESTAMP,
    VARCHAR,
    SqlType,
    array_of,
)

# The id of a stored column, or a value that is not stored.
Key: TypeAlias = int | Column
_RECENT_SEGMENTS = 1000


@dataclass(frozen=True, slots=True)
class Write:
    """Without keys of its own, it is clustered and sorted as its layout says."""

    rows: Plan
    values: Mapping[StoredColumn, Expr]
    layout: Layout
    cluster_keys: tuple[Key, ...] | None = None
    sort_keys: tuple[Key, ...] | None = None
    allowed_times: TimeRanges | None = None
    is_merged: bool = False  # Rolled-up rows, each of dimensions of its own.

    @property
    def stored_layout(self) -> Layout:
        return narrowed(self.layout, {column.id for column in self.values})

    def with_sink(self, session: Session, prefix: str) -> tuple[Plan, SegmentSink]:
        layout = self.stored_layout
        cluster_keys = self.cluster_keys or layout.cluster_columns
        sort_keys = self.sort_keys or layout.sort_columns
        outputs: dict[Key, Named] = {
            stored.id: session.named(stored.name, value) for stored, value in self.values.items()
        }
        unstored = (key for key in cluster_keys if isinstance(key, Column))
        outputs.update({key: session.named(key.label, key) for key in unstored})
        time = next(stored.id for stored in self.values if stored.name == TIME_COLUMN)
        sink = SegmentSink(
            session.warehouse.store,
            prefix,
            tuple((outputs[stored.id].column, stored) for stored in self.values),
            outputs[time].column,
            grain_of(layout),
            tuple(outputs[key].column for key in cluster_keys),
            tuple(outputs[key].column for key in sort_keys),
            layout.rows_per_segment,
            self.allowed_times,
        )
        return Project(self.rows, tuple(outputs.values())), sink


def unpartitioned(rows: Plan, values: Mapping[StoredColumn, Expr], session: Session) -> Write:
    """For rows that have no time. Their columns' ids must be above 0."""
    time = StoredColumn(0, TIME_COLUMN, TIMESTAMP)
    layout = Layout(None, "UTC", (), (time.id,), session.settings.rows_per_segment)
    return Write(rows, {time: Literal(0, TIMESTAMP), **values}, layout)


def grain_of(layout: Layout) -> Grain:
    return Grain(layout.period, layout.zone)


def narrowed(layout: Layout, ids: Collection[int]) -> Layout:
    """The layout without the columns that have been dropped since."""
    return replace(
        layout,
        cluster_columns=tuple(id for id in layout.cluster_columns if id in ids),
        sort_columns=tuple(id for id in layout.sort_columns if id in ids),
        aggregators=layout.aggregators and tuple(a for a in layout.aggregators if a[0] in ids),
    )


def usual_layout(table: Snapshot) -> Layout:
    """The layout that most recent rows have, so that one late hour does not set the grain."""
    rows: Counter[Layout] = Counter()
    for entry in table.contents.entries(np.arange(table.segment_count)[-_RECENT_SEGMENTS:]):
        rows[entry.layout] += entry.file.rows
    layout = max(rows, key=rows.__getitem__, default=table.definition.layout)
    assert layout is not None
    return layout


def sort_keys_for(
    cluster_keys: Iterable[Key], columns: Iterable[StoredColumn], settings: Settings
) -> tuple[Key, ...]:
    """The order within a segment: CLUSTERED BY, then time, unless the settings put others first."""
    ids = {column.name: column.id for column in columns}
    first = names_in(settings.segment_sort_order, "segmentSortOrder")
    for name in first:
        if name not in ids:
            raise Error(
                "InvalidInput",
                f'segmentSortOrder lists "{name}", which is not stored.{suggestion(name, ids)}',
            )
    if settings.force_segment_sort_by_time:
        if first and first[0] != TIME_COLUMN:
            raise Error(
                "InvalidInput",
                f"segmentSortOrder must begin with {TIME_COLUMN} while forceSegmentSortByTime "
                "is true.",
            )
        first = first or (TIME_COLUMN,)
    return tuple(dict.fromkeys([*(ids[name] for name in first), *cluster_keys, ids[TIME_COLUMN]]))


def names_in(setting: str | tuple[str, ...], key: str) -> tuple[str, ...]:
    """Druid writes a list of columns as JSON text, or with commas."""
    if not isinstance(setting, str):
        return setting
    if not setting.lstrip().startswith("["):
        return tuple(name.strip() for name in setting.split(",") if name.strip())
    try:
        return msgspec.json.decode(setting, type=tuple[str, ...])
    except msgspec.DecodeError as error:
        raise Error("InvalidInput", f"{key} is not a list of column names: {error}.") from None


def storable(name: str, value: Expr, held: SqlType | None, session: Session) -> Expr:
    """The value as a segment holds it. It takes the column's type where that changes nothing."""
    if value.type.is_array and session.settings.array_ingest_mode == "mvd":
        if value.type.element not in (VARCHAR, NULL):
            raise Error(
                "InvalidInput",
                f"Column \"{name}\" is {value.type}, which arrayIngestMode 'mvd' cannot store. "
                "Set arrayIngestMode to 'array'.",
            )
        value = call("ARRAY_TO_MV", [value], session)
    if value.type == NULL:
        return Literal(None, held or VARCHAR)
    if held and held.is_array and _is_array_of_nothing(value):
        return cast(value, held, session)
    if value.type == array_of(NULL):
        return cast(value, array_of(VARCHAR), session)
    if value.type == array_of(VARCHAR) and session.settings.remove_null_bytes:
        value = call("ARRAY_WITHOUT_NULS", [value], session)
    if value.type in (VARCHAR, MULTI_VALUE) and session.settings.remove_null_bytes:
        value = call("REPLACE", [value, Literal("\0", VARCHAR), Literal("", VARCHAR)], session)
    if value.type == MULTI_VALUE:
        return call("MV_SORT", [value], session)
    return widened(name, value, held, session) if held and _converts(value.type, held) else value


def _is_array_of_nothing(value: Expr) -> bool:
    """Such as `ARRAY[]`, whose type is only a default."""
    if isinstance(value, Literal) and isinstance(value.value, tuple) and value.type.is_array:
        return all(element is None for element in value.value)
    return value.type == array_of(NULL)


def _converts(given: SqlType, held: SqlType) -> bool:
    return (
        (given.is_number and held == DOUBLE)
        or (given == BOOLEAN and held.is_number)
        or (given, held) == (DATE, TIMESTAMP)
    )
