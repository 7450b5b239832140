-- Twelve million made-up page views over two days. The first day has ten million of them, so its
-- rows are cut into two segments of five million, each with its own range of (country, user_id).
REPLACE INTO page_views OVERWRITE ALL
SELECT
  MILLIS_TO_TIMESTAMP(TIMESTAMP_TO_MILLIS(TIMESTAMP '2026-03-01') + n * 864 / 100) AS __time,
  CASE MOD(n * 7, 10)
    WHEN 0 THEN 'Brazil'
    WHEN 1 THEN 'Canada'
    WHEN 2 THEN 'France'
    WHEN 3 THEN 'Germany'
    WHEN 4 THEN 'India'
    WHEN 5 THEN 'Japan'
    WHEN 6 THEN 'Kenya'
    WHEN 7 THEN 'Mexico'
    ELSE 'United States'
  END AS country,
  MOD(n * 7919, 250007) AS user_id,
  CASE WHEN MOD(n, 3) = 0 THEN 'desktop' ELSE 'mobile' END AS device,
  MOD(n * 104729, 2999) / 10.0 AS load_ms
FROM TABLE(GENERATE_SERIES(0, 11999999)) AS views(n)
PARTITIONED BY DAY
CLUSTERED BY country, user_id;

SELECT "start", partition_num, num_rows, "size"
FROM sys.segments
WHERE datasource = 'page_views'
ORDER BY "start", partition_num;

-- The day rules out one segment and the country another, so this reads one of the three.
SELECT device, COUNT(*) AS views, ROUND(AVG(load_ms), 1) AS mean_load_ms
FROM page_views
WHERE TIME_IN_INTERVAL(__time, '2026-03-01/P1D') AND country = 'Canada'
GROUP BY device
ORDER BY views DESC;
