"""Input rows that cannot be read, and how many of them a statement puts up with."""

from collections.abc import Iterable
from typing import NamedTuple

from segments.batch import Batch
from segments.columns import from_values
from segments.errors import Error
from segments.types import BIGINT, VARCHAR

COLUMNS = {
    "file": VARCHAR,
    "line": BIGINT,
    "column_name": VARCHAR,
    "raw_value": VARCHAR,
    "reason": VARCHAR,
}
MAX_VALUE_CHARACTERS = 1000
_SHOWN_CHARACTERS = 100


class BadRow(NamedTuple):
    file: str
    line: int  # From 1. In a format without lines, the row's number.
    column_name: str | None  # None if the record as a whole is at fault.
    raw_value: str
    reason: str

    def __str__(self) -> str:
        column = "" if self.column_name is None else f', column "{self.column_name}"'
        cut = "..." if len(self.raw_value) > _SHOWN_CHARACTERS else ""
        value = f"{self.raw_value[:_SHOWN_CHARACTERS]!r}{cut}"
        return f"{self.file}, line {self.line}{column}: {value} {self.reason}."


class BadRows:
    """One task's bad rows. `limit` is `maxParseExceptions`, where -1 allows any number."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._rows: list[BadRow] = []

    @property
    def count(self) -> int:
        return len(self._rows)

    def add(self, rows: Iterable[BadRow]) -> None:
        for row in rows:
            self._rows.append(row._replace(raw_value=row.raw_value[:MAX_VALUE_CHARACTERS]))
            if 0 <= self.limit < self.count:
                raise _too_many(self.limit, self._rows[0])

    def to_batch(self) -> Batch:
        columns = {
            name: from_values([getattr(row, name) for row in self._rows], kind)
            for name, kind in COLUMNS.items()
        }
        return Batch(columns, self.count)


def check_total(batches: Iterable[Batch], limit: int) -> None:
    """Fail if the tasks of a statement together have set aside more rows than it allows."""
    batches = [batch for batch in batches if batch.rows]
    if 0 <= limit < sum(batch.rows for batch in batches):
        raise _too_many(limit, BadRow(*(batches[0][name][0].as_py() for name in COLUMNS)))


def _too_many(limit: int, first: BadRow) -> Error:
    if not limit:
        advice = "To set such rows aside in sys.rejects, raise maxParseExceptions."
        return Error("CannotParseExternalData", f"{first} {advice}")
    message = f"There are more bad rows than maxParseExceptions ({limit}) allows. One is in {first}"
    return Error("TooManyWarnings", message)
