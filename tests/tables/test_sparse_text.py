import tracemalloc

from support import rows


def test_nulls_do_not_multiply_their_neighbours_text(db):
    load = """REPLACE INTO t OVERWRITE ALL
        SELECT n, REPEAT('x', CASE WHEN MOD(n, 9000) = 1 THEN {} + n END) AS essay
        FROM range(30000) AS n PARTITIONED BY ALL CLUSTERED BY n"""
    db.sql(load.format(0))  # So that no kernel is loaded while memory is traced.
    tracemalloc.start()
    try:
        db.sql(load.format(10_000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100_000_000  # A copy for each row would be 700 MB.
    found = rows(db, "SELECT n FROM t WHERE essay > REPEAT('x', 20000) ORDER BY n")
    assert found == [(18001,), (27001,)]
