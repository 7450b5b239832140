// Something to try in an empty warehouse.

export const EXAMPLE = `-- A week of made-up page views. Small segments, so that the Tables page has some to show.
SET rowsPerSegment = 12000;

REPLACE INTO example_views OVERWRITE ALL
SELECT
  TIME_SHIFT(TIMESTAMP '2026-03-02', 'PT1S', n) AS __time,
  ARRAY_OFFSET(ARRAY['Brazil', 'Brazil', 'India', 'India', 'India', 'Japan', 'Kenya'], MOD(n, 7)) AS country,
  MOD(n * 7919, 50021) AS user_id,
  MOD(n * 104729, 2999) / 10.0 AS load_ms
FROM TABLE(GENERATE_SERIES(0, 604799)) AS seconds(n)
WHERE MOD(n * 7907, 1009) < 450 + n / 4000 + 350 * SIN(n / 13751.0 + MOD(n, 7) / 2.0)
PARTITIONED BY DAY
CLUSTERED BY country, user_id;

SELECT FLOOR(__time TO HOUR) AS "hour", country, COUNT(*) AS views
FROM example_views
WHERE __time >= TIMESTAMP '2026-03-05' AND country IN ('India', 'Japan')
GROUP BY 1, 2
ORDER BY 1, 2`;
