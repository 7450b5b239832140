"""Registered data and Ray Datasets on a real Ray."""

import pandas as pd
import polars as pl
import pytest
from support import rows, value

import msq
from msq.client import result_rows

ROWS = 400_000


@pytest.fixture(scope="module")
def on_ray(tmp_path_factory):
    with msq.connect(tmp_path_factory.mktemp("warehouse"), ray="local") as db:
        db.sql("SELECT 1")
        yield db


def test_registered_data_is_uploaded_once_and_no_larger_than_it_is(on_ray, monkeypatch):
    import ray

    put, sizes = ray.put, []
    monkeypatch.setattr(ray, "put", lambda data: sizes.append(len(data)) or put(data))
    frame = pl.select(n=pl.int_range(ROWS)).with_columns(s=pl.format("a long text: {}", "n"))
    on_ray.register("frame", frame)
    assert value(on_ray, "SELECT 1") == 1 and not sizes
    for _ in range(2):
        answer = rows(on_ray, "SELECT COUNT(*), MAX(s) FROM frame")
        assert answer == [(ROWS, "a long text: 99999")]
    assert len(sizes) > 1 and 20 * ROWS < sum(sizes) < 40 * ROWS


def test_a_dataset_goes_out_and_in_without_the_driver(on_ray, monkeypatch):
    from msq.cluster.actors import ActorResults

    monkeypatch.setattr(result_rows, "_READ_AT_ONCE_BYTES", 0)
    with monkeypatch.context() as driver:
        driver.setattr(ActorResults, "read", None)
        with on_ray.sql(f"SELECT n, -n AS n FROM TABLE(GENERATE_SERIES(1, {ROWS})) s(n)") as result:
            dataset = result.to_ray_dataset()
    doubled = dataset.map_batches(
        lambda frame: pd.DataFrame({"n": frame.n - frame.n_}), batch_format="pandas"
    )
    on_ray.register("doubled", doubled)
    assert rows(on_ray, "SELECT COUNT(*), SUM(n) FROM doubled") == [(ROWS, ROWS * (ROWS + 1))]


@pytest.mark.parametrize("count", [0, 1])
def test_a_small_result_makes_the_round_trip(on_ray, count):
    result = on_ray.sql(f"SELECT 1 AS n, JSON_OBJECT('k': 2) AS j LIMIT {count}")
    on_ray.register("back", result.to_ray_dataset())
    assert on_ray.sql("SELECT * FROM back").to_arrow() == result.to_arrow()


def test_a_failing_dataset_gives_its_reason(on_ray):
    failing = on_ray.sql("SELECT 0 AS n").to_ray_dataset().map(lambda row: 1 // int(row["n"]))
    with pytest.raises(msq.Error, match=r'(?s)Cannot register "bad".*by zero'):
        on_ray.register("bad", failing)
