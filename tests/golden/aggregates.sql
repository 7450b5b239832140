REPLACE INTO t OVERWRITE ALL
SELECT MILLIS_TO_TIMESTAMP(ms) AS __time, g, n, s, STRING_TO_MV(tags, ',') AS tags
FROM (VALUES
  (1, 'a', 6, NULL, 'x,y'), (2, 'a', 0, 'pear', 'y'), (3, 'a', 3, 'fig', NULL),
  (4, 'b', NULL, 'é', '2,10,2'), (5, 'b', NULL, NULL, NULL)) v(ms, g, n, s, tags)
PARTITIONED BY ALL;

-- An integer sum fails only if the true result does not fit.
SELECT SUM(n), AVG(n)
FROM (VALUES (9223372036854775807), (9223372036854775807), (5), (-9223372036854775807), (-7)) v(n);
--> [9223372036854775805, 1.8446744073709553e+18]

SELECT SUM(n) FROM (VALUES (9223372036854775807), (0), (0), (1)) v(n);
--> error QueryRuntimeError: SUM overflows BIGINT. Cast an argument to DOUBLE if an estimate will do.

SELECT SUM(n) FROM (VALUES (-9223372036854775807), (-1), (-1)) v(n);
--> error QueryRuntimeError: SUM overflows BIGINT. Cast an argument to DOUBLE if an estimate will do.

SELECT AVG(n) FROM (VALUES (9223372036854775807), (9223372036854775807), (9223372036854775807)) v(n);
--> [9.223372036854776e+18]

-- A large common offset costs a variance nothing, and equal values have none.
SELECT ROUND(VAR_SAMP(1e15 + n), 9), STDDEV(0.1 + 0 * n), VAR_SAMP(n) FILTER (WHERE n = 3) FROM t;
--> [9.0, 0.0, null]

-- FILTER shields its aggregate's argument.
SELECT g, SUM(6 / n) FILTER (WHERE n <> 0), COUNT(*) FILTER (WHERE s > 'g') FROM t GROUP BY g ORDER BY g;
--> ["a", 3, 1]
--> ["b", null, 1]

SELECT g, EARLIEST(s), LATEST(s, 1), LATEST_BY(s, MILLIS_TO_TIMESTAMP(n)), MIN(s), MAX(__time)
FROM t GROUP BY g ORDER BY g;
--> ["a", null, "fig", null, "fig", "1970-01-01T00:00:00.003000Z"]
--> ["b", "é", null, null, "é", "1970-01-01T00:00:00.005000Z"]

SELECT ANY_VALUE(s, 1), ANY_VALUE(n) FROM t WHERE g = 'b';
--> ["é", null]

-- Multi-value strings.
SELECT g, COUNT(tags), COUNT(DISTINCT tags), APPROX_COUNT_DISTINCT(tags), MIN(tags), SUM(tags),
  ARRAY_AGG(DISTINCT tags), STRING_AGG(DISTINCT tags, '+'), EARLIEST(tags)
FROM t GROUP BY g ORDER BY g;
--> ["a", 2, 2, 2, "x", null, ["x", "y"], "x+y", "[x, y]"]
--> ["b", 1, 2, 2, "10", 14.0, ["10", "2"], "10+2", "[10, 2, 2]"]

SELECT SUM(LENGTH(tags)), MAX(LENGTH(tags) * 5), COUNT(DISTINCT LENGTH(tags)), COUNT(LENGTH(tags)) FROM t;
--> [7, 10, 2, 3]

SELECT ANY_VALUE(tags), ANY_VALUE(tags, 9, FALSE), LATEST(tags) FROM t WHERE g = 'b';
--> ["[10, 2, 2]", "10", null]

-- Lists keep NULLs and text does not. Neither has a cap.
SELECT g, ARRAY_AGG(DISTINCT n, 1), ARRAY_LENGTH(ARRAY_AGG(n)), LISTAGG(DISTINCT n * 4, '; ', 1),
  ARRAY_CONCAT_AGG(DISTINCT ARRAY[n, 1]), ARRAY_LENGTH(ARRAY_CONCAT_AGG(MV_TO_ARRAY(tags)))
FROM t GROUP BY g ORDER BY g;
--> ["a", [0, 3, 6], 3, "0; 12; 24", [0, 1, 3, 6], 3]
--> ["b", [null], 2, null, [null, 1], 3]

SELECT STRING_AGG(DISTINCT __time), LENGTH(STRING_AGG(REPEAT(g, 1000), '')) FROM t;
--> ["12345", 5000]

SELECT COUNT(NULL), SUM(NULL), MIN(NULL), AVG(NULL), ARRAY_AGG(DISTINCT NULL), LATEST(NULL) FROM t;
--> [0, null, null, null, [null], null]

SELECT SUM(ARRAY[n]) FROM t;
--> error InvalidInput: Argument 1 of SUM(x NUMBER) cannot be BIGINT ARRAY.

SELECT SUM(n, n) FROM t;
--> error InvalidInput: SUM cannot take 2 arguments. Write SUM(x NUMBER).

SELECT STRING_AGG(s, g) FROM t;
--> error InvalidInput: Argument 2 of STRING_AGG(x ANY [, separator VARCHAR [, bytes BIGINT]]) must be a constant.

SELECT ARRAY_AGG(n) FROM t WHERE n > 9;
--> [null]

SELECT LATEST(DISTINCT n) FROM t;
--> error InvalidInput: LATEST does not take DISTINCT.
