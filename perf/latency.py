"""What a small statement costs: point queries beside DuckDB and ClickHouse, and start-up."""

import gzip
import json
import os
import random
import subprocess
import sys
from functools import partial

from harness import (
    agree,
    clickhouse_in,
    duckdb_in,
    msq_in,
    msq_rows,
    options,
    parquet,
    scratch,
    show,
    timed,
    tpch,
)

COLUMNS = "l_orderkey, l_linenumber, l_suppkey, l_shipmode"
# Each table's key, and whether it is cut into years, all of which may hold any key.
TABLES = {"by_order": ("l_orderkey", False), "by_part": ("l_partkey", True)}
QUERIES = {
    "Rows of a key": f"SELECT {COLUMNS} FROM by_order WHERE l_orderkey = {{}}",
    "Totals of a key": "SELECT count(*), sum(l_suppkey) FROM by_order WHERE l_orderkey = {}",
    "Rows of a key in one year": f"SELECT {COLUMNS} FROM by_part WHERE l_partkey = {{}} "
    "AND __time >= TIMESTAMP '1995-01-01 00:00:00' AND __time < TIMESTAMP '1996-01-01 00:00:00'",
    "Rows of a key in seven years": f"SELECT {COLUMNS} FROM by_part WHERE l_partkey = {{}}",
}
EDITS = 40_000


def msq_load(table, path):
    key, by_year = TABLES[table]
    return f"""
        REPLACE INTO {table} OVERWRITE ALL
        SELECT CAST(l_shipdate AS TIMESTAMP) AS __time, * FROM {parquet(path)}
        PARTITIONED BY {"YEAR" if by_year else "ALL"} CLUSTERED BY {key}
    """


def load(db, duckdb, clickhouse, path):
    for table, (key, by_year) in TABLES.items():
        db.sql(msq_load(table, path))
        duckdb.execute(
            f"CREATE TABLE {table} AS SELECT l_shipdate::TIMESTAMP AS __time, * FROM '{path}' "
            f"ORDER BY {'year(__time), ' * by_year}{key}; CHECKPOINT"
        )
        clickhouse.query(
            f"CREATE TABLE {table} ENGINE = MergeTree {'PARTITION BY toYear(__time)' * by_year} "
            f"ORDER BY {key} AS SELECT toDateTime(l_shipdate) AS __time, * FROM file('{path}') "
            "SETTINGS schema_inference_make_columns_nullable = 0"
        )
        clickhouse.query(f"OPTIMIZE TABLE {table} FINAL")


def asker(query, run, marker):
    """A function of a key, which is written into the query unless a parameter's marker is given."""
    if marker:
        return partial(run, query.format(marker))
    return lambda key: run(query.format(key), None)


def measure(name, ask, keys, expected):
    """The median milliseconds. No key is asked for twice, and every answer is checked."""
    answers, waiting = [], iter(keys)
    seconds, _ = timed(lambda: answers.append(ask(next(waiting))), len(keys) - 1)
    for answer, wanted in zip(answers, expected, strict=True):
        rows = zip(*(column.to_pylist() for column in answer.columns), strict=True)
        agree(name, sorted(rows), wanted)
    return seconds * 1000


def point_queries(folder, path, chosen):
    with (
        msq_in(folder, "off") as here,
        msq_in(folder, chosen.ray) as on_ray,
        duckdb_in(folder) as duckdb,
        clickhouse_in(folder) as clickhouse,
    ):
        load(on_ray, duckdb, clickhouse, path)
        engines = [
            (lambda sql, key: here.sql(sql, key and [key]).to_arrow(), "?"),
            (lambda sql, key: on_ray.sql(sql, key and [key]).to_arrow(), "?"),
            (lambda sql, key: duckdb.sql(sql, params=key and [key]).to_arrow_table(), "?"),
            (
                lambda sql, key: clickhouse.query(sql, "ArrowTable", params=key and {"k": key}),
                "{k:Int64}",
            ),
        ]
        # Both columns hold these numbers: a quarter of the order keys are in use.
        [(parts,)] = msq_rows(here, "SELECT max(l_partkey) FROM by_part")
        known, rng = [key for key in range(1, parts) if key % 32 < 8], random.Random(0)
        mine = ("msq in process, ms", f"msq with --ray {chosen.ray}, ms")
        show("Query", "Key as", *mine, "DuckDB, ms", "ClickHouse, ms", header=True)
        for name, query in QUERIES.items():
            for form in ("literal", "parameter"):
                keys = rng.sample(known, chosen.keys)
                expected = [sorted(duckdb.sql(query.format(key)).fetchall()) for key in keys]
                askers = (asker(query, run, form == "parameter" and mark) for run, mark in engines)
                show(name, form, *(measure(name, ask, keys, expected) for ask in askers))


def write_edits(path):
    """A day of events in the shape of a wiki's edits, as gzipped JSON lines."""
    rng = random.Random(0)
    with gzip.open(path, "wt") as file:
        for number in range(EDITS):
            hour, second = divmod(number * 86_400 // EDITS, 3600)
            edit = {
                "time": f"2024-05-06T{hour:02}:{second // 60:02}:{second % 60:02}.000Z",
                "channel": f"#wiki{int(rng.paretovariate(1)) % 50}",
                "page": f"Page {rng.randrange(EDITS)}",
                "editor": f"user{int(rng.paretovariate(0.3)) % 10_000}",
                "comment": rng.randbytes(rng.randrange(40)).hex(),
                "city": rng.choice([None] * 9 + [f"City {rng.randrange(1000)}"]),
                "isRobot": rng.random() < 0.4,
                "added": int(rng.expovariate(0.01)),
            }
            print(json.dumps(edit), file=file)


def start_up(folder, path, repeat):
    edits = folder / "edits.json.gz"
    write_edits(edits)
    small_load = f"""
        REPLACE INTO edits OVERWRITE ALL
        SELECT TIME_PARSE("time") AS __time, channel, page, editor, comment, city, isRobot, added
        FROM '{edits}' PARTITIONED BY HOUR CLUSTERED BY channel
    """

    def seconds(sql, ray, runs, **variables):
        place = ["--warehouse", folder / "started", "--ray", ray]
        command, environment = [sys.executable, "-m", "msq", "sql", sql, *place], os.environ
        run = partial(subprocess.run, command, check=True, capture_output=True)
        return timed(partial(run, env=environment | variables), runs, warm=runs > 1)[0]

    small = f"{EDITS:,} edits from gzipped JSON into 24 segments"
    show("A new process, from its start to its exit", "Seconds", header=True)
    show('`msq sql "SELECT 1"`', seconds("SELECT 1", "auto", repeat + 2))
    show(small, seconds(small_load, "auto", repeat))
    no_kernels = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    show("The same with no kernel compiled yet", seconds(small_load, "auto", 1, **no_kernels))
    for ray in ("off", "local"):
        name = f"`lineitem` clustered by a key, with `--ray {ray}`"
        show(name, seconds(msq_load("by_part", path), ray, 1))


def main():
    chosen = options(__doc__, scale=2.0, keys=200)
    path = tpch(chosen.scale) / "lineitem.parquet"
    with scratch() as folder:
        point_queries(folder, path, chosen)
        print()
        start_up(folder, path, chosen.repeat)


if __name__ == "__main__":
    main()
