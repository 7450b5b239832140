"""The rows of a `sql` source, which needs no format."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from ingest.errors import invalid
from ingest.formats.base import Request
from ingest.formats.tables import Contents, TableFormat
from ingest.sources.database import Database
from ingest.sources.files import File

_GUESSED_ROWS = 100_000  # Counting them would run each query once more.


class Queries(TableFormat):
    def __init__(self) -> None:
        self._contents: dict[File, Contents] = {}

    def describe(self) -> str:
        return "sql"

    def contents(self, file: File) -> Contents:
        if file not in self._contents:
            schema = _database(file).schema_of(file)
            self._contents[file] = Contents(
                schema, [_GUESSED_ROWS], 16 * len(schema) * _GUESSED_ROWS
            )
        return self._contents[file]

    def batches(
        self, file: File, parts: Sequence[int], request: Request
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        return ((0, batch) for batch in _database(file).batches_of(file))


def _database(file: File) -> Database:
    if not isinstance(file.origin, Database):
        raise invalid("A sql source cannot be combined with files.")
    return file.origin
