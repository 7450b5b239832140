"""What a table's log records about its columns and segments.

These structures are the stored format (docs/table-log.md): a field may be added at the end, with a
default, but never renamed, moved or removed.
"""

from typing import Any

from msgspec import Struct, msgpack

from segments.types import BIGINT, VARCHAR, SqlType

# What a scan can read besides stored columns. No stored column's name holds a NUL.
SEGMENT_PATH = "\0segment"
SEGMENT_ROW = "\0row"
PSEUDO_COLUMNS = {SEGMENT_PATH: VARCHAR, SEGMENT_ROW: BIGINT}
FIRST_SUBCOLUMN_ID = 1 << 62  # The ids of JSON sub-columns are in segments, but in no definition.


class StoredColumn(Struct, frozen=True):
    """Segments know a column by its id alone, so a rename or a drop rewrites nothing."""

    id: int
    name: str
    type: SqlType


class ColumnStats(Struct, frozen=True, array_like=True, gc=False):
    """Bounds of the values that are not NULL. None is an unknown bound; long text is cut."""

    type: SqlType
    low: Any  # A `Value`; msgspec cannot decode that union.
    high: Any
    nulls: int
    distinct: int | None = None


class SegmentOutline(Struct, frozen=True, gc=False):
    """What a scan needs to know of a segment, which is far quicker to decode than the rest."""

    path: str  # Within the warehouse.
    size: int
    rows: int
    start: int  # The time chunk, in microseconds; the end is excluded.
    end: int


class SegmentFile(SegmentOutline, frozen=True, gc=False):
    """A segment as its writer describes it."""

    stats: dict[int, ColumnStats]  # By column id.
    key_columns: tuple[int, ...]  # The leading CLUSTERED BY keys that are stored columns.
    first_key: tuple[Any, ...]  # The least and the greatest tuple of those columns.
    last_key: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        """A load's tasks send back thousands, whose statistics pickle would take one at a time."""
        return _segment_file, (msgpack.encode(self),)


def _segment_file(encoded: bytes) -> SegmentFile:
    return msgpack.decode(encoded, type=SegmentFile)


class Layout(Struct, frozen=True, gc=False):
    """How a statement arranged its rows, so that a rewrite can arrange them alike."""

    period: str | None  # None is PARTITIONED BY ALL.
    zone: str
    cluster_columns: tuple[int, ...]
    sort_columns: tuple[int, ...]
    rows_per_segment: int
    # Of rolled-up rows: each metric, and the aggregate whose state it holds. The other columns
    # are the dimensions.
    aggregators: tuple[tuple[int, str], ...] | None = None


class Entry(Struct, frozen=True, gc=False):
    """A segment in a table."""

    file: SegmentFile
    layout: Layout
    created: int = 0  # The time of the commit that first added it.
    is_merged: bool = False  # No two rows of its write have the same dimensions.


class Definition(Struct, frozen=True):
    """A table apart from its rows."""

    born: int = 0  # The version that created the table; 0 while there is none.
    columns: tuple[StoredColumn, ...] = ()
    retired: tuple[int, ...] = ()  # The ids of dropped columns, which segments may still hold.
    layout: Layout | None = None  # Of the latest load.
