import csv
import io
import random
from datetime import UTC, date, datetime

import pytest
from ingest_support import everything, extern, quoted, rejects_of, types_of, warnings_of, written
from support import fails, rows, value

from ingest import bad_rows, resolution
from ingest.formats import blocks, framing

CLEAN = [(1, "Ann Lee", 1234.5, date(2024, 1, 31)), (2, None, -0.25, date(2024, 2, 1))]
SAVED = {
    "clean": "id,name,amount,day\n1,Ann Lee,1234.5,2024-01-31\n2,,-0.25,2024-02-01\n",
    "windows": "\ufeffid,name,amount,day\r\n1,Ann Lee,1234.5,2024-01-31\r\n2,,-0.25,2024-02-01",
    "old mac": "id,name,amount,day\r1,Ann Lee,1234.5,2024-01-31\r2,,-0.25,2024-02-01\r",
    "german": "id;name;amount;day\n1;Ann Lee;1.234,50;31.01.2024\n2;;-0,25;01.02.2024\n",
    "american": 'id,name,amount,day\n1,Ann Lee,"1,234.50",1/31/2024\n2,,-.25,2/1/2024\n',
    "british": "id\tname\tamount\tday\n1\tAnn Lee\t1234.5\t31/01/2024\n2\t\t-0.25\t01/02/2024\n",
    "month names": "id|name|amount|day\n1|Ann Lee|1234.5|31-JAN-24\n2||-0.25|February 1, 2024\n",
    "spaced": 'id, name, amount, day\n1, "Ann Lee", 1234.5, 2024/01/31\n2, , -0.25, 2024/02/01\n',
    "quoted": '"id","name","amount","day"\n"1","Ann Lee","1234.5","2024-01-31"\n'
    '"2",,"-0.25","2024-02-01"\n',
    "empty rows": "\nid,name,amount,day\n\n1,Ann Lee,1234.5,2024-01-31\n,,,\n \n"
    "2,,-0.25,2024-02-01\n,,,\n\n",
    "title": "Sales report,,,\nExported,today\n\nid,name,amount,day\n1,Ann Lee,1234.5,2024-01-31\n"
    "2,,-0.25,2024-02-01\n",
    "sep line": "sep=;\nid;name;amount;day\n1;Ann Lee;1234,5;2024-01-31\n2;;-0,25;2024-02-01\n",
    "trailing": "id,name,amount,day,\n1,Ann Lee,1234.5,2024-01-31,\n2,,-0.25,2024-02-01,\n",
    "upper case": "ID,NAME,AMOUNT,DAY\n1,Ann Lee,1234.5,2024-01-31\n2,,-2.5E-1,2024-02-01\n",
    "no header": "1,Ann Lee,1234.5,2024-01-31\n2,,-0.25,2024-02-01\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(db, tmp_path, form):
    path = written(tmp_path / "a.csv", SAVED[form])
    declared = '"id" BIGINT, "name" VARCHAR, "amount" DOUBLE, "day" DATE'
    assert everything(db, quoted(path)) == CLEAN
    assert everything(db, extern(path, "csv", declared)) == CLEAN


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["007", "12"], "VARCHAR", ["007", "12"]),
        (["+4930", "12"], "VARCHAR", ["+4930", "12"]),
        (["12E34", "5"], "VARCHAR", ["12E34", "5"]),
        (["12345678901234567890", "1"], "VARCHAR", ["12345678901234567890", "1"]),
        (["9007199254740993", "0.5"], "VARCHAR", ["9007199254740993", "0.5"]),
        (["900719925474099.21", "1"], "VARCHAR", ["900719925474099.21", "1"]),
        (["0.10000000000000001", "1e-5"], "DOUBLE", [0.1, 1e-5]),
        (["-9223372036854775808", ""], "BIGINT", [-(2**63), None]),
        (["NA", "null", ""], "VARCHAR", ["NA", "null", None]),
        (['""', "x"], "VARCHAR", ["", "x"]),
        (["Nan", "inf"], "VARCHAR", ["Nan", "inf"]),
        (["inf", "1.5"], "DOUBLE", [float("inf"), 1.5]),
        (["1.0e-400", "0.0e0"], "VARCHAR", ["1.0e-400", "0.0e0"]),
        ([" ", "1"], "VARCHAR", [" ", "1"]),
        (["TRUE", "false"], "BOOLEAN", [True, False]),
        (["2024-02-30", "2024-01-01"], "VARCHAR", ["2024-02-30", "2024-01-01"]),
        (["2024-01-01T00:00:00.000000001Z"], "VARCHAR", ["2024-01-01T00:00:00.000000001Z"]),
        (
            ["2024-01-01", "2024-01-01T02:00+02:00", "1/13/2024 12:30 PM"],
            "TIMESTAMP",
            [*[datetime(2024, 1, 1, tzinfo=UTC)] * 2, datetime(2024, 1, 13, 12, 30, tzinfo=UTC)],
        ),
    ],
)
def test_inference_changes_no_value(db, tmp_path, values, kind, expected):
    source = quoted(written(tmp_path / "a.csv", "k,v\n" + "".join(f"1,{v}\n" for v in values)))
    assert types_of(db, source)["v"] == kind
    assert [row[1] for row in everything(db, source)] == expected


def test_a_writer_that_quotes_everything_has_no_other_null(db, tmp_path):
    path = written(tmp_path / "a.tsv", '"k"\t"v"\n"1"\t""\n"2"\t"a,\0;"\n')
    assert everything(db, quoted(path)) == [(1, None), (2, "a,\0;")]
    assert everything(db, extern(path, None, "v VARCHAR")) == [("",), ("a,\0;",)]


def test_an_ambiguous_order_of_day_and_month_is_named(db, tmp_path):
    path = written(tmp_path / "a.csv", "k,d\n1,01/01/2024\n2,01/02/2024\n")
    message = fails(db, f"SELECT d FROM {quoted(path)}").message
    assert "line 3" in message and "01/02/2024" in message and "dateOrder" in message
    assert value(db, f"SELECT MAX(d) FROM {extern(path, {'dateOrder': 'DMY'})}") == date(2024, 2, 1)
    assert value(db, f"SELECT MAX(d) FROM {extern(path, {'dateOrder': 'MDY'})}") == date(2024, 1, 2)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("k,v\n1,2\n2,N/A\n3,4\n", "'N/A' is not a plain number"),
        ('k,v\n1,"1,234"\n2,"5,678"\n', "'1,234' is not a plain number"),
        ("k;v\n1;1.234\n2;5.678\n", "decimalSeparator"),
        ("k;v\n1,5;1.234\n", "setting thousands apart"),
        ("k,v\n" + "1,1\n" * 2000 + ",\n", "skipEmptyRows"),
        ("k,v\n1,01/02/24\n", "dateOrder"),
        ("k\n1\n\n2\n", "skipEmptyRows"),
        ("Title\nk,v\n1,2\n", "to line 1, is skipped"),
    ],
)
def test_doubts_are_reported(db, tmp_path, text, said):
    assert said in warnings_of(db, quoted(written(tmp_path / "a.csv", text)))


def test_a_later_row_or_file_widens_the_types(db, tmp_path):
    many = "".join(f"{n},{n},{n},\n" for n in range(100_000))
    written(tmp_path / "in/a.csv", f"a,b,c,d\n{many}0.5,007,1,2\n")
    written(tmp_path / "in/b.csv", "c;e\n3;x\n")
    written(tmp_path / "in/c.csv", "a,b,c,d\n1,1,1,\n")
    source = quoted(tmp_path / "in/*.csv")
    kinds = ["DOUBLE", "VARCHAR", "BIGINT", "BIGINT", "VARCHAR"]
    assert types_of(db, source) == dict(zip("abcde", kinds, strict=True))
    found = everything(db, source, rowsPerTask=30_000)
    assert found[-3:-1] == [(0.5, "007", 1, 2, None), (None, None, 3, None, "x")]
    assert len(found) == 100_003
    assert '"b" is text' in warnings_of(db, source)


def test_late_odd_values_in_many_splits_cost_one_more_try(db, tmp_path, monkeypatch):
    tries, surveyed = [], resolution.surveyed
    monkeypatch.setattr(resolution, "surveyed", lambda *given: tries.append(1) or surveyed(*given))
    odd = ["0.5,1,1", "1,x,1", "x,1,1", "1,1,0.5"]
    text = "a,b,c\n" + "".join("10,10,10\n" * 150_000 + f"{row}\n" for row in odd)
    source = quoted(written(tmp_path / "a.csv", text))
    query = f"SELECT MIN(a), MAX(b), MIN(c) FROM {source}"
    assert rows(db, query, rowsPerTask=100_000) == [("0.5", "x", 0.5)]
    assert len(tries) == 2
    described = [("a", "VARCHAR"), ("b", "VARCHAR"), ("c", "DOUBLE")]
    assert rows(db, f"DESCRIBE {source}") == described


def test_a_short_header_is_not_taken_for_a_title(db, tmp_path):
    path = written(tmp_path / "a.csv", "a,b\nx,y,z\np,q,r\ns,t,u\n")
    assert "skipHeaderRows" in fails(db, f"SELECT * FROM {quoted(path)}").message
    source = extern(path, {"findColumnsFromHeader": True})
    assert "line 2" in fails(db, f"SELECT * FROM {source}").message
    assert everything(db, extern(path, {"skipHeaderRows": 1})) == [tuple("pqr"), tuple("stu")]


@pytest.mark.parametrize(
    ("text", "format", "expected"),
    [
        ("a|b|c\nd|e|f\n", {"columns": ["l"], "listDelimiter": "|"}, ["a", "b", "c"]),
        ("l\na|b|c\nd|e|f\n", {"listDelimiter": "|"}, ["a", "b", "c"]),
        ("n,l\n1,a|b|c|d\n2,e|f|g|h\n3,i|j|k|m\n", {}, "a|b|c|d"),
        ("l\na|b\nc|d\n", {"findColumnsFromHeader": True}, "a|b"),
        ("1,a|b|c\n2,d|e|f\n", {"columns": ["n", "l"]}, "a|b|c"),
    ],
)
def test_bars_within_a_field_are_not_the_separator(db, tmp_path, text, format, expected):
    source = extern(written(tmp_path / "a.csv", text), format, "l VARCHAR")
    assert everything(db, source)[0] == (expected,)


def test_a_declared_integer_takes_any_exact_spelling(db, tmp_path):
    exact = {"12e3": 12000, "1e18": 10**18, "-1.23456789012345678E+17": -123456789012345678}
    exact |= {"1200e-2": 12, "0.0e9": 0, "0.05e2": 5, "7.00": 7}
    inexact = ["1e19", "1.25e1", "1e-400", "9.3e18"]
    path = written(tmp_path / "a.csv", "\n".join(["n", *exact, *inexact, ""]))
    _, rejects = rejects_of(db, extern(path, "csv", "n BIGINT"))
    assert [row[2] for row in rejects] == inexact
    assert rows(db, "SELECT n FROM t ORDER BY n") == [(n,) for n in sorted(exact.values())]


def test_the_bad_rows_that_are_kept_have_a_limit(db, tmp_path, monkeypatch):
    monkeypatch.setattr(bad_rows, "MAX_KEPT_BYTES", 10_000)
    source = extern(written(tmp_path / "a.csv", "n\n" + "x\n" * 1000), "csv", "n BIGINT")
    error = fails(db, f"SET maxParseExceptions = -1; SELECT * FROM {source}")
    assert error.code == "TooManyWarnings" and "line 2" in error.message


def test_empty_rows_can_be_kept(db, tmp_path):
    for text in ("a,b\n1,1\n,\n\n2,2\n", "a\n1\n\n2\n"):
        source = extern(written(tmp_path / "a.csv", text), {"skipEmptyRows": False})
        assert rows(db, f"SELECT a FROM {source}") == [(1,), (None,), (2,)]


def test_a_file_without_quotes_is_split_too(db, tmp_path):
    path = written(tmp_path / "a.csv", "n,s\n" + "".join(f"{n},x\n" for n in range(20_000)))
    found = rows(db, f"SELECT n FROM {quoted(path)}", rowsPerTask=3000)
    assert found == [(n,) for n in range(20_000)]


def test_druid_options(db, tmp_path):
    path = written(tmp_path / "a.txt", 'junk\nmore\n"q||a;b||1;2||\nr||c||-||\n')
    format = {
        "type": "tsv",
        "delimiter": "||",
        "listDelimiter": ";",
        "skipHeaderRows": 2,
        "columns": ["text", "tags", "numbers"],
        "nullValues": ["-"],
    }
    source = extern(path, format, "numbers BIGINT ARRAY, text VARCHAR, tags VARCHAR")
    assert everything(db, source) == [([1, 2], '"q', ["a", "b"]), (None, "r", ["c"])]


def test_declared_types_take_what_converts_without_loss(db, tmp_path):
    good = ["12.0", "true", " 7 ", "+3", "007", "1e3", '"1,234,567"']
    bad = ["1.5", "9223372036854775808", "1e-400", '"1,234"', "NaN"]
    path = written(tmp_path / "a.csv", "v,k\n" + "".join(f"{v},1\n" for v in good + bad))
    _, rejects = rejects_of(db, extern(path, "csv", "v BIGINT"))
    assert sorted(rows(db, "SELECT v FROM t")) == [(n,) for n in (1, 3, 7, 7, 12, 1000, 1234567)]
    assert [row[2] for row in rejects] == [v.strip('"') for v in bad]


def test_a_declared_column_that_is_not_there(db, tmp_path):
    path = written(tmp_path / "a.csv", "id,amount\n1,2\n")
    said = warnings_of(db, extern(path, "csv", "id BIGINT, amonut BIGINT"))
    assert '"amonut" appears in no record. Did you mean "amount"?' in said
    assert '"id", "amount"' in fails(db, f"SELECT * FROM {extern(path, 'csv', 'x BIGINT')}").message


def test_text_that_is_not_utf8(db, tmp_path):
    path = written(tmp_path / "a.csv", "k,v\n1,café\n".encode("cp1252"))
    assert '"encoding"' in fails(db, f"SELECT * FROM {quoted(path)}").message
    assert everything(db, extern(path, {"encoding": "cp1252"})) == [(1, "café")]


@pytest.mark.parametrize("seed", range(12))
def test_any_table_reads_back_however_it_is_split(db, tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", rng.choice([64, 1000, 1 << 20]))
    monkeypatch.setattr(blocks, "HEAD_BYTES", 256)
    monkeypatch.setattr(framing, "_FIRST_WINDOW", rng.choice([8, 64]))
    alphabet = rng.choice([["a", "é", '"', ",", "\n", "\r\n", " "], ['"', ",", "\n"], ["a", "\n"]])
    table = [
        (n, *("".join(rng.choices(alphabet, k=rng.choice([1, 3, 40]))) for _ in "ab"))
        for n in range(300)
    ]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, quoting=quoting).writerows(table)
    path = written(tmp_path / "a.csv", text.getvalue())
    format = {"type": "csv", "delimiter": ",", "columns": ["n", "a", "b"]}
    source = extern(path, format, "n BIGINT, a VARCHAR, b VARCHAR")
    assert everything(db, source, rowsPerTask=rng.choice([7, 50])) == table


def test_numbers_are_read_exactly(db, tmp_path):
    rng = random.Random(1)
    digits = lambda most: "".join(rng.choices("0123456789", k=rng.randint(1, most)))  # noqa: E731
    table = [
        (
            f"{rng.choice(['', '-'])}{digits(18)}",
            f"{rng.choice(['', '-'])}{digits(rng.choice([3, 20]))}"
            f"{rng.choice(['', f'.{digits(4)}', f'.{digits(25)}'])}"
            f"{rng.choice(['', '', 'e-7', 'E12'])}",
            date.fromordinal(rng.randint(1, date.max.toordinal())),
        )
        for _ in range(5000)
    ]
    path = written(tmp_path / "a.csv", "i,d,t\n" + "".join("{},{},{}\n".format(*r) for r in table))
    found = everything(db, extern(path, "csv", "i BIGINT, d DOUBLE, t DATE"))
    assert found == [(int(i), float(d), t) for i, d, t in table]
