REPLACE INTO visits OVERWRITE ALL
SELECT TIME_PARSE(t) AS __time, page, who, ms FROM (VALUES
  ('2024-03-01T01', 'home', 'ann', 10), ('2024-03-01T09', 'home', 'bob', 30),
  ('2024-03-01T02', 'shop', 'ann', NULL), ('2024-03-01T05', 'home', 'cy', 20),
  ('2024-03-01T07', 'home', 'ann', 40), ('2024-03-01T08', 'shop', NULL, 5)) v(t, page, who, ms)
PARTITIONED BY DAY;

-- Two loads leave two rows for each key.
SET finalizeAggregations = false;
INSERT INTO daily
SELECT FLOOR(__time TO DAY) AS __time, page, COUNT(*) AS visits, MAX(ms) AS slowest,
  APPROX_COUNT_DISTINCT_DS_HLL(who, 14, 'HLL_8') AS hll, APPROX_COUNT_DISTINCT_DS_THETA(who) AS theta,
  DS_QUANTILES_SKETCH(ms, 16) AS timing, EARLIEST(ms) AS first_ms, LATEST(who) AS last_who,
  LATEST(ms > 25) AS last_slow, EARLIEST(CAST(ms AS FLOAT) / 4) AS quarter, LATEST(__time) AS seen
FROM visits WHERE who = 'ann' GROUP BY 1, 2 PARTITIONED BY DAY;

SET finalizeAggregations = false;
INSERT INTO daily
SELECT FLOOR(__time TO DAY) AS __time, page, COUNT(*) AS visits, MAX(ms) AS slowest,
  APPROX_COUNT_DISTINCT_DS_HLL(who, 14, 'HLL_8') AS hll, APPROX_COUNT_DISTINCT_DS_THETA(who) AS theta,
  DS_QUANTILES_SKETCH(ms, 16) AS timing, EARLIEST(ms) AS first_ms, LATEST(who) AS last_who,
  LATEST(ms > 25) AS last_slow, EARLIEST(CAST(ms AS FLOAT) / 4) AS quarter, LATEST(__time) AS seen
FROM visits WHERE who IS DISTINCT FROM 'ann' GROUP BY 1, 2 PARTITIONED BY DAY;

SELECT COLUMN_NAME, DATA_TYPE FROM INFORMATION_SCHEMA.COLUMNS
WHERE TABLE_NAME = 'daily' AND DATA_TYPE LIKE 'COMPLEX%' ORDER BY ORDINAL_POSITION;
--> ["hll", "COMPLEX<HLLSketch>"]
--> ["theta", "COMPLEX<thetaSketch>"]
--> ["timing", "COMPLEX<quantilesDoublesSketch>"]
--> ["first_ms", "COMPLEX<serializablePairLongLong>"]
--> ["last_who", "COMPLEX<serializablePairLongString>"]
--> ["last_slow", "COMPLEX<serializablePairLongBoolean>"]
--> ["quarter", "COMPLEX<serializablePairLongDouble>"]
--> ["seen", "COMPLEX<serializablePairLongTimestamp>"]

SELECT page, COUNT(*), SUM(visits), MAX(slowest), COUNT(DISTINCT hll), APPROX_COUNT_DISTINCT(theta),
  APPROX_QUANTILE_DS(timing, 0.5), EARLIEST(first_ms), LATEST(last_who), LATEST(last_slow),
  EARLIEST(quarter), LATEST(seen)
FROM daily GROUP BY page ORDER BY page;
--> ["home", 2, 4, 40, 3, 3, 20.0, 10, "bob", true, 2.5, "2024-03-01T09:00:00Z"]
--> ["shop", 2, 2, 5, 1, 1, 5.0, null, null, false, null, "2024-03-01T08:00:00Z"]

COMPACT TABLE daily;

SELECT page, COUNT(*), SUM(visits), MAX(slowest), COUNT(DISTINCT hll), APPROX_COUNT_DISTINCT(theta),
  APPROX_QUANTILE_DS(timing, 0.5), EARLIEST(first_ms), LATEST(last_who), LATEST(last_slow),
  EARLIEST(quarter), LATEST(seen)
FROM daily GROUP BY page ORDER BY page;
--> ["home", 1, 4, 40, 3, 3, 20.0, 10, "bob", true, 2.5, "2024-03-01T09:00:00Z"]
--> ["shop", 1, 2, 5, 1, 1, 5.0, null, null, false, null, "2024-03-01T08:00:00Z"]

-- Compaction keeps the sketches' sizes.
SELECT DISTINCT REGEXP_EXTRACT(HLL_SKETCH_TO_STRING(hll), '(?s)K +: 14.*HLL_8') IS NOT NULL,
  REGEXP_LIKE(DS_QUANTILE_SUMMARY(timing), 'K +: 16')
FROM daily;
--> [true, true]

SELECT THETA_SKETCH_ESTIMATE(THETA_SKETCH_INTERSECT(home, shop)),
  THETA_SKETCH_ESTIMATE(THETA_SKETCH_NOT(home, shop, NULL)),
  THETA_SKETCH_ESTIMATE_WITH_ERROR_BOUNDS(THETA_SKETCH_UNION(NULL, home, shop), 2)
FROM (SELECT DS_THETA(theta) FILTER (WHERE page = 'home') AS home,
  DS_THETA(theta) FILTER (WHERE page = 'shop') AS shop FROM daily);
--> [1.0, 2.0, "{\"estimate\":3.0,\"highBound\":3.0,\"lowBound\":3.0,\"numStdDev\":2}"]

-- A missing sketch gives NULL, and an empty one NaN.
SELECT p, HLL_SKETCH_ESTIMATE(hll, TRUE), THETA_SKETCH_ESTIMATE(theta), DS_GET_QUANTILES(timing, 0, 1),
  DS_HISTOGRAM(timing, 15, 30), DS_RANK(timing, slowest)
FROM (VALUES ('home'), ('help')) v(p) LEFT JOIN daily ON p = page ORDER BY p;
--> ["help", null, null, null, null, null]
--> ["home", 3.0, 3.0, [10.0, 40.0], [1.0, 1.0, 2.0], 0.75]

SELECT HLL_SKETCH_ESTIMATE(hll), THETA_SKETCH_ESTIMATE(theta), DS_GET_QUANTILE(timing, 0.5)
FROM (VALUES ('help')) v(p) LEFT JOIN daily ON p = page;
--> [null, null, null]

SELECT APPROX_QUANTILE(ms, 0.5), DS_CDF(DS_QUANTILES_SKETCH(ms), 1) FROM visits WHERE ms > 99;
--> [NaN, [NaN, NaN]]

-- By default the estimate is stored.
SET finalizeAggregations = true;
REPLACE INTO totals OVERWRITE ALL
SELECT APPROX_COUNT_DISTINCT(who) AS a, DS_THETA(who) AS b, LATEST(who) AS c FROM visits PARTITIONED BY ALL;

SELECT a, b, c FROM totals;
--> [3, 3.0, "bob"]

SELECT APPROX_COUNT_DISTINCT_DS_HLL(theta) FROM daily;
--> error InvalidInput: Argument 1 of APPROX_COUNT_DISTINCT_DS_HLL(x ANY [, lg_k BIGINT [, type VARCHAR]]) cannot be COMPLEX<thetaSketch>.

SELECT MAX(hll) FROM daily;
--> error InvalidInput: Argument 1 of MAX(x ANY) cannot be COMPLEX<HLLSketch>.

SELECT DS_HLL(who, 22) FROM visits;
--> error InvalidInput: The lgK of an HLL sketch must be from 4 to 21, not 22.

SELECT DS_THETA(who, 1000) FROM visits;
--> error InvalidInput: The size of a Theta sketch must be a power of 2 from 16 to 67108864, not 1000.

SELECT APPROX_QUANTILE_DS(ms, 50) FROM visits;
--> error InvalidInput: A quantile's fraction must be from 0 to 1, not 50.0.

SELECT DS_HISTOGRAM(timing, 2, 1) FROM daily;
--> error InvalidInput: The split points of DS_HISTOGRAM and DS_CDF must be increasing numbers.

SELECT HLL_SKETCH_UNION(12, hll) FROM daily;
--> error InvalidInput: A union or intersection takes all its sizes or none, and then sketches.

SELECT TDIGEST_QUANTILE(ms, 0.5) FILTER (WHERE ms > 0) FROM visits;
--> error QueryNotSupported: TDIGEST_QUANTILE is not supported: msq has HLL, Theta and quantile sketches only. For quantiles use APPROX_QUANTILE_DS.

SELECT BLOOM_FILTER(who, 10) FROM visits;
--> error QueryNotSupported: BLOOM_FILTER is not supported: msq has no Bloom filters. Use IN with a subquery.

SELECT DECODE_BASE64_COMPLEX('hyperUnique', 'AQ==');
--> error QueryNotSupported: The complex type 'hyperUnique' is not supported. Use HLLSketch, thetaSketch or quantilesDoublesSketch.
