"""Pruning by the log's statistics, against conditions evaluated row by row."""

import math
import random
from itertools import pairwise

import pytest
from support import AWKWARD_VALUES

from segments.conditions import AllOf, AnyOf, Range, Within
from segments.metadata import ColumnStats, Definition, Entry, Layout, SegmentFile, StoredColumn
from segments.table.transaction import Change, Request, Transaction
from segments.table.warehouse import Warehouse
from segments.types import BIGINT, BOOLEAN, DATE, DOUBLE, FLOAT, TIMESTAMP, VARCHAR

LAYOUT = Layout(None, "UTC", (), (), 1000)
LONG_TEXTS = ["x" * 300 + "a", "x" * 127 + "\U0010ffff" * 9, "\U0010ffff" * 200, "\ud7ff" * 200]
VALUES = AWKWARD_VALUES | {VARCHAR: AWKWARD_VALUES[VARCHAR] + LONG_TEXTS}


def order(value):
    if value is None:
        return (0, 0)
    return (2, 0) if value != value else (1, value)


def described(number, columns, rows, keys):
    def stats(column):
        present = [row[column.name] for row in rows if row[column.name] is not None]
        low, high = (pick(present, key=order, default=None) for pick in (min, max))
        return ColumnStats(column.type, low, high, len(rows) - len(present))

    tuples = sorted((tuple(row[k.name] for k in keys) for row in rows), key=tuple_order)
    ids, every = tuple(key.id for key in keys), {column.id: stats(column) for column in columns}
    return SegmentFile(str(number), 1, len(rows), 0, 1, every, ids, tuples[0], tuples[-1])


def tuple_order(values):
    return [order(value) for value in values]


def table_of(folder, columns, files):
    log = Warehouse(folder).log("t")
    change = Change(Definition(1, tuple(columns)), [Entry(file, LAYOUT) for file in files])
    Transaction(log, log.head(), Request("INSERT")).commit(lambda _: change)
    return Warehouse(folder).snapshot("t")


def holds(condition, row):
    if not isinstance(condition, Within):
        combine = all if isinstance(condition, AllOf) else any
        return combine(holds(part, row) for part in condition.parts)
    value = row.get(condition.column)
    if value is None:
        return condition.null
    at = order(value)
    return any(
        (r.low is None or order(r.low) < at or (r.low_included and order(r.low) == at))
        and (r.high is None or at < order(r.high) or (r.high_included and order(r.high) == at))
        for r in condition.ranges
    )


def random_condition(rng, columns, depth=2):
    if depth and rng.random() < 0.7:
        parts = tuple(random_condition(rng, columns, depth - 1) for _ in range(rng.randint(1, 3)))
        return rng.choice([AllOf, AllOf, AnyOf])(parts)
    column = rng.choice(columns)
    ends = {order(v): v for v in rng.choices(VALUES[column.type], k=rng.randint(1, 4))}
    ends = [ends[key] for key in sorted(ends)]
    if rng.random() < 0.5:
        ranges = [Range(end, end) for end in ends]
    else:
        spans = list(pairwise([None, *ends, None]))[rng.randint(0, 1) :: 2]
        ranges = [Range(*span, rng.random() < 0.5, rng.random() < 0.5) for span in spans]
    return Within(column.name, tuple(ranges[rng.randint(0, 5) == 0 :]), rng.random() < 0.2)


@pytest.mark.parametrize("seed", range(30))
def test_no_segment_with_a_matching_row_is_pruned(tmp_path, monkeypatch, seed):
    if seed % 2:  # As in a large table.
        monkeypatch.setattr("segments.table.snapshot._MANY_SEGMENTS", 40)
        monkeypatch.setattr("segments.table.snapshot._FEW_SEGMENTS", 40)
    rng = random.Random(seed)
    kinds = rng.choices(
        [BIGINT, DOUBLE, DOUBLE, FLOAT, VARCHAR, VARCHAR, TIMESTAMP, DATE, BOOLEAN], k=4
    )
    columns = [StoredColumn(id, f"c{id}", kind) for id, kind in enumerate(kinds)]
    files, contents = [], []
    for _ in range(4):
        # An older load lacks a column, or holds a narrower type.
        held = [
            StoredColumn(c.id, c.name, rng.choice([BIGINT, FLOAT, DOUBLE]))
            if c.type == DOUBLE
            else c
            for c in rng.sample(columns, rng.randint(3, 4))
        ]
        keys = held[: rng.randint(0, 4)]
        pools = {c.name: [None, *rng.choices(VALUES[c.type], k=4)] for c in held}
        rows = [{name: rng.choice(pool) for name, pool in pools.items()} for _ in range(60)]
        rows.sort(key=lambda row: tuple_order(row[key.name] for key in keys))
        for start, stop in pairwise([0, *sorted(rng.sample(range(1, 60), 11)), 60]):
            files.append(described(len(files), held, rows[start:stop], keys))
            contents.append(rows[start:stop])
    for row in (row for rows in contents for row in rows):
        for column in columns:
            if column.type == DOUBLE and row.get(column.name) is not None:
                row[column.name] = float(row[column.name])

    table = table_of(tmp_path, columns, files)
    for _ in range(40):
        condition = random_condition(rng, columns)
        needed = {
            str(n) for n, rows in enumerate(contents) if any(holds(condition, r) for r in rows)
        }
        assert needed <= {file.path for file in table.segments(condition)}, condition


def equals(name, value):
    return Within(name, (Range(value, value),))


@pytest.mark.parametrize("per_segment", [7, 1])  # The larger list is read from a checkpoint.
def test_a_whole_key_finds_the_one_segment_that_holds_it(tmp_path, per_segment):
    columns = [
        StoredColumn(1, "a", VARCHAR),
        StoredColumn(2, "b", DOUBLE),
        StoredColumn(3, "c", BIGINT),
    ]
    rows = [
        {"a": a, "b": b, "c": c}
        for a in [None, "", "a", "é"]
        for b in [None, -math.inf, -0.0, 1.5, math.nan]
        for c in [None, -(2**63), *range(25), 2**63 - 2, 2**63 - 1]
    ]
    pieces = [rows[at : at + per_segment] for at in range(0, len(rows), per_segment)]
    files = [described(n, columns, piece, columns) for n, piece in enumerate(pieces)]
    table = table_of(tmp_path, columns, files)
    assert (table.contents.packed is not None) == (per_segment == 1)
    for at, row in enumerate(rows):
        tests = [Within(n, (), True) if v is None else equals(n, v) for n, v in row.items()]
        assert [file.path for file in table.segments(AllOf(tuple(tests)))] == [
            str(at // per_segment)
        ]


def test_a_segment_that_lacks_a_column_holds_only_nulls_in_it(tmp_path):
    old, new = StoredColumn(1, "old", BIGINT), StoredColumn(2, "new", BIGINT)
    files = [described(0, [old], [{"old": 1}], []), described(1, [new], [{"new": 1}], [])]
    table = table_of(tmp_path, [old, new], files)
    assert [file.path for file in table.segments(equals("new", 1))] == ["1"]
    assert [file.path for file in table.segments(Within("new", (), null=True))] == ["0"]
    assert table.stats("new") == ColumnStats(BIGINT, 1, 1, 1)
