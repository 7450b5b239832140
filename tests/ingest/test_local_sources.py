import bz2
import gzip
import io
import lzma
import os
import sqlite3
import sys
import zipfile
from datetime import date

import fsspec
import pyarrow as pa
import pytest
from ingest_support import everything, extern, quoted, rejects_of, written
from support import fails, rows, value

from ingest import splits
from ingest.access import Access
from ingest.errors import MAX_COLUMNS, MAX_RECORD_BYTES
from ingest.sources import local


def zipped(*contents):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for number, content in enumerate(contents):
            file.writestr(f"{number}.csv", content)
    return archive.getvalue()


CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "zip": zipped,
}
NUMBERS = b"n\n" + b"".join(b"%d\n" % n for n in range(20_000))


@pytest.mark.parametrize("suffix", CODECS)
def test_compression(db, tmp_path, suffix):
    compress = CODECS[suffix]
    data = compress(NUMBERS) if suffix == "zip" else compress(NUMBERS[:99]) + compress(NUMBERS[99:])
    path = written(tmp_path / f"a.csv.{suffix}", data)
    assert value(db, f"SELECT SUM(n) FROM {quoted(path)}") == sum(range(20_000))
    written(path, data[:-3])
    error = fails(db, f"SELECT SUM(n) FROM {quoted(path)}", maxParseExceptions=-1)
    assert error.code == "CannotParseExternalData" and path.name in error.message


def test_a_long_stream_is_read_ahead(db, tmp_path, monkeypatch):
    monkeypatch.setattr(splits, "_LONG_STREAM_BYTES", 0)
    data = gzip.compress(b"n\n" + b"1234567890\n" * 1_000_000, 1)
    source = quoted(written(tmp_path / "a.csv.gz", data))
    assert value(db, f"SELECT COUNT(n) FROM {source}") == 1_000_000
    assert value(db, f"SELECT n FROM {source} LIMIT 1") == 1234567890
    written(tmp_path / "a.csv.gz", data[:-100])
    assert fails(db, f"SELECT COUNT(n) FROM {source}").code == "CannotParseExternalData"


def test_an_archive_of_several_files_is_refused(db, tmp_path):
    path = written(tmp_path / "a.csv.zip", zipped("n\n1\n", "n\n2\n"))
    assert "2 files" in fails(db, f"SELECT * FROM {quoted(path)}").message


@pytest.fixture
def tree(tmp_path):
    names = ["a.csv", "b.txt", "deep/c.csv", "deep/er/d.csv", ".hidden/e.csv", "_temporary/f.csv"]
    for number, name in enumerate(names):
        written(tmp_path / "in" / name, f"n\n{number}\n")
    written(tmp_path / "in/_SUCCESS", "")
    written(tmp_path / "in/empty.csv", "")
    return tmp_path / "in"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("", [0, 1, 2, 3]), ("*.csv", [0]), ("*/*.csv", [2]), ("**/*.csv", [0, 2, 3]),
     ("**.csv", [0, 2, 3]), ("{a.csv,b.*}", [0, 1]), ("de**", [2, 3])],
)  # fmt: skip
def test_patterns(db, tree, pattern, expected):
    assert everything(db, quoted(tree / pattern)) == [(n,) for n in expected]


def test_base_dir_and_files_are_united(db, tree):
    files = [str(tree / "a.csv"), str(tree / "b.txt")]
    source = {"type": "local", "baseDir": str(tree), "filter": "*.csv", "files": files}
    assert sorted(everything(db, extern(source, "csv"))) == [(0,), (1,), (2,), (3,)]


def test_system_fields_of_combined_sources(db, tree):
    local = {"type": "local", "files": [str(tree / "a.csv")], "systemFields": ["__file_uri"]}
    other = {"type": "local", "files": [str(tree / "b.txt")], "systemFields": ["__file_path"]}
    source = extern({"type": "combining", "delegates": [local, other]}, "csv")
    assert everything(db, source) == [
        (n, f"file:{tree / name}", str(tree / name)) for n, name in enumerate(["a.csv", "b.txt"])
    ]


def test_hive_folders_give_columns_and_prune(db, tmp_path):
    written(tmp_path / "in/day=2024-01-31/code=01/a.csv", "n\n1\n")
    written(tmp_path / "in/day=2024-02-01/code=a%2Fb/a.csv", "n\n2\n")
    written(tmp_path / "in/day=__HIVE_DEFAULT_PARTITION__/code=x/a.csv", "n\nbad\n")
    source = extern(tmp_path / "in", "csv", 'n BIGINT, "day" DATE, code VARCHAR')
    found = rows(db, f'SELECT * FROM {source} WHERE "day" IS NOT NULL')
    assert found == [(1, date(2024, 1, 31), "01"), (2, date(2024, 2, 1), "a/b")]
    assert everything(db, quoted(tmp_path / "in/**/*.csv"))[2] == ("bad", None, "x")


def test_many_small_files_keep_their_own_lines(db, tmp_path):
    for n in range(300):
        written(tmp_path / f"in/{n:03}.csv", f"n,s\n{n},a\n{'x' if n == 123 else n},b")
    assert rejects_of(db, extern(tmp_path / "in", "csv", "n BIGINT")) == (599, [(3, "n", "x")])
    assert value(db, "SELECT file FROM sys.rejects").endswith("123.csv")


def test_bad_rows_are_found_in_every_split(db, tmp_path):
    lines = [
        "x,y" if n % 997 == 0 else "short" if n % 1499 == 0 else '1,"a""\nb"'
        for n in range(1, 6000)
    ]
    path = written(tmp_path / "a.csv", "n,s\n" + "\n".join(lines) + "\n")
    source = extern(path, "csv", "n BIGINT, s VARCHAR")
    numbered = list(enumerate(path.read_text().splitlines(), 1))
    expected = [
        (at, "n", "x") if line == "x,y" else (at, None, line)
        for at, line in numbered
        if line in ("x,y", "short")
    ]
    assert rejects_of(db, source, rowsPerTask=500) == (len(lines) - len(expected), expected)
    sql = f"INSERT INTO u SELECT * FROM {source} PARTITIONED BY ALL"
    assert f"{path}, line {expected[0][0]}, column \"n\": 'x'" in fails(db, sql).message
    error = fails(db, sql, rowsPerTask=500, maxParseExceptions=len(expected) - 1)
    assert error.code == "TooManyWarnings"


def test_table_functions(db, tree):
    inline = (
        "inline(data => ARRAY['x', 'a|1', 'b|2'], format => 'tsv', delimiter => '|', skipRows => 1)"
    )
    assert everything(db, f"TABLE({inline}) (s VARCHAR, n BIGINT)") == [("a", 1), ("b", 2)]
    local = f"localfiles(baseDir => {quoted(tree)}, files => ARRAY['b.txt'], format => 'csv')"
    assert everything(db, f"TABLE({local}) EXTEND (v VARCHAR)") == [("n",), ("1",)]


def test_lines_and_regex(db):
    source = {"type": "inline", "data": "GET /a 200\r\n\n???\nPUT /(b) -"}
    assert everything(db, extern(source, "lines")) == [
        ("GET /a 200",),
        ("",),
        ("???",),
        ("PUT /(b) -",),
    ]
    format = {"type": "regex", "pattern": r"(\w+) (?<path>[/\w()]+) (?:(\d+)|-)"}
    assert rejects_of(db, extern(source, format)) == (2, [(3, None, "???")])
    found = rows(db, "SELECT column_1, path, column_3 FROM t ORDER BY 1")
    assert found == [("GET", "/a", 200), ("PUT", "/(b)", None)]


def test_another_fsspec_store(db, tmp_path):
    folder = f"/{tmp_path.name}"
    fsspec.filesystem("memory").pipe({f"{folder}/a.csv": b"n\n1\n", f"{folder}/b.csv": b"n\n2\n"})
    assert everything(db, f"'memory:/{folder}/*.csv'") == [(1,), (2,)]


def sqlite_source(path, *queries):
    database = {"type": "sqlite", "connectorConfig": {"connectURI": f"jdbc:sqlite:{path}"}}
    return extern({"type": "sql", "database": database, "sqls": queries, "foldCase": True})


def test_sqlite(db, tmp_path):
    path = tmp_path / "a b.db"
    connection = sqlite3.connect(path)
    connection.executescript("CREATE TABLE t(N, S); INSERT INTO t VALUES (1, 'a'), (2, NULL)")
    connection.close()
    source = sqlite_source(path, "SELECT * FROM t", "SELECT 2.5 AS n")
    assert rows(db, f"SELECT n, s FROM {source}") == [(1, "a"), (2, None), (2.5, None)]
    writing = sqlite_source(path, "DELETE FROM t RETURNING n")
    assert "readonly" in fails(db, f"SELECT * FROM {writing}").message


def test_a_missing_extra_says_what_to_install(db, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastavro", None)
    path = written(tmp_path / "a.avro", "Obj")
    assert ".[avro]" in fails(db, f"SELECT * FROM {quoted(path)}").message


@pytest.mark.parametrize(
    ("source", "format", "said"),
    [
        ({"type": "locl"}, "csv", 'Did you mean "local"?'),
        ({"type": "local", "basedir": "x"}, "csv", 'Did you mean "baseDir"?'),
        ({"type": "local", "files": ["{tree}/a.cvs"]}, "csv", 'Did you mean "a.csv"?'),
        ({"type": "local", "files": ["{tree}/*.orc"]}, "csv", "No file matches"),
        ({"type": "inline", "data": "a"}, {"type": "csv", "delimeter": ";"}, '"delimiter"?'),
        ({"type": "inline", "data": "a"}, {"type": "regex", "pattern": "(a"}, "not valid"),
        ({"type": "inline", "data": "a,a\n1,2"}, "csv", 'two columns named "a"'),
        ({"type": "inline", "data": 'a,b\n1,"2\n3,4\n'}, "csv", "line 2 is never closed"),
    ],
)
def test_mistakes_are_explained(db, tree, source, format, said):
    sql = f"SELECT * FROM {extern(source, format)}".replace("{tree}", str(tree))
    assert said in fails(db, sql).message


def test_limits(db, tmp_path):
    def record(size):
        data = gzip.compress(b'{"s": "' + b"x" * (size - 10) + b'"}\n{"s": ""}\n', 1)
        return extern(written(tmp_path / f"{size}.json.gz", data), "json", "s VARCHAR")

    assert value(db, f"SELECT COUNT(s) FROM {record(MAX_RECORD_BYTES)}") == 2
    assert "64 MiB" in fails(db, f"SELECT COUNT(s) FROM {record(MAX_RECORD_BYTES + 1)}").message
    wide = written(tmp_path / "wide.csv", ",".join(f"c{n}" for n in range(MAX_COLUMNS + 1)))
    assert str(MAX_COLUMNS) in fails(db, f"SELECT * FROM {quoted(wide)}").message
    deep = written(tmp_path / "deep.json", '{"a":' * 5000 + "1" + "}" * 5000 + "\n")
    assert "1000" in fails(db, f"SELECT * FROM {quoted(deep)}").message.replace(",", "")


def test_a_damaged_second_xz_stream_is_not_dropped(db, tmp_path):
    first, second = lzma.compress(b"n\n1\n"), lzma.compress(b"2\n")
    path = written(tmp_path / "a.csv.xz", first + bytes(4) + second + bytes(4))
    assert everything(db, quoted(path)) == [(1,), (2,)]
    written(path, first + b"?" + second[1:])
    assert fails(db, f"SELECT * FROM {quoted(path)}").code == "CannotParseExternalData"


def test_a_header_may_start_like_a_binary_format(db, tmp_path):
    assert everything(db, quoted(written(tmp_path / "people", "ORCID,n\nx,1\n"))) == [("x", 1)]


def test_each_node_s_copy_of_a_job_s_file_counts_as_that_file(tmp_path):
    path = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1/rows.csv"
    path.parent.mkdir(parents=True)
    path.write_text("n\n1\n")
    planned = local.file_at(str(path), local.Disk(Access()))
    os.utime(path, (0, 0))
    with planned.origin.open(planned) as stream:
        assert stream.read() == b"n\n1\n"
