"""Getting many rows out, through Python and the command line, and querying registered data."""

import subprocess
import sys

import harness
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from harness import agree, show, timed
from pyarrow import csv

EVERYTHING = "SELECT * FROM events"
QUERIES = {
    "group": "SELECT country, COUNT(*), SUM(amount) FROM frame GROUP BY 1 ORDER BY 1",
    "filter": "SELECT COUNT(*), SUM(amount) FROM frame WHERE user_id < 1000",
}
DUCKDB_CSV = """
import duckdb, sys
db = duckdb.connect(sys.argv[1], read_only=True)
db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
db.execute(f"COPY ({sys.argv[2]}) TO '/dev/stdout' (FORMAT csv, HEADER)")
"""


def events(rows):
    rng = np.random.default_rng(1)

    def texts(pattern, count):
        return pa.array([pattern.format(n) for n in range(count)]).take(
            rng.integers(0, count, rows)
        )

    times = 1_767_225_600_000 + np.sort(rng.integers(0, 30 * 86_400_000, rows))
    return pa.table(
        {
            "__time": pa.array(times * 1000, pa.timestamp("us", "UTC")),
            "user_id": rng.integers(0, 1_000_000, rows),
            "country": texts("country {}", 200),
            "page": texts("/articles/{}.html", 50_000),
            "amount": rng.integers(0, 100_000, rows) / 100,
            "score": pa.array(rng.random(rows), mask=rng.random(rows) < 0.1),
        }
    )


def digest(table):
    """Totals that any lost or changed value would move."""

    def numbers(column):
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us", "UTC")).cast(pa.int64())
            return pc.bit_wise_and(column, 0xFFFFFF)
        is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        return column if is_number else pc.binary_length(column.cast(pa.large_string()))

    return [(len(table), *(pc.sum(numbers(column)).as_py() for column in table.columns))]


def compare(name, mine, theirs, repeat, summary):
    seconds, answers = [], []
    for action in (mine, theirs):
        median, answer = timed(action, repeat)
        seconds.append(median)
        answers.append(summary(answer))
        del answer
    agree(name, *answers)
    show(name, f"{seconds[0]:.3f}", f"{seconds[1]:.3f}", seconds[0] / seconds[1])


def through_python(db, duck, repeat):
    def counted(batches):
        return [(sum(map(len, batches)),)]

    cases = {
        "to_arrow": (lambda r: r.to_arrow(), lambda r: r.to_arrow_table(), digest),
        "batches": (lambda r: counted(r.batches()), lambda r: counted(r.to_arrow_reader()), list),
        "to_pandas": (lambda r: r.to_pandas(), lambda r: r.df(), lambda f: digest(pa.table(f))),
        "to_polars": (lambda r: r.to_polars(), lambda r: r.pl(), lambda f: digest(pa.table(f))),
    }
    for name, (mine, theirs, summary) in cases.items():
        compare(
            f"Python: {name}",
            lambda read=mine: read(db.sql(EVERYTHING)),
            lambda read=theirs: read(duck.sql(EVERYTHING)),
            repeat,
            summary,
        )


def registered(db, duck, table, repeat):
    import polars

    frames = {"Arrow": table, "pandas": table.to_pandas(), "Polars": polars.from_arrow(table)}
    for kind, frame in frames.items():
        for name, query in QUERIES.items():

            def mine(frame=frame, query=query):
                db.register("frame", frame)
                return list(db.sql(query))

            def theirs(frame=frame, query=query):
                duck.register("frame", frame)
                return duck.execute(query).fetchall()

            compare(f"Register {kind} and {name}", mine, theirs, repeat, list)


def through_the_command(folder, ray, repeat):
    """Both start a Python process, and write to a file."""

    def output_of(*command):
        with open(folder / "rows.csv", "wb") as file:
            subprocess.run(
                [sys.executable, *command], stdout=file, stderr=subprocess.PIPE, check=True
            )

    options = ["--format", "csv", "--warehouse", folder / "msq", "--ray", ray]
    compare(
        "Command line: CSV",
        lambda: output_of("-m", "msq", "sql", EVERYTHING, *options),
        lambda: output_of("-c", DUCKDB_CSV, folder / "duck.db", EVERYTHING),
        repeat,
        lambda _: digest(csv.read_csv(folder / "rows.csv")),
    )


def main():
    options = harness.options(__doc__, rows=10_000_000, command_ray="auto")
    table = events(options.rows)
    show(f"{options.rows:,} rows", "msq (s)", "DuckDB (s)", "msq / DuckDB", header=True)
    with harness.scratch() as folder:
        with harness.msq_in(folder, options.ray) as db, harness.duckdb_in(folder) as duck:
            db.register("source", table)
            db.sql("INSERT INTO events SELECT * FROM source PARTITIONED BY MONTH")
            db.unregister("source")
            duck.register("source", table)
            duck.execute("CREATE TABLE events AS SELECT * FROM source; CHECKPOINT")
            through_python(db, duck, options.repeat)
            registered(db, duck, table, options.repeat)
        through_the_command(folder, options.command_ray, options.repeat)


if __name__ == "__main__":
    main()
