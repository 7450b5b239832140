"""What only large inputs reach: chunks that grow, states that are given out early, and spills."""

import numpy as np
import pyarrow as pa
import pytest

from msq.operators.aggregate import final, partial
from msq.operators.window import window
from msq.plan.expr import AggregateCall, Column, Frame, Named, SortKey, WindowCall
from msq.plan.nodes import Aggregate, Values, Window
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


def test_a_partition_beyond_the_budget_goes_to_disk(tmp_path):
    step, width, budget = 10_000, 400_000, 1 << 20

    def batches():
        for start in range(0, ROWS, step):
            numbers = pa.array(np.arange(start, start + step))
            yield Batch({"k": pa.repeat(0, step), "n": numbers}, step)

    calls = (WindowCall(SUM, Frame("RANGE", -width, width)),)
    node = Window(SOURCE, (KEY,), (SortKey(NUMBER),), calls)
    before, seen = pa.total_allocated_bytes(), 0
    for batch in window(node, batches(), budget, tmp_path):
        n = batch["n"].to_numpy()
        low, high = np.maximum(n - width, 0), np.minimum(n + width, ROWS - 1)
        assert np.array_equal(batch["sum"], (low + high) * (high - low + 1) // 2)
        assert pa.total_allocated_bytes() - before < budget
        assert any(tmp_path.iterdir())
        seen += batch.rows
    assert seen == ROWS
    assert not any(tmp_path.iterdir())
