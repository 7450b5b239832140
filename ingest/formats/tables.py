"""What the formats that state their own schema have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ingest.errors import unreadable
from ingest.formats.base import Piece, Records, Request, Survey, Units
from ingest.sources.files import File, blamed_on, fetched_ahead
from ingest.sources.local import check_unchanged
from ingest.values.convert import common_type
from ingest.values.from_arrow import natural_type
from segments.batch import BATCH_ROWS
from segments.kernel import Vector
from segments.types import NULL, SqlType


class Contents(NamedTuple):
    schema: pa.Schema
    rows: Sequence[int]  # Of each part that can be read alone; an estimate where none is stated.
    bytes: int  # An estimate of the size in memory.


@dataclass(frozen=True, slots=True)
class RowPlaces:
    files: tuple[File]
    format: TableFormat
    part: int
    first_row: int  # Within the part.

    def file_numbers(self, rows: Vector) -> Vector:
        return np.zeros(len(rows), np.int64)

    def lines(self, rows: Vector) -> Vector:
        return rows + (self.format.rows_before(self.files[0], self.part) + self.first_row + 1)


class TableFormat(ABC):
    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def contents(self, file: File) -> Contents: ...

    @abstractmethod
    def batches(
        self, file: File, parts: Sequence[int], request: Request
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """The wanted fields of some parts, each batch with the number of its part."""

    def rows_before(self, file: File, part: int) -> int:
        return sum(self.contents(file).rows[:part]) if part else 0

    def contents_of(self, files: Sequence[File]) -> list[Contents]:
        def look(file: File) -> Contents:
            with blamed_on(file.uri):
                return self.contents(file)

        return list(fetched_ahead(look, files, len(files) > 1 and files[0].origin.is_remote))

    def survey(self, files: Sequence[File], declared: Sequence[str] | None) -> Survey:
        stated: dict[str, SqlType] = {}
        contents, previous = self.contents_of(files), None
        for file, (schema, _, _) in zip(files, contents, strict=True):
            if previous is None or not schema.equals(previous):
                if len(set(schema.names)) < len(schema.names):
                    name = next(name for name in schema.names if schema.names.count(name) > 1)
                    raise unreadable(file.uri, f'it has two columns named "{name}"')
                for name, kind in zip(schema.names, schema.types, strict=True):
                    stated[name] = common_type(stated.get(name, NULL), natural_type(kind))
            previous = schema
        rows = sum(sum(each.rows) for each in contents)
        return Survey(self, rows, sum(each.bytes for each in contents), stated=stated)

    def units(self, files: Sequence[File], count: int) -> Units:
        pieces: list[Piece] = []
        weights: list[int] = []
        for file, contents in zip(files, self.contents_of(files), strict=True):
            pieces += [Piece(file, part, part + 1) for part in range(len(contents.rows))]
            weights += contents.rows
        return Units(pieces, weights)

    def read(self, pieces: Sequence[Piece], request: Request) -> Iterator[Records]:
        parts: dict[File, list[int]] = {}
        for file, start, stop in pieces:
            parts.setdefault(file, []).extend(range(start, stop or start + 1))
        for file, numbers in parts.items():
            done: Counter[int] = Counter()
            with blamed_on(file.uri):
                for part, whole in self.batches(file, numbers, request):
                    for start in range(0, whole.num_rows, BATCH_ROWS):
                        batch = whole.slice(start, BATCH_ROWS)
                        named = zip(batch.schema.names, batch.columns, strict=True)
                        fields = {name: column for name, column in named if request.wants(name)}
                        places = RowPlaces((file,), self, part, done[part])
                        done[part] += batch.num_rows
                        yield Records(batch.num_rows, fields, places)
            check_unchanged(file)


def without_columns(rows: int) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(rows)], [""]).select([])
