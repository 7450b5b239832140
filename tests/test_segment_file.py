"""A segment gives back exactly what was written, and notices any damage."""

import io
import random
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from support import AWKWARD_VALUES, random_values

from segments import columns
from segments.conditions import Range, Within
from segments.errors import Error
from segments.folder_store import FolderStore
from segments.metadata import SegmentFile, StoredColumn
from segments.packing import BLOCK_ROWS
from segments.segment.format import PAGE_ROWS
from segments.segment.kept import SHELF
from segments.segment.reader import Segment
from segments.segment.selection import Selection
from segments.segment.sieves import exactly_within
from segments.segment.spans import Spans
from segments.segment.writer import SegmentWriter, encode
from segments.types import BIGINT, BOOLEAN, DATE, DOUBLE, MULTI_VALUE, VARCHAR, array_of


def written(folder, typed_columns):
    store, rows = FolderStore(str(folder)), len(typed_columns[0][1])
    with store.create("one.seg") as file:
        writer = SegmentWriter(file.write, rows)
        for column_id, (kind, column) in enumerate(typed_columns):
            writer.add(column_id, kind, column)
        writer.finish()
    return store, SegmentFile("one.seg", writer.size, rows, 0, 1, writer.stats, (), (), ())


def exactly(column):
    return repr(columns.to_values(column))


@pytest.mark.parametrize("seed", range(24))
def test_any_rows_of_any_column_read_back(tmp_path, seed):
    rng = random.Random(seed)
    rows = [1, 7, BLOCK_ROWS, BLOCK_ROWS + 1, 20_000, PAGE_ROWS + 50][seed % 6]
    typed = []
    for kind in AWKWARD_VALUES:
        pool = columns.from_values(random_values(rng, kind, min(rows, 12_000)), kind)
        column = pool.take(np.arange(rows) % len(pool))
        coded = kind == VARCHAR and rng.random() < 0.5
        typed.append((kind, column.dictionary_encode() if coded else column))
    store, file = written(tmp_path, typed)
    segment = Segment.open(store, file)
    segment.verify(file)
    for column_id, (kind, column) in enumerate(typed):
        start = rng.randrange(max(rows - 600, 0), rows)
        assert exactly(segment.read(column_id, kind, start, rows)) == exactly(column[start:])
        start = rng.randrange(rows)
        picked = np.array(sorted(rng.sample(range(rows - start), min(rows - start, 300))))
        found = segment.read(column_id, kind, start, rows, picked)
        assert exactly(found) == exactly(column.take(start + picked))


@pytest.mark.parametrize("seed", range(12))
def test_segments_that_are_encoded_together_each_stand_alone(seed):
    rng = random.Random(seed)
    lengths = rng.choices([1, 2, 3, 40, 700], k=12) + [BLOCK_ROWS + 9, PAGE_ROWS + 1][: seed % 3]
    rng.shuffle(lengths)
    spans, files = Spans.of(lengths), [io.BytesIO() for _ in lengths]
    writers = [SegmentWriter(file.write, rows) for file, rows in zip(files, lengths, strict=True)]
    typed = []
    for column_id, kind in enumerate(AWKWARD_VALUES):
        pool = columns.from_values([None, *random_values(rng, kind, 3000)], kind)
        # Each segment has values of its own: only NULL, a few, or many.
        picks = [rng.choices(range(len(pool)), k=rng.choice([1, 3, 900])) for _ in lengths]
        picks[rng.randrange(len(picks))] = [0]
        column = pool.take(np.concatenate([*map(np.resize, picks, lengths)]))
        if kind == VARCHAR and seed % 2:
            column = column.dictionary_encode()
        typed.append((kind, column))
        encoded = encode(column_id, kind, column, spans)
        for number, writer in enumerate(writers):
            writer.place(encoded, number)
    for (_, start, stop), file, writer in zip(spans, files, writers, strict=True):
        writer.finish()
        segment = Segment(np.frombuffer(file.getvalue(), np.uint8), "one.seg")
        segment.verify(SegmentFile("", writer.size, writer.rows, 0, 1, writer.stats, (), (), ()))
        first = max(writer.rows - 800, 0)
        for column_id, (kind, column) in enumerate(typed):
            found = segment.read(column_id, kind, first, writer.rows)
            assert exactly(found) == exactly(column[start + first : stop])


@pytest.mark.parametrize("bits", [1, 7, 31, 55, 56, 57, 63])
def test_integers_take_only_the_bits_that_they_need(tmp_path, bits):
    values = np.random.default_rng(bits).integers(0, 2**bits, 50_000) - 2**62
    store, file = written(tmp_path, [(BIGINT, pa.array(values))])
    assert Segment.open(store, file).read(0, BIGINT, 0, 50_000).equals(pa.array(values))
    assert file.size < 50_000 * (bits if bits <= 56 else 64) / 8 + 500


@pytest.mark.parametrize("kind", [BIGINT, DATE])
def test_every_width_reads_back_from_any_row(tmp_path, kind):
    rng, rows = np.random.default_rng(0), 2 * BLOCK_ROWS + 13
    widths = range(33 if kind == BIGINT else 30)
    numbers = [3 * rng.integers(0, 2**bits, rows) - 2**bits for bits in widths]
    typed = [(kind, columns.from_numbers(values, kind.arrow)) for values in numbers]
    segment = Segment.open(*written(tmp_path, typed))
    for column_id, (_, column) in enumerate(typed):
        for start in (0, 3, 8, BLOCK_ROWS + 16):
            assert segment.read(column_id, kind, start, rows).equals(column[start:])


LONG = 2 * PAGE_ROWS + 5
ODD_SHAPES = {
    "a page of NULLs": (BIGINT, lambda: [None] * PAGE_ROWS + [1, None] * 9 + [2] * PAGE_ROWS),
    "one value at the end": (DOUBLE, lambda: [None] * LONG + [0.25]),
    "one text at the start": (VARCHAR, lambda: ["a"] + [None] * LONG),
    "even blocks": (BOOLEAN, lambda: [True] * 9000 + [None] * 17_000 + [False, True] * PAGE_ROWS),
    "empty texts": (VARCHAR, lambda: [""] * LONG),
    "one huge text": (VARCHAR, lambda: [*map(str, range(99)), "é" * 3_000_000, "", None, "z"]),
    "long texts among NULLs": (
        VARCHAR,
        lambda: [f"{n:x>100000}" if n % 50_000 == 9000 else None for n in range(LONG)],
    ),
    "empty lists": (array_of(BIGINT), lambda: [[], None] * 9000),
    "lists of NULLs": (MULTI_VALUE, lambda: [[None], [], [None, None]] * 9000),
    "one huge list": (MULTI_VALUE, lambda: [[], ["a", "b", ""] * PAGE_ROWS, None] + [["c"]] * 99),
    "lists of flags": (array_of(BOOLEAN), lambda: [[True], [None, False, True], None] * 9000),
    "nested lists": (array_of(array_of(VARCHAR)), lambda: [[[], ["a"], None], [], None] * 9000),
}


@pytest.mark.parametrize("shape", ODD_SHAPES)
def test_odd_shapes_read_back(tmp_path, shape):
    kind, values = ODD_SHAPES[shape]
    column = columns.from_values(values(), kind)
    store, file = written(tmp_path, [(kind, column)])
    segment, rows, rng = Segment.open(store, file), len(column), np.random.default_rng(0)
    segment.verify(file)
    for start in (0, 1, 8, rows // 16 * 8, rows - 1):
        assert columns.decoded(segment.read(0, kind, start, rows)).equals(column[start:])
        for share in (0.1, 0.9):
            picked = np.flatnonzero(rng.random(rows - start) < share)
            found = columns.decoded(segment.read(0, kind, start, rows, picked))
            assert found.equals(column.take(start + picked))


def test_prices_are_stored_as_integers(tmp_path):
    prices = np.random.default_rng(0).integers(0, 2**16, 50_000) / 100
    assert written(tmp_path, [(DOUBLE, pa.array(prices))])[1].size < 50_000 * 2 + 500


def test_every_damaged_byte_is_noticed(tmp_path):
    text = pa.array(["red", None, "green", "red", "red"], pa.large_string())
    store, file = written(tmp_path, [(BIGINT, pa.array(range(5))), (VARCHAR, text)])
    path = tmp_path / "one.seg"
    whole = path.read_bytes()
    damaged = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in range(len(whole))]
    for content in [*damaged, whole[:-1], b""]:
        path.write_bytes(content)
        with pytest.raises(Error) as caught:
            Segment.open(store, file).verify(file)
        assert caught.value.code in ("CorruptSegment", "UnsupportedFormat")


def listed(selection, most_rows=1 << 20, most_span=1 << 20):
    ranges = selection.ranges(most_rows, most_span)
    return [np.arange(a, b) if picked is None else a + picked for a, b, picked in ranges]


def rows_left(store, file, kind, condition):
    stored = {"c": StoredColumn(0, "c", kind)}
    selection = Selection(Segment.open(store, file), range(file.rows))
    selection.skip_blocks(condition, stored)
    selection.use_bitmaps(condition, stored, has_sieves=False)
    return np.concatenate(listed(selection)).tolist()


def test_wide_rows_are_read_a_few_at_a_time(tmp_path):
    segment = Segment.open(*written(tmp_path, [(BIGINT, pa.array(range(1000)))]))
    found = Selection(segment, range(1000)).ranges(400, 1000)
    assert list(found) == [(0, 400, None), (400, 800, None), (800, 1000, None)]


@pytest.mark.parametrize("bits", [0, 1, 3, 6, 8, 9, 17, 29, 30, 57, 63])
def test_sieves_leave_just_the_matching_rows(tmp_path, bits):
    rng, rows = np.random.default_rng(bits), PAGE_ROWS + 2 * BLOCK_ROWS + 77
    values = rng.integers(0, 2**bits, (2, rows)) * (3 if bits < 50 else 1) - 2 ** max(bits - 1, 0)
    values[1, : 5 * BLOCK_ROWS].sort()
    valid = [np.ones(rows, bool), rng.random(rows) < 0.9]
    typed = [(BIGINT, pa.array(v, mask=~known)) for v, known in zip(values, valid, strict=True)]
    segment = Segment.open(*written(tmp_path, typed))
    for _ in range(25):
        start, stop = sorted(rng.choice([0, 5, BLOCK_ROWS, rows - 99, rows], 2, replace=False))
        selection, expected = Selection(segment, range(int(start), int(stop))), np.zeros(rows, bool)
        expected[start:stop] = True
        for column in rng.integers(0, 2, 3).tolist():
            ends = np.unique(rng.choice(values[column], rng.choice([2, 2, 4, 40]))).tolist()
            ends = [None] * int(rng.integers(2)) + ends + [None]
            spans = tuple(Range(*pair) for pair in zip(ends[::2], ends[1::2], strict=False))
            sieves = exactly_within(segment, segment.stored(column), Within("c", spans))
            for sieve in sieves or ():
                selection.sift(sieve)
            bounds = ((-(2**63) if s.low is None else s.low, s.high) for s in spans)
            v = values[column]
            inside = [(v >= low) & (True if high is None else v <= high) for low, high in bounds]
            expected &= True if sieves is None else np.any(inside, axis=0) & valid[column]
        found = listed(selection, *rng.choice([1000, 20_000, 1 << 20], 2).tolist())
        assert np.array_equal(np.concatenate([[], *found]), np.flatnonzero(expected))


def test_a_kept_segment_is_read_again_once_its_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("segments.segment.reader._SETTLED_NS", 0)
    texts = columns.from_values([f"{row:0200}" for row in range(9000)], VARCHAR)
    store, file = written(tmp_path, [(VARCHAR, texts)])

    def read(picked=None):
        [segment] = Segment.open_each(store, [file], keep_bytes=1 << 30)
        return segment.read(0, VARCHAR, 0, 9000, picked)

    for picked in (np.array([8999]), np.arange(0, 9000, 2000), np.arange(9000)):
        assert read(picked).equals(texts.take(picked))
    assert read().equals(texts)
    whole = (tmp_path / "one.seg").read_bytes()
    (tmp_path / "new").write_bytes(whole[:99] + bytes([whole[99] ^ 1]) + whole[100:])
    (tmp_path / "new").replace(tmp_path / "one.seg")
    with pytest.raises(Error, match="checksum"):
        read()


def test_zone_maps_leave_one_block(tmp_path):
    store, file = written(tmp_path, [(BIGINT, pa.array(range(100_000)))])
    left = rows_left(store, file, BIGINT, Within("c", (Range(10_000, 10_000),)))
    assert left == list(range(BLOCK_ROWS, 2 * BLOCK_ROWS))


@pytest.mark.parametrize("kind", [VARCHAR, MULTI_VALUE])
def test_bitmaps_leave_just_the_matching_rows(tmp_path, kind):
    values = [f"v{row % 100}" for row in range(110_000)]
    column = columns.from_values(values if kind == VARCHAR else [(v, "w") for v in values], kind)
    store, file = written(tmp_path, [(kind, column)])
    left = rows_left(store, file, kind, Within("c", (Range("v42", "v42"),)))
    assert left == list(range(42, 110_000, 100))


def test_what_is_kept_of_segments_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr("segments.segment.reader._SETTLED_NS", 0)
    texts = columns.from_values([f"{row:0200}" for row in range(9000)], VARCHAR)
    limit = 3 * texts.nbytes
    SHELF.clear()
    tracemalloc.start()
    for number in range(12):
        store, file = written(tmp_path / str(number), [(VARCHAR, texts)])
        for segment in Segment.open_each(store, [file], keep_bytes=limit):
            assert segment.read(0, VARCHAR, 0, 9000).equals(texts)
    held = tracemalloc.get_traced_memory()[0]
    SHELF.clear()
    freed = held - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert texts.nbytes / 2 < freed < limit
