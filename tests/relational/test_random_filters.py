"""Random filters keep DuckDB's rows, whether or not statistics and indexes skip any."""

import math
import random
from datetime import date, datetime, timedelta

import pyarrow as pa
import pytest
from relational.oracle import Pair
from support import AWKWARD_VALUES

import msq
from segments.types import BIGINT, BOOLEAN, DATE, DOUBLE, FLOAT, TIMESTAMP, VARCHAR

DAY = 86_400_000_000
COLUMNS = {
    "__time": TIMESTAMP,
    "i": BIGINT,
    "d": DOUBLE,
    "f": FLOAT,
    "s": VARCHAR,
    "u": VARCHAR,
    "b": BOOLEAN,
    "ts": TIMESTAMP,
    "dt": DATE,
}
ORDINARY = {
    BOOLEAN: lambda n: n > 0,
    BIGINT: lambda n: n,
    DOUBLE: lambda n: n / 4,
    FLOAT: lambda n: n / 4,
    VARCHAR: lambda n: f"{'x' * 299 if n % 5 == 0 else 'aé'[n % 2]}{n}",
    TIMESTAMP: lambda n: n * DAY // 7,
    DATE: lambda n: n * 9,
}
# Rows, rows for each segment and layout. The large table's segments have several blocks.
TABLES = {
    "by_text": (150, 5, "PARTITIONED BY ALL CLUSTERED BY s, i"),
    "by_number": (150, 5, "PARTITIONED BY ALL CLUSTERED BY b, d, f"),
    "by_day": (150, 5, "PARTITIONED BY DAY CLUSTERED BY i, ts"),
    "large": (60_000, 30_000, "PARTITIONED BY ALL CLUSTERED BY s, d"),
}
MODES = [
    {},
    {"usePruning": False},
    {"useIndexes": False},
    {"usePruning": False, "useIndexes": False},
]


def random_value(rng, name):
    kind = COLUMNS[name]
    if name != "__time" and rng.random() < 0.3:
        return rng.choice([*AWKWARD_VALUES[kind], None, None])
    spread = 2000 if name == "u" else 4 if name == "s" else 20
    return ORDINARY[kind](rng.randint(-spread, spread))


def make_tables(pair, seed):
    rng = random.Random(seed)
    for table, (count, per_segment, layout) in TABLES.items():
        columns = {"id": pa.array(range(count))}
        for name, kind in COLUMNS.items():
            values = pa.array(
                [random_value(rng, name) for _ in range(min(count, 3000))], kind.arrow
            )
            columns[name] = values.take(rng.choices(range(len(values)), k=count))
        pair.add(table, pa.table(columns), layout, rowsPerSegment=per_segment)


def literal(value, kind):
    if value is None:
        return "NULL"
    if kind == TIMESTAMP:
        return f"TIMESTAMP '{datetime(1970, 1, 1) + timedelta(microseconds=value)}'"
    if kind == DATE:
        return f"DATE '{date(1970, 1, 1) + timedelta(days=value)}'"
    if kind in (DOUBLE, FLOAT):
        text = "NaN" if math.isnan(value) else repr(value).replace("inf", "Infinity")
        return f"CAST('{text}' AS DOUBLE)"
    return f"'{value}'" if kind == VARCHAR else f"({value})"


def random_subject(rng, name):
    """The column or a function of it that keeps its order, and a column to draw constants from."""
    kind = COLUMNS[name]
    functions = {
        TIMESTAMP: [
            (
                f"CAST(DATE_TRUNC('{rng.choice(['hour', 'day', 'month'])}', {name}) AS TIMESTAMP)",
                name,
            ),
            (f"CAST({name} AS DATE)", "dt"),
            (f"({name} + INTERVAL '1' DAY)", name),
            (f"(EXTRACT(YEAR FROM {name}) - 1970)", "i"),
        ],
        DATE: [(f"CAST({name} AS TIMESTAMP)", "ts")],
        BIGINT: [(f"CAST({name} AS DOUBLE)", "d"), (f"({name} / 3)", name)],
        DOUBLE: [(f"({name} + 1)", name), (f"({name} * 2)", name), (f"FLOOR({name})", name)],
    }.get(kind)
    return rng.choice(functions) if functions and rng.random() < 0.35 else (name, name)


def random_test(rng, name):
    subject, like = random_subject(rng, name)
    x, y, *others = (literal(random_value(rng, like), COLUMNS[like]) for _ in range(6))
    negation = rng.choice(["", "", "NOT "])
    choices = [
        *(f"{subject} {operator} {x}" for operator in ("=", "=", "<>", "<", "<=", ">", ">=")),
        f"{x} {rng.choice(['<', '>=', '='])} {subject}",
        f"{subject} {negation}BETWEEN {x} AND {y}",
        f"{subject} {negation}IN ({', '.join([x, y, *others[: rng.randint(0, 4)]])})",
        f"{subject} IS {negation}NULL",
        f"{subject} IS {negation}DISTINCT FROM {x}",
    ]
    if COLUMNS[name] == VARCHAR:
        prefix = (random_value(rng, name) or "")[: rng.choice([0, 1, 2, 300])]
        choices += [f"{name} {negation}LIKE '{prefix}{end}'" for end in ("%", "%", "", "_", "%1")]
    if COLUMNS[name] == BOOLEAN:
        choices += [name] * 4
    return rng.choice(choices)


def random_filter(rng, names, depth):
    if not depth or rng.random() < 0.25:
        return f"({random_test(rng, rng.choice(names))})"
    first, second = (random_filter(rng, names, depth - 1) for _ in range(2))
    truth = rng.choice(["TRUE", "NOT TRUE", "FALSE", "NOT FALSE"])
    both = [f"({first} AND {second})", f"({first} OR {second})"]
    return rng.choice(
        [*both, *both, f"(NOT {rng.choice(both)})", f"({rng.choice(both)} IS {truth})"]
    )


def random_query(seed):
    rng = random.Random(seed)
    names = rng.sample(list(COLUMNS), rng.randint(1, 3))
    where = random_filter(rng, names, rng.randint(0, 3))
    return f"SELECT COUNT(*), SUM(id), SUM(id * id) FROM {rng.choice(list(TABLES))} WHERE {where}"


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with msq.connect(tmp_path_factory.mktemp("filters"), ray="off") as db:
        pair = Pair(db)
        make_tables(pair, seed=0)
        yield pair


@pytest.mark.parametrize("seed", range(120))
def test_pruning_and_indexes_change_no_answer(pair, seed):
    pair.check(random_query(seed), MODES)
