"""A segment's bytes, each checked before its first use, laid out for kernels to read."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol, TypeVar

import lz4.block
import numpy as np
import xxhash

from segments.kernel import Vector, read_only
from segments.packing import ABSENT, READ_BEYOND, WANTED
from segments.remote_file import RemoteFile
from segments.segment import format as fmt
from segments.segment.bounds import frames_of
from segments.segment.kept import Kept
from segments.segment.soundness import decoding
from segments.soundness import require
from segments.store import corrupt_segment

T = TypeVar("T")
_MIN_KEPT_CHUNKS = 4  # A look at a few rows does not earn a whole column its room.


class Content(Protocol):
    """A file's bytes: a mapping of it, or something that reads each range when it is asked."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> Vector: ...


class _Packed(NamedTuple):
    frames: Vector
    starts: Vector  # Of the pages in `data`, as `segments.packing` describes.
    data: Vector
    copies: Vector | None  # `data`, to write pages to; None if they are read where they lie.


class Pages:
    def __init__(self, content: Content, path: str, kept: Kept) -> None:
        self.content = content
        self._path = path
        self._kept = kept

    def ahead(self, items: Iterable[T], needed: Callable[[T], Iterable[fmt.Extent]]) -> Iterable[T]:
        """The items. From a remote file, what they need is fetched ahead of them."""
        if not isinstance(self.content, RemoteFile):
            return items
        return self.content.ahead(
            items, lambda item: ((e.offset, e.offset + e.size) for e in needed(item))
        )

    def extent(self, extent: fmt.Extent) -> Vector:
        data = self.content[extent.offset : extent.offset + extent.size]
        if xxhash.xxh3_64_intdigest(data.data) != extent.checksum:
            data = self._fetched_again(extent)
        if self._kept.mapping is not None:
            self._kept.note_mapped(extent)
        check = self._kept.unchecked.get(extent)
        if extent.size != extent.raw_size or check:
            with decoding(self._path):
                if extent.size != extent.raw_size:
                    data = np.frombuffer(lz4.block.decompress(data, extent.raw_size), np.uint8)
                    require(len(data) == extent.raw_size, "size of an extent")
                if check:
                    check(data)
                    self._kept.unchecked.pop(extent, None)
        return data

    def _fetched_again(self, extent: fmt.Extent) -> Vector:
        """The fault may be the cache's or the network's, and not the segment's."""
        if isinstance(self.content, RemoteFile):
            self.content.fetch_again(extent.offset, extent.offset + extent.size)
            data = self.content[extent.offset : extent.offset + extent.size]
            if xxhash.xxh3_64_intdigest(data.data) == extent.checksum:
                return data
        raise corrupt_segment(self._path, f"the checksum of the bytes at {extent.offset} is wrong")

    def run(self, kernel: Callable[..., bool], integers: fmt.Integers, *args: object) -> None:
        """Call a kernel of `segments.packing`, and give it the pages that it asks for."""
        extents = integers.pages
        frames, starts, data, copies = self._kept.parts.get(extents[0]) or self._packed(integers)
        while not kernel(frames, starts, data, *args):
            wanted = np.flatnonzero(starts == WANTED).tolist()
            for page in self.ahead(wanted, lambda page: [extents[page]]):
                content, at = self.extent(extents[page]), extents[page].offset
                if copies is not None:
                    at = sum(before.raw_size for before in extents[:page])
                    copies[at : at + len(content)] = content
                starts[page] = at

    def _packed(self, integers: fmt.Integers) -> _Packed:
        frames, starts = frames_of(integers), np.full(len(integers.pages), ABSENT)
        is_plain = all(page.size == page.raw_size for page in integers.pages)
        if is_plain and isinstance(self.content, np.ndarray):
            packed = _Packed(frames, starts, read_only(self.content), None)
        else:
            copies = np.empty(sum(page.raw_size for page in integers.pages) + READ_BEYOND, np.uint8)
            packed = _Packed(frames, starts, read_only(copies), copies)
        if packed.copies is None or self._kept.admits(len(packed.copies)):
            self._kept.parts[integers.pages[0]] = packed
        return packed

    def stream(
        self, texts: fmt.Texts, starts: Vector, stops: Vector, may_keep: bool
    ) -> tuple[Vector, int]:
        """Bytes that hold these ascending spans of a text stream, and where in it they begin."""
        if starts[0] == stops[-1]:
            return read_only(np.empty(0, np.uint8)), int(starts[0])
        first, end = int(starts[0]) // fmt.CHUNK_BYTES, -(-int(stops[-1]) // fmt.CHUNK_BYTES)
        data, absent = self._kept.parts.get(texts.chunks[0], (None, None))
        if data is not None and not absent[first:end].any():
            return read_only(data), 0
        chunks, size = np.arange(first, end), texts.rows.starts[-1]
        edges = chunks * fmt.CHUNK_BYTES
        needed = starts.searchsorted(edges + fmt.CHUNK_BYTES) > stops.searchsorted(edges, "right")
        chunks, origin = chunks[needed], 0
        if data is None:
            absent = np.ones(len(texts.chunks), bool)
            if may_keep and len(chunks) >= _MIN_KEPT_CHUNKS and self._kept.admits(size):
                data = np.empty(size, np.uint8)
                self._kept.parts[texts.chunks[0]] = data, absent
            else:
                origin = first * fmt.CHUNK_BYTES
                data = np.empty(min(end * fmt.CHUNK_BYTES, size) - origin, np.uint8)
        for chunk in self.ahead(chunks[absent[chunks]].tolist(), lambda at: [texts.chunks[at]]):
            content = self.extent(texts.chunks[chunk])
            data[chunk * fmt.CHUNK_BYTES - origin :][: len(content)] = content
            absent[chunk] = False
        return read_only(data), origin
