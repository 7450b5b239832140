"""What a statement that is not a query reports."""

from dataclasses import dataclass

from segments.table.log_format import Summary


@dataclass(frozen=True, slots=True)
class Outcome:
    """An updated row counts as removed and as written; a row that is merely copied, as neither."""

    rows_written: int = 0
    rows_removed: int = 0
    segments_written: int = 0
    segments_removed: int = 0
    message: str = ""
    rows_rejected: int | None = None  # Known here only if an earlier execution did the work.


def committed(done: Summary) -> Outcome:
    counts = (done.rows_added, done.rows_removed, done.segments_added, done.segments_removed)
    return Outcome(*counts, f'{done.operation} on "{done.table}" committed version {done.version}.')
