"""What a statement that is not a query reports."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Outcome:
    """An updated row counts as removed and as written; a row that is merely copied, as neither."""

    rows_written: int = 0
    rows_removed: int = 0
    segments_written: int = 0
    segments_removed: int = 0
    message: str = ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
