"""Times dashboard queries beside DuckDB and ClickHouse, and compares the answers.

    python perf/dashboard.py [--rows N] [--queries FILE] [--only REGEX] [--reload msq,DuckDB,...]

The tables are `lineorder` (the flat Star Schema Benchmark) and `events` (web events), of N rows
each; dashboard_data.py has their columns. They are generated and loaded at first use, and kept.

A query file is a series of entries like this one:

    -- name: visitors by system
    -- tolerance: 0.05
    SELECT {props.device.os}, APPROX_COUNT_DISTINCT(user_id) FROM events GROUP BY 1 ORDER BY 1
    -- ClickHouse:
    SELECT {props.device.os}, uniq(user_id) FROM events GROUP BY 1 ORDER BY 1

The first text is for every engine that has none of its own (`-- DuckDB:`, `-- ClickHouse:`).
`{props.a.b}` is a path of the JSON column as text, and `{props.a.b:BIGINT}` as an integer. Rows
are compared in order, so a query must fix their order. `tolerance` is for estimates: the share by
which a number may differ from ClickHouse's. Without it, all three engines must agree.
"""

import math
import re
import shutil
import statistics
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import dashboard_data
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from harness import DATA, agree, clickhouse_in, duckdb_in, msq_in, options, parquet, show, timed

WRITERS = {"lineorder": dashboard_data.write_lineorder, "events": dashboard_data.write_events}
MSQ_LAYOUTS = {
    "lineorder": "PARTITIONED BY YEAR CLUSTERED BY __time, lo_orderkey, lo_linenumber",
    "events": "PARTITIONED BY DAY CLUSTERED BY site_id",
}
CLICKHOUSE_ORDERS = {
    "lineorder": "__time, lo_orderkey, lo_linenumber",
    "events": "toDate(__time), site_id, __time",
}
MANY_VALUED = {"c_name", "p_name", "session_id", "url", "title", "referrer", "search_phrase"}
NULLABLE = {"referrer", "revenue"}


def load_msq(db, table, file):
    db.sql(f"INSERT INTO {table} SELECT * FROM {parquet(file)} {MSQ_LAYOUTS[table]}")


def load_duckdb(connection, table, file):
    names = pq.read_schema(file).names
    listed = ", ".join("props::VARIANT AS props" if name == "props" else name for name in names)
    connection.execute(f"CREATE TABLE {table} AS SELECT {listed} FROM '{file}'; CHECKPOINT")


def load_clickhouse(session, table, file):
    metadata = pq.read_metadata(file)

    def type_of(at, field):
        if field.name == "props":
            return "JSON"
        if pa.types.is_string(field.type):
            return "String" if field.name in MANY_VALUED else "LowCardinality(String)"
        if pa.types.is_integer(field.type):
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            top = max(group.column(at).statistics.max for group in groups)
            return next(f"Int{bits}" for bits in (8, 16, 32, 64) if top < 1 << bits - 1)
        if pa.types.is_timestamp(field.type):
            return "DateTime64(3, 'UTC')" if table == "events" else "DateTime('UTC')"
        return "Bool" if pa.types.is_boolean(field.type) else "Float64"

    listed = ", ".join(
        f"{field.name} {type_of(at, field)} {'NULL' * (field.name in NULLABLE)}"
        for at, field in enumerate(pq.read_schema(file))
    )
    engine = f"MergeTree ORDER BY ({CLICKHOUSE_ORDERS[table]})"
    session.query(f"CREATE TABLE {table} ({listed}) ENGINE = {engine}")
    session.query(f"INSERT INTO {table} SELECT * FROM file('{file}')")
    session.query(f"OPTIMIZE TABLE {table} FINAL")


LOADERS = {"msq": load_msq, "DuckDB": load_duckdb, "ClickHouse": load_clickhouse}
RUNNERS = {
    "msq": lambda db, sql: db.sql(sql).to_arrow(),
    "DuckDB": lambda connection, sql: connection.sql(sql).to_arrow_table(),
    "ClickHouse": lambda session, sql: session.query(sql, "ArrowTable"),
}
PATHS = {
    "msq": ("JSON_VALUE(props, '${}')", "JSON_VALUE(props, '${}' RETURNING BIGINT)"),
    "DuckDB": ("(props{}::VARCHAR)", "(props{}::BIGINT)"),
    "ClickHouse": ("props{}.:String", "props{}.:Int64"),
}


def source_file(folder, table, rows):
    file = folder / f"{table}.parquet"
    if not file.exists():
        with duckdb.connect() as connection:
            WRITERS[table](connection, rows, file.with_suffix(".partial"))
        file.with_suffix(".partial").rename(file)
    return file


def loaded(stack, engine, chosen):
    """A connection to the engine's copy of the tables."""
    shared = DATA / f"dashboard-{chosen.rows}"
    folder = shared / engine
    is_ready = (folder / "loaded").exists() and engine not in chosen.reload.split(",")
    if not is_ready:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    openers = {"DuckDB": duckdb_in, "ClickHouse": clickhouse_in}
    opener = openers.get(engine, partial(msq_in, ray=chosen.ray))
    connection = stack.enter_context(opener(folder))
    if engine == "ClickHouse":  # It would remember which rows each filter left.
        connection.query("SET use_query_condition_cache = 0")
    if not is_ready:
        for table in WRITERS:
            LOADERS[engine](connection, table, source_file(shared, table, chosen.rows))
        (folder / "loaded").touch()
    return connection


def read_queries(file):
    """Each entry's name, its tolerance, and its text for each engine."""
    for entry in re.split(r"^-- name: ", Path(file).read_text(), flags=re.MULTILINE)[1:]:
        name, tolerance, body = re.match(r"(?s)(.*?)\n(?:-- tolerance: (\S+))?(.*)", entry).groups()
        common, *own = re.split(r"^-- (DuckDB|ClickHouse):$", body, flags=re.MULTILINE)
        texts = dict.fromkeys(LOADERS, common) | dict(zip(own[::2], own[1::2], strict=True))
        yield name, float(tolerance or 0), {e: with_paths(sql, e) for e, sql in texts.items()}


def with_paths(sql, engine):
    def spelled(found):
        return PATHS[engine][bool(found[2])].format(found[1])

    return re.sub(r"\{props([.\w]+)(:BIGINT)?\}", spelled, sql).strip()


def rows_of(table):
    """With times and dates as ISO text, as the engines differ in units and zones."""
    columns = (
        column.cast(pa.timestamp("us")).cast(pa.string())
        if pa.types.is_temporal(column.type)
        else column
        for column in table.columns
    )
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


def compare(name, tolerance, answers):
    mine = answers.pop("msq")
    if not tolerance:
        for engine, theirs in answers.items():
            agree(f"{name} ({engine})", mine, theirs)
        return
    for row, other in zip(mine, answers["ClickHouse"], strict=True):
        for a, b in zip(row, other, strict=True):
            if a != b and not math.isclose(a, b, rel_tol=tolerance):
                sys.exit(f"{name}: the results differ: {row} against {other}")


def main():
    queries = str(Path(__file__).with_name("dashboard-queries.sql"))
    chosen = options(__doc__, rows=12_000_000, queries=queries, only="", reload="")
    speeds, slow = [], []
    with ExitStack() as stack:
        connections = {engine: loaded(stack, engine, chosen) for engine in LOADERS}
        show("Query", *(f"{engine}, ms" for engine in LOADERS), "Speed", header=True)
        for name, tolerance, texts in read_queries(chosen.queries):
            if not re.search(chosen.only, name):
                continue
            milliseconds, answers = [], {}
            for engine, connection in connections.items():
                run = partial(RUNNERS[engine], connection, texts[engine])
                seconds, table = timed(run, chosen.repeat)
                milliseconds.append(1000 * seconds)
                answers[engine] = rows_of(table)
            compare(name, tolerance, answers)
            mine, *others = milliseconds
            speeds.append(min(others) / mine)
            slow += [name] if mine > 10 and speeds[-1] < 0.5 else []
            show(name, *milliseconds, speeds[-1])
    mean = statistics.geometric_mean(speeds)
    print(f"\nGeometric mean of {len(speeds)} queries: {mean:.2f} times the faster peer's speed.")
    print(f"Over 10 ms and under half its speed: {', '.join(slow) or 'none'}.")


if __name__ == "__main__":
    main()
