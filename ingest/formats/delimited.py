"""CSV and TSV."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest.errors import unreadable
from ingest.formats import blocks
from ingest.formats.base import EVERYTHING, Piece, Records, Request, Survey, Units, by_folded_name
from ingest.formats.blocks import Block, BlockPlaces
from ingest.formats.layout import Layout, find_layout
from ingest.formats.options import DelimitedOptions
from ingest.formats.tokenizer import STRAY_QUOTE, tokenize
from ingest.sources.files import File
from ingest.values.cells import Cells
from segments import columns

_REMEMBERED_LAYOUTS = 16
_EMPTY_ROWS = 'Empty rows are skipped; "skipEmptyRows": false in the input format keeps them.'
_EXPORTED = re.compile(r"/query-[^/]+-worker\d+-partition\d+\.csv$")


@dataclass(frozen=True)
class Delimited:
    options: DelimitedOptions
    declared: tuple[str, ...] | None = None
    layouts: tuple[Layout, ...] = ()  # Those that the survey found.

    def describe(self) -> str:
        return self.options.type

    def survey(self, files: Sequence[File], declared: Sequence[str] | None) -> Survey:
        told = replace(self, declared=None if declared is None else tuple(declared))
        if all(_EXPORTED.search(file.path) for file in files):
            told = replace(told, options=_as_exported(self.options))
        layouts: list[Layout] = []
        sample = blocks.sample_of(
            files, lambda pieces, size: told._read(pieces, EVERYTHING, layouts, size)
        )
        return Survey(
            replace(told, layouts=tuple(layouts)),
            sample.rows,
            sample.bytes,
            sample.records,
            notes=tuple(note for layout in layouts for note in layout.notes),
        )

    def units(self, files: Sequence[File], count: int) -> Units:
        return blocks.byte_units(files, count, splittable=self.options.is_read_as_stored)

    def read(self, pieces: Sequence[Piece], request: Request) -> Iterator[Records]:
        found = self._read(pieces, request, list(self.layouts), blocks.BLOCK_BYTES)
        return (records for records, _ in found)

    def _read(
        self, pieces: Sequence[Piece], request: Request, layouts: list[Layout], block_bytes: int
    ) -> Iterator[tuple[Records, int]]:
        for block in blocks.merged(self._blocks(pieces, layouts, block_bytes), block_bytes):
            yield self._records(block, request), block.size

    def _blocks(
        self, pieces: Sequence[Piece], layouts: list[Layout], block_bytes: int
    ) -> Iterator[Block[Layout]]:
        for source in blocks.opened(pieces, self.options):
            file = source.piece.file
            head = source.head[source.text_start :]
            if not head.strip():
                continue
            # The readers of one file's pieces must agree, whatever else each of them has read.
            known = self.layouts if source.piece.start or source.piece.stop else layouts
            layout = next((each for each in known if self._describes(each, head)), None)
            if layout is None:
                layout = find_layout(head, file.uri, self.options, self.declared)
                if len(layouts) < _REMEMBERED_LAYOUTS:
                    layouts.append(layout)
            if not layout.names:
                continue
            skip = source.text_start + len(layout.preamble)
            if skip > len(source.head) and source.stream:
                raise unreadable(file.uri, "its header does not end within its first MiB")
            if skip >= len(source.head) and not source.stream and not source.piece.start:
                yield blocks.empty_block(file, layout)  # A header alone still names the columns.
            yield from blocks.blocks_of(source, layout, min(skip, len(source.head)), block_bytes)

    def _describes(self, layout: Layout, head: bytes) -> bool:
        """Whether a file is laid out like an earlier one, as most files of a source are."""
        if not head.startswith(layout.preamble):
            return False
        if layout.has_header:
            return True
        start = len(layout.preamble)
        first = head[start : head.find(layout.newline, start)]
        if first.count(layout.delimiter) + 1 < len(layout.names) or b"\r" in first[:-1]:
            return False
        return bool(self.options.columns) or not _is_wordy(first, layout)

    def _records(self, block: Block[Layout], request: Request) -> Records:
        layout = block.layout
        width = len(layout.names)
        tokens = tokenize(block.padded, block.line_count, layout, width)
        if layout.quotes_nulls:
            tokens.lengths[tokens.lengths == 0] = -1
        data = block.padded.view()
        data.flags.writeable = False
        spelled = by_folded_name(self.declared or (), layout.names)
        renamed = {found: wanted for wanted, found in spelled.items()}
        fields = {}
        for at, found in enumerate(layout.names):
            if request.wants(name := renamed.get(found, found)):
                cells = Cells(data, tokens.starts[at], tokens.lengths[at], layout.spellings[at])
                fields[name] = self._with_nulls(cells)
        faults = [
            (start, stop, _complaint(count, layout), 0 <= count < width)
            for start, stop, count in tokens.faults.tolist()
        ]
        places = BlockPlaces(block, tokens.records)
        notes = (_EMPTY_ROWS,) if tokens.empty_rows and self.options.skip_empty_rows is None else ()
        return Records(len(tokens.records), fields, places, block.bad_records(faults), notes=notes)

    def _with_nulls(self, cells: Cells) -> Cells:
        if not self.options.null_values:
            return cells
        markers = pa.array(self.options.null_values, pa.large_string())
        marked = columns.truth(pc.is_in(cells.unchecked_text(), markers))
        return replace(cells, lengths=np.where(marked, np.int32(-1), cells.lengths))


def _as_exported(given: DelimitedOptions) -> DelimitedOptions:
    """Nothing need be guessed about the files that msq and Druid export."""
    known = {"skip_header_rows": 0, "skip_empty_rows": False}
    if not given.columns and given.has_header_row is None:
        known["find_columns_from_header"] = True
    unsaid = {name: value for name, value in known.items() if getattr(given, name) is None}
    return msgspec.structs.replace(given, delimiter=given.delimiter or ",", **unsaid)


def _is_wordy(line: bytes, layout: Layout) -> bool:
    """Whether a line could be a header: none of its fields starts with a digit."""
    return not any(value.lstrip(b'" -')[:1].isdigit() for value in line.split(layout.delimiter))


def _complaint(count: int, layout: Layout) -> str:
    if count == STRAY_QUOTE:
        return 'has text after a closing quote; a quote inside quotes is written twice ("")'
    fields = "1 field" if count == 1 else f"{count} fields"
    return f"has {fields} separated by {layout.delimiter.decode()!r}, not {len(layout.names)}"
