-- Written after the engine was tuned on dashboard-queries.sql, and never tuned for.

-- name: weekly revenue of one nation
SELECT DATE_TRUNC('week', __time), SUM(lo_revenue), COUNT(*) FROM lineorder
WHERE c_nation = 'JAPAN' GROUP BY 1 ORDER BY 1

-- name: margin by segment and priority
SELECT c_mktsegment, lo_orderpriority, SUM(lo_revenue - lo_supplycost * lo_quantity), AVG(lo_tax)
FROM lineorder GROUP BY 1, 2 ORDER BY 1, 2

-- name: quarters of large orders
SELECT DATE_TRUNC('quarter', __time), s_region, MAX(lo_extendedprice), COUNT(*) FROM lineorder
WHERE lo_quantity >= 45 AND lo_shipmode <> 'MAIL' GROUP BY 1, 2 ORDER BY 1, 2

-- name: suppliers by average discount
SELECT s_name, AVG(lo_discount), COUNT(*) FROM lineorder WHERE p_size <= 10
GROUP BY 1 HAVING COUNT(*) > 100 ORDER BY 2 DESC, 1 LIMIT 15

-- name: customers by type of part
SELECT p_type, COUNT(DISTINCT lo_custkey) FROM lineorder WHERE c_region = 'AFRICA'
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10

-- name: pairs of customer and supplier city
SELECT lo_custkey, s_city, SUM(lo_quantity) FROM lineorder
WHERE __time >= TIMESTAMP '1996-01-01 00:00:00' GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 10

-- name: brass parts
SELECT p_mfgr, SUM(lo_revenue) FROM lineorder WHERE p_type LIKE '%BRASS' AND p_name LIKE 'ro%'
GROUP BY 1 ORDER BY 1

-- name: dearest lines by air
SELECT lo_orderkey, lo_linenumber, c_name, p_name, lo_extendedprice FROM lineorder
WHERE lo_shipmode = 'AIR' ORDER BY lo_extendedprice DESC, 1, 2 LIMIT 25

-- name: one customer's lines
SELECT lo_orderkey, lo_linenumber, lo_revenue FROM lineorder WHERE lo_custkey = 123457 ORDER BY 1, 2

-- name: share of discounted revenue
SELECT c_region, SUM(CASE WHEN lo_discount >= 8 THEN lo_revenue ELSE 0 END), SUM(lo_revenue)
FROM lineorder WHERE s_region IN ('ASIA', 'EUROPE') GROUP BY 1 ORDER BY 1

-- name: parts sold each year
-- tolerance: 0.06
SELECT DATE_TRUNC('year', __time), APPROX_COUNT_DISTINCT(lo_partkey) FROM lineorder
GROUP BY 1 ORDER BY 1
-- ClickHouse:
SELECT DATE_TRUNC('year', __time), uniq(lo_partkey) FROM lineorder GROUP BY 1 ORDER BY 1

-- name: slow pages by hour of the day
SELECT EXTRACT(HOUR FROM __time), COUNT(*), MAX(load_ms) FROM events WHERE load_ms > 2000
GROUP BY 1 ORDER BY 1

-- name: hourly carts by language
SELECT DATE_TRUNC('hour', __time), lang, COUNT(*), MAX(revenue) FROM events
WHERE event_type = 'cart' GROUP BY 1, 2 ORDER BY 1, 2

-- name: missing pages
SELECT url, COUNT(*) FROM events WHERE status = 404 GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20

-- name: referrers by traffic
SELECT referrer, SUM(bytes_sent) FROM events WHERE referrer IS NOT NULL
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10

-- name: cities by visitors
SELECT city_name, COUNT(DISTINCT user_id) FROM events WHERE lang = 'de'
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10

-- name: sessions of a weekend
SELECT COUNT(DISTINCT session_id) FROM events
WHERE __time >= TIMESTAMP '2026-03-07 00:00:00' AND __time < TIMESTAMP '2026-03-09 00:00:00'

-- name: addresses by browser
-- tolerance: 0.06
SELECT browser, APPROX_COUNT_DISTINCT(client_ip) FROM events GROUP BY 1 ORDER BY 1
-- ClickHouse:
SELECT browser, uniq(client_ip) FROM events GROUP BY 1 ORDER BY 1

-- name: heavy addresses by site
SELECT site, client_ip, COUNT(*), AVG(bytes_sent) FROM events
GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 10

-- name: forum pages on phones
SELECT screen_width, COUNT(*) FROM events
WHERE url LIKE '%/forum/%' AND user_agent LIKE '%Mobile%' GROUP BY 1 ORDER BY 1

-- name: searches by pattern
SELECT country, COUNT(*) FROM events WHERE REGEXP_LIKE(search_phrase, '^(ba|ko)[a-z]+ z')
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10
-- DuckDB:
SELECT country, COUNT(*) FROM events WHERE regexp_matches(search_phrase, '^(ba|ko)[a-z]+ z')
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10
-- ClickHouse:
SELECT country, COUNT(*) FROM events WHERE match(search_phrase, '^(ba|ko)[a-z]+ z')
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10

-- name: titles in lower case
SELECT COUNT(*) FROM events WHERE LOWER(title) LIKE '%mira%'

-- name: last failures of a country
SELECT __time, event_id, url, user_agent FROM events WHERE status = 500 AND lang = 'fr'
ORDER BY __time DESC, event_id LIMIT 50

-- name: first titles
SELECT title, event_id FROM events WHERE event_type = 'scroll' ORDER BY title, event_id LIMIT 10

-- name: one event
SELECT __time, site, url, load_ms FROM events WHERE event_id = 1000007919000

-- name: a minute of one site
SELECT event_id, event_type, status FROM events WHERE site_id = 12
  AND __time >= TIMESTAMP '2026-03-05 10:00:00' AND __time < TIMESTAMP '2026-03-05 10:01:00'
ORDER BY 1

-- name: scrolling by memory
SELECT {props.device.memory:BIGINT}, AVG({props.scroll:BIGINT}), COUNT(*) FROM events
WHERE {props.device.os} = 'Android' GROUP BY 1 ORDER BY 1

-- name: carts by experiment and day
SELECT DATE_TRUNC('day', __time), {props.experiment}, COUNT(*) FROM events
WHERE event_type = 'cart' GROUP BY 1, 2 ORDER BY 1, 2

-- name: events per visitor
SELECT visits, COUNT(*) FROM (
  SELECT user_id, COUNT(*) AS visits FROM events WHERE site_id < 50 GROUP BY 1) AS each_user
WHERE visits <= 10 GROUP BY 1 ORDER BY 1

-- name: load times in steps
SELECT load_ms - load_ms % 250, is_mobile, COUNT(*) FROM events WHERE load_ms < 5000
GROUP BY 1, 2 ORDER BY 1, 2
