"""JSON: an object on each line, one top-level array, or objects spread over lines."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ingest.errors import MAX_COLUMNS, MAX_RECORD_BYTES, unreadable
from ingest.formats import blocks
from ingest.formats.base import EVERYTHING, Piece, Records, Request, Survey, Units
from ingest.formats.blocks import Block, BlockPlaces, Opened, Part
from ingest.formats.framing import Framing
from ingest.formats.layout import newline_of
from ingest.formats.options import JsonOptions
from ingest.sources.files import File
from segments.json import records as scanned
from segments.json.records import Layout, RecordScanner
from segments.json.values import Kind, Malformed, Values

_LINES = Framing()
_FIRST_BYTE = re.compile(rb"\s*(.?)")
# A whole object on the first line, or at the margin of one of the next few, which may follow a
# broken one. An indented object is part of a pretty-printed one.
_OBJECT_ON_A_LINE = re.compile(rb"\s*+(?:.*+\n){0,8}?\{.*\}[ \t\r]*$", re.MULTILINE)
_OBJECTS_SIDE_BY_SIDE = re.compile(
    rb'\s*+(?:[^"\n}]++|"(?:[^"\\\n]++|\\.)*+"|\}(?!\s*?\{))*+\}[ \t]*\{'
)
_OPENS_A_VALUE = re.compile(rb"\s*+\{(?:\s*+\n|.*[\[{,:][ \t\r]*\n\s)")


@dataclass(frozen=True)
class Json:
    options: JsonOptions

    def describe(self) -> str:
        return "json"

    def survey(self, files: Sequence[File], declared: Sequence[str] | None) -> Survey:
        request = EVERYTHING if declared is None else Request(tuple(declared))
        sample = blocks.sample_of(files, lambda pieces, size: self._read(pieces, request, size))
        seen = [
            each.fields if declared is None or each.whole is None else _keys_of(each.whole)
            for each in sample.records
        ]
        return Survey(
            self,
            sample.rows,
            sample.bytes // 2,  # Keys and punctuation take about half of the text.
            sample.records,
            names=tuple(dict.fromkeys(name for names in seen for name in names)),
            lists_every_field=sample.is_everything,
        )

    def units(self, files: Sequence[File], count: int) -> Units:
        splittable = self.options.is_read_as_stored
        if splittable and len(files) == 1 and count > 1:  # Of several, each reader finds out.
            with closing(blocks.opened([Piece(files[0])], self.options)) as sources:
                splittable = _layout_of(next(sources)) is Layout.LINES
        return blocks.byte_units(files, count, splittable)

    def read(self, pieces: Sequence[Piece], request: Request) -> Iterator[Records]:
        return (records for records, _ in self._read(pieces, request, blocks.BLOCK_BYTES))

    def _read(
        self, pieces: Sequence[Piece], request: Request, block_bytes: int
    ) -> Iterator[tuple[Records, int]]:
        names = (*request.names, *sorted((request.known or set()) - set(request.names)))
        lines = RecordScanner(Layout.LINES, names)
        for layout, sources in groupby(blocks.opened(pieces, self.options), _layout_of):
            if layout is Layout.LINES:
                each = (blocks.blocks_of(at, _LINES, at.text_start, block_bytes) for at in sources)
                for block in blocks.merged((one for some in each for one in some), block_bytes):
                    yield from _scan_lines(block, lines, request)
                continue
            for source in sources:
                if not source.piece.start:  # Such a file is not split: its first piece has it all.
                    yield from _scan_stream(
                        source, RecordScanner(layout, names), request, block_bytes
                    )


def _layout_of(source: Opened) -> Layout:
    head = source.head[source.text_start :]
    first = _FIRST_BYTE.match(head)
    if first and first[1] == b"[":
        return Layout.ARRAY
    if _OPENS_A_VALUE.match(head) or _OBJECTS_SIDE_BY_SIDE.match(head, 0, 1 << 16):
        return Layout.VALUES
    if head.count(b"\n", 0, 1 << 16) == 0 and newline_of(head) != _LINES.newline:
        return Layout.VALUES
    return (
        Layout.LINES
        if _OBJECT_ON_A_LINE.match(head) or b"\n" not in head.strip()
        else Layout.VALUES
    )


def _scan_lines(
    block: Block[Framing], scanner: RecordScanner, request: Request
) -> Iterator[tuple[Records, int]]:
    start = 0
    while start < block.size:
        found = scanner.scan(block.padded[start:], final=True)
        yield from _records(found, block, start, request)
        start += found.consumed


def _scan_stream(
    source: Opened, scanner: RecordScanner, request: Request, block_bytes: int
) -> Iterator[tuple[Records, int]]:
    file = source.piece.file
    data = np.frombuffer(source.head, np.uint8)[source.text_start :]
    lines, final = 0, source.stream is None
    while True:
        found = scanner.scan(data, final)
        line_count = int(np.count_nonzero(data[: found.consumed] == _LINES.newline))
        block = Block(data, _LINES, [Part(file, 0, 0, lines, False)], line_count)
        for fault in found.malformed:
            line = block.lines_at(np.array([fault.position]))[0]
            rest = data[fault.position : fault.position + 20].tobytes().decode(errors="replace")
            place = f"at {rest.splitlines()[0]!r}" if rest else "where the file ends"
            raise unreadable(file.uri, f"line {line} is not valid JSON: {fault.reason} {place}")
        if found.rows:
            if (found.whole.stops - found.whole.starts).max() > MAX_RECORD_BYTES:
                raise blocks.record_too_large(file, lines + 1)
            yield from _records(found, block, 0, request)
        data, lines = data[found.consumed :], lines + line_count
        if final and not len(data):
            return
        if not final and (not found.rows or len(data) < block_bytes // 2):
            if len(data) > MAX_RECORD_BYTES:
                raise blocks.record_too_large(file, lines + 1)
            buffer = np.empty(len(data) + max(block_bytes, len(data)), np.uint8)
            buffer[: len(data)] = data
            size = len(data) + source.read_into(buffer[len(data) :])
            data, final = buffer[:size], size < len(buffer)


def _records(
    found: scanned.Records, block: Block[Framing], start: int, request: Request
) -> Iterator[tuple[Records, int]]:
    """The objects among what was scanned, with the bytes of text that they took."""
    whole, objects = found.whole, found.whole.are(Kind.OBJECT)
    fields = {name: found.fields[name] for name in request.names}
    faults = [_complaint(fault, start) for fault in found.malformed]
    spans = zip(whole.starts[~objects].tolist(), whole.stops[~objects].tolist(), strict=True)
    faults += [(start + a, start + b, "is not a JSON object", False) for a, b in spans]
    broken = block.bad_records(sorted(faults))
    new = _new_keys(found, request, block.parts[0].file)
    if objects.all() and not new:
        places = BlockPlaces(block, whole.starts + start)
        yield Records(found.rows, fields, places, broken, whole), found.consumed
        return
    kept = np.flatnonzero(objects)
    count = len(kept) * len(new) // blocks.MAX_CELLS + 1
    for rows in np.array_split(kept, count):
        some = whole.take(rows)
        taken = {name: each.take(rows) for name, each in fields.items()}
        taken |= some.fields(new) if new else {}
        places = BlockPlaces(block, some.starts + start)
        yield Records(len(rows), taken, places, broken, some), found.consumed // count
        broken = []


def _new_keys(found: scanned.Records, request: Request, file: File) -> list[str]:
    if request.known is None or not (others := found.has_other_fields).any():
        return []
    new = [name for name in _keys_of(found.whole.where(others)) if name not in found.fields]
    if len(new) + len(found.fields) > MAX_COLUMNS:
        advice = "declare the ones to read"
        raise unreadable(file.uri, f"its records have over {MAX_COLUMNS} different keys; {advice}")
    return new


def _complaint(fault: Malformed, start: int) -> tuple[int, int, str, bool]:
    reason = f"is not valid JSON: {fault.reason} at byte {fault.position - fault.start + 1}"
    return start + fault.start, start + fault.stop, reason, fault.position + 1 >= fault.stop


def _keys_of(objects: Values) -> list[str]:
    return list(objects.members()[1].unique().to_pylist())
