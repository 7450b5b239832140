"""Work that outgrows the memory limit is split or spilled, and says so."""

import pytest
from support import rows

from msq.operators import aggregate, join
from msq.plan import flow
from segments import columns as cols

SMALL = {"memoryLimit": 1 << 20}


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM range(200000) a JOIN range(200000) b ON a = b",
        "SELECT SUM(n) FROM (SELECT COUNT(*) AS n FROM range(200000) a GROUP BY a * 3)",
        "SELECT MAX(r) FROM (SELECT RANK() OVER (ORDER BY -a) AS r FROM range(200000) a)",
        "SELECT a + 1 FROM range(400000) a ORDER BY -a OFFSET 200000",
    ],
)
def test_spill_is_reported_when_memory_is_short(db, sql):
    for context, spills in (({}, False), (SMALL, True)):
        result = db.sql(sql, context=context)
        assert result.to_arrow()[0][0].as_py() == 200_000
        assert any(stage.spilled_bytes for stage in result.report.stages) == spills


def test_groups_that_no_estimate_foresaw_are_merged_in_parts(db, monkeypatch):
    sizes, final = [], aggregate.final

    def measured(node, batches):
        batches = list(batches)
        sizes.append(sum(batch.nbytes for batch in batches))
        return final(node, batches)

    monkeypatch.setattr(aggregate, "final", measured)
    numbers = f"ARRAY{list(range(1000))}"
    groups = f"SELECT COUNT(*) AS n FROM range(400) a, UNNEST({numbers}) b GROUP BY a * 500 + b"
    assert rows(db, f"SELECT COUNT(*), SUM(n) FROM ({groups})", **SMALL) == [(200_500, 400_000)]
    assert max(sizes) < SMALL["memoryLimit"] / 2


def test_one_stage_holds_no_more_broadcast_tables_than_fit(db):
    joins = " ".join(f"LEFT JOIN range(5000) t{n} ON a + {n} = t{n}" for n in range(6))
    sql = f"SELECT COUNT(t0 + t1 + t2 + t3 + t4 + t5) FROM range(9000) a {joins}"
    assert rows(db, sql, **SMALL) == [(4995,)]
    plan = "\n".join(line for (line,) in rows(db, f"EXPLAIN ANALYZE {sql}", **SMALL))
    assert max(stage.count("broadcast") for stage in plan.split("\nstage")) == 2


def test_the_top_rows_spill_if_they_are_wide(db):
    wide = "SELECT a, REPEAT('x', 200) || CAST(a AS VARCHAR) AS s FROM range(90000) a"
    sql = f"{wide} ORDER BY MOD(a, 3) DESC, a LIMIT 30002"
    result = db.sql(sql, context=SMALL | {"rowsPerTask": 20_000})
    assert result.to_arrow()["a"].to_pylist() == [*range(2, 90_000, 3), 1, 4]
    assert result.report.stages[-1].spilled_bytes > 2 * result.report.stages[-1].bytes


def test_wide_rows_are_paired_a_few_at_a_time(db, monkeypatch):
    sizes, paired = [], join._paired

    def measured(*args):
        batch = paired(*args)
        sizes.append(batch.nbytes)
        assert not any(map(cols.is_dictionary, batch.columns.values()))
        return batch

    monkeypatch.setattr(join, "_paired", measured)
    wide = "(SELECT RPAD(CAST(a AS VARCHAR), 2000, 'x') AS s FROM range(20) a)"
    sql = f"SELECT MAX(LENGTH(s || CAST(b AS VARCHAR))) FROM {wide}, range(1000) b"
    assert rows(db, sql, **SMALL) == [(2003,)]
    assert max(sizes) < 5 << 20


@pytest.mark.parametrize(
    ("kind", "count"),
    [("INNER", 25_000), ("LEFT", 50_000), ("FULL", 75_000), ("SEMI", 25_000), ("ANTI", 25_000)],
)
def test_a_task_cuts_its_part_of_a_join_further(db, monkeypatch, kind, count):
    monkeypatch.setattr(flow, "_MOST_SLICES", 2)
    sql = f"SELECT COUNT(*) FROM range(50000) a {kind} JOIN range(50000) b ON a * 2 = ABS(b)"
    result = db.sql(sql, context=SMALL)
    assert result.to_arrow()[0].to_pylist() == [count]
    assert result.report.stages[-2].spilled_bytes >= 8 * 100_000
