"""The main job: TPC-H lineitem from Parquet into a partitioned, clustered table, beside peers."""

import logging
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass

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

BLOCK_ROWS = [1_000_000, 3_000_000, 6_100_000]  # For ClickHouse to choose the best of.
HOT_KEY = "CASE WHEN l_orderkey % 2 = 0 THEN 0 ELSE l_partkey END AS l_hot"
TOTALS = """
    SELECT l_returnflag, count(*), sum(l_orderkey), sum(CAST(l_extendedprice AS DOUBLE)),
           sum(length(l_comment))
    FROM {} GROUP BY l_returnflag ORDER BY l_returnflag
"""


@dataclass(frozen=True)
class Layout:
    name: str
    keys: str
    by_year: bool = True

    @property
    def columns(self):
        return f"*, {HOT_KEY}" if "l_hot" in self.keys else "*"


LAYOUTS = [
    Layout("few-valued string", "l_shipmode, l_partkey"),
    Layout("many-valued string", "l_comment, l_orderkey"),
    Layout("integer", "l_partkey, l_suppkey"),
    Layout("skewed", "l_hot, l_suppkey"),
    Layout("one chunk", "l_shipmode, l_partkey", by_year=False),
]


def msq_statement(source, layout):
    return f"""
        REPLACE INTO lineitem OVERWRITE ALL
        SELECT CAST(l_shipdate AS TIMESTAMP) AS __time, {layout.columns} FROM {source}
        PARTITIONED BY {"YEAR" if layout.by_year else "ALL"} CLUSTERED BY {layout.keys}
    """


def load_msq(db, source, layout, repeat):
    """Seconds, bytes and totals, as every loader gives them."""

    def clear():
        db.sql("DROP TABLE IF EXISTS lineitem")
        if made:
            db.sql("VACUUM lineitem RETAIN 0 HOURS")

    made = []
    seconds, _ = timed(lambda: made.append(db.sql(msq_statement(source, layout))), repeat, clear)
    [(size,)] = msq_rows(db, "SELECT SUM(size) FROM sys.segments WHERE datasource = 'lineitem'")
    return seconds, size, msq_rows(db, TOTALS.format("lineitem"))


def load_clickhouse(session, source, layout, repeat):
    query = f"SELECT {layout.columns} FROM {source}"
    partition = "PARTITION BY toYear(l_shipdate)" if layout.by_year else ""

    def create():
        session.query("DROP TABLE IF EXISTS lineitem SYNC")
        session.query(
            f"CREATE TABLE lineitem ENGINE = MergeTree {partition} ORDER BY ({layout.keys}) "
            f"EMPTY AS {query} SETTINGS schema_inference_make_columns_nullable = 0"
        )

    def load(block_rows):
        session.query(
            f"INSERT INTO lineitem {query} SETTINGS schema_inference_make_columns_nullable = 0, "
            f"min_insert_block_size_rows = {block_rows}, min_insert_block_size_bytes = 0"
        )
        session.query("OPTIMIZE TABLE lineitem FINAL SETTINGS optimize_skip_merged_partitions = 1")

    trials = {rows: timed(lambda r=rows: load(r), 1, create, False)[0] for rows in BLOCK_ROWS}
    best = min(trials, key=trials.get)
    seconds, _ = timed(lambda: load(best), repeat, create, warm=False)

    def rows(sql):
        return [tuple(row.values()) for row in session.query(sql, "ArrowTable").to_pylist()]

    [(size,)] = rows(
        "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'lineitem'"
    )
    return seconds, size, rows(TOTALS.format("lineitem"))


def load_duckdb(connection, source, layout, repeat):
    order = f"year(l_shipdate), {layout.keys}" if layout.by_year else layout.keys
    create = f"CREATE TABLE lineitem AS SELECT {layout.columns} FROM {source} ORDER BY {order}"
    seconds, _ = timed(
        lambda: connection.execute(f"{create}; CHECKPOINT"),
        repeat,
        lambda: connection.execute("DROP TABLE IF EXISTS lineitem; CHECKPOINT"),
        warm=False,
    )
    used = connection.sql("SELECT used_blocks * block_size FROM pragma_database_size()")
    return seconds, used.fetchall()[0][0], connection.sql(TOTALS.format("lineitem")).fetchall()


def load_ray_data(path, folder, layout, reader):
    """One run, on the Ray that msq started. It is too far behind to need more."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    ray.data.DataContext.get_current().enable_progress_bars = False

    def prepare(table):
        plain = [
            f.with_type(pa.string()) if f.type == pa.string_view() else f for f in table.schema
        ]
        table = table.cast(pa.schema(plain))
        if "l_hot" in layout.keys:
            is_even = pc.equal(pc.bit_wise_and(table["l_orderkey"], 1), 0)
            table = table.append_column("l_hot", pc.if_else(is_even, 0, table["l_partkey"]))
        return table.append_column("year", pc.year(table["l_shipdate"]))

    def load():
        rows = ray.data.read_parquet(str(path)).map_batches(
            prepare, batch_format="pyarrow", batch_size=None
        )
        rows.sort(["year"] * layout.by_year + layout.keys.split(", ")).write_parquet(str(folder))

    seconds, _ = timed(load, 1, lambda: shutil.rmtree(folder, ignore_errors=True), warm=False)
    totals = reader.sql(TOTALS.format(f"'{folder}/*.parquet'")).fetchall()
    return seconds, folder_bytes(folder), totals


def cold_start(folder, path, ray):
    """A new process that loads once and exits."""
    command = [sys.executable, "-m", "msq", "sql", msq_statement(parquet(path), LAYOUTS[0])]
    started = time.perf_counter()
    subprocess.run([*command, "--warehouse", folder, "--ray", ray], check=True, capture_output=True)
    return time.perf_counter() - started


def main():
    chosen = options(__doc__, scale=2.0, peers="ClickHouse,DuckDB,Ray Data", only="")
    path, peers = (
        tpch(chosen.scale) / "lineitem.parquet",
        list(filter(None, chosen.peers.split(","))),
    )
    with scratch() as folder:
        with (
            msq_in(folder, chosen.ray) as db,
            clickhouse_in(folder) as clickhouse,
            duckdb_in(folder) as duckdb,
        ):
            loaders = {
                "ClickHouse": lambda lay: load_clickhouse(
                    clickhouse, f"file('{path}')", lay, chosen.repeat
                ),
                "DuckDB": lambda lay: load_duckdb(duckdb, f"'{path}'", lay, chosen.repeat),
                "Ray Data": lambda lay: load_ray_data(path, folder / "ray-data", lay, duckdb),
            }
            show(
                "Keys",
                "msq",
                *peers,
                "Speed against the fastest",
                "Bytes against ClickHouse",
                header=True,
            )
            for layout in (layout for layout in LAYOUTS if chosen.only in layout.name):
                mine = load_msq(db, parquet(path), layout, chosen.repeat)
                others = {peer: loaders[peer](layout) for peer in peers}
                for peer, (_, _, totals) in others.items():
                    agree(f"{layout.name}, {peer}", mine[2], totals)
                cells = [
                    f"{s:.2f} s, {size / 1e6:.0f} MB" for s, size, _ in (mine, *others.values())
                ]
                speed = (
                    min((seconds for seconds, _, _ in others.values()), default=mine[0]) / mine[0]
                )
                size = mine[1] / others.get("ClickHouse", mine)[1]
                show(layout.name, *cells, f"{speed:.2f}x", f"{size:.2f}x")
        for ray in ("local", "off"):
            print(f"Cold start with --ray {ray}: {cold_start(folder / ray, path, ray):.2f} s")


if __name__ == "__main__":
    main()
