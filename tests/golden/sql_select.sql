REPLACE INTO sales OVERWRITE ALL
SELECT TIME_PARSE(day) AS __time, shop, item, units, price
FROM (VALUES
  ('2031-01-01', 'north', 'tea', 2, 1.5), ('2031-01-02', 'north', 'jam', 1, 3.0),
  ('2031-02-01', 'south', 'tea', 5, 1.25), ('2031-02-03', 'south', NULL, NULL, 2.0),
  ('2031-03-01', NULL, 'jam', 4, 2.5)) AS v (day, shop, item, units, price)
PARTITIONED BY MONTH;

-- Literals
SELECT 7, -9223372036854775808, 7.0, 7e2, .5, 'it''s', U&'\00E9\+01F600\\', TRUE, NULL;
--> [7, -9223372036854775808, 7.0, 700.0, 0.5, "it's", "é😀\\", true, null]
SELECT 0.06 + 0.01, 0.06 + 0.01 = 0.07, 1.1 * 3, 0.3 - 0.1, 7 / 2 * 1.0, 0.1e0 + 0.2e0, -0.0, -0e0;
--> [0.07, true, 3.3, 0.2, 3.0, 0.30000000000000004, 0.0, -0.0]
SELECT TIMESTAMP '2031-01-31 10:00:00' + INTERVAL '1' MONTH, DATE '2031-03-01' - INTERVAL '1' DAY,
  DATE '2031-03-01' + INTERVAL '1 2:03:04.5' DAY TO SECOND, INTERVAL '1-6' YEAR TO MONTH + DATE '2031-01-01',
  DATE '2031-03-01' + 3 * INTERVAL 2 DAYS, DATE '2031-03-01' + INTERVAL -'1' DAY(3);
--> ["2031-02-28T10:00:00Z", "2031-02-28", "2031-03-02T02:03:04.500000Z", "2032-07-01", "2031-03-07", "2031-02-28"]
SET sqlTimeZone = 'Europe/Berlin'; SELECT TIMESTAMP_TO_MILLIS(TIMESTAMP '1970-01-01 01:00:00');
--> [0]
SELECT 1 /* ; ? */ + 1 -- ' ; no end
  , ';';
--> [2, ";"]

-- Special syntaxes
SELECT EXTRACT(YEAR FROM __time), FLOOR(__time TO quarter), CEIL(__time TO MONTH),
  TIMESTAMPDIFF(DAY, TIMESTAMP '2031-01-01', __time), TIMESTAMPADD(HOUR, 1, __time)
FROM sales WHERE units = 1;
--> [2031, "2031-01-01T00:00:00Z", "2031-02-01T00:00:00Z", 1, "2031-01-02T01:00:00Z"]
SELECT TRIM(' a '), TRIM(LEADING 'x' FROM 'xax'), TRIM(TRAILING FROM ' a '), TRIM('x' FROM 'xax'),
  POSITION('a' IN 'banana' FROM 3), SUBSTRING('banana' FROM 2 FOR 3), LEFT('abc', 1), RIGHT('abc', 1);
--> ["a", "ax", " a", "a", 4, "ana", "a", "c"]
SELECT CAST('1' AS INTEGER), CAST(1 AS DECIMAL(10, 2)), CAST(12 AS CHAR(1)), CAST(1 AS double precision),
  CAST(ARRAY['1'] AS BIGINT ARRAY), ARRAY[ARRAY[1], ARRAY[2]];
--> [1, 1.0, "12", 1.0, [1], [[1], [2]]]
SELECT JSON_OBJECT(KEY 'a' VALUE 1), JSON_OBJECT('b' : 2), JSON_OBJECT(KEY key VALUE value),
  JSON_VALUE(PARSE_JSON('{"a":[1]}'), '$.a' RETURNING BIGINT ARRAY),
  CAST(JSON_VALUE(PARSE_JSON('{"a":[1]}'), '$.a') AS BIGINT ARRAY)
FROM (VALUES ('c', 3)) AS t (key, value);
--> ["{\"a\":1}", "{\"b\":2}", "{\"c\":3}", [1], [1]]
SELECT 2 BETWEEN 1 AND 3 AND 2 NOT BETWEEN 3 AND 1, 2 BETWEEN SYMMETRIC 3 AND 1, NULL IS UNKNOWN,
  1 IS DISTINCT FROM NULL, 'a%' LIKE 'a!%' ESCAPE '!', 'a' NOT LIKE 'b', 1 != 2, 1 IN (2, NULL);
--> [true, true, true, true, true, true, true, null]
SELECT (1, 2) = (1, 2), (1, NULL) = (2, 2), (1, 2) < (1, 3), (2, 0) <= (1, 9), (1, 2) IN ((0, 0), (1, 2));
--> [true, false, true, false, true]
SELECT NULL < 9 IS NULL, 1 = 2 IS NOT TRUE, NOT 1 IS NULL, 1 + NULL IS NULL, 1 IN (1) IS TRUE;
--> [true, true, true, true, true]
SELECT CASE 2 WHEN 1 THEN 'a' WHEN 2 THEN 'b' END, CASE WHEN FALSE THEN 1 END;
--> ["b", null]

-- Names
SELECT user, language, window, timestamp, date, end, left, offset, range, rows, interval, if, any, filter
FROM (VALUES (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14))
  AS t (user, language, window, timestamp, date, end, left, offset, range, rows, interval, if, any, filter)
WHERE range BETWEEN 1 AND 9 AND interval - 1 = 10 AND CASE WHEN end = 6 THEN end END = 6 ORDER BY offset;
--> [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]
SELECT a, A, "a b", t."select" FROM (VALUES (1, 2, 3, 4)) t (a, A, "a b", "select");
--> [1, 2, 3, 4]
DESCRIBE SELECT shop, (item), units + 1, price AS "Price", sales.* FROM druid.sales;
--> ["shop", "VARCHAR"]
--> ["item", "VARCHAR"]
--> ["EXPR$2", "BIGINT"]
--> ["Price", "DOUBLE"]
--> ["__time", "TIMESTAMP"]
--> ["shop0", "VARCHAR"]
--> ["item0", "VARCHAR"]
--> ["units", "BIGINT"]
--> ["price", "DOUBLE"]

-- Order and limits
SELECT units FROM sales ORDER BY units DESC;
--> [5]
--> [4]
--> [2]
--> [1]
--> [null]
SELECT units FROM sales ORDER BY units NULLS LAST LIMIT 2 OFFSET 3;
--> [5]
--> [null]
SELECT item FROM sales ORDER BY price * -1 OFFSET 1 ROWS FETCH FIRST 2 ROWS ONLY;
--> ["jam"]
--> [null]
SELECT -units AS units FROM sales WHERE units > 1 ORDER BY units LIMIT ALL;
--> [-5]
--> [-4]
--> [-2]
SELECT DISTINCT UPPER(s.shop) FROM sales s ORDER BY upper(shop) DESC;
--> ["SOUTH"]
--> ["NORTH"]
--> [null]
SELECT DISTINCT COUNT(*) FROM sales GROUP BY shop ORDER BY COUNT(*);
--> [1]
--> [2]

-- Grouping
SELECT shop, SUM(units) AS units, COUNT(*) FILTER (WHERE item = 'tea') FROM sales GROUP BY 1 HAVING units > 3 ORDER BY 1;
--> [null, 4, 0]
--> ["south", 5, 1]
SELECT FLOOR(__time TO MONTH) AS month, COUNT(*) FROM sales GROUP BY month ORDER BY SUM(price), month;
--> ["2031-03-01T00:00:00Z", 1]
--> ["2031-02-01T00:00:00Z", 2]
--> ["2031-01-01T00:00:00Z", 2]
SELECT UPPER(shop) || '!' FROM sales GROUP BY (upper(sales.shop)) ORDER BY 1;
--> [null]
--> ["NORTH!"]
--> ["SOUTH!"]
SELECT EARLIEST(item), LATEST(units) FROM sales;
--> ["tea", 4]
SELECT shop, item, GROUPING(shop, item), SUM(units) FROM sales WHERE shop IS NOT NULL
GROUP BY ROLLUP (shop, item) ORDER BY 3, 1, 2;
--> ["north", "jam", 0, 1]
--> ["north", "tea", 0, 2]
--> ["south", null, 0, null]
--> ["south", "tea", 0, 5]
--> ["north", null, 1, 3]
--> ["south", null, 1, 5]
--> [null, null, 3, 8]
SELECT shop, MAX(shop), COUNT(*) FROM sales GROUP BY GROUPING SETS ((shop), (), ()) ORDER BY 3, 1;
--> [null, null, 1]
--> ["north", "north", 2]
--> ["south", "south", 2]
--> [null, "south", 5]
--> [null, "south", 5]
SELECT shop, item, COUNT(*), SUM(units), GROUPING(item) FROM sales WHERE units > 99 GROUP BY CUBE (shop, item);
--> [null, null, 0, null, 1]
SELECT COUNT(*) FROM (SELECT 1 FROM sales GROUP BY shop, CUBE (item, units));
--> [18]

-- Multi-value strings
REPLACE INTO posts OVERWRITE ALL
SELECT id, ARRAY_TO_MV(tags) AS tags FROM (VALUES (1, ARRAY['a', 'bb']), (2, ARRAY['bb']), (3, NULL)) t (id, tags)
PARTITIONED BY ALL;
SELECT tags, UPPER(tags), COUNT(*) FROM posts GROUP BY tags ORDER BY 1;
--> [null, null, 1]
--> ["a", "A", 1]
--> ["bb", "BB", 2]
SELECT DISTINCT LENGTH(tags) FROM posts ORDER BY 1;
--> [null]
--> [1]
--> [2]
SELECT id, "upper"('a') FROM posts WHERE tags BETWEEN 'aa' AND 'ab' OR tags BETWEEN 'a' AND 'a';
--> [1, "A"]
SELECT tags FROM posts WHERE id = 1 EXCEPT SELECT tags FROM posts WHERE id > 1;
--> [["a", "bb"]]
SELECT id, (SELECT COUNT(*) FROM (VALUES ('a'), ('bb')) v (tag) WHERE tag = tags) FROM posts ORDER BY 1;
--> [1, 2]
--> [2, 1]
--> [3, 0]
SET groupByEnableMultiValueUnnesting = FALSE; SELECT tags FROM posts GROUP BY 1;
--> error InvalidInput: This key is a multi-value string, and groupByEnableMultiValueUnnesting is false. Group by MV_TO_ARRAY of it.
SELECT id, tag FROM posts, UNNEST(MV_TO_ARRAY(tags)) AS u (tag) ORDER BY 1, 2;
--> [1, "a"]
--> [1, "bb"]
--> [2, "bb"]
--> [3, null]

-- Windows
SELECT units, SUM(units) OVER w, SUM(units) OVER (w ROWS 1 PRECEDING), SUM(units) OVER (w ROWS 1 FOLLOWING),
  LAG(units) IGNORE NULLS OVER w, COUNT(*) OVER (w RANGE BETWEEN INTERVAL '2' DAY PRECEDING AND CURRENT ROW)
FROM sales WINDOW w AS (ORDER BY __time) ORDER BY __time;
--> [2, 2, 2, 3, null, 1]
--> [1, 3, 3, 6, 2, 2]
--> [5, 8, 6, 5, 1, 1]
--> [null, 8, 5, 4, 5, 2]
--> [4, 12, 4, 4, 5, 1]
SELECT shop, item FROM sales QUALIFY ROW_NUMBER() OVER (PARTITION BY shop ORDER BY price DESC) = 1 ORDER BY 1;
--> [null, "jam"]
--> ["north", "jam"]
--> ["south", null]
SELECT shop, RANK() OVER (ORDER BY SUM(units) DESC) AS place, COUNT(*) OVER () FROM sales
GROUP BY shop HAVING COUNT(*) > 0 QUALIFY place < 3 ORDER BY place;
--> ["south", 1, 3]
--> [null, 2, 3]
SELECT units, RANK() OVER (ORDER BY units) IN (SELECT 2) FROM sales WHERE units < 3 ORDER BY 1;
--> [1, false]
--> [2, true]

-- PIVOT and UNPIVOT
SELECT * FROM (SELECT shop, item, units FROM sales)
  PIVOT (SUM(units) AS sum, COUNT(*) AS n FOR item IN ('tea' AS tea, 'jam')) ORDER BY shop;
--> [null, null, 0, 4, 1]
--> ["north", 2, 1, 1, 1]
--> ["south", 5, 1, null, 0]
DESCRIBE SELECT * FROM (SELECT shop, item, units FROM sales) PIVOT (SUM(units) AS s FOR item IN ('tea' AS t, 'jam'));
--> ["shop", "VARCHAR"]
--> ["t_s", "BIGINT"]
--> ["jam_s", "BIGINT"]
SELECT measure, amount FROM sales UNPIVOT (amount FOR measure IN (units, price AS 'each'))
WHERE shop = 'south' ORDER BY 1, 2;
--> ["each", 1.25]
--> ["each", 2.0]
--> ["units", 5.0]
SELECT COUNT(*) FROM sales UNPIVOT INCLUDE NULLS (amount FOR measure IN (units, price));
--> [10]
