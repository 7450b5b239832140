"""A warehouse on a MinIO server that this starts: requests, bytes, and times against a folder.

Needs `minio` on the PATH.
"""

import os
import sys
from itertools import count
from pathlib import Path

import duckdb
from harness import agree, msq_rows, options, parquet, scratch, show, timed, tpch

import msq

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from s3_proxy import proxy_to
from servers import KEY, SECRET, Bucket, minio_in

LOAD = """INSERT INTO {table} SELECT CAST(l_shipdate AS TIMESTAMP) AS __time, * FROM {source}
    PARTITIONED BY YEAR CLUSTERED BY l_partkey"""
PRUNED = """SELECT COUNT(*), SUM(l_extendedprice) FROM lineitem
    WHERE __time >= TIMESTAMP '1995-01-01' AND __time < TIMESTAMP '1996-01-01'
      AND l_partkey BETWEEN 1000 AND 1100"""
SCAN = """SELECT l_returnflag, l_linestatus, SUM(l_quantity), SUM(l_extendedprice * l_discount),
      SUM(l_tax), SUM(l_orderkey + l_partkey + l_suppkey + l_linenumber), SUM(LENGTH(l_comment)),
      SUM(LENGTH(l_shipmode) + LENGTH(l_shipinstruct)),
      SUM(CASE WHEN l_shipdate < l_commitdate AND l_commitdate < l_receiptdate THEN 1 ELSE 0 END)
    FROM lineitem GROUP BY 1, 2 ORDER BY 1, 2"""


def main():
    given = options(__doc__, scale=1.0)
    source = tpch(given.scale) / "lineitem.parquet"
    duckdb.sql(f"CREATE VIEW lineitem AS SELECT l_shipdate::TIMESTAMP AS __time, * FROM '{source}'")
    expected = {sql: duckdb.sql(sql).fetchall() for sql in (PRUNED, SCAN)}
    with scratch() as folder, minio_in(folder) as url, proxy_to(url) as proxy:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(
            AWS_ACCESS_KEY_ID=KEY,
            AWS_SECRET_ACCESS_KEY=SECRET,
            AWS_EC2_METADATA_DISABLED="true",
            MSQ_CACHE_DIR=str(folder / "cache"),
        )
        bucket = f"s3://{Bucket(url).name}"
        names = (f"lineitem{number}" for number in count())

        # Workers keep segments in memory too, so only a table that was never read is cold.
        def new_table(db):
            table = next(names)
            db.sql(LOAD.format(table=table, source=parquet(source)))
            return table

        def ask(db, sql, table):
            agree("msq and DuckDB", msq_rows(db, sql.replace("lineitem", table)), expected[sql])
            return table

        def seconds_in(location):
            with msq.connect(location, ray=given.ray) as db:
                unread = []
                load, _ = timed(lambda: unread.append(new_table(db)), given.repeat)
                cold, table = timed(lambda: ask(db, SCAN, unread.pop()), given.repeat)
                return load, cold, timed(lambda: ask(db, SCAN, table), given.repeat)[0]

        times = zip(seconds_in(folder / "msq"), seconds_in(f"{bucket}?endpoint={url}"), strict=True)
        show(f"lineitem, scale {given.scale:g}", "Folder, s", "MinIO, s", "Ratio", header=True)
        for name in ("Load", "First full scan", "Repeated full scan"):
            local, remote = next(times)
            show(name, local, remote, remote / local)

        print()
        columns = ("Segment requests", "Segment MB", "Share of the table, %", "Log requests")
        show("Query", *columns, header=True)
        with msq.connect(f"{bucket}?endpoint={proxy.url}", ray=given.ray) as db:
            for name, sql in (("Pruned", PRUNED), ("Full scan", SCAN)):
                table = new_table(db)
                sizing = f"SELECT SUM(size) FROM sys.segments WHERE datasource = '{table}'"
                [(size,)] = msq_rows(db, sizing)
                for state in ("cold", "cached"):
                    proxy.seen.clear()
                    ask(db, sql, table)
                    sizes = [request.size for request in proxy.seen if request.is_segment]
                    log, read = len(proxy.seen) - len(sizes), sum(sizes)
                    show(f"{name}, {state}", len(sizes), read / 1e6, 100 * read / size, log)


if __name__ == "__main__":
    main()
