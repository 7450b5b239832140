"""The 22 TPC-H queries on stored tables, beside DuckDB, whose answers they must match."""

import re
from pathlib import Path

from harness import agree, duckdb_in, msq_in, msq_rows, options, parquet, scratch, show, timed, tpch

QUERIES = dict(
    re.findall(r"-- (Q\d+)\n(.*);", Path(__file__).with_name("tpch-queries.sql").read_text())
)


def load(db, duckdb, folder):
    """Both engines hold the rows in the generator's order."""
    for path in sorted(folder.glob("*.parquet")):
        query = f"SELECT * FROM {parquet(path)}"
        db.sql(f"REPLACE INTO {path.stem} OVERWRITE ALL {query} PARTITIONED BY ALL")
        duckdb.execute(f"CREATE TABLE {path.stem} AS FROM '{path}'")
    duckdb.execute("CHECKPOINT")


def main():
    chosen = options(__doc__, scale=2.0, only="")
    totals = [0.0, 0.0]
    with scratch() as folder, msq_in(folder, chosen.ray) as db, duckdb_in(folder) as duckdb:
        load(db, duckdb, tpch(chosen.scale))
        show("Query", "msq, ms", "DuckDB, ms", "Time against DuckDB", header=True)
        for name in chosen.only.split(",") if chosen.only else QUERIES:
            sql = QUERIES[name]
            mine, _ = timed(lambda q=sql: db.sql(q).to_arrow(), chosen.repeat)
            theirs, _ = timed(lambda q=sql: duckdb.sql(q).to_arrow_table(), chosen.repeat)
            agree(name, msq_rows(db, sql), duckdb.sql(sql).fetchall())
            show(name, round(mine * 1000), round(theirs * 1000), f"{mine / theirs:.2f}x")
            totals = [totals[0] + mine, totals[1] + theirs]
        show("Total", *(round(t * 1000) for t in totals), f"{totals[0] / totals[1]:.2f}x")


if __name__ == "__main__":
    main()
