"""`msq serve`: large results, many clients at once, and what HTTP adds to a small query."""

import http.client
import json
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import harness
import pyarrow.csv
import pyarrow.json
from harness import agree, show, timed
from results import EVERYTHING, digest, events

FORMATS = {
    "CSV": ({"resultFormat": "csv", "header": True}, "FORMAT csv, HEADER", pyarrow.csv.read_csv),
    "JSON lines": ({"resultFormat": "objectLines"}, "FORMAT json", pyarrow.json.read_json),
}
SMALL_QUERIES = {
    "SELECT 1": "SELECT 1",
    "One hour, grouped": """SELECT country, COUNT(*) FROM events
        WHERE __time < TIMESTAMP '2026-01-01 01:00:00' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10""",
}


@contextmanager
def served(folder, ray):
    command = [sys.executable, "-m", "msq", "serve", "--port", "0", "--ray", ray]
    command += ["--warehouse", folder / "msq"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split("//")[-1].strip("/\n")
            yield lambda: closing(http.client.HTTPConnection(address))
        finally:
            server.terminate()


def post(connection, query, **fields):
    body = json.dumps({"query": query, "resultFormat": "array", **fields}).encode()
    connection.request("POST", "/druid/v2/sql", body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    if reply.status != 200:
        sys.exit(f"{reply.status}: {reply.read().decode()}")
    return reply


def large_results(connect, duck, folder, repeat):
    """Both end in a file."""
    path = folder / "rows.txt"
    for name, (fields, copy_options, read) in FORMATS.items():

        def mine(fields=fields):
            with connect() as connection, open(path, "wb") as file:
                shutil.copyfileobj(post(connection, EVERYTHING, **fields), file, 1 << 20)

        def theirs(options=copy_options):
            duck.execute(f"COPY ({EVERYTHING}) TO '{path}' ({options})")

        seconds, answers = [], []
        for action in (mine, theirs):
            seconds.append(timed(action, repeat, lambda: path.unlink(missing_ok=True))[0])
            table = read(path)
            times = table["__time"].cast(pyarrow.timestamp("us", "UTC"))
            answers.append(digest(table.set_column(0, "__time", times)))
        agree(name, *answers)
        show(name, *seconds, seconds[0] / seconds[1])


def median_milliseconds(action, count):
    seconds = [timed(action, 1, warm=False)[0] for _ in range(count)]
    return 1000 * statistics.median(seconds)


def queries_a_second(connect, query, expected, clients, count):
    def client(_):
        with connect() as connection:
            for _ in range(count // clients):
                agree(query, json.load(post(connection, query)), expected)

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        list(threads.map(client, range(clients)))
    return count // clients * clients / (time.perf_counter() - started)


def main():
    options = harness.options(__doc__, rows=10_000_000, requests=640, clients=32)
    count, direct, answers = options.requests, {}, {}
    with harness.scratch() as folder, harness.duckdb_in(folder) as duck:
        with harness.msq_in(folder, options.ray) as db:
            table = events(options.rows)
            db.register("source", table)
            db.sql("INSERT INTO events SELECT * FROM source PARTITIONED BY MONTH")
            duck.register("source", table)
            duck.execute("CREATE TABLE events AS SELECT * FROM source; CHECKPOINT")
            for name, query in SMALL_QUERIES.items():
                answers[name] = duck.execute(query).fetchall()
                direct[name] = median_milliseconds(lambda q=query: db.sql(q).to_arrow(), count)
        with served(folder, options.ray) as connect:
            show("Small query", "Python (ms)", "HTTP (ms)", "Added (ms)", header=True)
            for name, query in SMALL_QUERIES.items():
                with connect() as client:
                    over_http = median_milliseconds(lambda q=query: post(client, q).read(), count)
                show(name, direct[name], over_http, over_http - direct[name])
            print()
            show("Queries a second", "1 client", f"{options.clients} clients", "Ratio", header=True)
            for name, query in SMALL_QUERIES.items():
                one, many = (
                    queries_a_second(connect, query, answers[name], clients, count)
                    for clients in (1, options.clients)
                )
                show(name, round(one), round(many), many / one)
            print()
            show(f"{options.rows:,} rows", "HTTP (s)", "DuckDB (s)", "msq / DuckDB", header=True)
            large_results(connect, duck, folder, options.repeat)


if __name__ == "__main__":
    main()
