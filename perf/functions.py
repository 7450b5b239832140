"""Times every registered function through SQL, beside DuckDB's equivalent.

    python perf/functions.py [--rows N] [--only REGEX] [--worst N]

Each engine reads its own stored copy of two tables, one with few distinct values in each column
and one with many. Both run in this process. Times are CPU time over all threads, scan included, and
the best of several runs.
"""

import math
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import harness

from msq.functions import functions
from msq.functions.aggregates import aggregates
from msq.functions.windows import window_functions

FEW = 100
QUERIES = {
    "scalar": "SELECT COUNT(v) FROM (SELECT {sql} AS v FROM {table})",
    "aggregate": "SELECT COUNT(v) FROM (SELECT {sql} AS v FROM {table} GROUP BY g)",
    "window": "SELECT COUNT(v), MAX(v) FROM "
    "(SELECT {sql} OVER (PARTITION BY g ORDER BY i) AS v FROM {table})",
    "sketch": "SELECT COUNT(v) FROM (SELECT {sql} AS v FROM {table}_sketches)",
}
# n and m are random integers below the number of distinct values. One n in a hundred is NULL, so
# that no engine can count a function's results without computing them.
COLUMNS = """
    TIMESTAMP '2020-01-01' + to_seconds(row) AS __time,
    m % {groups} AS g,
    n AS i,
    m + 1 AS j,
    n / 4 AS x,
    (n * 7 + m) % {distinct} / 8 + 1 AS y,
    n / {distinct} AS unit,
    n % 3 = 0 AS flag,
    'item ' || n || ' of the list' AS s,
    'item ' || m AS u,
    'élément ' || n || ' à côté' AS accented,
    n::VARCHAR AS digits,
    to_base64(encode('item ' || n)) AS encoded,
    TIMESTAMP '2020-01-01' + to_seconds(n * 97) AS t,
    (TIMESTAMP '2020-01-01' + to_seconds(n * 97))::VARCHAR AS iso,
    '10.' || (n >> 16 & 255) || '.' || (n >> 8 & 255) || '.' || (n & 255) AS ip4,
    printf('2001:db8::%x:%x', n >> 16, n & 65535) AS ip6,
    if(n IS NULL, NULL, [n, m, n + m][:1 + n % 3]) AS a,
    [m, n][:1 + m % 2] AS b,
    if(n IS NULL, NULL, ['w' || n, 'w' || m, 'w' || n + m][:1 + n % 3]) AS words,
    printf('{{"id":%d,"user":{{"name":"u%d","age":%d}},"list":[1,2]}}', n, n, n % 90) AS doc_text
"""


@dataclass(frozen=True)
class Case:
    kind: str
    label: str
    ours: str
    theirs: str | None


def read_cases() -> list[Case]:
    cases, kind = [], ""
    for line in Path(__file__).with_name("function_cases.txt").read_text().splitlines():
        if line.startswith("["):
            kind = line.strip("[]")
        elif line and not line.startswith("#"):
            label, *sql = line.split(" ;; ")
            cases.append(Case(kind, label, sql[0], None if sql[-1] == "-" else sql[-1]))
    return cases


def names_without_a_case() -> set[str]:
    entries = [*functions().values(), *aggregates().values(), *window_functions().values()]
    timed = {case.label.partition(" (")[0] for case in read_cases()}
    return {e.name for e in entries if not e.internal and not timed & {e.name, *e.aliases}}


def load(db, peer, folder: Path, table: str, rows: int, distinct: int) -> None:
    path = folder / f"{table}.parquet"
    peer.sql(f"""
        COPY (SELECT {COLUMNS.format(distinct=distinct, groups=max(distinct // 10, FEW))} FROM (
            SELECT range AS row, (hash(range, 1) % {distinct})::BIGINT AS m,
                if(hash(range, 2) % 100 > 0, hash(range * 31) % {distinct}, NULL)::BIGINT AS n
            FROM range({rows}))) TO '{path}';
        CREATE TABLE {table} AS SELECT *, words AS tags, doc_text::JSON AS doc FROM '{path}';
        CHECKPOINT
    """)
    db.sql(f"""
        REPLACE INTO {table} OVERWRITE ALL
        SELECT *, ARRAY_TO_MV(words) AS tags, PARSE_JSON(doc_text) AS doc FROM '{path}'
        PARTITIONED BY ALL;
        SET finalizeAggregations = false;
        REPLACE INTO {table}_sketches OVERWRITE ALL
        SELECT g, DS_HLL(i) AS hll, DS_THETA(i) AS theta, DS_THETA(j) AS other_theta,
            DS_QUANTILES_SKETCH(x) AS quantiles
        FROM {table} GROUP BY g PARTITIONED BY ALL
    """)


def milliseconds(run: Callable[[str], object], sql: str, repeats: int) -> float:
    best = math.inf
    for _ in range(repeats + 1):
        start = time.process_time()
        run(sql)
        best = min(best, time.process_time() - start)
    return best * 1000


def main() -> None:
    options = harness.options(__doc__, rows=4_000_000, only="", worst=0)
    if missing := names_without_a_case():
        sys.exit(f"perf/function_cases.txt has no case for {', '.join(sorted(missing))}")
    tables = {"few": FEW, "many": options.rows}
    ratios = []
    with (
        harness.scratch() as folder,
        harness.msq_in(folder, "off") as db,
        harness.duckdb_in(folder) as peer,
    ):
        for table, distinct in tables.items():
            load(db, peer, folder, table, options.rows, distinct)
        names = f"SELECT DISTINCT digits AS k, s AS v FROM few WHERE i < {FEW // 2}"
        db.sql(f"CREATE LOOKUP names AS {names}")
        peer.sql(f"CREATE TABLE names AS {names}")
        titles = (f"{title}, {t}" for t in tables for title in ("msq ms", "DuckDB ms", "ratio"))
        titles, lines = ("Function", *titles), []
        for case in (case for case in read_cases() if re.search(options.only, case.label)):
            cells = [case.label]
            for table in tables:
                query = QUERIES[case.kind].format
                sql = query(sql=case.ours, table=table)
                ours = milliseconds(lambda text: db.sql(text).to_arrow(), sql, options.repeat)
                if case.theirs is None:
                    cells += [ours, "-", "-"]
                    continue
                sql = query(sql=case.theirs, table=table)
                theirs = milliseconds(lambda text: peer.sql(text).fetchall(), sql, options.repeat)
                cells += [ours, theirs, ours / theirs]
                ratios.append((ours / theirs, case.label, table))
            lines.append(cells)
    mean = math.exp(sum(math.log(ratio) for ratio, _, _ in ratios) / max(len(ratios), 1))
    worst = {label for _, label, _ in sorted(ratios, reverse=True)[: options.worst]}
    harness.show(*titles, header=True)
    for cells in lines:
        if not options.worst or cells[0] in worst:
            harness.show(*cells)
    print(f"\nmsq's time over DuckDB's, geometric mean of {len(ratios)} cases: {mean:.2f}")


if __name__ == "__main__":
    main()
