"""Where in a segment file the bytes of some rows lie, so that they can be fetched beforehand."""

from collections.abc import Iterator

from segments.packing import BLOCK_ROWS
from segments.segment import format as fmt


def extents_of(column: fmt.Encoded, start: int, stop: int) -> Iterator[fmt.Extent]:
    """All that reading a range of rows may need. Text and lists are known only to the block."""
    if column.valid is not None:
        yield from _pages(column.valid, start, stop)
    match column.values:
        case fmt.Integers() as integers:
            yield from _pages(integers, start, stop)
        case fmt.Floats(integers):
            yield from _pages(integers, start, stop)
        case fmt.Dictionary(codes, count, values):
            yield from _pages(codes, start, stop)
            yield from _texts(values, 0, count)
        case fmt.Texts() as texts:
            yield from _texts(texts, start, stop)
        case fmt.Lists(rows, elements):
            yield from _pages(rows.lengths, start, stop)
            yield from extents_of(elements, *_stream_range(rows, start, stop))


def _pages(integers: fmt.Integers, start: int, stop: int) -> list[fmt.Extent]:
    return integers.pages[start // fmt.PAGE_ROWS : -(-stop // fmt.PAGE_ROWS)]


def _texts(texts: fmt.Texts, start: int, stop: int) -> list[fmt.Extent]:
    first, end = _stream_range(texts.rows, start, stop)
    chunks = texts.chunks[first // fmt.CHUNK_BYTES : -(-end // fmt.CHUNK_BYTES)]
    return _pages(texts.rows.lengths, start, stop) + chunks


def _stream_range(rows: fmt.Lengths, start: int, stop: int) -> tuple[int, int]:
    return rows.starts[start // BLOCK_ROWS], rows.starts[-(-stop // BLOCK_ROWS)]
