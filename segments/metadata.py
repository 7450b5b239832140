"""What a table's log records about its columns and segments."""

from msgspec import Struct

from segments.types import SqlType, Value


class StoredColumn(Struct, frozen=True):
    """Segments know a column by its id alone, so a rename or a drop rewrites nothing."""

    id: int
    name: str
    type: SqlType


class ColumnStats(Struct, frozen=True):
    """Bounds of the values that are not NULL. None is an unknown bound; long text is cut."""

    type: SqlType
    low: Value
    high: Value
    nulls: int
    distinct: int | None = None


class SegmentFile(Struct, frozen=True):
    """A segment as its writer describes it."""

    path: str  # Within the warehouse.
    size: int
    rows: int
    start: int  # The time chunk, in microseconds; the end is excluded.
    end: int
    stats: dict[int, ColumnStats]  # By column id.
    key_columns: tuple[int, ...]  # The leading CLUSTERED BY keys that are stored columns.
    first_key: tuple[Value, ...]  # The least and the greatest tuple of those columns.
    last_key: tuple[Value, ...]
