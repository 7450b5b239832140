"""Random relational queries give DuckDB's rows however the work is divided."""

import random

import pyarrow.parquet as pq
import pytest
from relational.generator import TABLE_ROWS, Generator, random_table
from relational.oracle import Pair

import msq
from msq.plan.rules import early_grouping, join_search

MODES = [
    {"rowsPerTask": 7},
    {"sqlJoinAlgorithm": "sortMerge"},
    {"sqlJoinAlgorithm": "sortMerge", "rowsPerTask": 7},
    {"sqlJoinAlgorithm": "broadcast", "rowsPerTask": 7},
    {"memoryLimit": 4000},
]


def make_tables(pair, folder, seed):
    """Stored tables of several segments and one file, with the number of rows in each."""
    rng = random.Random(seed)
    for name, count in TABLE_ROWS.items():
        layout = f"PARTITIONED BY ALL CLUSTERED BY {rng.choice('ids')}"
        pair.add(name, random_table(rng, count), layout, rowsPerSegment=6)
    pq.write_table(random_table(rng, 12), folder / "rows.parquet", row_group_size=4)
    return TABLE_ROWS | {f"'{folder / 'rows.parquet'}'": 12}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("relational")
    with msq.connect(folder / "warehouse", ray="off") as db:
        pair = Pair(db)
        yield pair, make_tables(pair, folder, seed=0)


@pytest.mark.parametrize("seed", range(150))
def test_agrees_with_duckdb(world, seed):
    pair, tables = world
    sql, ordered = Generator(seed, tables).statement(depth=seed % 3)
    pair.check(sql, [{}, MODES[seed % len(MODES)]], ordered)


@pytest.mark.parametrize("seed", range(40))
def test_the_plans_for_large_inputs_agree_too(world, seed, monkeypatch):
    monkeypatch.setattr(early_grouping, "_LEAST_BUILD_ROWS", 0)
    monkeypatch.setattr(early_grouping, "_LEAST_SHRINKAGE", 0)
    monkeypatch.setattr(join_search, "_MOST_EXHAUSTIVE", 1)
    pair, tables = world
    pair.check(Generator(seed, tables).summarised_join().sql, [{}])
