"""MIN and MAX of a whole table, which come from its log."""

from support import rows

ENDS = "SELECT MIN(n), MAX(n), MIN(d), MAX(d), MIN(late), MAX(late) FROM t"


def test_they_follow_nulls_new_columns_and_deletes(db):
    db.sql("INSERT INTO t SELECT 1 AS n, DATE '2001-02-03' AS d PARTITIONED BY ALL")
    for select in ("CAST(NULL AS BIGINT) AS late", "NULLIF(n, 9) - 4 AS n, n AS late", "2 AS n"):
        source = "TABLE(GENERATE_SERIES(0, 9)) AS s(n)"
        db.sql(f"INSERT INTO t SELECT {select} FROM {source} PARTITIONED BY ALL")
        assert rows(db, ENDS) == rows(db, f"{ENDS} WHERE COALESCE(late, 1) % 99 < 99")
    db.sql("DELETE FROM t WHERE late IN (0, 8)")
    [found] = rows(db, ENDS)
    assert (found[:2], found[4:]) == ((-3, 3), (1, 9))
    assert db.sql(ENDS).report.segments_read == 0
