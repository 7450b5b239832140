"""The content of an exported file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from msq.output.arrow import ArrowOutput
from msq.output.text_formats import csv_lines, json_lines
from msq.plan.nodes import Fields
from segments import columns
from segments.batch import Batch
from segments.json.writing import joined

# Text that a spreadsheet would run. A sign or an at sign alone, as in -5 or @name, runs nothing.
_FORMULA = r"(?s)^\s*(?:=.|[-+@].*(?:\w\(|\|.*!))"


@dataclass
class FileWriter:
    """Writes one file, and counts what went into it."""

    format: str
    names: tuple[str, ...]
    fields: Fields
    escapes_formulas: bool
    rows: int = 0
    escaped_formulas: int = 0

    def write(self, file: IO[bytes], batches: Iterable[Batch]) -> None:
        output = ArrowOutput(self.names, self.fields, "UTC")
        schema, public = output.schema, self._public(output, batches)
        if self.format == "json":
            chunks = json_lines(schema, public)
        elif self.format == "csv":
            names = self._guarded(pa.array(self.names)).to_pylist()
            header = pa.schema((name, pa.null()) for name in names)
            chunks = csv_lines(header, map(self._for_csv, public))
        else:
            return _write_parquet(file, schema, public)
        for chunk in chunks:
            file.write(chunk)
        return None

    def _public(self, output: ArrowOutput, batches: Iterable[Batch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            self.rows += batch.rows
            yield from output.record_batches(batch)

    def _for_csv(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        changed = [
            _milliseconds(column) if pa.types.is_timestamp(column.type) else self._guarded(column)
            for column in batch.columns
        ]
        return pa.record_batch(changed, self.names)

    def _guarded(self, column: pa.Array) -> pa.Array:
        if not self.escapes_formulas:
            return column
        guarded, count = without_formulas(column)
        self.escaped_formulas += count
        return guarded


def without_formulas(column: pa.Array) -> tuple[pa.Array, int]:
    """The column with an apostrophe before each formula, and how many there were."""
    if column.type != pa.string():
        return column, 0
    formulas = columns.truth(pc.match_substring_regex(column, _FORMULA))
    if not formulas.any():
        return column, 0
    text = column.cast(pa.large_string())
    return pc.if_else(formulas, joined("'", text), text), int(formulas.sum())


def _milliseconds(times: pa.Array) -> pa.Array:
    """As Druid exports a TIMESTAMP, but with a fraction where microseconds would be lost."""
    text = times.view(pa.decimal64(18, 3)).cast(pa.large_string())
    return pc.if_else(pc.ends_with(text, ".000"), pc.utf8_slice_codeunits(text, 0, -4), text)


def _write_parquet(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    from pyarrow import parquet

    with parquet.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        for batch in batches:
            writer.write_batch(batch)
