INSERT INTO t SELECT 1 AS id, 7 AS n, CAST(0.5 AS FLOAT) AS f, 'a' AS s, ARRAY[1, 2] AS xs PARTITIONED BY ALL;
INSERT INTO t SELECT 2 AS id, 0.5 AS n, 3 AS f, ARRAY_TO_MV(ARRAY['z', 'b']) AS s, ARRAY[0.5] AS xs, TRUE AS flag PARTITIONED BY ALL;
INSERT INTO t SELECT 3 AS id, TRUE AS n, NULL AS f, NULL AS unknown PARTITIONED BY ALL;
SELECT id, n, f, s, xs, flag, unknown FROM t ORDER BY id;
--> [1, 7.0, 0.5, ["a"], [1.0, 2.0], null, null]
--> [2, 0.5, 3.0, ["b", "z"], [0.5], true, null]
--> [3, 1.0, null, null, null, null, null]
SELECT id FROM t WHERE n = 7 AND f < 1 AND s = 'a' AND flag IS NULL;
--> [1]
SELECT COLUMN_NAME, DATA_TYPE, JDBC_TYPE FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_NAME = 't' ORDER BY ORDINAL_POSITION;
--> ["__time", "TIMESTAMP", 93]
--> ["id", "BIGINT", -5]
--> ["n", "DOUBLE", 8]
--> ["f", "DOUBLE", 8]
--> ["s", "VARCHAR", 12]
--> ["xs", "ARRAY", 2003]
--> ["flag", "BOOLEAN", 16]
--> ["unknown", "VARCHAR", 12]
INSERT INTO t SELECT 'seven' AS n PARTITIONED BY ALL;
--> error InvalidInput: Column "n" is DOUBLE in the table, and cannot take VARCHAR. CAST the new values, or retype it with REPLACE ... OVERWRITE ALL.
INSERT INTO t SELECT ARRAY['c'] AS s PARTITIONED BY ALL;
--> error InvalidInput: Column "s" is VARCHAR in the table, and cannot take VARCHAR ARRAY. CAST the new values, or list it in skipTypeVerification, or retype it with REPLACE ... OVERWRITE ALL.
UPDATE t SET s = 'one', xs = ARRAY[4] WHERE id = 3;
SELECT s, xs FROM t ORDER BY id;
--> [["a"], [1.0, 2.0]]
--> [["b", "z"], [0.5]]
--> [["one"], [4.0]]

ALTER TABLE t RENAME COLUMN n TO f;
--> error InvalidInput: The table already has a column "f".
ALTER TABLE t DROP COLUMN __time;
--> error InvalidInput: __time cannot be renamed or dropped.
ALTER TABLE t DROP COLUMN flags;
--> error InvalidInput: "t" has no column "flags". Did you mean "flag"?
ALTER TABLE t RENAME COLUMN n TO m;
ALTER TABLE t DROP COLUMN f;
INSERT INTO t SELECT 4 AS id, 'new' AS n, 'new' AS f PARTITIONED BY ALL;
SELECT id, m, n, f FROM t ORDER BY id;
--> [1, 7.0, null, null]
--> [2, 0.5, null, null]
--> [3, 1.0, null, null]
--> [4, null, "new", "new"]
SELECT n, f FROM t FOR VERSION AS OF 1;
--> [7, 0.5]

SET skipTypeVerification = 's';
INSERT INTO t SELECT 5 AS id, ARRAY['d', 'c'] AS s PARTITIONED BY ALL;
SELECT s FROM t ORDER BY id;
--> [["a"]]
--> [["b", "z"]]
--> [["one"]]
--> [null]
--> [["d", "c"]]
COMPACT TABLE t;
CHECK TABLE t;
SELECT id FROM t WHERE ARRAY_CONTAINS(s, 'b');
--> [2]
REPLACE INTO t OVERWRITE ALL SELECT CAST(id AS VARCHAR) AS id FROM t PARTITIONED BY ALL;
DESCRIBE t;
--> ["__time", "TIMESTAMP"]
--> ["id", "VARCHAR"]

SET arrayIngestMode = 'mvd';
INSERT INTO tags SELECT ARRAY['b', 'a', 'b'] AS tag PARTITIONED BY ALL;
SELECT tag, COUNT(*) FROM tags GROUP BY 1 ORDER BY 1;
--> ["a", 1]
--> ["b", 2]
INSERT INTO tags SELECT ARRAY[1] AS n PARTITIONED BY ALL;
--> error InvalidInput: Column "n" is BIGINT ARRAY, which arrayIngestMode 'mvd' cannot store. Set arrayIngestMode to 'array'.

INSERT INTO sorted SELECT * FROM (VALUES (TIMESTAMP '2031-01-02', 1, 1), (TIMESTAMP '2031-01-01', 2, 3), (TIMESTAMP '2031-01-03', 3, 2)) AS v(__time, a, b)
PARTITIONED BY ALL CLUSTERED BY a;
SELECT a FROM sorted;
--> [1]
--> [2]
--> [3]
SET forceSegmentSortByTime = true;
COMPACT TABLE sorted;
SELECT a FROM sorted;
--> [2]
--> [1]
--> [3]
SET segmentSortOrder = '["b"]';
COMPACT TABLE sorted;
--> error InvalidInput: segmentSortOrder must begin with __time while forceSegmentSortByTime is true.
SET forceSegmentSortByTime = false;
COMPACT TABLE sorted;
SELECT a FROM sorted;
--> [1]
--> [3]
--> [2]
SHOW TABLES;
--> ["sorted"]
--> ["t"]
--> ["tags"]
SELECT SCHEMA_NAME FROM INFORMATION_SCHEMA.SCHEMATA ORDER BY 1;
--> ["INFORMATION_SCHEMA"]
--> ["druid"]
--> ["lookup"]
--> ["sys"]
SELECT TABLE_NAME, TABLE_TYPE FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_SCHEMA = 'sys' ORDER BY 1;
--> ["rejects", "SYSTEM_TABLE"]
--> ["segments", "SYSTEM_TABLE"]
--> ["tasks", "SYSTEM_TABLE"]
--> ["versions", "SYSTEM_TABLE"]
SELECT ROUTINE_NAME, IS_AGGREGATOR FROM INFORMATION_SCHEMA.ROUTINES WHERE ROUTINE_NAME IN ('SUM', 'LOOKUP', 'LOOKUP_AT', 'LATEST', 'RANK') ORDER BY 1;
--> ["LATEST", "YES"]
--> ["LOOKUP", "NO"]
--> ["RANK", "YES"]
--> ["SUM", "YES"]
