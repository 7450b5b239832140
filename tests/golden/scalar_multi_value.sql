INSERT INTO t SELECT id, STRING_TO_MV(a, ',') AS a, STRING_TO_MV(n, ',') AS n, s
FROM (VALUES (1, 'x,yy', '1,20', 'p'), (2, 'z', '3', 'q'), (3, NULL, NULL, 'r')) AS v(id, a, n, s)
PARTITIONED BY ALL;

-- A test holds if it does for any value, and NOT negates the row's answer.
SELECT a = 'x', a <> 'x', a NOT IN ('yy', 'w'), a LIKE 'y%', a IS NULL, a = 'x' AND a = 'yy' FROM t ORDER BY id;
--> [true, false, false, true, false, true]
--> [false, true, true, false, false, false]
--> [null, null, null, null, true, null]
SELECT n > 10, CAST(n AS BIGINT) = 20, LENGTH(a) + 1 = 3, UPPER(a) = 'Z' FROM t ORDER BY id;
--> [true, true, true, false]
--> [false, false, false, true]
--> [null, null, null, null]
SELECT id FROM t WHERE n BETWEEN 2 AND 10;
--> [2]
SELECT id FROM t WHERE n IN (20, 'x') AND a NOT BETWEEN 'xa' AND 'y';
--> [1]

-- One string goes in step with itself; two give every pairing.
SELECT a || s, UPPER(a) || a, a || n, LENGTH(a), COALESCE(a, s) FROM t ORDER BY id;
--> [["xp", "yyp"], ["Xx", "YYyy"], ["x1", "x20", "yy1", "yy20"], ["1", "2"], ["x", "yy"]]
--> [["zq"], ["Zz"], ["z3"], ["1"], ["z"]]
--> [null, null, null, null, ["r"]]
SELECT CASE WHEN a = 'x' THEN 'found' ELSE a END, CASE WHEN a = 'x' THEN 1 ELSE 0 END FROM t ORDER BY id;
--> [["found", "yy"], 1]
--> [["z"], 0]
--> [null, 0]

SELECT TO_JSON_STRING(a) FROM t WHERE id = 1;
--> ["[\"x\",\"yy\"]"]
SELECT CAST(n AS BIGINT) FROM t WHERE id > 1 ORDER BY id;
--> [3]
--> [null]
SELECT CAST(n AS BIGINT) FROM t;
--> error InvalidInput: several values
