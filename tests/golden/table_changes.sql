INSERT INTO t SELECT * FROM (VALUES
  (TIMESTAMP '2031-01-01 01:00:00', 1, 'a', 10), (TIMESTAMP '2031-01-01 02:00:00', 2, 'b', NULL),
  (TIMESTAMP '2031-01-02 01:00:00', 3, NULL, 0), (TIMESTAMP '2031-01-02 02:00:00', 4, 'a', 40)
) AS v(__time, id, name, n) PARTITIONED BY DAY CLUSTERED BY name;

-- A condition that is NULL keeps the row.
DELETE FROM t WHERE name <> 'a' AND n > 0;
DELETE FROM t WHERE id NOT IN (SELECT n FROM t);
SELECT COUNT(*), (SELECT COUNT(*) FROM sys.versions) FROM t;

-- Every assignment sees the old row, and none is computed for a row that is left alone.
UPDATE t SET id = n, n = 100 / n + id WHERE n <> 0;
SELECT id, n FROM t ORDER BY id;
UPDATE t SET name = (SELECT MAX(name) FROM t AS o WHERE o.id < t.id), __time = '2031-01-05' WHERE id = 40;
SELECT id, name, __time FROM t WHERE id = 40;
SELECT "start", num_rows FROM sys.segments ORDER BY 1;
UPDATE t SET n = 'many';
UPDATE t SET __time = 'soon';
UPDATE t SET n = n + 0.5 WHERE id = 3;
SELECT id, n FROM t ORDER BY id;
DELETE FROM t WHERE EXISTS (SELECT 1 FROM t AS o WHERE o.id > t.id * 10);
SELECT id FROM t ORDER BY id;

MERGE INTO t USING (VALUES (10, 'x'), (10, 'y')) AS s(id, name) ON t.id = s.id
WHEN MATCHED THEN UPDATE SET name = s.name;
MERGE INTO t USING (SELECT id, MAX(name) AS name FROM (VALUES (10, 'x'), (10, 'y'), (7, 'z'), (NULL, 'w')) AS v(id, name) GROUP BY 1) AS s
ON t.id = s.id
WHEN MATCHED THEN UPDATE SET name = t.name || s.name
WHEN NOT MATCHED AND s.id IS NULL THEN INSERT (__time, name) VALUES (TIMESTAMP '2031-02-01', 'no id')
WHEN NOT MATCHED THEN INSERT (__time, id, name) VALUES (TIMESTAMP '2031-02-02', s.id, s.name)
WHEN NOT MATCHED BY SOURCE THEN DELETE;
SELECT id, name, n FROM t ORDER BY id;

REPLACE INTO t OVERWRITE ALL SELECT * FROM t WHERE FALSE PARTITIONED BY DAY;
REPLACE INTO t OVERWRITE WHERE __time >= TIMESTAMP '2032-01-01' AND __time < TIMESTAMP '2033-01-01'
SELECT * FROM t WHERE FALSE PARTITIONED BY DAY;
DROP TABLE t;
SELECT * FROM t;
DROP TABLE t;
DROP TABLE IF EXISTS t;
RESTORE TABLE t TO VERSION 99;
RESTORE TABLE t TO VERSION 1;
SELECT id, name, n FROM t ORDER BY id;
SELECT version, operation, rows_added, rows_removed FROM sys.versions ORDER BY version;
SELECT statement FROM sys.versions WHERE version = 2;

-- The days on which Berlin's clocks change have 23 and 25 hours.
INSERT INTO local_days SELECT * FROM (VALUES (TIMESTAMP '2031-03-30 12:00:00'), (TIMESTAMP '2031-10-26 12:00:00')) AS v(__time)
PARTITIONED BY TIME_FLOOR(__time, 'P1D', NULL, 'Europe/Berlin');
UPDATE local_days SET __time = __time - INTERVAL '12' HOUR;
SELECT "start", "end" FROM sys.segments WHERE datasource = 'local_days' ORDER BY 1;

SET failOnEmptyInsert = false;
REPLACE INTO t OVERWRITE ALL SELECT * FROM t WHERE FALSE PARTITIONED BY DAY;
SELECT COUNT(*) FROM t;
