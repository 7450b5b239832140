INSERT INTO l SELECT * FROM (VALUES (1, 'one'), (2, 'two'), (NULL, 'none')) t (id, word) PARTITIONED BY ALL;
INSERT INTO r SELECT * FROM (VALUES (2, 20), (2, 21), (3, 30), (NULL, 0)) t (id, n) PARTITIONED BY ALL;

-- Rows from nothing
VALUES (1, 'a'), (2.5, NULL) ORDER BY 1 DESC;
--> [2.5, null]
--> [1.0, "a"]
SELECT * FROM (VALUES (1), ((SELECT MAX(n) FROM r))) ORDER BY 1;
--> [1]
--> [30]
SELECT * FROM TABLE(GENERATE_SERIES(1, 7, 3)) AS t (n) ORDER BY n;
--> [1]
--> [4]
--> [7]
SELECT generate_series FROM generate_series(2, 0, -1) ORDER BY 1;
--> [0]
--> [1]
--> [2]
SELECT SUM(range), COUNT(*) FROM range(4);
--> [6, 4]
SELECT i, j FROM range(1, 3) i, range(5, 5 + 1) AS t (j) ORDER BY 1;
--> [1, 5]
--> [2, 5]
SELECT * FROM UNNEST(ARRAY[2, NULL, 2]) AS u (x) ORDER BY x;
--> [null]
--> [2]
--> [2]
SELECT id, x FROM l LEFT JOIN UNNEST(CASE WHEN id = 1 THEN ARRAY[7, 8] END) AS u (x) ON TRUE ORDER BY 1, 2;
--> [null, null]
--> [1, 7]
--> [1, 8]
--> [2, null]
SELECT id, (SELECT SUM(x) FROM UNNEST(ARRAY[id, 10]) AS u (x)) FROM l ORDER BY 1;
--> [null, 10]
--> [1, 11]
--> [2, 12]

-- External data
SELECT * FROM TABLE(EXTERN('{"type":"inline","data":"1,a"}', '{"type":"csv","columns":["n","s"]}',
  '[{"name":"n","type":"LONG"},{"name":"s","type":"string"}]'));
--> [1, "a"]
SELECT e.n FROM TABLE(EXTERN(inputFormat => '{"type":"json"}', inputSource => '{"type":"inline","data":"{\"n\":[1]}"}'))
  EXTEND (n BIGINT ARRAY) AS e;
--> [[1]]
SELECT * FROM TABLE(inline(data => ARRAY['1,a'], format => 'csv')) (n DOUBLE, "s" VARCHAR);
--> [1.0, "a"]
INSERT INTO EXTERN(local(exportPath => '${TMP}/out')) AS PARQUET SELECT id, word FROM l;
SELECT f.word FROM '${TMP}/out/*.parquet' AS f ORDER BY 1;
--> ["none"]
--> ["one"]
--> ["two"]
DESCRIBE '${TMP}/out/*.parquet';
--> ["id", "BIGINT"]
--> ["word", "VARCHAR"]

-- Joins
SELECT word, n FROM l JOIN r ON l.id = r.id ORDER BY n;
--> ["two", 20]
--> ["two", 21]
SELECT word, n FROM l LEFT OUTER JOIN r ON l.id = r.id AND n > 20 ORDER BY word;
--> ["none", null]
--> ["one", null]
--> ["two", 21]
SELECT id, l.id, r.id, n FROM l FULL JOIN r USING (id) ORDER BY 1, 4;
--> [null, null, null, null]
--> [null, null, null, 0]
--> [1, 1, null, null]
--> [2, 2, 2, 20]
--> [2, 2, 2, 21]
--> [3, null, 3, 30]
SELECT * FROM (SELECT id, word FROM l) NATURAL RIGHT JOIN (SELECT n, id FROM r) ORDER BY n;
--> [null, null, 0]
--> [2, "two", 20]
--> [2, "two", 21]
--> [3, null, 30]
SELECT word FROM l SEMI JOIN r ON l.id IS NOT DISTINCT FROM r.id ORDER BY 1;
--> ["none"]
--> ["two"]
SELECT word FROM l LEFT ANTI JOIN r USING (id) ORDER BY 1;
--> ["none"]
--> ["one"]
SELECT l.word, m.word FROM l LEFT JOIN (r JOIN l AS m ON r.id = m.id + 1) ON l.id = r.id AND n = 20 ORDER BY 1;
--> ["none", null]
--> ["one", null]
--> ["two", "one"]
SELECT word, n FROM l LEFT JOIN r ON l.id = r.id AND n = (SELECT MAX(n) FROM r AS s WHERE s.id = l.id) ORDER BY 1;
--> ["none", null]
--> ["one", null]
--> ["two", 21]
DESCRIBE SELECT * FROM l CROSS JOIN r;
--> ["__time", "TIMESTAMP"]
--> ["id", "BIGINT"]
--> ["word", "VARCHAR"]
--> ["__time0", "TIMESTAMP"]
--> ["id0", "BIGINT"]
--> ["n", "BIGINT"]

-- WITH and set operations
WITH a (x) AS (SELECT id FROM l), b AS (SELECT x + 1 AS x FROM a) SELECT a.x FROM a JOIN b ON a.x = b.x;
--> [2]
WITH l AS (SELECT id * 10 AS id FROM l) SELECT (WITH l AS (SELECT MAX(id) + 1 AS id FROM l) SELECT id FROM l);
--> [21]
SELECT id FROM l UNION SELECT id FROM r UNION ALL SELECT 1.5 UNION ALL SELECT 1 ORDER BY id DESC LIMIT 5;
--> [3.0]
--> [2.0]
--> [1.5]
--> [1.0]
--> [1.0]
SELECT id FROM r INTERSECT SELECT id FROM l ORDER BY 1;
--> [null]
--> [2]
SELECT id FROM r EXCEPT ALL SELECT id FROM l ORDER BY 1;
--> [2]
--> [3]
SELECT id FROM r INTERSECT ALL VALUES (2), (2), (2) ORDER BY 1;
--> [2]
--> [2]
SELECT 1 UNION SELECT 2 INTERSECT SELECT 3;
--> [1]
(SELECT n FROM r ORDER BY n LIMIT 1) UNION ALL (SELECT n FROM r ORDER BY n DESC LIMIT 1) ORDER BY 1;
--> [0]
--> [30]
SELECT word, n FROM TABLE(APPEND('l', 'r')) WHERE id = 2 ORDER BY 1, 2;
--> [null, 20]
--> [null, 21]
--> ["two", null]

-- Subqueries
SELECT id, id IN (SELECT id FROM r), id NOT IN (SELECT id FROM r WHERE n > 0), id IN (SELECT id FROM r WHERE n > 99),
  id IN (VALUES (1)) FROM l ORDER BY 1;
--> [null, null, null, false, null]
--> [1, null, true, false, true]
--> [2, true, false, false, false]
SELECT id, (SELECT COUNT(*) FROM r WHERE r.id = l.id), (SELECT APPROX_COUNT_DISTINCT(n) FROM r WHERE r.id = l.id) FROM l ORDER BY 1;
--> [null, 0, 0]
--> [1, 0, 0]
--> [2, 2, 2]
SELECT (SELECT n FROM r WHERE r.id = l.id) FROM l;
--> error InvalidInput: A subquery that is used as a value gave more than one row.
SELECT id, (SELECT COUNT(*) FROM (SELECT n FROM r WHERE r.id = l.id) a FULL JOIN (SELECT n FROM r WHERE r.id > l.id) b USING (n))
FROM l ORDER BY 1;
--> [null, 0]
--> [1, 3]
--> [2, 3]
SELECT id, (SELECT COUNT(*) FROM (SELECT n FROM r WHERE r.id = l.id GROUP BY ROLLUP (n))) FROM l ORDER BY 1;
--> [null, 1]
--> [1, 1]
--> [2, 3]

-- The catalog
CREATE LOOKUP words AS SELECT id, word FROM l WHERE id IS NOT NULL;
SELECT n, v FROM r JOIN lookup.words ON CAST(id AS VARCHAR) = words.k ORDER BY n;
--> [20, "two"]
--> [21, "two"]
SHOW TABLES;
--> ["l"]
--> ["r"]
DESCRIBE l;
--> ["__time", "TIMESTAMP"]
--> ["id", "BIGINT"]
--> ["word", "VARCHAR"]
SELECT TABLE_NAME FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_SCHEMA = 'lookup';
--> ["words"]
SELECT datasource, num_rows FROM sys.segments WHERE "end" > start ORDER BY 1;
--> ["l", 3]
--> ["r", 4]
DELETE FROM r AS x WHERE x.id IN (SELECT id FROM l);
SELECT COUNT(*), (SELECT COUNT(*) FROM r FOR VERSION AS OF 1 AS old) FROM r FOR TIMESTAMP AS OF CURRENT_TIMESTAMP;
--> [2, 4]
UPDATE r SET n = (SELECT MAX(id) FROM l WHERE l.id < r.id) WHERE (SELECT COUNT(*) FROM l WHERE l.id < r.id) = 2;
SELECT id, n FROM r ORDER BY 1;
--> [null, 0]
--> [3, 2]
DELETE FROM r WHERE 1 = (SELECT id FROM l WHERE l.id < r.id ORDER BY id LIMIT 1);
SELECT id, n FROM r;
--> [null, 0]
