"""Arrow data that a program has handed over, as external data that any task can read again."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import IO

import pyarrow as pa

from ingest.external import External, Types
from ingest.formats.base import Request
from ingest.formats.tables import Contents, TableFormat
from ingest.schema import inferred_schema
from ingest.sources.files import File
from ingest.values.outcome import Rules
from segments.batch import BATCH_ROWS

_BLOCK_BYTES = 16 << 20
_FEW_BLOCKS = 32
_ONE_THREAD = pa.ipc.IpcWriteOptions(use_threads=False)


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows, wherever they are kept."""

    schema: pa.Schema
    rows: int
    bytes: int
    load: Callable[[], pa.Table]


@dataclass(frozen=True, eq=False)
class HeldTable:
    name: str
    blocks: tuple[Block, ...]  # At least one.
    in_cluster: bool = False  # Whether other processes can load the blocks.

    def external(self, widened: Mapping[str, Types], zone: str) -> External:
        from ingest.sources.choice import Source

        key, uri = f"registered {self.name}", f'the registered table "{self.name}"'
        starts = accumulate((block.rows for block in self.blocks), initial=0)
        files = tuple(
            File(_Place(block, start), "", uri, "", block.bytes)
            for block, start in zip(self.blocks, starts, strict=False)
        )
        survey = _Blocks().survey(files, None)
        rules = Rules(zone=zone, declarable=False)
        schema, notes = inferred_schema(survey, widened.get(key, {}), rules)
        return _HeldExternal(
            *(key, Source(files), survey.format, schema, {}, schema.columns),
            *(survey.rows, survey.bytes, tuple(notes)),
            is_sampled=False,
        )


class _HeldExternal(External):
    def describe(self) -> str:
        return self.key


@dataclass(frozen=True, eq=False)
class _Place:
    """The origin of a block's file."""

    block: Block
    first_row: int
    is_remote = False

    def place_of(self, file: File) -> None:
        return None

    def open(self, file: File) -> IO[bytes]:
        raise TypeError("A block has rows, and no bytes.")


class _Blocks(TableFormat):
    def describe(self) -> str:
        return "arrow"

    def contents(self, file: File) -> Contents:
        block = _place_of(file).block
        return Contents(block.schema, [block.rows], block.bytes)

    def batches(
        self, file: File, parts: Sequence[int], request: Request
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        return ((0, batch) for batch in _place_of(file).block.load().to_batches())

    def rows_before(self, file: File, part: int) -> int:
        return _place_of(file).first_row


def _place_of(file: File) -> _Place:
    assert isinstance(file.origin, _Place)
    return file.origin


def blocks_of(table: pa.Table, keep: object = None) -> list[Block]:
    """Slices, which copy nothing. `keep` lives as long as they do."""
    row_bytes = table.nbytes / max(table.num_rows, 1)
    fitting = max(int(_BLOCK_BYTES / max(row_bytes, 1)), 1)
    rows = min(fitting, max(table.num_rows // _FEW_BLOCKS // BATCH_ROWS, 1) * BATCH_ROWS)
    rows -= rows % BATCH_ROWS if rows > BATCH_ROWS else 0
    parts = (table.slice(start, rows) for start in range(0, max(table.num_rows, 1), rows))
    return [
        Block(table.schema, len(part), int(len(part) * row_bytes), partial(_first, part, keep))
        for part in parts
    ]


def _first(table: pa.Table, keep: object) -> pa.Table:
    return table


def spooled_blocks(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> list[Block]:
    """Read a stream to its end. All but a short one goes to a temporary file."""
    spool, blocks = _Spool(), list[Block]()
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        waiting.append(batch)
        size += batch.get_total_buffer_size() + 1024  # A tiny batch costs more than its values.
        if size >= _BLOCK_BYTES:
            blocks += map(spool.add, blocks_of(pa.Table.from_batches(waiting, schema)))
            waiting, size = [], 0
    return blocks + blocks_of(pa.Table.from_batches(waiting, schema))


class _Spool:
    """A file without a name, so that it goes with the last block or with the process."""

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def add(self, block: Block) -> Block:
        start, data = self._file.tell(), serialized(block.load())
        self._file.write(data)
        self._file.flush()
        return Block(block.schema, block.rows, block.bytes, partial(self._read, start, len(data)))

    def _read(self, start: int, size: int) -> pa.Table:
        return deserialized(os.pread(self._file.fileno(), size, start))


def serialized(table: pa.Table) -> pa.Buffer:
    """Only the table's own rows, even if it is a slice of a larger one."""
    columns = [_self_contained(column) for column in table.columns]
    compact = pa.table(columns, table.column_names).combine_chunks()
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, compact.schema, options=_ONE_THREAD) as writer:
        writer.write_table(compact)
    return sink.getvalue()


def deserialized(data: pa.Buffer | bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def _self_contained(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A slice of views or of codes would take along all the text of the whole."""
    column = column.cast(_without_views(column.type))
    if pa.types.is_dictionary(column.type) and any(
        len(chunk.dictionary) > len(chunk) or chunk.dictionary.null_count for chunk in column.chunks
    ):
        return pa.chunked_array([chunk.dictionary_decode() for chunk in column.chunks])
    return column


def _without_views(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _without_views(kind.value_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_without_views(field.type)) for field in kind)
    if kind == pa.string_view():
        return pa.large_string()
    return pa.large_binary() if kind == pa.binary_view() else kind
