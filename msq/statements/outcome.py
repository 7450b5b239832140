"""What a statement that is not a query reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from segments.batch import Batch
from segments.types import SqlType


@dataclass(frozen=True, slots=True)
class Outcome:
    """An updated row counts as removed and as written; a row that is merely copied, as neither."""

    rows_written: int = 0
    rows_removed: int = 0
    segments_written: int = 0
    segments_removed: int = 0
    message: str = ""
    rows: Batch | None = None
    types: Mapping[str, SqlType] = field(default_factory=dict)  # Of `rows`.


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
