"""A result for the console's grid, or for a file. Druid's formats would lose microseconds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.client import Result
from msq.output.text_formats import cells, csv_lines, json_lines
from msq.server.queries import Writer
from msq.server.rendering import Chunk, columns_of
from msq.server.submission import Submission
from msq.statements.export_formats import without_formulas

_MAX_ROWS = 10_000
_MAX_BYTES = 16 << 20
_BYTES_A_CELL = 8  # Besides its text.


def _first_cells(result: Result) -> Iterator[Chunk]:
    """Every value is text, which a browser cannot round."""
    rows: list[tuple[str | None, ...]] = []
    room = _MAX_BYTES
    for batch in result.batches():
        texts = [cells(column) for column in batch.slice(0, _MAX_ROWS - len(rows)).columns]
        sizes = [pc.binary_length(text).fill_null(0).to_numpy() + _BYTES_A_CELL for text in texts]
        totals = np.cumsum(np.sum(sizes, axis=0))
        fitting = int(np.searchsorted(totals, room, "right"))
        rows += zip(*(text[:fitting].to_pylist() for text in texts), strict=True)
        if fitting < len(batch):
            break
        room -= int(totals.max(initial=0))
    yield msgspec.json.encode(
        {
            "columns": [{"name": c.name, "type": c.sql_type} for c in columns_of(result.schema)],
            "rows": rows,
            "is_cut": len(rows) < result.row_count,
            "report": replace(result.report, segment_paths=()),
        }
    )


def _csv(result: Result) -> Iterator[Chunk]:
    names = without_formulas(pa.array(result.names))[0].to_pylist()
    batches = (
        pa.record_batch([without_formulas(column)[0] for column in batch.columns], names)
        for batch in result.batches()
    )
    return csv_lines(pa.schema((name, pa.null()) for name in names), batches)


def _json(result: Result) -> Iterator[Chunk]:
    return json_lines(result.schema, result.batches())


WRITERS: dict[str, Callable[[Submission], Writer]] = {
    "cells": lambda _: Writer("application/json", _first_cells),
    "download/csv": lambda _: Writer("text/csv", _csv),
    "download/json": lambda _: Writer("application/x-ndjson", _json),
}
