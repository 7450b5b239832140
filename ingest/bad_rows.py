"""Input rows that cannot be read, and how many of them a statement puts up with."""

from collections.abc import Sequence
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
MAX_KEPT_BYTES = 1 << 30  # Bad rows are held in memory until their statement ends.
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
        # Whether each warning about the input holds: reading can disprove one from planning.
        self.warnings: dict[str, bool] = {}
        self._batches: list[Batch] = []
        self._count = self._bytes = 0

    def add(self, rows: Sequence[BadRow]) -> None:
        if not rows:
            return
        values = dict(zip(COLUMNS, map(list, zip(*rows, strict=True)), strict=True))
        values["raw_value"] = [text[:MAX_VALUE_CHARACTERS] for text in values["raw_value"]]
        columns = {name: from_values(values[name], kind) for name, kind in COLUMNS.items()}
        self.add_batch(Batch(columns, len(rows)))

    def add_batch(self, batch: Batch) -> None:
        self._batches.append(batch)
        self._count, self._bytes = self._count + batch.rows, self._bytes + batch.nbytes
        if 0 <= self.limit < self._count:
            raise _too_many(self.limit, self._first())
        if self._bytes > MAX_KEPT_BYTES:
            message = f"The bad rows take more than the {MAX_KEPT_BYTES >> 20:,} MiB that are kept."
            raise Error("TooManyWarnings", f"{message} One is in {self._first()}")

    def to_batch(self) -> Batch | None:
        return Batch.concat(self._batches) if self._batches else None

    def _first(self) -> BadRow:
        return BadRow(*(self._batches[0][name][0].as_py() for name in COLUMNS))


def check_total(batches: Sequence[Batch], limit: int) -> None:
    """Fail if the tasks of a statement together have set aside more rows than it allows."""
    together = BadRows(limit)
    for batch in batches:
        together.add_batch(batch)


def _too_many(limit: int, first: BadRow) -> Error:
    if not limit:
        advice = "To set such rows aside in sys.rejects, raise maxParseExceptions."
        return Error("CannotParseExternalData", f"{first} {advice}")
    message = f"There are more bad rows than maxParseExceptions ({limit}) allows. One is in {first}"
    return Error("TooManyWarnings", message)
