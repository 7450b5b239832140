"""BIGINT and DOUBLE mix in a column only if no integer is rounded."""

import pytest
from support import fails, rows

ROUNDED = 2**53 + 1


def insert(*values):
    listed = ", ".join(f"({id}, {value})" for id, value in enumerate(values))
    return f"INSERT INTO t SELECT * FROM (VALUES {listed}) AS v(id, x) PARTITIONED BY ALL"


@pytest.mark.parametrize("shape", ["{}", "ARRAY[{}, NULL]"])
@pytest.mark.parametrize("integer", [ROUNDED, -ROUNDED, 2**63 - 1])
@pytest.mark.parametrize("races", [False, True])
def test_loads_in_either_order(db, other, before_commit, shape, integer, races):
    loads = [insert(shape.format(integer)), insert(shape.format(0.5))]
    for first, second in (loads, loads[::-1]):
        if races:
            before_commit(lambda first=first: other.sql(first))
        else:
            db.sql(first)
        assert f"cannot hold {integer} exactly" in fails(db, second).message
        assert db.sql("DROP TABLE t").report.rows_removed == 1


def test_large_integers_that_double_holds_are_accepted(db):
    for value in (2**60, 0.5, -(2**53)):
        db.sql(insert(value, "NULL"))
    assert rows(db, "SELECT x FROM t WHERE id = 0 ORDER BY 1") == [(-(2**53),), (0.5,), (2**60,)]


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE t SET x = 0.5 WHERE id = 1",
        "UPDATE t SET x = 0.5 WHERE id = 2",
        "MERGE INTO t USING (SELECT 1 AS id) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET x = 0.5",
    ],
)
def test_a_change_may_replace_such_an_integer_but_not_round_it(db, sql):
    db.sql(insert(ROUNDED, 1))
    db.sql("INSERT INTO t SELECT 2 AS id, 2 AS x PARTITIONED BY ALL")
    assert "cannot hold" in fails(db, sql).message
    db.sql("UPDATE t SET x = 0.5 WHERE id = 0")
    assert "cannot hold" in fails(db, f"UPDATE t SET x = {ROUNDED} WHERE id = 1").message
    assert rows(db, "SELECT x FROM t ORDER BY id") == [(0.5,), (1,), (2,)]
