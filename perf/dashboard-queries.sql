-- The format is described at the top of dashboard.py.

-- name: SSB 1.1
SELECT SUM(lo_extendedprice * lo_discount) FROM lineorder
WHERE __time >= TIMESTAMP '1993-01-01 00:00:00' AND __time < TIMESTAMP '1994-01-01 00:00:00'
  AND lo_discount BETWEEN 1 AND 3 AND lo_quantity < 25

-- name: SSB 1.2
SELECT SUM(lo_extendedprice * lo_discount) FROM lineorder
WHERE __time >= TIMESTAMP '1994-01-01 00:00:00' AND __time < TIMESTAMP '1994-02-01 00:00:00'
  AND lo_discount BETWEEN 4 AND 6 AND lo_quantity BETWEEN 26 AND 35

-- name: SSB 1.3
SELECT SUM(lo_extendedprice * lo_discount) FROM lineorder
WHERE __time >= TIMESTAMP '1994-02-07 00:00:00' AND __time < TIMESTAMP '1994-02-14 00:00:00'
  AND lo_discount BETWEEN 5 AND 7 AND lo_quantity BETWEEN 26 AND 35

-- name: SSB 2.1
SELECT EXTRACT(YEAR FROM __time), p_brand, SUM(lo_revenue) FROM lineorder
WHERE p_category = 'MFGR#12' AND s_region = 'AMERICA' GROUP BY 1, 2 ORDER BY 1, 2

-- name: SSB 2.2
SELECT EXTRACT(YEAR FROM __time), p_brand, SUM(lo_revenue) FROM lineorder
WHERE p_brand BETWEEN 'MFGR#2221' AND 'MFGR#2228' AND s_region = 'ASIA' GROUP BY 1, 2 ORDER BY 1, 2

-- name: SSB 2.3
SELECT EXTRACT(YEAR FROM __time), p_brand, SUM(lo_revenue) FROM lineorder
WHERE p_brand = 'MFGR#2239' AND s_region = 'EUROPE' GROUP BY 1, 2 ORDER BY 1, 2

-- name: SSB 3.1
SELECT c_nation, s_nation, EXTRACT(YEAR FROM __time), SUM(lo_revenue) FROM lineorder
WHERE c_region = 'ASIA' AND s_region = 'ASIA' AND __time < TIMESTAMP '1998-01-01 00:00:00'
GROUP BY 1, 2, 3 ORDER BY 3, 4 DESC

-- name: SSB 3.2
SELECT c_city, s_city, EXTRACT(YEAR FROM __time), SUM(lo_revenue) FROM lineorder
WHERE c_nation = 'UNITED STATES' AND s_nation = 'UNITED STATES'
  AND __time < TIMESTAMP '1998-01-01 00:00:00'
GROUP BY 1, 2, 3 ORDER BY 3, 4 DESC, 1, 2

-- name: SSB 3.3
SELECT c_city, s_city, EXTRACT(YEAR FROM __time), SUM(lo_revenue) FROM lineorder
WHERE c_city IN ('UNITED KI1', 'UNITED KI5') AND s_city IN ('UNITED KI1', 'UNITED KI5')
  AND __time < TIMESTAMP '1998-01-01 00:00:00'
GROUP BY 1, 2, 3 ORDER BY 3, 4 DESC

-- name: SSB 3.4
SELECT c_city, s_city, EXTRACT(YEAR FROM __time), SUM(lo_revenue) FROM lineorder
WHERE c_city IN ('UNITED KI1', 'UNITED KI5') AND s_city IN ('UNITED KI1', 'UNITED KI5')
  AND __time >= TIMESTAMP '1997-12-01 00:00:00' AND __time < TIMESTAMP '1998-01-01 00:00:00'
GROUP BY 1, 2, 3 ORDER BY 3, 4 DESC

-- name: SSB 4.1
SELECT EXTRACT(YEAR FROM __time), c_nation, SUM(lo_revenue - lo_supplycost) FROM lineorder
WHERE c_region = 'AMERICA' AND s_region = 'AMERICA' AND p_mfgr IN ('MFGR#1', 'MFGR#2')
GROUP BY 1, 2 ORDER BY 1, 2

-- name: SSB 4.2
SELECT EXTRACT(YEAR FROM __time), s_nation, p_category, SUM(lo_revenue - lo_supplycost)
FROM lineorder
WHERE c_region = 'AMERICA' AND s_region = 'AMERICA' AND p_mfgr IN ('MFGR#1', 'MFGR#2')
  AND __time >= TIMESTAMP '1997-01-01 00:00:00'
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3

-- name: SSB 4.3
SELECT EXTRACT(YEAR FROM __time), s_city, p_brand, SUM(lo_revenue - lo_supplycost) FROM lineorder
WHERE s_nation = 'UNITED STATES' AND p_category = 'MFGR#14'
  AND __time >= TIMESTAMP '1997-01-01 00:00:00'
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3

-- name: order totals
SELECT COUNT(*), SUM(lo_revenue), AVG(lo_quantity), MIN(lo_supplycost), MAX(lo_extendedprice)
FROM lineorder

-- name: monthly revenue by ship mode
SELECT DATE_TRUNC('month', __time), lo_shipmode, SUM(lo_revenue), AVG(lo_discount) FROM lineorder
GROUP BY 1, 2 ORDER BY 1, 2

-- name: top customers
SELECT c_name, SUM(lo_revenue) FROM lineorder GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20

-- name: top parts
SELECT lo_partkey, SUM(lo_quantity), COUNT(*) FROM lineorder GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20

-- name: largest orders
SELECT lo_orderkey, SUM(lo_revenue) FROM lineorder GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10

-- name: customers by nation
SELECT s_nation, COUNT(DISTINCT lo_custkey) FROM lineorder GROUP BY 1 ORDER BY 1

-- name: green parts
SELECT c_region, SUM(lo_revenue) FROM lineorder WHERE p_name LIKE '%green%' GROUP BY 1 ORDER BY 1

-- name: one order
SELECT lo_linenumber, p_name, s_name, lo_revenue FROM lineorder WHERE lo_orderkey = 1000003 ORDER BY 1

-- name: hourly traffic
SELECT DATE_TRUNC('hour', __time), COUNT(*), SUM(bytes_sent), AVG(load_ms) FROM events
GROUP BY 1 ORDER BY 1

-- name: errors by minute
SELECT DATE_TRUNC('minute', __time), COUNT(*), SUM(CASE WHEN status >= 400 THEN 1 ELSE 0 END)
FROM events WHERE __time >= TIMESTAMP '2026-03-13 00:00:00' GROUP BY 1 ORDER BY 1

-- name: one site by day
SELECT DATE_TRUNC('day', __time), event_type, COUNT(*), SUM(revenue) FROM events WHERE site_id = 3
GROUP BY 1, 2 ORDER BY 1, 2

-- name: top countries on mobile
SELECT country, browser, COUNT(*), AVG(load_ms) FROM events WHERE is_mobile AND status = 200
GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 25

-- name: top URLs
SELECT url, COUNT(*) FROM events GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10

-- name: top titles of a site
SELECT title, COUNT(*) FROM events WHERE site_id = 1 AND event_type = 'view'
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10

-- name: top search phrases
SELECT search_phrase, COUNT(*) FROM events WHERE search_phrase <> ''
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10

-- name: top users
SELECT user_id, COUNT(*), SUM(bytes_sent) FROM events GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10

-- name: users and phrases
SELECT user_id, search_phrase, COUNT(*) FROM events GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 10

-- name: nearly unique groups
SELECT event_id, client_ip, COUNT(*), SUM(load_ms) FROM events
GROUP BY 1, 2 ORDER BY 3 DESC, 4 DESC, 1 LIMIT 10

-- name: distinct users
SELECT COUNT(DISTINCT user_id) FROM events

-- name: distinct sessions
SELECT COUNT(DISTINCT session_id) FROM events WHERE __time >= TIMESTAMP '2026-03-08 00:00:00'

-- name: users by country
SELECT country, COUNT(*), AVG(load_ms), COUNT(DISTINCT user_id) FROM events
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10

-- name: estimated users by day
-- tolerance: 0.08
SELECT DATE_TRUNC('day', __time), APPROX_COUNT_DISTINCT(user_id) FROM events GROUP BY 1 ORDER BY 1
-- ClickHouse:
SELECT DATE_TRUNC('day', __time), uniq(user_id) FROM events GROUP BY 1 ORDER BY 1

-- name: estimated URLs by browser
-- tolerance: 0.08
SELECT browser, APPROX_COUNT_DISTINCT(url) FROM events GROUP BY 1 ORDER BY 1
-- ClickHouse:
SELECT browser, uniq(url) FROM events GROUP BY 1 ORDER BY 1

-- name: slow loads by browser
-- tolerance: 0.2
SELECT browser, APPROX_QUANTILE_DS(load_ms, 0.9) FROM events GROUP BY 1 ORDER BY 1
-- DuckDB:
SELECT browser, approx_quantile(load_ms, 0.9) FROM events GROUP BY 1 ORDER BY 1
-- ClickHouse:
SELECT browser, quantile(0.9)(load_ms) FROM events GROUP BY 1 ORDER BY 1

-- name: URL contains
SELECT COUNT(*) FROM events WHERE url LIKE '%video/ka%'

-- name: phrases of matching titles
SELECT search_phrase, MIN(url), COUNT(*) FROM events
WHERE title LIKE '%KA%' AND url NOT LIKE '%.org/%' AND search_phrase <> ''
GROUP BY 1 ORDER BY 3 DESC, 1 LIMIT 10

-- name: agents by pattern
SELECT lang, COUNT(*) FROM events WHERE REGEXP_LIKE(user_agent, '(iPhone|Android).*Chrome/1[01]')
GROUP BY 1 ORDER BY 1
-- DuckDB:
SELECT lang, COUNT(*) FROM events WHERE regexp_matches(user_agent, '(iPhone|Android).*Chrome/1[01]')
GROUP BY 1 ORDER BY 1
-- ClickHouse:
SELECT lang, COUNT(*) FROM events WHERE match(user_agent, '(iPhone|Android).*Chrome/1[01]')
GROUP BY 1 ORDER BY 1

-- name: referring hosts
SELECT REGEXP_EXTRACT(referrer, '^https?://([^/]+)/', 1), COUNT(*), AVG(LENGTH(referrer)) FROM events
WHERE referrer IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20

-- name: latest errors
SELECT __time, event_id, url, user_agent FROM events WHERE status = 500
ORDER BY __time DESC, event_id LIMIT 50

-- name: largest responses
SELECT event_id, bytes_sent, url, title, referrer, country FROM events
ORDER BY bytes_sent DESC, event_id LIMIT 10

-- name: first phrases
SELECT search_phrase FROM events WHERE search_phrase <> '' ORDER BY search_phrase LIMIT 10

-- name: one event
SELECT __time, url, session_id, user_id FROM events WHERE event_id = 1000007919000

-- name: one session
SELECT __time, event_type, load_ms FROM events WHERE session_id = 'efc781184d56f3be' ORDER BY 1, 2, 3

-- name: scroll depth by system
SELECT {props.device.os}, COUNT(*), AVG({props.scroll:BIGINT}) FROM events GROUP BY 1 ORDER BY 1

-- name: campaigns of one variant
SELECT {props.campaign.source}, COUNT(*), SUM(revenue) FROM events
WHERE {props.experiment} = 'variant-3' AND {props.campaign.source} IS NOT NULL
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10
