import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ingest_support import everything, extern, quoted, rejects_of, types_of, written
from pyarrow import orc
from support import fails, rows, value

import msq
from ingest.bad_rows import BadRows
from ingest.external import resolve_path
from segments.conditions import Range, Within

NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)
TABLE = pa.table(
    {
        "i": pa.array([1, None], pa.int16()),
        "s": ["é", None],
        "d": pa.array([Decimal("0.10"), None], pa.decimal128(9, 2)),
        "t": pa.array([NOON, None], pa.timestamp("ns", "UTC")),
        "a": [[1, None], None],
        "o": [{"k": [1], "when": NOON.date()}, None],
        "b": [b"\xff\x00", None],
    }
)
ROWS = [(1, "é", 0.1, NOON, [1, None], '{"k":[1],"when":"2024-01-31"}', "/wA="), (None,) * 7]


def write_ipc(opener):
    def write(table, path):
        with opener(path, table.schema) as writer:
            writer.write_table(table)

    return write


WRITERS = {
    "a.parquet": pq.write_table,
    "a.orc": orc.write_table,
    "a.arrow": write_ipc(pa.ipc.new_file),
    "a.arrows": write_ipc(pa.ipc.new_stream),
    "no suffix": pq.write_table,
}


@pytest.mark.parametrize("name", WRITERS)
def test_typed_formats(db, tmp_path, name):
    path = tmp_path / name
    WRITERS[name](TABLE, str(path))
    assert everything(db, quoted(path)) == ROWS
    assert value(db, f"SELECT COUNT(*) FROM {quoted(path)}") == 2
    written(path, path.read_bytes()[:-30])
    assert fails(db, f"SELECT * FROM {quoted(path)}").code == "CannotParseExternalData"


def parquet(folder, name="a.parquet", row_group_size=None, **columns):
    pq.write_table(pa.table(columns), folder / name, row_group_size=row_group_size)
    return folder / name


def test_other_parquet_types(db, tmp_path):
    path = parquet(
        tmp_path,
        view=pa.array(["v"], pa.string_view()),
        coded=pa.array(["c"]).dictionary_encode(),
        huge=pa.array([2**64 - 1], pa.uint64()),
        clock=pa.array([time(1, 2, 3)], pa.time32("ms")),
        id=pa.array([uuid.UUID(int=1).bytes], pa.uuid()),
        document=pa.array(['{"a": 1}'], pa.json_()),
        pairs=pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())),
        nothing=pa.nulls(1),
    )
    expected = ("v", "c", str(2**64 - 1), "01:02:03.000", str(uuid.UUID(int=1)))
    assert everything(db, quoted(path)) == [(*expected, '{"a":1}', '{"k":1}', None)]


def test_declared_types_and_flattening(db, tmp_path):
    pq.write_table(TABLE.slice(0, 1).append_column("raw", [[b"text"]]), tmp_path / "a.parquet")
    spec = {"fields": [{"name": "k", "type": "path", "expr": "$.o.k[0]"}]}
    format = {"type": "parquet", "binaryAsString": True, "flattenSpec": spec}
    columns = 'i VARCHAR, d VARCHAR, t BIGINT, a VARCHAR, k DOUBLE ARRAY, "RAW" VARCHAR'
    expected = ("1", "0.10", 1706702400000, ["1", None], [1.0], "text")
    assert everything(db, extern(tmp_path / "a.parquet", format, columns)) == [expected]


def test_a_value_that_does_not_fit_is_a_bad_row(db, tmp_path):
    path = parquet(tmp_path, row_group_size=2, x=[1.0, 2.0, 2.5, 3.0])
    assert rejects_of(db, extern(path, "parquet", "x BIGINT")) == (3, [(3, "x", "2.5")])


def test_decimals_become_the_nearest_double(db, tmp_path):
    rng = random.Random(1)
    numbers = [Decimal(rng.randint(-(10**15) + 1, 10**15 - 1)).scaleb(-6) for _ in range(2000)]
    path = parquet(
        tmp_path,
        short=pa.array(numbers, pa.decimal128(15, 6)),
        padded=pa.array(numbers, pa.decimal128(38, 18)),
    )
    assert everything(db, quoted(path)) == [(float(number),) * 2 for number in numbers]


def test_values_that_their_type_would_change_are_refused_unless_declared(db, tmp_path):
    exact = "12345678901234567.89"
    path = parquet(tmp_path, d=[Decimal(exact)], t=pa.array([1001], pa.timestamp("ns")))
    assert "DECIMAL" in fails(db, f"SELECT d FROM {quoted(path)}").message
    assert "microsecond" in fails(db, f"SELECT t FROM {quoted(path)}").message
    assert everything(db, extern(path, "parquet", "d VARCHAR")) == [(exact,)]
    moment = datetime(1970, 1, 1, 0, 0, 0, 1, tzinfo=UTC)
    assert everything(db, extern(path, "parquet", "d DOUBLE, t TIMESTAMP")) == [
        (float(exact), moment)
    ]


def test_files_of_different_schemas_are_united(db, tmp_path):
    parquet(tmp_path, "a.parquet", x=[1], big=[2**53 + 1], when=[date(2024, 1, 31)])
    parquet(tmp_path, "b.parquet", x=[0.5], big=[0.5], when=[NOON], y=["new"])
    source = quoted(tmp_path / "*.parquet")
    assert list(types_of(db, source).values()) == ["DOUBLE", "VARCHAR", "TIMESTAMP", "VARCHAR"]
    first = (1.0, str(2**53 + 1), NOON.replace(hour=0), None)
    assert everything(db, source) == [first, (0.5, "0.5", NOON, "new")]


def test_row_groups_are_pruned(tmp_path):
    path = parquet(tmp_path, row_group_size=10, n=range(100), s=[f"{n:02}" for n in range(100)])
    source = resolve_path(str(path), "/", {})
    assert source.bounds("n") == (0, 99)
    for condition in (Within("n", (Range(35, 42),)), Within("s", (Range("35", "42"),))):
        [split] = source.splits(1, condition)
        assert sum(batch.rows for batch in split.read(["n"], BadRows(0))) == 20


@pytest.mark.parametrize(
    "condition",
    ["f > 100", "f IS NULL", "f = 0", "d >= 0.3", "s > 'z'", "t < TIMESTAMP '1970-01-01 00:00:03'"],
)
def test_pruning_loses_no_row(db, tmp_path, condition):
    path = parquet(
        tmp_path,
        row_group_size=2,
        f=[1.0, float("nan"), None, None, -0.0, -1.0],
        d=[Decimal(n) / 10 for n in range(6)],
        s=["a", "é", "b", None, "zz", ""],
        t=pa.array(range(0, 6000, 1000), pa.timestamp("ms")),
    )
    sql = f"SELECT d FROM {quoted(path)} WHERE {condition}"
    assert rows(db, sql) == rows(db, sql, usePruning=False) != []


def test_a_file_that_changed_since_planning_is_refused(tmp_path):
    [split] = resolve_path(str(parquet(tmp_path, n=[1])), "/", {}).splits(1)
    parquet(tmp_path, n=[1, 2, 3])
    with pytest.raises(msq.Error, match="changed while"):
        list(split.read(["n"], BadRows(0)))


def test_avro(db, tmp_path):
    inner = {"type": "record", "name": "inner", "fields": [{"name": "k", "type": "int"}]}
    kinds = {
        "n": ["null", "long"],
        "t": {"type": "long", "logicalType": "timestamp-millis"},
        "e": {"type": "enum", "name": "suit", "symbols": ["A"]},
        "a": {"type": "array", "items": "string"},
        "u": ["null", "string", inner],
    }
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    records = [
        {"n": n, "t": NOON, "e": "A", "a": ["x"], "u": u} for n, u in ((1, "s"), (None, {"k": 2}))
    ]
    path, schema = tmp_path / "a.avro", {"type": "record", "name": "row", "fields": fields}
    with path.open("wb") as file:
        fastavro.writer(file, schema, records, codec="deflate")
    expected = [(1, NOON, "A", ["x"], '"s"'), (None, NOON, "A", ["x"], '{"k":2}')]
    assert everything(db, quoted(path)) == expected
    by_type = extern(path, {"type": "avro_ocf", "extractUnionsByType": True})
    assert rows(db, f"SELECT u FROM {by_type}") == [('{"string":"s"}',), ('{"inner":{"k":2}}',)]
    reader = schema | {"fields": [fields[0], {"name": "added", "type": "int", "default": 7}]}
    assert everything(db, extern(path, {"schema": reader})) == [(1, 7), (None, 7)]
    written(path, path.read_bytes()[:-20])
    assert fails(db, f"SELECT * FROM {quoted(path)}").code == "CannotParseExternalData"


def test_a_bad_row_in_a_later_stripe(db, tmp_path):
    texts = ["x" if n == 25_000 else str(n) for n in range(30_000)]
    orc.write_table(pa.table({"n": texts}), tmp_path / "a.orc", stripe_size=1 << 16)
    assert orc.ORCFile(tmp_path / "a.orc").nstripes > 1
    source = extern(tmp_path / "a.orc", "orc", "n BIGINT")
    assert rejects_of(db, source, rowsPerTask=5000) == (29_999, [(25_001, "n", "x")])


def test_an_arrow_stream_that_is_cut_between_batches_is_refused(db, tmp_path):
    path, table = tmp_path / "a.arrows", pa.table({"n": [1, 2]})
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)
    path.write_bytes(path.read_bytes()[:-8])
    assert "cut short" in fails(db, f"SELECT * FROM {quoted(path)}").message
