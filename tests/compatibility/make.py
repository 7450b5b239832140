"""Writes a warehouse that later releases must read: `python tests/compatibility/make.py FOLDER`.

A folder that is checked in is never written again. A new format gets a new folder beside it.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import pyarrow as pa

import msq
from segments.table.log import TableLog

EVERY_TYPE = """
    SELECT TIMESTAMP '2030-01-01 00:00:00.000001' + n * INTERVAL '5' HOUR AS __time,
      n AS id,
      CASE n WHEN 0 THEN -9223372036854775807 - 1 WHEN 1 THEN 9223372036854775807
        WHEN 2 THEN NULL ELSE n * 1000 END AS whole,
      NULLIF(n, 3) / 4.0 AS price,
      CASE n WHEN 4 THEN CAST('NaN' AS DOUBLE) WHEN 5 THEN CAST('-Infinity' AS DOUBLE)
        ELSE (n - 7) / 3e0 END AS ratio,
      CAST(NULLIF(n, 1) / 7e0 AS FLOAT) AS single,
      MOD(NULLIF(n, 6), 2) = 0 AS flag,
      CAST(MILLIS_TO_TIMESTAMP((NULLIF(n, 2) - 5) * 86400000) AS DATE) AS "day",
      MILLIS_TO_TIMESTAMP(NULLIF(n, 8) * -1001) AS moment,
      CASE MOD(n, 5) WHEN 0 THEN '' WHEN 1 THEN NULL ELSE '日本語' END AS repeated,
      REPEAT('é', NULLIF(n, 7) * 20) || n AS distinct_text,
      CAST(NULL AS VARCHAR) AS nothing,
      CASE n WHEN 0 THEN NULL ELSE STRING_TO_MV('b,a' || REPEAT(',c', MOD(n, 3)), ',') END AS tags,
      CASE n WHEN 1 THEN NULL ELSE ARRAY_SLICE(ARRAY[n, NULL, -n], 0, MOD(n, 4)) END AS wholes,
      ARRAY[n / 8.0, NULL] AS numbers,
      ARRAY['w' || n, NULL, ''] AS words,
      CASE WHEN n <> 9 THEN JSON_OBJECT(
        'count': n, 'share': n / 2.0, 'inner': JSON_OBJECT('name': 'k' || MOD(n, 2)),
        'list': ARRAY[n, 1], 'mixed': PARSE_JSON(CASE WHEN n < 3 THEN 'true' ELSE '"x"' END)
      ) END AS nested
    FROM range(10) AS n
"""
# Over a page of rows and a chunk of text, with bitmap indexes. It repeats, so that it is small.
INDEXED = """
    SELECT n / 1000 AS thousand,
      CASE MOD(n, 40000) WHEN 7 THEN 'rare' WHEN 8 THEN NULL ELSE 'common' END AS kind,
      ARRAY_TO_MV(CASE WHEN MOD(n, 16) = 0 THEN ARRAY['a', 't' || n / 50000] END) AS tags,
      REPEAT('long ', CASE WHEN MOD(n, 50000) = 1 THEN 20000 + n / 50000 END) AS essay
    FROM range({rows}) AS n
"""
ROLLUP = """
    SET finalizeAggregations = false;
    INSERT INTO rolled_up
    SELECT TIMESTAMP '2030-01-01' AS __time, n < 3 AS is_early, COUNT(*) AS visits, SUM(n) AS total,
      DS_HLL(n, 8) AS hll, DS_THETA(n, 16) AS theta, DS_QUANTILES_SKETCH(n, 8) AS quantiles,
      LATEST_BY('v' || n, MILLIS_TO_TIMESTAMP(n)) AS last_text,
      EARLIEST_BY(n, MILLIS_TO_TIMESTAMP(n)) AS first_whole,
      LATEST_BY(n / 2e0, MILLIS_TO_TIMESTAMP(n)) AS last_double,
      LATEST_BY(CAST(n AS FLOAT), MILLIS_TO_TIMESTAMP(n)) AS last_float
    FROM range({}, {}) AS n GROUP BY 1, 2 PARTITIONED BY MONTH
"""
BEFORE_CHECKPOINT = """
    INSERT INTO changed SELECT 0 AS n, 'freed' AS old_name PARTITIONED BY ALL;
    REPLACE INTO changed OVERWRITE ALL
    SELECT MILLIS_TO_TIMESTAMP(n * 40000000) AS __time, n, 'v' || n AS old_name, -n AS dropped
    FROM range(4) AS n
    PARTITIONED BY TIME_FLOOR(__time, 'P1D', NULL, 'Asia/Tokyo') CLUSTERED BY old_name, n;
    VACUUM changed RETAIN 0 HOURS;
    ALTER TABLE changed RENAME COLUMN old_name TO name;
    ALTER TABLE changed DROP COLUMN dropped;
    SET idempotencyKey = 'widen';
    INSERT INTO changed SELECT 4.5 AS n, 'back' AS dropped PARTITIONED BY ALL
"""
AFTER_CHECKPOINT = """
    DELETE FROM changed WHERE n = 1;
    DROP TABLE changed;
    RESTORE TABLE changed TO VERSION 7;
    UPDATE changed SET name = 'updated' WHERE n = 3
"""
LOOKUP_AND_REJECTS = """
    CREATE LOOKUP names AS VALUES ('nz', 'New Zealand'), ('xx', NULL);
    SET maxParseExceptions = 1;
    INSERT INTO parsed
    SELECT * FROM TABLE(inline(data => ARRAY['1', 'one'], format => 'csv')) EXTEND (n BIGINT)
    PARTITIONED BY ALL
"""
QUERIES = [
    "SHOW TABLES",
    *(f"DESCRIBE {table}" for table in ("every_type", "indexed", "rolled_up", "changed")),
    "SELECT * FROM every_type ORDER BY id",
    "SELECT id, JSON_VALUE(nested, '$.count' RETURNING BIGINT), JSON_VALUE(nested, '$.mixed'),"
    " JSON_VALUE(nested, '$.share' RETURNING DOUBLE), JSON_VALUE(nested, '$.list[0]')"
    " FROM every_type WHERE JSON_VALUE(nested, '$.inner.name') = 'k0' ORDER BY id",
    "SELECT kind, MV_TO_STRING(tags, '+'), COUNT(*), SUM(thousand), MAX(thousand) FROM indexed"
    " GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT thousand, REPLACE(essay, 'long ', ''), LENGTH(essay) FROM indexed"
    " WHERE essay > '' ORDER BY 1",
    "SELECT thousand FROM indexed WHERE kind = 'rare' ORDER BY 1",
    "SELECT COUNT(*), SUM(thousand) FROM indexed WHERE tags = 't2'",
    "SELECT is_early, SUM(visits), SUM(total), APPROX_COUNT_DISTINCT_DS_HLL(hll, 8),"
    " APPROX_COUNT_DISTINCT_DS_THETA(theta, 16), DS_GET_QUANTILES(DS_QUANTILES_SKETCH(quantiles),"
    " 0, 1), LATEST(last_text), EARLIEST(first_whole), LATEST(last_double), LATEST(last_float)"
    " FROM rolled_up GROUP BY 1 ORDER BY 1",
    "SELECT * FROM rolled_up ORDER BY total",
    *(f"SELECT * FROM changed FOR VERSION AS OF {n} ORDER BY n" for n in (2, 4, 5, 6, 7, 9, 10)),
    "SELECT version, operation, is_retained, idempotency_key FROM sys.versions"
    " WHERE datasource = 'changed' ORDER BY version",
    "SELECT k, v, LOOKUP(k, 'names') FROM lookup.names ORDER BY k",
    "SELECT * FROM parsed",
    "SELECT datasource, line, column_name, raw_value FROM sys.rejects",
]


def write(warehouse, indexed_rows=140_000):
    with msq.connect(warehouse, ray="off") as db:
        db.sql(f"INSERT INTO every_type {EVERY_TYPE} PARTITIONED BY DAY CLUSTERED BY repeated, id")
        indexed = INDEXED.format(rows=indexed_rows)
        db.sql(f"INSERT INTO indexed {indexed} PARTITIONED BY ALL CLUSTERED BY 1")
        db.sql(ROLLUP.format(0, 200))
        db.sql(ROLLUP.format(100, 300))
        with mock.patch.object(TableLog, "_is_far_from_checkpoint", lambda _, at: at.version == 6):
            db.sql(BEFORE_CHECKPOINT)  # Sooner than after the usual hundred commits.
        db.sql(AFTER_CHECKPOINT)
        db.sql(LOOKUP_AND_REJECTS)


def answer(db, query):
    """Each row as text, in which NaN equals itself and 1 differs from 1.0."""
    columns = [
        column.cast(pa.string()) if pa.types.is_temporal(column.type) else column
        for column in db.sql(query).to_arrow().columns
    ]
    return [repr(row) for row in zip(*(column.to_pylist() for column in columns), strict=True)]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    write(folder / "stored")
    with msq.connect(folder / "stored", ray="off") as connection:
        answers = {query: answer(connection, query) for query in QUERIES}
    text = json.dumps(answers, indent=1, ensure_ascii=False)
    (folder / "expected.json").write_text(f"{text}\n", encoding="utf-8")
