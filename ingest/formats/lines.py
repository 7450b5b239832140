"""Plain lines, whole or taken apart by a regular expression."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest.errors import invalid
from ingest.formats import blocks
from ingest.formats.base import EVERYTHING, Piece, Records, Request, Survey, Units
from ingest.formats.blocks import Block, BlockPlaces
from ingest.formats.framing import RETURN, Framing
from ingest.formats.layout import DRUID_LIST_DELIMITER
from ingest.formats.options import RegexOptions, TextOptions
from ingest.sources.files import File
from ingest.values.cells import PLAIN, Cells, Spelling
from ingest.values.from_text import NOT_UTF8
from segments import columns
from segments.types import VARCHAR

# What hides a parenthesis, or else one that opens a capturing group.
_GROUP = re.compile(
    r"\\Q.*?\\E|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|(\((?:\?P?<\w+>|(?!\?)))", re.DOTALL
)


@dataclass(frozen=True)
class Lines:
    options: TextOptions
    pattern: str | None = None  # With a group named g0, g1, ... for each name.
    names: tuple[str, ...] = ("line",)
    spelling: Spelling = PLAIN

    @staticmethod
    def matching(options: RegexOptions) -> Lines:
        groups: list[str] = []

        def named(found: re.Match[str]) -> str:
            if not found[1]:
                return found[0]
            groups.append(found[1].strip("(?>").partition("<")[2] or f"column_{len(groups) + 1}")
            return f"(?P<g{len(groups) - 1}>"

        pattern = f"^(?:{_GROUP.sub(named, options.pattern)})$"
        try:
            pc.extract_regex(pa.array([""]), pattern)
        except pa.ArrowInvalid as error:
            raise invalid(f"The pattern of the regex format is not valid: {error}") from None
        names = options.columns or tuple(groups)
        if not groups or len(names) != len(groups):
            raise invalid(
                f"The regex format needs a group for each column, but has {len(groups)} groups"
                f" and {len(names)} columns."
            )
        spelling = Spelling(list_delimiter=options.list_delimiter or DRUID_LIST_DELIMITER)
        return Lines(options, pattern, names, spelling)

    def describe(self) -> str:
        return self.options.type

    def survey(self, files: Sequence[File], declared: Sequence[str] | None) -> Survey:
        sample = blocks.sample_of(files, lambda pieces, size: self._read(pieces, EVERYTHING, size))
        if self.pattern:
            return Survey(self, sample.rows, sample.bytes, sample.records, names=self.names)
        return Survey(self, sample.rows, sample.bytes, stated={"line": VARCHAR})

    def units(self, files: Sequence[File], count: int) -> Units:
        return blocks.byte_units(files, count, splittable=self.options.is_read_as_stored)

    def read(self, pieces: Sequence[Piece], request: Request) -> Iterator[Records]:
        return (records for records, _ in self._read(pieces, request, blocks.BLOCK_BYTES))

    def _read(
        self, pieces: Sequence[Piece], request: Request, block_bytes: int
    ) -> Iterator[tuple[Records, int]]:
        def each_block() -> Iterator[Block[Framing]]:
            for source in blocks.opened(pieces, self.options):
                yield from blocks.blocks_of(source, Framing(), source.text_start, block_bytes)

        for block in blocks.merged(each_block(), block_bytes):
            yield self._records(block, request), block.size

    def _records(self, block: Block[Framing], request: Request) -> Records:
        data = block.padded.view()
        data.flags.writeable = False
        starts = np.concatenate([[0], block.breaks[:-1] + 1])
        stops = block.breaks - (data[block.breaks - 1] == RETURN)
        lines = Cells(data, starts, (stops - starts).astype(np.int32))
        if self.pattern is None:
            return Records(len(lines), {"line": lines}, BlockPlaces(block, starts))

        text, broken = lines.checked_text()
        groups = pc.extract_regex(text, self.pattern)
        matched, blank = columns.truth(groups.is_valid()), lines.lengths == 0
        faults = [
            (starts[row], stops[row], NOT_UTF8, False)
            if broken is not None and broken[row]
            else (starts[row], stops[row], "does not match the pattern", False)
            for row in np.flatnonzero(~matched & ~blank)
        ]
        kept = matched & ~blank
        groups = groups.filter(kept)
        fields = {}
        for at, name in enumerate(self.names):
            if request.wants(name):
                fields[name] = cells = Cells.of(groups.field(at), self.spelling)
                cells.lengths[cells.lengths == 0] = -1
        places = BlockPlaces(block, starts[kept])
        return Records(len(groups), fields, places, block.bad_records(faults))
