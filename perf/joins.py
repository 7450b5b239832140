"""Shuffles: a join-and-load beside DuckDB, a hot key, and time and memory as the input grows."""

import threading
from contextlib import contextmanager

import psutil
import pyarrow.parquet as pq
from harness import agree, duckdb_in, msq_in, msq_rows, options, parquet, scratch, show, timed, tpch

COLUMNS = """
    l_orderkey, l_partkey, l_suppkey, l_quantity, l_extendedprice, l_discount, l_returnflag,
    l_shipdate, l_shipmode, o_custkey, o_orderstatus, o_totalprice, o_orderpriority, o_clerk
"""
KEYS = "o_orderpriority, o_custkey"
TOTALS = """
    SELECT o_orderpriority, count(*), sum(l_partkey), sum(o_totalprice), count(DISTINCT o_clerk)
    FROM sales GROUP BY 1 ORDER BY 1
"""
SHUFFLE = {"sqlJoinAlgorithm": "sortMerge"}
GIGABYTE = 10**9
LIMITED = {"memoryLimit": GIGABYTE}
GROUPED = """
    SELECT sum(n), max(total) FROM (
        SELECT count(*) AS n, sum(l_quantity) AS total FROM {} GROUP BY l_partkey, l_shipdate
    )
"""
ORDERED = "SELECT l_orderkey, l_partkey, l_extendedprice FROM {} ORDER BY 3, 2"
WINDOWED = """
    SELECT count(*), max(total) FROM (
        SELECT sum(l_quantity) OVER (PARTITION BY l_partkey ORDER BY l_shipdate) AS total FROM {}
    )
"""


def joined(scale, source):
    lineitem, orders = (source(tpch(scale) / f"{name}.parquet") for name in ("lineitem", "orders"))
    return f"""
        SELECT CAST(o_orderdate AS TIMESTAMP) AS __time, {COLUMNS}
        FROM {lineitem} AS l JOIN {orders} AS o ON l_orderkey = o_orderkey
    """


def load(db, scale, **context):
    query = joined(scale, parquet)
    sql = f"REPLACE INTO sales OVERWRITE ALL {query} PARTITIONED BY YEAR CLUSTERED BY {KEYS}"
    return db.sql(sql, context=SHUFFLE | context)


def join_and_load(db, duckdb, chosen):
    query = joined(chosen.scale, lambda path: f"'{path}'")
    create = f"CREATE TABLE sales AS {query} ORDER BY year(o_orderdate), {KEYS}; CHECKPOINT"
    mine, _ = timed(lambda: load(db, chosen.scale), chosen.repeat)
    theirs, _ = timed(
        lambda: duckdb.execute(create),
        chosen.repeat,
        lambda: duckdb.execute("DROP TABLE IF EXISTS sales; CHECKPOINT"),
    )
    agree("join-and-load", msq_rows(db, TOTALS), duckdb.sql(TOTALS).fetchall())
    print(
        f"Join and load: msq {mine:.2f} s, DuckDB {theirs:.2f} s, {theirs / mine:.2f}x its speed\n"
    )


def hot_key(db, duckdb, chosen):
    seconds = []
    for key in ("l_orderkey", "CASE WHEN l_partkey % 2 = 0 THEN 1 ELSE l_orderkey END"):

        def query(source, key=key):
            lineitem, orders = (
                source(tpch(chosen.scale) / f"{n}.parquet") for n in ("lineitem", "orders")
            )
            return f"""
                SELECT o_orderpriority, count(*), sum(l_extendedprice)
                FROM (SELECT {key} AS k, l_extendedprice FROM {lineitem}) AS l
                JOIN {orders} AS o ON k = o_orderkey GROUP BY 1 ORDER BY 1
            """

        elapsed, rows = timed(lambda q=query: msq_rows(db, q(parquet), **SHUFFLE), chosen.repeat)
        agree(key, rows, duckdb.sql(query(lambda path: f"'{path}'")).fetchall())
        seconds.append(elapsed)
    uniform, hot = seconds
    print(
        f"Even keys {uniform:.2f} s, one key in half the rows {hot:.2f} s: {hot / uniform:.2f}x\n"
    )


@contextmanager
def peak_memory():
    """The largest resident size of any worker, mapped files included, and of shared memory."""
    peaks, done = {"worker": 0, "shared": 0}, threading.Event()
    everyone = psutil.Process().children(recursive=True)
    workers = [child for child in everyone if "ray::Worker" in child.name()] or [psutil.Process()]
    shared_before = psutil.virtual_memory().shared

    def watch():
        while not done.wait(0.02):
            peaks["worker"] = max(peaks["worker"], *(w.memory_info().rss for w in workers))
            peaks["shared"] = max(peaks["shared"], psutil.virtual_memory().shared - shared_before)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def growing_work(db, scale):
    """Each does its work, and gives a count that must equal the rows of lineitem."""
    lineitem = parquet(tpch(scale) / "lineitem.parquet")

    def count_of(sql):
        return lambda: msq_rows(db, sql.format(lineitem), **LIMITED)[0][0]

    def ordered():
        result = db.sql(ORDERED.format(lineitem), context=LIMITED)
        result.close()
        return result.report.stages[-1].rows

    return {
        "Join and load": lambda: load(db, scale, **LIMITED).report.rows_written,
        "GROUP BY": count_of(GROUPED),
        "ORDER BY": ordered,
        "Window": count_of(WINDOWED),
    }


def growth(chosen):
    scales, times, peaks = (chosen.large_scale / 10, chosen.large_scale), {}, {}
    for scale in scales:
        rows = pq.read_metadata(tpch(scale) / "lineitem.parquet").num_rows
        with scratch() as folder, msq_in(folder, chosen.ray) as db:
            warm_ups = growing_work(db, scales[0])
            for name, work in growing_work(db, scale).items():
                warm_ups[name]()
                with peak_memory() as peaks[name]:
                    seconds, count = timed(work, chosen.repeat, warm=False)
                agree(name, [(count,)], [(rows,)])
                times.setdefault(name, []).append(seconds)
    at_scales = (f"Scale {scale:g}, s" for scale in scales)
    memory = ("Peak of a worker, GB", "Peak shared memory, GB")
    show("Work", *at_scales, "Time for ten times the rows", *memory, header=True)
    for name, (small, large) in times.items():
        sizes = (peak / GIGABYTE for peak in peaks[name].values())
        show(name, small, large, f"{large / small:.1f}x", *sizes)


def main():
    chosen = options(__doc__, scale=2.0, large_scale=10.0)
    with scratch() as folder, msq_in(folder, chosen.ray) as db, duckdb_in(folder) as duckdb:
        join_and_load(db, duckdb, chosen)
        hot_key(db, duckdb, chosen)
    if chosen.large_scale:
        growth(chosen)


if __name__ == "__main__":
    main()
