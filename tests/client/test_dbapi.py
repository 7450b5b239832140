import datetime as dt

import pandas as pd
import pytest

import msq
from msq import dbapi

INSERT = "INSERT INTO t SELECT * FROM (VALUES (?, ?)) AS v(n, s) PARTITIONED BY ALL"


@pytest.fixture
def cursor(tmp_path):
    with dbapi.connect(tmp_path, ray="off") as connection, connection.cursor() as cursor:
        yield cursor


def test_rows_are_fetched_in_any_steps(cursor):
    cursor.execute("SELECT n FROM TABLE(GENERATE_SERIES(1, ?)) AS s(n)", [7])
    assert cursor.rowcount == 7
    assert (cursor.fetchone(), cursor.fetchmany(), next(cursor)) == ((1,), [(2,)], (3,))
    assert (cursor.fetchmany(0), cursor.fetchmany(2)) == ([], [(4,), (5,)])
    assert (cursor.fetchall(), cursor.fetchone(), cursor.fetchall()) == ([(6,), (7,)], None, [])


def test_the_description_matches_the_type_objects(cursor):
    values = [1.5, "a", dbapi.Date(2026, 1, 2), dbapi.Timestamp(2026, 1, 2, 3, tzinfo=dt.UTC)]
    cursor.execute("SELECT ? AS n, ?, ?, ?, DS_HLL('a'), ARRAY[1]", values)
    assert cursor.description[0] == ("n", "DOUBLE", None, None, None, None, True)
    assert list(cursor.fetchone()[:4]) == values
    kinds = [dbapi.NUMBER, dbapi.STRING, dbapi.DATETIME, dbapi.BINARY, dbapi.ROWID]
    matched = [[n for n, kind in enumerate(kinds) if kind == c[1]] for c in cursor.description]
    assert matched == [[0], [1], [2], [2], [3], []]


def test_bytes_and_times_of_day_become_text(cursor):
    cursor.execute("SELECT ?, ?", (dbapi.Binary(b"\xff"), dbapi.Time(1, 2, 3)))
    assert cursor.fetchall() == [("/w==", "01:02:03")]


def test_many_rows_are_inserted_whole_or_not_at_all(cursor):
    assert cursor.executemany(INSERT, iter([(1, "a"), (2, None), (None, "?")])).rowcount == 3
    assert cursor.description is None
    for bad in ([(4, "a", 5), ("b",)], [(4, "a"), 5]):
        with pytest.raises(dbapi.ProgrammingError, match="a value for each"):
            cursor.executemany(INSERT, bad)
    assert cursor.executemany(INSERT, []).rowcount == 0
    assert cursor.execute("SELECT COUNT(*) FROM sys.segments").fetchall() == [(1,)]
    assert cursor.executemany("DELETE FROM t WHERE n = ?", [[1], [2], [9]]).rowcount == 2
    assert cursor.execute("SELECT n, s FROM t").fetchall() == [(None, "?")]


@pytest.mark.parametrize(
    ("sql", "kind"),
    [
        ("SELECT nothing", dbapi.ProgrammingError),
        ("SELECT 9223372036854775807 + n FROM (VALUES (1), (2)) AS v(n)", dbapi.DataError),
        ("EXPLAIN DROP TABLE IF EXISTS t", dbapi.NotSupportedError),
        (
            "SET timeout = 1; SELECT SUM(n) FROM TABLE(GENERATE_SERIES(1, 20000000000)) AS s(n)",
            dbapi.OperationalError,
        ),
    ],
)
def test_errors_have_their_class_and_leave_no_rows(cursor, sql, kind):
    cursor.execute("SELECT 1")
    with pytest.raises(kind) as caught:
        cursor.execute(sql)
    assert isinstance(caught.value, msq.Error)
    with pytest.raises(dbapi.ProgrammingError):
        cursor.fetchone()


def test_a_closed_connection_refuses_work(cursor):
    connection = cursor.execute("SELECT 1").connection
    connection.close()
    for work in (cursor.fetchone, connection.cursor, connection.commit):
        with pytest.raises(dbapi.InterfaceError):
            work()


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_pandas_reads_through_it(cursor):
    sql = "SELECT n, 'x' AS s FROM TABLE(GENERATE_SERIES(1, ?)) AS s(n)"
    frame = pd.read_sql(sql, cursor.connection, params=[3])
    assert frame.to_dict("list") == {"n": [1, 2, 3], "s": ["x"] * 3}
    chunks = pd.read_sql(sql, cursor.connection, params=[5], chunksize=2)
    assert [len(chunk) for chunk in chunks] == [2, 2, 1]
