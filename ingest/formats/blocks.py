"""Text files as blocks of whole records. Small files share a block; a big one gives many."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import IO, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from ingest.bad_rows import MAX_VALUE_CHARACTERS, BadRow
from ingest.errors import MAX_RECORD_BYTES, unreadable
from ingest.formats.base import Piece, Records, Units
from ingest.formats.framing import STRIDE, Framing, read_range
from ingest.formats.lenient_json import Standardizer
from ingest.formats.options import TextOptions
from ingest.sources.files import File, Inline, blamed_on, fetched_ahead
from ingest.sources.local import check_unchanged
from ingest.values.cells import PADDING
from segments.kernel import Vector

BLOCK_BYTES = 4 << 20
HEAD_BYTES = 1 << 20  # What a file's layout is found from.
MAX_CELLS = 1 << 22  # Records with many sparse fields take far more memory than their text.
F = TypeVar("F", bound=Framing)

_SAMPLE_BYTES = 1 << 20
_SAMPLED_FILES = 64


class Part(NamedTuple):
    """The records of one file in a block."""

    file: File
    start: int  # In the block.
    origin: int  # The offset in the file from which `lines` were counted.
    lines: int
    unfinished: bool  # A stored file ends here, and not with a line break.


@dataclass(frozen=True, eq=False)
class Block(Generic[F]):
    """Each record ends with a line break, and `PADDING` spaces follow the last."""

    padded: Vector
    layout: F
    parts: Sequence[Part]
    line_count: int

    @property
    def size(self) -> int:
        return len(self.padded) - PADDING

    @cached_property
    def breaks(self) -> Vector:
        return np.flatnonzero(self.padded == self.layout.newline)

    def parts_at(self, positions: Vector) -> Vector:
        return np.searchsorted([part.start for part in self.parts], positions, "right") - 1

    def lines_at(self, positions: Vector) -> Vector:
        numbers = self.parts_at(positions)
        first = np.zeros(len(self.parts), np.int64)
        for number in np.unique(numbers):
            part = self.parts[number]
            first[number] = part.lines + _lines_before(part.file, part.origin, self.layout.newline)
            first[number] -= np.searchsorted(self.breaks, part.start)
        lines: Vector = first[numbers] + np.searchsorted(self.breaks, positions) + 1
        return lines

    def bad_records(self, faults: Sequence[tuple[int, int, str, bool]]) -> list[BadRow]:
        """Each fault is a start, a stop, a reason, and whether more text could have mended it."""
        if not faults:
            return []
        starts = np.array([fault[0] for fault in faults])
        ends = [*(part.start for part in self.parts[1:]), self.size]
        rows = []
        places = zip(faults, self.parts_at(starts), self.lines_at(starts).tolist(), strict=True)
        for (start, stop, reason, cut_short), number, line in places:
            part = self.parts[number]
            if cut_short and part.unfinished and stop + 1 >= ends[number]:
                raise unreadable(part.file.uri, f"it is cut short: its last line, {line}, {reason}")
            text = self.padded[start : min(stop, start + 4 * MAX_VALUE_CHARACTERS)].tobytes()
            shown = text.decode(errors="replace").rstrip("\r\n")
            rows.append(BadRow(part.file.uri, line, None, shown, reason))
        return rows


@dataclass(frozen=True, eq=False)
class BlockPlaces(Generic[F]):
    block: Block[F]
    starts: Vector  # Of each record.

    @property
    def files(self) -> list[File]:
        return [part.file for part in self.block.parts]

    def file_numbers(self, rows: Vector) -> Vector:
        return self.block.parts_at(self.starts[rows])

    def lines(self, rows: Vector) -> Vector:
        return self.block.lines_at(self.starts[rows])


def _lines_before(file: File, offset: int, newline: int) -> int:
    starts = range(0, offset, STRIDE)
    return sum(_count_in(file, at, min(at + STRIDE, offset), newline) for at in starts)


@lru_cache(maxsize=1 << 16)
def _count_in(file: File, start: int, stop: int, newline: int) -> int:
    """Remembered, so that a worker counts a file's lines once however many splits have bad rows."""
    with file.open() as stream:
        return int(np.count_nonzero(read_range(stream, start, stop) == newline))


def byte_units(files: Sequence[File], count: int, splittable: bool) -> Units:
    """Cuts at even distances through all the files; readers move each to a record's start."""
    step = sum(file.estimated_size for file in files) // count + 1
    pieces, weights, passed = [], [], 0
    for file in files:
        size = file.estimated_size
        cuts = range(step - passed % step, size, step) if splittable and file.is_plain else ()
        for start, stop in zip((0, *cuts), (*cuts, None), strict=True):
            pieces.append(Piece(file, start, stop))
            weights.append((stop or size) - start)
        passed += size
    return Units(pieces, weights)


class Opened(NamedTuple):
    piece: Piece
    head: bytes  # The file's first bytes, in UTF-8.
    stream: IO[bytes] | None  # At the end of the head; None if the head is the whole file.

    @property
    def text_start(self) -> int:
        return len(codecs.BOM_UTF8) if self.head.startswith(codecs.BOM_UTF8) else 0

    def read_into(self, buffer: Vector) -> int:
        """Fills the buffer unless the file ends first."""
        filled = 0
        with blamed_on(self.piece.file.uri):
            while self.stream and filled < len(buffer):
                count = self.stream.readinto(buffer[filled:].data)  # type: ignore[attr-defined]
                if not count:
                    break
                filled += count
        return filled


@contextmanager
def _open(piece: Piece, options: TextOptions) -> Iterator[Opened]:
    with piece.file.open() as stream:
        if not options.is_read_as_stored:
            stream = pa.PythonFile(stream, "r")
        if options.encoding:
            stream = pa.transcoding_input_stream(stream, options.encoding, "utf-8")
        if options.features:
            stream = pa.TransformInputStream(stream, Standardizer(options.features))
        head = b""
        with blamed_on(piece.file.uri):
            while len(head) < HEAD_BYTES and (more := stream.read(HEAD_BYTES - len(head))):
                head += more
        yield Opened(piece, head, stream if len(head) == HEAD_BYTES else None)
    check_unchanged(piece.file)


def opened(pieces: Sequence[Piece], options: TextOptions) -> Generator[Opened]:
    def fetch_if_small(piece: Piece) -> Opened | None:
        if piece.file.estimated_size >= HEAD_BYTES:
            return None
        with _open(piece, options) as small:
            return None if small.stream else small

    remote = len(pieces) > 1 and any(piece.file.origin.is_remote for piece in pieces)
    for piece, small in zip(pieces, fetched_ahead(fetch_if_small, pieces, remote), strict=True):
        if small:
            yield small
        else:
            with _open(piece, options) as large:
                yield large


def blocks_of(source: Opened, layout: F, skip: int, block_bytes: int) -> Iterator[Block[F]]:
    """The piece's records. The file's first `skip` bytes are no part of any."""
    file, start, stop = source.piece
    whole = np.frombuffer(source.head, np.uint8)
    if start or stop:
        with blamed_on(file.uri):
            start = layout.record_start_in(file, skip, start)
            stop = file.size if stop is None else layout.record_start_in(file, skip, stop)
            carried = whole[start:stop]
            if source.stream and start > len(whole):
                source.stream.seek(start)
        origin, lines, left = start, 0, stop - start - len(carried)
    else:
        origin, lines, left = 0, source.head.count(layout.newline, 0, skip), None
        carried = whole[skip:]

    ended, cut = False, -1
    while not ended:
        least = 1 if cut else len(carried)  # Doubling keeps the search for a long record linear.
        room = max(block_bytes - len(carried), least) if source.stream else 0
        room = room if left is None else min(room, left)
        buffer = np.empty(len(carried) + room + 1 + PADDING, np.uint8)
        buffer[: len(carried)] = carried
        count = source.read_into(buffer[len(carried) : len(carried) + room])
        left = None if left is None else left - count
        size, ended = len(carried) + count, count < room or not room or left == 0
        unfinished = ended and size > 0 and buffer[size - 1] != layout.newline
        if unfinished:
            buffer[size] = layout.newline
            size += 1
        cut = layout.last_record_end(buffer[:size])
        carried = buffer[cut:size].copy()
        too_long = cut > MAX_RECORD_BYTES and layout.last_record_end(buffer[:MAX_RECORD_BYTES]) == 0
        if cut and not too_long:
            line_count = int(np.count_nonzero(buffer[:cut] == layout.newline))
            buffer[cut : cut + PADDING] = ord(" ")
            part = Part(
                file, 0, origin, lines, bool(unfinished) and not isinstance(file.origin, Inline)
            )
            yield Block(buffer[: cut + PADDING], layout, [part], line_count)
            lines += line_count
        if too_long or len(carried) > MAX_RECORD_BYTES or (ended and len(carried)):
            line = _lines_before(file, origin, layout.newline) + lines + 1
            if ended and not too_long:
                raise unreadable(file.uri, f"a quote in the record on line {line} is never closed")
            raise record_too_large(file, line)


def record_too_large(file: File, line: int) -> Exception:
    limit = MAX_RECORD_BYTES >> 20
    return unreadable(file.uri, f"the record that starts on line {line} is over {limit} MiB long")


def merged(blocks: Iterable[Block[F]], block_bytes: int) -> Iterator[Block[F]]:
    """Joins small neighbours of one layout, since each block costs the same time in Python."""
    waiting: list[Block[F]] = []
    size = 0
    for block in blocks:
        if waiting and (block.layout != waiting[0].layout or size + block.size > block_bytes):
            yield _joined(waiting)
            waiting, size = [], 0
        waiting.append(block)
        size += block.size
        if 2 * block.size > block_bytes:
            yield _joined(waiting)
            waiting, size = [], 0
    if waiting:
        yield _joined(waiting)


def _joined(blocks: Sequence[Block[F]]) -> Block[F]:
    if len(blocks) == 1:
        return blocks[0]
    parts, start = [], 0
    for block in blocks:
        parts.append(block.parts[0]._replace(start=start))
        start += block.size
    padded = np.concatenate([*(each.padded[:-PADDING] for each in blocks[:-1]), blocks[-1].padded])
    return Block(padded, blocks[0].layout, parts, sum(block.line_count for block in blocks))


class Sample(NamedTuple):
    records: list[Records]
    rows: int  # Estimates for all the files.
    bytes: int
    is_everything: bool


def sample_of(
    files: Sequence[File], read: Callable[[Sequence[Piece], int], Iterator[tuple[Records, int]]]
) -> Sample:
    """The first records, and those of the last file. `read` gives records with their bytes."""
    found: list[Records] = []
    rows = size = 0
    is_everything = len(files) <= _SAMPLED_FILES
    first = files[:_SAMPLED_FILES]
    for chosen in (first, files[-1:]):
        budget = size + _SAMPLE_BYTES * 9 // 10
        for records, used in read([Piece(file) for file in chosen], _SAMPLE_BYTES):
            found.append(records)
            rows, size = rows + records.rows + len(records.broken), size + used
            if size >= budget or rows * len(records.fields) > MAX_CELLS // 2:
                is_everything = False
                break
        if is_everything or len(files) == 1:
            break
    if is_everything:
        return Sample(found, rows, size, True)
    total = max(sum(file.estimated_size for file in files), size)
    return Sample(found, rows * total // max(size, 1), total, False)


def empty_block(file: File, layout: F) -> Block[F]:
    return Block(np.full(PADDING, ord(" "), np.uint8), layout, [Part(file, 0, 0, 0, False)], 0)
