"""Every release reads the warehouses that earlier ones wrote. make.py says what they hold."""

import json
import shutil
from pathlib import Path

import pytest
from compatibility.make import EVERY_TYPE, ROLLUP, answer
from support import rows, value

import msq
from segments.segment import format as fmt
from segments.segment.reader import Segment
from segments.table.warehouse import Warehouse

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))
TABLES = ["changed", "every_type", "indexed", "parsed", "rolled_up"]


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def db(folder, tmp_path):
    with msq.connect(shutil.copytree(folder / "stored", tmp_path / "copy"), ray="off") as db:
        yield db


def test_it_reads_whole(db, folder):
    for query, expected in json.loads((folder / "expected.json").read_bytes()).items():
        assert answer(db, query) == expected, query
    for table in TABLES:
        db.sql(f"CHECK TABLE {table}")


def test_it_takes_new_rows_and_compacts_with_them(db):
    before = answer(db, "SELECT * FROM every_type ORDER BY id")
    db.sql(f"INSERT INTO every_type {EVERY_TYPE} PARTITIONED BY DAY; COMPACT TABLE every_type")
    assert answer(db, "SELECT * FROM every_type ORDER BY id") == [r for r in before for _ in "ab"]

    db.sql(f"{ROLLUP.format(-2, 2)}; COMPACT TABLE rolled_up")
    merged = """SELECT visits, HLL_SKETCH_ESTIMATE(hll, TRUE), THETA_SKETCH_ESTIMATE(theta),
        DS_GET_QUANTILE(quantiles, 0) FROM rolled_up WHERE is_early"""
    assert rows(db, merged) == [(7, 5, 5, -2)]

    for key in ("widen", "new"):  # The first is in the checkpoint.
        db.sql(
            "INSERT INTO changed SELECT 9 AS n PARTITIONED BY ALL", None, {"idempotencyKey": key}
        )
    db.sql("VACUUM changed RETAIN 0 HOURS; CHECK TABLE changed")
    assert value(db, "SELECT SUM(n) FROM changed") == 18.5


def test_the_newest_holds_every_encoding():
    warehouse = Warehouse(FOLDERS[-1] / "stored")
    found = set()
    for table in warehouse.snapshots():
        for file in table.segments():
            segment = Segment.open(warehouse.store, file)
            found.update(*(features(segment.stored(id).column) for id in segment.column_ids))
    assert found >= {
        *("nulls", "only nulls", "pages", "lz4", "decimals", "float bits", "texts", "chunks"),
        *("dictionary", "bitmaps", "list of nulls", "list of dictionary", "list of bitmaps"),
        "list of decimals",
    }
    assert warehouse.log("changed").versions_of("checkpoint") == [6]


def features(column):
    if column.valid:
        yield "nulls"
    match column.values:
        case None:
            yield "only nulls"
        case fmt.Integers(_, pages):
            yield from ["pages"] * (len(pages) > 1)
            yield from ("lz4" for page in pages if page.size < page.raw_size)
        case fmt.Floats(_, decimals):
            yield "float bits" if decimals is None else "decimals"
        case fmt.Texts(_, chunks):
            yield "chunks" if len(chunks) > 1 else "texts"
        case fmt.Dictionary(bitmaps=bitmaps):
            yield "bitmaps" if bitmaps else "dictionary"
        case fmt.Lists(_, elements):
            yield from (f"list of {feature}" for feature in features(elements))
