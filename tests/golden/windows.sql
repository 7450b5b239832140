REPLACE INTO t OVERWRITE ALL
SELECT TIME_PARSE(d) AS __time, id, x, n FROM (VALUES
  ('2024-01-01', 1, 1e20, 9223372036854775807), ('2024-01-02', 2, 1e0, -9223372036854775807),
  ('2024-01-04', 3, 2e0, 9223372036854775807), ('2024-01-05', 4, 1e0 / 0, NULL),
  ('2024-01-09', 5, 4e0, -9223372036854775807 - 1), ('2024-01-10', 6, 8e0, 9223372036854775806)
) v(d, id, x, n) PARTITIONED BY ALL;

-- A value that has left the frame leaves no trace in its sum.
SELECT id, SUM(x) OVER w, SUM(n) OVER w, VAR_POP(x) OVER w
FROM t WINDOW w AS (ORDER BY id ROWS 1 PRECEDING) ORDER BY id;
--> [1, 1e+20, 9223372036854775807, 0.0]
--> [2, 1e+20, 0, 2.5e+39]
--> [3, 3.0, 0, 0.25]
--> [4, Infinity, 9223372036854775807, NaN]
--> [5, Infinity, -9223372036854775808, NaN]
--> [6, 12.0, -2, 4.0]

SELECT SUM(n) FILTER (WHERE n > 0) OVER (ORDER BY id ROWS 2 PRECEDING) FROM t;
--> error QueryRuntimeError: SUM overflows BIGINT. Cast an argument to DOUBLE if an estimate will do.

-- RANGE offsets of time, and offsets that reach past the ends of BIGINT.
SELECT id,
  ARRAY_AGG(id) OVER (ORDER BY __time RANGE BETWEEN INTERVAL '2' DAY PRECEDING AND CURRENT ROW),
  COUNT(*) OVER (ORDER BY CAST(__time AS DATE) DESC RANGE INTERVAL '3' DAY PRECEDING),
  COUNT(*) OVER (ORDER BY n RANGE BETWEEN 1 FOLLOWING AND 5 FOLLOWING),
  COUNT(*) OVER (ORDER BY n RANGE BETWEEN 9223372036854775807 PRECEDING AND 0.5 PRECEDING)
FROM t ORDER BY id;
--> [1, [1], 3, 0, 1]
--> [2, [1, 2], 3, 0, 1]
--> [3, [2, 3], 2, 0, 1]
--> [4, [3, 4], 1, 1, 1]
--> [5, [5], 2, 1, 0]
--> [6, [5, 6], 1, 2, 0]

-- Frames that hold no row, and offsets beyond any partition.
SELECT DISTINCT COUNT(*) OVER w, MAX(id) OVER w, FIRST_VALUE(id) OVER w, ARRAY_AGG(id) OVER w,
  LAG(id, 9223372036854775807, -1) OVER (ORDER BY id)
FROM t WINDOW w AS (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND 1 PRECEDING);
--> [0, null, null, null, -1]

SELECT id, SUM(12 / (id - 3)) FILTER (WHERE id <> 3) OVER (ORDER BY id),
  STRING_AGG(id, '') OVER (ORDER BY id DESC ROWS 2 PRECEDING)
FROM t ORDER BY id;
--> [1, -6, "321"]
--> [2, -18, "432"]
--> [3, -18, "543"]
--> [4, -6, "654"]
--> [5, 0, "65"]
--> [6, 4, "6"]

-- Groups that tie go in the order of their keys.
SELECT -id AS k, ROW_NUMBER() OVER (ORDER BY COUNT(*)) FROM t GROUP BY 1 ORDER BY 1;
--> [-6, 1]
--> [-5, 2]
--> [-4, 3]
--> [-3, 4]
--> [-2, 5]
--> [-1, 6]

SELECT NTILE(0) OVER (ORDER BY id) FROM t;
--> error InvalidInput: NTILE and NTH_VALUE need a number of 1 or more, not 0.

SELECT LAG(id, id) OVER (ORDER BY id) FROM t;
--> error InvalidInput: Argument 2 of LAG(x ANY [, n BIGINT [, default ANY]]) must be a constant.

SELECT SUM(id) IGNORE NULLS OVER (ORDER BY id) FROM t;
--> error InvalidInput: SUM does not take IGNORE NULLS.

SELECT RANK() FILTER (WHERE id > 1) OVER (ORDER BY id) FROM t;
--> error InvalidInput: RANK takes neither DISTINCT nor FILTER, as it is not an aggregate.
