"""What only large inputs reach: chunks that grow, states that are given out early, and spills."""

import numpy as np
import pyarrow as pa
import pytest

from msq.operators.aggregate import final, partial
from msq.plan.expr import AggregateCall, Column, Named
from msq.plan.nodes import Aggregate, Values
from segments.batch import Batch
from segments.types import BIGINT

KEY, NUMBER = Column("k", BIGINT), Column("n", BIGINT)
SOURCE = Values((KEY, NUMBER), Batch.empty({"k": BIGINT, "n": BIGINT}))
SUM = AggregateCall("sum", "SUM", (NUMBER,), BIGINT)
ROWS = 1_500_000


@pytest.mark.parametrize(
    ("groups", "budget", "most_states"),
    [(5, 1 << 30, 5), (40_000, 1 << 30, 200_000), (40_000, 1 << 20, ROWS), (ROWS, 1 << 30, ROWS)],
)
def test_partial_shrinks_what_it_can(groups, budget, most_states):
    keys = np.random.default_rng(0).integers(0, groups, ROWS)
    node = Aggregate(SOURCE, (Named("k", KEY),), (SUM,))
    whole = Batch({"k": pa.array(keys), "n": pa.array(np.arange(ROWS))}, ROWS)
    states = list(partial(node, whole.pieces(50_000), budget))
    assert sum(batch.rows for batch in states) <= most_states
    result = Batch.concat(list(final(node, states)))
    assert np.array_equal(np.sort(result["k"]), np.unique(keys))
    assert np.array_equal(result["sum"], np.bincount(keys, np.arange(ROWS))[result["k"]])


def test_a_partition_beyond_the_budget_goes_to_disk(db):
    sql = """SELECT COUNT(*) FILTER (WHERE total = (low + high) * (high - low + 1) / 2)
        FROM (SELECT SUM(n) OVER w AS total, FIRST_VALUE(n) OVER w AS low, MAX(n) OVER w AS high
            FROM TABLE(GENERATE_SERIES(1, 300000)) t(n)
            WINDOW w AS (ORDER BY n RANGE BETWEEN 90000 PRECEDING AND 70000 FOLLOWING))
        WHERE high - low >= 70000"""
    result = db.sql(sql, context={"memoryLimit": 1 << 21})
    assert result.to_arrow()[0].to_pylist() == [300_000]
    assert result.report.stages[-1].spilled_bytes > 3 * 8 * 300_000
