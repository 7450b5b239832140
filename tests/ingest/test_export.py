from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ingest_support import everything, extern, quoted, written
from support import fails, rows

TEXTS = ["", None, 'a "b",\r\nc', "é", "-5", "@name"]
TABLE = pa.table(
    {
        "n": [2**63 - 1 - n for n in range(600)],
        "s": TEXTS * 100,
        "d": [n / 7 for n in range(600)],
        "t": [datetime(2024, 1, 31, microsecond=n * 500, tzinfo=UTC) for n in range(600)],
    }
)


def export(folder, format, query, more=""):
    return f"INSERT INTO EXTERN(local(exportPath => {quoted(folder)}{more})) AS {format} {query}"


def exported_text(folder):
    [file] = folder.glob("query-*")
    return file.read_text()


@pytest.mark.parametrize("format", ["CSV", "JSON", "PARQUET"])
def test_exported_rows_read_back_in_order(db, tmp_path, format):
    source, out = tmp_path / "a.parquet", tmp_path / "out"
    pq.write_table(TABLE, source, row_group_size=100)
    sql = export(out, format, f"SELECT * FROM {quoted(source)} ORDER BY n")
    report = db.sql(sql, context={"rowsPerPage": 50, "rowsPerTask": 200}).report
    files = sorted(out.glob(f"query-*-worker*-partition*.{format.lower()}"))
    manifest = (out / "_symlink_format_manifest/manifest").read_text().splitlines()
    assert manifest == [f"file:{file}" for file in files]
    assert report.rows_written == 600 and len(list(out.iterdir())) == len(files) + 1 > 12
    found = everything(db, extern(out, None, "n BIGINT, s VARCHAR, d DOUBLE, t TIMESTAMP"))
    assert found == everything(db, quoted(source))[::-1]


def test_csv_is_written_as_druid_writes_it(db, tmp_path):
    query = "SELECT TIMESTAMP '1970-01-01 00:00:01' AS t, ARRAY[1, 2] AS a, NULL AS n, '' AS e"
    db.sql(export(tmp_path / "out", "CSV", query))
    assert exported_text(tmp_path / "out") == 't,a,n,e\n1000,"[1,2]",,""\n'


def test_no_rows_give_a_header(db, tmp_path):
    db.sql(export(tmp_path / "out", "CSV", "SELECT 1 AS n WHERE 1 = 0"))
    assert exported_text(tmp_path / "out") == "n\n"


def test_formulas_stay_text(db, tmp_path):
    query = "SELECT '=1+1' AS a, '@SUM(A1)' AS b, '+49 30' AS c"
    assert "formulas (2)" in db.sql(export(tmp_path / "safe", "CSV", query)).report.message
    assert exported_text(tmp_path / "safe") == "a,b,c\n'=1+1,'@SUM(A1),+49 30\n"
    db.sql(export(tmp_path / "plain", "CSV", query, ", escapeFormulas => 'false'"))
    assert exported_text(tmp_path / "plain") == "a,b,c\n=1+1,@SUM(A1),+49 30\n"


def test_existing_files_are_never_touched(db, tmp_path):
    mine = written(tmp_path / "out/mine.txt", "mine")
    assert "not empty" in fails(db, export(mine.parent, "CSV", "SELECT 1 AS n")).message
    assert fails(db, export(mine, "CSV", "SELECT 1 AS n")).code == "StorageError"
    assert list(mine.parent.iterdir()) == [mine] and mine.read_text() == "mine"


def test_a_failed_export_leaves_nothing(db, tmp_path):
    source = extern(written(tmp_path / "a.csv", "n\n" + "1\n" * 1000 + "x\n"), "csv", "n BIGINT")
    fails(db, export(tmp_path / "out", "JSON", f"SELECT * FROM {source}"), rowsPerTask=100)
    assert list(tmp_path.glob("out/**/*")) == []


def test_an_export_that_starts_again_with_wider_types_has_each_row_once(db, tmp_path):
    source = quoted(written(tmp_path / "a.csv", "n\n" + "1234567\n" * 200_000 + "x\n"))
    db.sql(
        export(tmp_path / "out", "PARQUET", f"SELECT * FROM {source}"),
        context={"rowsPerTask": 50_000},
    )
    assert everything(db, quoted(tmp_path / "out")) == [("1234567",)] * 200_000 + [("x",)]


@pytest.mark.parametrize("values", [["a;b", None, "c;d", None], ["", ""]])
def test_nothing_is_guessed_about_an_exported_csv(db, tmp_path, values):
    listed = ", ".join("(NULL)" if each is None else f"('{each}')" for each in values)
    destination = f"local(exportPath => {quoted(tmp_path / 'out')})"
    db.sql(f'INSERT INTO EXTERN({destination}) AS CSV SELECT s AS "1" FROM (VALUES {listed}) t(s)')
    assert rows(db, f'SELECT "1" FROM {quoted(tmp_path / "out")}') == [(each,) for each in values]
