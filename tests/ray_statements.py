"""The statements that a private Ray and a cluster of several nodes are both tested with."""

LOAD = """
    REPLACE INTO events OVERWRITE ALL
    SELECT MILLIS_TO_TIMESTAMP(n * 400) AS __time, n, MOD(n * 31, 1000) AS k,
           CONCAT('v', MOD(n, 50)) AS v
    FROM TABLE(GENERATE_SERIES(0, 399999)) AS s(n) PARTITIONED BY DAY CLUSTERED BY v, k
"""
ENDLESS = """
    INSERT INTO never SELECT SUM(MOD(n, 7)) AS total
    FROM TABLE(GENERATE_SERIES(1, 20000000000)) AS s(n) PARTITIONED BY ALL
"""
QUERIES = [
    "SELECT v, COUNT(*), SUM(n), COUNT(DISTINCT k) FROM events GROUP BY v ORDER BY v",
    "SELECT n, v FROM events ORDER BY v DESC, n",
    "SELECT a.v, SUM(b.k) FROM events a JOIN events b ON a.n = b.n + 1 GROUP BY 1 ORDER BY 1",
    "SELECT n, RANK() OVER (PARTITION BY k ORDER BY v) AS r FROM events ORDER BY n LIMIT 100",
]
