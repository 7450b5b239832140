INSERT INTO raw SELECT * FROM (VALUES
  (TIMESTAMP '2031-01-01 01:00:00', 'a', 'ann', 1), (TIMESTAMP '2031-01-01 02:00:00', 'a', 'bob', 2),
  (TIMESTAMP '2031-01-01 03:00:00', 'a', 'ann', 4), (TIMESTAMP '2031-01-01 04:00:00', NULL, 'cy', 8),
  (TIMESTAMP '2031-01-01 05:00:00', NULL, 'cy', 16)
) AS v(__time, page, who, n) PARTITIONED BY DAY;
SET finalizeAggregations = false;
INSERT INTO daily SELECT FLOOR(__time TO DAY) AS __time, page, COUNT(*) AS hits, MAX(n) AS most,
  APPROX_COUNT_DISTINCT_DS_HLL(who) AS people, LATEST(who) AS last_seen
FROM raw WHERE n IN (1, 2, 8) GROUP BY 1, 2 PARTITIONED BY DAY;
INSERT INTO daily SELECT FLOOR(__time TO DAY) AS __time, page, COUNT(*) AS hits, MAX(n) AS most,
  APPROX_COUNT_DISTINCT_DS_HLL(who) AS people, LATEST(who) AS last_seen
FROM raw WHERE n IN (4, 16) GROUP BY 1, 2 PARTITIONED BY DAY;
SET finalizeAggregations = true;
SELECT DISTINCT dimensions, metrics FROM sys.segments WHERE datasource = 'daily';
--> ["[\"page\"]", "[\"hits\",\"most\",\"people\",\"last_seen\"]"]
ALTER TABLE daily RENAME COLUMN hits TO views;
UPDATE daily SET most = 3 WHERE most = 2;
COMPACT TABLE daily;
SELECT page, COUNT(*), SUM(views), MAX(most), APPROX_COUNT_DISTINCT_DS_HLL(people), LATEST(last_seen) FROM daily GROUP BY 1 ORDER BY 1;
--> [null, 1, 2, 16, 1, "cy"]
--> ["a", 1, 3, 4, 2, "ann"]

-- A row that was not rolled up stops the merging in its chunk.
INSERT INTO daily SELECT TIMESTAMP '2031-01-01' AS __time, 'a' AS page, 1 AS views PARTITIONED BY DAY;
COMPACT TABLE daily;
SELECT page, views FROM daily ORDER BY 1, 2;
--> [null, 2]
--> ["a", 1]
--> ["a", 3]
CHECK TABLE daily;
