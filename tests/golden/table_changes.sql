INSERT INTO t SELECT * FROM (VALUES
  (TIMESTAMP '2031-01-01 01:00:00', 1, 'a', 10), (TIMESTAMP '2031-01-01 02:00:00', 2, 'b', NULL),
  (TIMESTAMP '2031-01-02 01:00:00', 3, NULL, 0), (TIMESTAMP '2031-01-02 02:00:00', 4, 'a', 40)
) AS v(__time, id, name, n) PARTITIONED BY DAY CLUSTERED BY name;

-- A condition that is NULL keeps the row.
DELETE FROM t WHERE name <> 'a' AND n > 0;
DELETE FROM t WHERE id NOT IN (SELECT n FROM t);
SELECT COUNT(*), (SELECT COUNT(*) FROM sys.versions) FROM t;
--> [4, 1]

-- Every assignment sees the old row, and none is computed for a row that is left alone.
UPDATE t SET id = n, n = 100 / n + id WHERE n <> 0;
SELECT id, n FROM t ORDER BY id;
--> [2, null]
--> [3, 0]
--> [10, 11]
--> [40, 6]
UPDATE t SET name = (SELECT MAX(name) FROM t AS o WHERE o.id < t.id), __time = '2031-01-05' WHERE id = 40;
SELECT id, name, __time FROM t WHERE id = 40;
--> [40, "b", "2031-01-05T00:00:00Z"]
SELECT "start", num_rows FROM sys.segments ORDER BY 1;
--> ["2031-01-01T00:00:00.000Z", 2]
--> ["2031-01-02T00:00:00.000Z", 1]
--> ["2031-01-05T00:00:00.000Z", 1]
UPDATE t SET n = 'many';
--> error InvalidInput: Column "n" is BIGINT in the table, and cannot take VARCHAR. CAST the new values, or retype it with REPLACE ... OVERWRITE ALL.
UPDATE t SET __time = 'soon';
--> error InvalidInput: Column "__time" is TIMESTAMP in the table, and cannot take VARCHAR. CAST the new values.
UPDATE t SET n = n + 0.5 WHERE id = 3;
SELECT id, n FROM t ORDER BY id;
--> [2, null]
--> [3, 0.5]
--> [10, 11.0]
--> [40, 6.0]
DELETE FROM t WHERE EXISTS (SELECT 1 FROM t AS o WHERE o.id > t.id * 10);
SELECT id FROM t ORDER BY id;
--> [10]
--> [40]

MERGE INTO t USING (VALUES (10, 'x'), (10, 'y')) AS s(id, name) ON t.id = s.id
WHEN MATCHED THEN UPDATE SET name = s.name;
--> error InvalidInput: MERGE matched 1 of the rows of "t" with more than one source row. Make the source unique on ON's columns, with GROUP BY or QUALIFY.
MERGE INTO t USING (SELECT id, MAX(name) AS name FROM (VALUES (10, 'x'), (10, 'y'), (7, 'z'), (NULL, 'w')) AS v(id, name) GROUP BY 1) AS s
ON t.id = s.id
WHEN MATCHED THEN UPDATE SET name = t.name || s.name
WHEN NOT MATCHED AND s.id IS NULL THEN INSERT (__time, name) VALUES (TIMESTAMP '2031-02-01', 'no id')
WHEN NOT MATCHED THEN INSERT (__time, id, name) VALUES (TIMESTAMP '2031-02-02', s.id, s.name)
WHEN NOT MATCHED BY SOURCE THEN DELETE;
SELECT id, name, n FROM t ORDER BY id;
--> [null, "no id", null]
--> [7, "z", null]
--> [10, "ay", 11.0]

REPLACE INTO t OVERWRITE ALL SELECT * FROM t WHERE FALSE PARTITIONED BY DAY;
--> error InsertCannotBeEmpty: The query gave no rows for table "t", and REPLACE would only remove 3 rows. If that is meant, use DELETE or set failOnEmptyInsert to false.
REPLACE INTO t OVERWRITE WHERE __time >= TIMESTAMP '2032-01-01' AND __time < TIMESTAMP '2033-01-01'
SELECT * FROM t WHERE FALSE PARTITIONED BY DAY;
DROP TABLE t;
SELECT * FROM t;
--> error InvalidInput: There is no table "t". It was dropped: see sys.versions and RESTORE TABLE.
DROP TABLE t;
--> error InvalidInput: There is no table "t". It was dropped: see sys.versions and RESTORE TABLE.
DROP TABLE IF EXISTS t;
RESTORE TABLE t TO VERSION 99;
--> error InvalidInput: Version 99 of table "t" does not exist. It has versions 1 to 7: see sys.versions.
RESTORE TABLE t TO VERSION 1;
SELECT id, name, n FROM t ORDER BY id;
--> [1, "a", 10]
--> [2, "b", null]
--> [3, null, 0]
--> [4, "a", 40]
SELECT version, operation, rows_added, rows_removed FROM sys.versions ORDER BY version;
--> [1, "INSERT", 4, 0]
--> [2, "UPDATE", 2, 2]
--> [3, "UPDATE", 1, 1]
--> [4, "UPDATE", 1, 1]
--> [5, "DELETE", 0, 2]
--> [6, "MERGE", 3, 2]
--> [7, "DROP", 0, 3]
--> [8, "RESTORE", 4, 0]
SELECT statement FROM sys.versions WHERE version = 2;
--> ["UPDATE t SET id = n, n = 100 / n + id WHERE n <> 0"]

-- The days on which Berlin's clocks change have 23 and 25 hours.
INSERT INTO local_days SELECT * FROM (VALUES (TIMESTAMP '2031-03-30 12:00:00'), (TIMESTAMP '2031-10-26 12:00:00')) AS v(__time)
PARTITIONED BY TIME_FLOOR(__time, 'P1D', NULL, 'Europe/Berlin');
UPDATE local_days SET __time = __time - INTERVAL '12' HOUR;
SELECT "start", "end" FROM sys.segments WHERE datasource = 'local_days' ORDER BY 1;
--> ["2031-03-29T23:00:00.000Z", "2031-03-30T22:00:00.000Z"]
--> ["2031-10-25T22:00:00.000Z", "2031-10-26T23:00:00.000Z"]

SET failOnEmptyInsert = false;
REPLACE INTO t OVERWRITE ALL SELECT * FROM t WHERE FALSE PARTITIONED BY DAY;
SELECT COUNT(*) FROM t;
--> [0]
