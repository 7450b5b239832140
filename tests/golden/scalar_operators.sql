INSERT INTO t SELECT * FROM (VALUES (1, 6, 0, 'a'), (2, 6, 4, '12'), (3, NULL, 0, NULL)) AS v(id, x, y, s)
PARTITIONED BY ALL;

SELECT 9 / 4, -9 / 4, 9 / 4.0, MOD(-9, 4), 9 % -4, MOD(5.5, 2), DIV(9.9, 2), 1 + TRUE, '2' * 3;
--> [2, -2, 2.25, -1, 1, 1.5, 4, 2, 6.0]
SELECT x / y FROM t;
--> error QueryRuntimeError: Division by zero
SELECT x + 9223372036854775807 FROM t;
--> error QueryRuntimeError: overflows BIGINT
SELECT x * 4611686018427387904 FROM t;
--> error QueryRuntimeError: overflows BIGINT
SELECT ABS(y - 9223372036854775807 - 1) FROM t;
--> error QueryRuntimeError: overflows BIGINT
SELECT (y - 9223372036854775807 - 1) / -1 FROM t;
--> error QueryRuntimeError: overflows BIGINT
SELECT CAST(x * 1e30 AS BIGINT) FROM t;
--> error QueryRuntimeError: overflows BIGINT

-- A row raises only if it reaches the expression.
SELECT CASE WHEN y = 0 THEN -1 ELSE x / y END, y <> 0 AND x / y > 0, y = 0 OR x / y > 5,
  COALESCE(id, 1 / 0), CASE WHEN id > 9 THEN 1 / 0 END, SAFE_DIVIDE(x, y)
FROM t ORDER BY id;
--> [-1, false, true, 1, null, null]
--> [1, true, false, 2, null, 1]
--> [-1, false, true, 3, null, null]
SELECT x / y FROM t WHERE id = 3;
--> [null]
SELECT CASE WHEN id = 1 THEN x / y END FROM t;
--> error QueryRuntimeError: Division by zero

SELECT NULL AND FALSE, NULL AND TRUE, NULL OR TRUE, NOT NULL, NULL = NULL, NULL IS NOT TRUE;
--> [false, null, true, null, null, true]
SELECT s = 12, s IN (12, 'a'), s IS NOT DISTINCT FROM 12, y IS DISTINCT FROM 0.5, x NOT IN (1, NULL)
FROM t ORDER BY id;
--> [false, true, false, true, null]
--> [true, true, true, true, null]
--> [null, null, false, true, null]
SELECT CAST(0.1 AS FLOAT) * id > 0, CAST(id / 10.0 AS FLOAT) = 0.1 FROM t WHERE id = 1;
--> [true, true]
SELECT ARRAY[1, NULL] < ARRAY[1, 0], ARRAY[1, NULL] = ARRAY[1.0, NULL], ARRAY[2] > ARRAY[1, 9], ARRAY[1] < ARRAY[1, NULL];
--> [true, true, true, true]
SELECT ARRAY[s] = ARRAY[CAST(NULL AS BIGINT)], ARRAY[x] = ARRAY['6.0'], s NOT IN ('b', 7) FROM t WHERE id = 1;
--> [false, true, true]
SELECT ARRAY[x] = x FROM t;
--> error InvalidInput: cannot be compared
SELECT UPPER(ARRAY[s]) FROM t;
--> error InvalidInput: cannot be VARCHAR ARRAY
SELECT x = 'junk', x <> 'junk', x < 'junk' FROM t WHERE y = 0 ORDER BY id;
--> [false, true, null]
--> [null, null, null]
SELECT DATE '2020-03-01' - DATE '2020-01-01';
--> error InvalidInput: TIMESTAMPDIFF
SELECT __time > 'yesterday' FROM t;
--> error InvalidInput: is not an ISO time

SELECT GREATEST(1, NULL, 2.5), LEAST(10, '9'), GREATEST(NULL, NULL), NVL(NULL, 2), NULLIF(1, 1.0), NULLIF(1, NULL);
--> [2.5, "10", null, 2, null, 1]

SELECT CAST('2.9' AS BIGINT), CAST(' -3 ' AS BIGINT), CAST('1e3' AS BIGINT), CAST('true' AS BIGINT),
  CAST('x' AS BIGINT), CAST('' AS DOUBLE), CAST('9223372036854775808' AS BIGINT), CAST('.5' AS DOUBLE);
--> [2, -3, 1000, 1, null, null, null, 0.5]
SELECT CAST('-9223372036854775809' AS BIGINT), CAST('9007199254740993.5' AS BIGINT), CAST(-2.9 AS BIGINT);
--> [null, 9007199254740993, -2]
SELECT CAST(3.0 AS VARCHAR), CAST(1e10 AS VARCHAR), CAST(CAST(0.1 AS FLOAT) AS VARCHAR), CAST(TRUE AS VARCHAR);
--> ["3.0", "1.0E10", "0.1", "true"]
SELECT CAST(-1 AS BOOLEAN), CAST(0.5 AS BOOLEAN), CAST('TRUE' AS BOOLEAN), CAST('1' AS BOOLEAN);
--> [false, true, true, false]
SELECT CAST(TIMESTAMP '1969-12-31 23:59:59.9995' AS BIGINT), CAST(DATE '1970-01-02' AS DOUBLE), CAST(ARRAY['1', 'x'] AS BIGINT ARRAY);
--> [-1, 86400000.0, [1, null]]

SELECT ROUND(2.5), ROUND(-2.5), ROUND(1.005, 2), ROUND(1250, -2), ROUND(-1250, -2), ROUND(7, 2), ROUND(7, -30), ROUND(SQRT(-1));
--> [3.0, -3.0, 1.01, 1300, -1300, 7, 0, 0.0]
SELECT TRUNCATE(4.35, 2), TRUNC(-1299, -2), TRUNCATE(-0.99), FLOOR(-1.5), CEIL(7), LOG10(1000), POWER(2, 10), DEGREES(PI);
--> [4.35, -1200, 0.0, -2.0, 7, 3.0, 1024.0, 180.0]
SELECT BITWISE_OR(4.9, 1), BITWISE_SHIFT_LEFT(1, 65), BITWISE_SHIFT_RIGHT(-8, 1), BITWISE_COMPLEMENT(0),
  BITWISE_CONVERT_DOUBLE_TO_LONG_BITS(2), BITWISE_CONVERT_LONG_BITS_TO_DOUBLE(4607182418800017408);
--> [5, 2, -4, -1, 4611686018427387904, 1.0]
SELECT HUMAN_READABLE_BINARY_BYTE_FORMAT(3584), HUMAN_READABLE_BINARY_BYTE_FORMAT(-5),
  HUMAN_READABLE_DECIMAL_BYTE_FORMAT(2000000000, 0), HUMAN_READABLE_DECIMAL_FORMAT(-1255, 2), HUMAN_READABLE_DECIMAL_FORMAT(999);
--> ["3.50 KiB", "-5 B", "2 GB", "-1.26 K", "999"]
SELECT HUMAN_READABLE_DECIMAL_FORMAT(1, 4);
--> error InvalidInput: from 0 to 3

SELECT LEFT('a');
--> error InvalidInput: LEFT(text VARCHAR, length BIGINT)
SELECT SUBSTRNG('a', 1);
--> error InvalidInput: Did you mean "SUBSTRING"?
