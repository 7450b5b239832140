"""The main job: Parquet into a partitioned, clustered table, beside peers.

--cases and --peers take names with commas between them; a part of a case's name will do.
"""

import logging
import shutil
import statistics
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from harness import (
    agree,
    clickhouse_in,
    duckdb_in,
    folder_bytes,
    msq_in,
    msq_rows,
    options,
    parquet,
    scratch,
    show,
    timed,
    tpch,
)
from joins import GIGABYTE, peak_memory
from load_data import timed_lineitem, wide

BLOCK_ROWS = [1_000_000, 3_000_000, 6_100_000]  # For ClickHouse to choose the best of.
CLICKHOUSE_CHUNKS = {"YEAR": "toYear", "MONTH": "toYYYYMM", "HOUR": "toStartOfHour"}
HOT_KEY = "CASE WHEN l_orderkey % 2 = 0 THEN 0 ELSE l_partkey END AS l_hot"
TOTALS = """
    SELECT l_returnflag, count(*), sum(l_orderkey), sum(CAST(l_extendedprice AS DOUBLE)),
           sum(length(l_comment))
    FROM {} GROUP BY l_returnflag ORDER BY l_returnflag
"""
WIDE_TOTALS = "SELECT count(*), sum(c0), count(c2), sum(c7), sum(length(c98)) FROM {}"
DIMENSIONS = "l_shipdate, l_shipmode, l_returnflag, l_linestatus"
METRICS = """count(*) AS line_count, sum(l_quantity) AS quantity, sum(l_extendedprice) AS price,
    max(l_orderkey) AS last_order"""
ROLLUP_TOTALS = """
    SELECT count(*), sum(line_count), sum(CAST(price AS DOUBLE)), sum(last_order) FROM {}
"""


def lineitem(scale):
    return tpch(scale) / "lineitem.parquet"


@dataclass(frozen=True)
class Case:
    name: str
    keys: str
    grain: str = "YEAR"
    file: Callable = lineitem
    time: str = "l_shipdate"
    columns: str = "*"
    grouping: str = ""
    totals: str = TOTALS


def rollup(name, dimensions):
    return Case(
        name,
        "l_shipmode, l_returnflag",
        columns=f"{dimensions}, {METRICS}",
        grouping=f"GROUP BY {dimensions}",
        totals=ROLLUP_TOTALS,
    )


CASES = [
    Case("few-valued string", "l_shipmode, l_partkey"),
    Case("many-valued string", "l_comment, l_orderkey"),
    Case("integer", "l_partkey, l_suppkey"),
    Case("skewed", "l_hot, l_suppkey", columns=f"*, {HOT_KEY}"),
    Case("one chunk", "l_shipmode, l_partkey", "ALL"),
    Case("100 columns", "c3, c10", "MONTH", wide, "ts", totals=WIDE_TOTALS),
    rollup("rollup, strong", DIMENSIONS),  # About 26,000 groups.
    rollup("rollup, weak", f"{DIMENSIONS}, l_discount, l_tax"),  # 2.5 million at scale 2.
    Case("hourly chunks", "l_shipmode, l_partkey", "HOUR", timed_lineitem, "ts"),
]
SOURCES = {"ClickHouse": "file('{}')".format, "DuckDB": "'{}'".format, "Ray Data": str}
GROWTH = "ten times the rows"


@dataclass(frozen=True)
class Loader:
    """One engine's way to do one case."""

    clear: Callable
    load: Callable
    size: Callable
    totals: Callable

    def seconds(self, repeat):
        return [timed(self.load, 1, self.clear, warm=False)[0] for _ in range(repeat)]


def msq_statement(case, source):
    return f"""
        REPLACE INTO loaded OVERWRITE ALL
        SELECT CAST({case.time} AS TIMESTAMP) AS __time, {case.columns}
        FROM {source} {case.grouping} PARTITIONED BY {case.grain} CLUSTERED BY {case.keys}
    """


def msq_loader(db, case, source, **context):
    def size():
        return msq_rows(db, "SELECT SUM(size) FROM sys.segments")[0][0]

    def clear():
        if size():
            db.sql("DROP TABLE loaded; VACUUM loaded RETAIN 0 HOURS")

    context["finalizeAggregations"] = not case.grouping
    return Loader(
        clear,
        lambda: db.sql(msq_statement(case, source), context=context),
        size,
        lambda: msq_rows(db, case.totals.format("loaded")),
    )


def clickhouse_loader(session, case, source, block_rows):
    """It does not sync its files. Columns are nullable only where the input's schema says so."""
    query = f"SELECT {case.columns} FROM {source} {case.grouping}"
    chunk = CLICKHOUSE_CHUNKS.get(case.grain)
    partition = f"PARTITION BY {chunk}({case.time})" if chunk else ""
    if case.grain == "HOUR":  # Each block would make a part for every hour.
        block_rows = 1 << 40
    session.query(
        "SET schema_inference_make_columns_nullable = 'auto', max_partitions_per_insert_block = 0"
    )

    def create():
        session.query("DROP TABLE IF EXISTS loaded SYNC")
        session.query(
            f"CREATE TABLE loaded ENGINE = MergeTree {partition} ORDER BY ({case.keys}) "
            f"EMPTY AS {query}"
        )

    def load():
        session.query(
            f"INSERT INTO loaded {query} "
            f"SETTINGS min_insert_block_size_rows = {block_rows}, min_insert_block_size_bytes = 0"
        )
        session.query("OPTIMIZE TABLE loaded FINAL SETTINGS optimize_skip_merged_partitions = 1")

    def rows(sql):
        return [tuple(row.values()) for row in session.query(sql, "ArrowTable").to_pylist()]

    size = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'loaded'"
    return Loader(
        create, load, lambda: rows(size)[0][0], lambda: rows(case.totals.format("loaded"))
    )


def best_block_rows(session, source):
    return min(
        BLOCK_ROWS, key=lambda rows: clickhouse_loader(session, CASES[0], source, rows).seconds(1)
    )


def duckdb_loader(connection, case, source):
    """It has no partitions, so the chunk is the first sort key."""
    chunk = "" if case.grain == "ALL" else f"date_trunc('{case.grain}', {case.time}), "
    query = f"SELECT {case.columns} FROM {source} {case.grouping} ORDER BY {chunk}{case.keys}"
    size = "SELECT used_blocks * block_size FROM pragma_database_size()"
    return Loader(
        lambda: connection.execute("DROP TABLE IF EXISTS loaded; CHECKPOINT"),
        lambda: connection.execute(f"CREATE TABLE loaded AS {query}; CHECKPOINT"),
        lambda: connection.sql(size).fetchall()[0][0],
        lambda: connection.sql(case.totals.format("loaded")).fetchall(),
    )


def ray_data_loader(folder, reader, case, path):
    """On the Ray that msq started. It is too far behind to need more than the first case."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    ray.data.DataContext.get_current().enable_progress_bars = False

    def prepare(table):
        plain = [
            f.with_type(pa.string()) if f.type == pa.string_view() else f for f in table.schema
        ]
        return table.cast(pa.schema(plain)).append_column("year", pc.year(table[case.time]))

    def load():
        rows = ray.data.read_parquet(path).map_batches(
            prepare, batch_format="pyarrow", batch_size=None
        )
        rows.sort(["year", *case.keys.split(", ")]).write_parquet(str(folder))

    return Loader(
        lambda: shutil.rmtree(folder, ignore_errors=True),
        load,
        lambda: folder_bytes(folder),
        lambda: reader.sql(case.totals.format(f"'{folder}/*.parquet'")).fetchall(),
    )


def compare(case, mine, others, columns, repeat):
    """Each peer runs once, and the fastest as often as msq."""
    runs = {"msq": mine.seconds(repeat)} | {peer: each.seconds(1) for peer, each in others.items()}
    fastest = min(others, key=runs.get, default="msq")
    runs[fastest] += others[fastest].seconds(repeat - 1) if others else []
    seconds = {name: statistics.median(each) for name, each in runs.items()}
    sizes = {"msq": mine.size()} | {peer: each.size() for peer, each in others.items()}
    for peer, loader in others.items():
        agree(f"{case.name}, {peer}", mine.totals(), loader.totals())
    for loader in (mine, *others.values()):
        loader.clear()
    cells = {name: f"{seconds[name]:.2f} s, {sizes[name] / 1e6:.0f} MB" for name in runs}
    show(
        case.name,
        *(cells.get(name, "") for name in columns),
        f"{min(map(seconds.get, others)) / seconds['msq']:.2f}x" if others else "",
        f"{sizes['msq'] / sizes['ClickHouse']:.2f}x" if "ClickHouse" in sizes else "",
    )


def beside_peers(db, folder, cases, chosen):
    names = ["msq", *filter(None, chosen.peers.split(","))]
    with ExitStack() as opened:
        duckdb = opened.enter_context(duckdb_in(folder))
        peers = {
            "DuckDB": partial(duckdb_loader, duckdb),
            "Ray Data": partial(ray_data_loader, folder / "ray-data", duckdb),
        }
        if "ClickHouse" in names:
            session = opened.enter_context(clickhouse_in(folder))
            first = SOURCES["ClickHouse"](lineitem(chosen.scale))
            rows = chosen.block_rows or best_block_rows(session, first)
            peers["ClickHouse"] = partial(clickhouse_loader, session, block_rows=rows)
        show("Case", *names, "Speed against the fastest", "Bytes against ClickHouse", header=True)
        for case in cases:
            path = case.file(chosen.scale)
            wanted = [name for name in names[1:] if name != "Ray Data" or case == CASES[0]]
            others = {name: peers[name](case, SOURCES[name](path)) for name in wanted}
            compare(case, msq_loader(db, case, parquet(path)), others, names, chosen.repeat)
    print()


def growth(folder, chosen):
    """The first case at half the scale and at five times it, on new workers."""
    show("Rows", "Seconds", "Against the first", "Peak of a worker, GB", header=True)
    seconds = []
    with msq_in(folder, chosen.ray) as db:
        for scale in (chosen.scale / 2, chosen.scale * 5):
            loader = msq_loader(db, CASES[0], parquet(lineitem(scale)), memoryLimit=GIGABYTE)
            if not seconds:
                loader.load()
            with peak_memory() as peaks:
                seconds.append(statistics.median(loader.seconds(chosen.repeat)))
            rows = sum(row[1] for row in loader.totals())
            show(f"{rows:,}", seconds[-1], seconds[-1] / seconds[0], peaks["worker"] / GIGABYTE)
    print()


def main():
    chosen = options(__doc__, scale=2.0, peers="ClickHouse,DuckDB,Ray Data", cases="", block_rows=0)

    def is_wanted(name):
        return any(part in name for part in chosen.cases.split(","))

    with scratch() as folder:
        if cases := [case for case in CASES if is_wanted(case.name)]:
            with msq_in(folder, chosen.ray) as db:
                warming = parquet(cases[0].file(chosen.scale))
                msq_loader(db, cases[0], warming).load()
                beside_peers(db, folder, cases, chosen)
        if is_wanted(GROWTH):
            growth(folder / "growth", chosen)


if __name__ == "__main__":
    main()
