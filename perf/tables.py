"""A long table log, and the cost of deleting one key beside that of rewriting its segments."""

import re
import subprocess
import sys
import uuid

from harness import msq_in, msq_rows, options, parquet, scratch, show, timed, tpch

import msq
from segments.conditions import AllOf, Range, Within
from segments.metadata import ColumnStats, Definition, Entry, Layout, SegmentFile, StoredColumn
from segments.table.transaction import Change, Request, Transaction
from segments.table.warehouse import Warehouse
from segments.types import BIGINT, DOUBLE, TIMESTAMP, VARCHAR

HOUR = 3_600_000_000
SEGMENTS_PER_COMMIT = 5
COLUMNS = (
    StoredColumn(0, "__time", TIMESTAMP),
    *(StoredColumn(n, f"c{n}", (DOUBLE, VARCHAR, BIGINT)[n % 3]) for n in range(1, 16)),
)
LAYOUT = Layout("PT1H", "UTC", (1, 2), (1, 2, 0), 5_000_000)
OPENING = """
import sys, time
from segments.table.warehouse import Warehouse
started = time.perf_counter()
Warehouse(sys.argv[1]).snapshot("log").segment_count
print(time.perf_counter() - started)
"""


def described(hour, part):
    """Only the log is measured, so no file stands behind it. Each hour has tenants of its own."""
    start, first = hour * HOUR, (hour * SEGMENTS_PER_COMMIT + part) * 10
    ends = {
        TIMESTAMP: (start, start + HOUR - 1),
        VARCHAR: (f"tenant-{first:09}", f"tenant-{first + 10:09}"),
        BIGINT: (0, 1_000_000 + first),
        DOUBLE: (first / 7, first / 7 + 100),
    }
    stats = {c.id: ColumnStats(c.type, *ends[c.type], 0, 11) for c in COLUMNS}
    keys = ((tenant, 500_000) for tenant in ends[VARCHAR])
    path = f"tables/log/data/{uuid.uuid4().hex}-1-0_{part}.seg"
    return SegmentFile(path, 10**8, 5_000_000, start, start + HOUR, stats, (1, 2), *keys)


def append_commits(folder, name, count):
    log = Warehouse(folder).log(name)
    for hour in range(count):
        entries = [Entry(described(hour, part), LAYOUT) for part in range(SEGMENTS_PER_COMMIT)]
        change = Change(Definition(1, COLUMNS, (), LAYOUT), entries)
        Transaction(log, log.head(), Request("INSERT")).commit(lambda _, change=change: change)


def long_log(folder, commits, repeat):
    append_commits(folder, "log", commits)
    append_commits(folder, "small", 5)
    print(f"{commits:,} commits, {commits * SEGMENTS_PER_COMMIT:,} segments of 16 columns\n")
    show("Work", "ms", "Segments kept", header=True)
    opened = [
        float(subprocess.check_output([sys.executable, "-c", OPENING, folder]))
        for _ in range(repeat)
    ]
    show("Open, in a new process", sorted(opened)[repeat // 2] * 1000, "")

    filters = {
        "one hour": "__time >= TIMESTAMP '1970-01-02' AND __time < TIMESTAMP '1970-01-02 01:00:00'",
        "both keys": "c1 = 'tenant-000001230' AND c2 = 7",
        "second key alone": "c2 < 0",
        "100 listed keys": f"c1 IN ({', '.join(repr(f'tenant-{n:07}05') for n in range(100))})",
        "another column": "c3 BETWEEN 1 AND 2",
    }
    with msq.connect(folder, ray="off") as db:
        for name, where in filters.items():
            sql = f"EXPLAIN PLAN FOR SELECT SUM(c5) FROM log WHERE {where}"
            seconds, result = timed(lambda sql=sql: db.sql(sql), repeat * 5)
            kept = re.search(r"([\d,]+) of [\d,]+ segments", result.report.stages[0].title)[1]
            show(f"Parse and plan: {name}", seconds * 1000, int(kept.replace(",", "")))

    warehouse, tenant = Warehouse(folder), "tenant-000000120"
    key = AllOf((Within("c1", (Range(tenant, tenant),)), Within("c2", (Range(7, 7),))))
    seconds, kept = timed(lambda: warehouse.snapshot("small").segments(key), repeat * 50)
    show("Refresh and prune a table of 25 segments", seconds * 1000, len(kept))


def delete_one_key(folder, scale, ray, repeat):
    source = parquet(tpch(scale) / "lineitem.parquet")
    with msq_in(folder, ray) as db:
        db.sql(
            f"REPLACE INTO t OVERWRITE ALL SELECT CAST(l_shipdate AS TIMESTAMP) AS __time, * "
            f"FROM {source} PARTITIONED BY YEAR CLUSTERED BY l_orderkey"
        )
        [(key, year)] = msq_rows(
            db,
            "SELECT l_orderkey, MIN(EXTRACT(YEAR FROM __time)) FROM t WHERE l_orderkey < 1000 "
            "GROUP BY 1 HAVING COUNT(*) = 1 ORDER BY 1 LIMIT 1",
        )
        chunk = f"__time >= TIMESTAMP '{year}-01-01' AND __time < TIMESTAMP '{year + 1}-01-01'"
        statements = {
            "DELETE of one key": f"DELETE FROM t WHERE l_orderkey = {key}",
            "REPLACE of its segments": f"REPLACE INTO t OVERWRITE WHERE {chunk} "
            f"SELECT * FROM t WHERE {chunk} PARTITIONED BY YEAR CLUSTERED BY l_orderkey",
        }
        print(f"\nlineitem at scale {scale:g}\n")
        show("Statement", "Seconds", "Segments rewritten", header=True)
        for name, sql in statements.items():
            seconds, result = timed(
                lambda sql=sql: db.sql(sql), repeat, lambda: db.sql("RESTORE TABLE t TO VERSION 1")
            )
            show(name, seconds, result.report.segments_written)


if __name__ == "__main__":
    chosen = options(__doc__, commits=10_000, scale=2.0)
    with scratch() as folder:
        long_log(folder / "log", chosen.commits, chosen.repeat)
        delete_one_key(folder, chosen.scale, chosen.ray, chosen.repeat)
