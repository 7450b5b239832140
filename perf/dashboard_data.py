"""The two tables of the dashboard benchmark, as Parquet files in the order that engines keep."""

import numpy as np
import pyarrow as pa
from harness import tpch

FLAT_STAR_SCHEMA = """
WITH place AS (
  SELECT n_nationkey, n_name, r_name
  FROM '{0}/nation.parquet' JOIN '{0}/region.parquet' ON n_regionkey = r_regionkey)
SELECT o_orderdate::TIMESTAMP AS __time, l_orderkey AS lo_orderkey,
  l_linenumber::BIGINT AS lo_linenumber, o_custkey AS lo_custkey, l_partkey AS lo_partkey,
  l_suppkey AS lo_suppkey, o_orderpriority AS lo_orderpriority, l_quantity::BIGINT AS lo_quantity,
  (100 * l_extendedprice)::BIGINT AS lo_extendedprice, (100 * l_discount)::BIGINT AS lo_discount,
  (100 * l_extendedprice * (1 - l_discount))::BIGINT AS lo_revenue,
  (60 * p_retailprice)::BIGINT AS lo_supplycost, (100 * l_tax)::BIGINT AS lo_tax,
  l_shipmode AS lo_shipmode, c_name, rpad(c.n_name, 9, ' ') || c_custkey % 10 AS c_city,
  c.n_name AS c_nation, c.r_name AS c_region, c_mktsegment, s_name,
  rpad(s.n_name, 9, ' ') || s_suppkey % 10 AS s_city, s.n_name AS s_nation, s.r_name AS s_region,
  p_name, 'MFGR#' || p_brand[7] AS p_mfgr, 'MFGR#' || p_brand[7:] AS p_category,
  'MFGR#' || p_brand[7:] || 1 + p_partkey % 40 AS p_brand, p_type, p_size::BIGINT AS p_size
FROM '{0}/lineitem.parquet'
JOIN '{0}/orders.parquet' ON l_orderkey = o_orderkey
JOIN '{0}/customer.parquet' ON o_custkey = c_custkey
JOIN '{0}/supplier.parquet' ON l_suppkey = s_suppkey
JOIN '{0}/part.parquet' ON l_partkey = p_partkey
JOIN place c ON c_nationkey = c.n_nationkey
JOIN place s ON s_nationkey = s.n_nationkey
ORDER BY 1, 2, 3"""

# `word(n)` is one of 5,000 made-up words, and `pick(list, n)` wraps around.
EVENTS = """
SELECT make_timestamp(moment) AS __time, event_id, site_id,
  'www.' || word(site_id) || pick(['.com', '.org', '.net', '.io'], site_id) AS site,
  (hash(visitor) >> 1)::BIGINT AS user_id,
  md5(visitor || ':' || moment // 3600000000)[:16] AS session_id,
  (hash(visitor, 1) >> 32)::BIGINT AS client_ip,
  pick(['view', 'view', 'view', 'view', 'view', 'click', 'click', 'scroll', 'search', 'cart'], dice)
    AS event_type,
  'https://' || site || '/'
    || pick(['news', 'shop', 'video', 'forum', 'help', 'blog', 'sport'], page)
    || '/' || word(hash(page)) || '-' || word(hash(page, 1)) || '/' || page
    || if(dice % 7 = 0, '?utm_source=' || word(campaign) || '&click=' || event_id, '') AS url,
  upper(word(hash(page))) || ' ' || word(hash(page, 1)) || ' ' || word(hash(page, 2))
    || ' | ' || site AS title,
  CASE WHEN origin % 3 = 0 THEN NULL
    WHEN origin % 3 = 1 AND origin < 50
      THEN 'https://www.' || pick(['google', 'bing', 'duckduckgo'], origin // 3) || '.com/'
    ELSE 'http://' || word(origin % 2000) || '.com/' || word(hash(origin)) || '/' || origin
  END AS referrer,
  if(dice % 100 < 86, '', word(hash(phrase)) || ' ' || word(hash(phrase, 1))
    || if(phrase % 2 = 0, ' ' || word(hash(phrase, 2)), '')) AS search_phrase,
  pick(['Chrome', 'Safari', 'Chrome', 'Firefox', 'Edge', 'Chrome', 'Opera'], agent) AS browser,
  'Mozilla/5.0 (' || pick(['Windows NT 10.0; Win64; x64', 'iPhone; CPU iPhone OS 17_4',
      'X11; Linux x86_64', 'Linux; Android 14; Mobile', 'Macintosh; Intel Mac OS X 14_4'], agent)
    || ') AppleWebKit/537.36 ' || browser || '/' || 90 + agent % 40 || '.0.' || agent AS user_agent,
  upper(word(floor(sqrt(city))::BIGINT)) AS country, word(city + 100) AS city_name,
  pick(['en', 'en', 'de', 'es', 'en', 'fr', 'ja', 'pt'], city) AS lang,
  agent % 5 IN (1, 3) AS is_mobile,
  pick([1920, 390, 1366, 412, 1440, 2560], agent)::BIGINT AS screen_width,
  CASE WHEN dice % 1000 < 3 THEN 500 WHEN dice % 1000 < 25 THEN 404 WHEN dice % 1000 < 90 THEN 302
    ELSE 200 END::BIGINT AS status,
  load_ms, bytes_sent,
  if(event_type = 'cart', round(load_ms * 0.37 % 200, 2)::DOUBLE, NULL) AS revenue,
  json_merge_patch(
    json_object('device', json_object(
        'os', pick(['Windows', 'iOS', 'Linux', 'Android', 'macOS'], agent),
        'memory', 2 << agent % 4),
      'experiment', 'variant-' || visitor % 12, 'scroll', dice // 1000 % 101),
    if(dice % 7 = 0, json_object('campaign', json_object('source', word(campaign))), '{}'::JSON)
  ) AS props
FROM draws"""
DAYS = 14


def write_lineorder(connection, rows, path):
    select = FLAT_STAR_SCHEMA.format(tpch(rows / 6_000_000))
    connection.execute(f"COPY ({select}) TO '{path}' (FORMAT parquet)")


def write_events(connection, rows, path):
    rng = np.random.default_rng(9)

    def zipf(values, size=rows):
        """The chance of the n-th value is about 1/n."""
        return (np.exp(rng.random(size) * np.log(values + 1)) - 1).astype(np.int64)

    syllables = np.array([a + b for a in "bdfghklmnprstvz" for b in "aeiou"] + [""] * 25)
    words = syllables[rng.integers(0, 75, 5000)]
    for choices in (75, 100, 100):
        words = np.char.add(words, syllables[rng.integers(0, choices, 5000)])
    day = 86_400_000_000
    moments = np.sort(rng.integers(0, DAYS * day // 1000, rows)) * 1000
    sites, visitors = zipf(2000), zipf(rows * 4)
    order = np.lexsort((sites, moments // day))
    draws = {
        "moment": moments[order] + np.datetime64("2026-03-01", "us").astype(np.int64),
        "event_id": rng.permutation(rows) * 7919 + 10**12,
        "site_id": sites[order],
        "visitor": visitors,
        "agent": zipf(5000, 1 << 20)[visitors % (1 << 20)],
        "city": zipf(4000, 1 << 20)[visitors % (1 << 20)],
        "page": zipf(5000),
        "origin": zipf(rows // 4),
        "phrase": zipf(rows),
        "campaign": zipf(300),
        "dice": rng.integers(0, 1 << 30, rows),
        "load_ms": rng.lognormal(6, 0.8, rows).astype(np.int64),
        "bytes_sent": rng.lognormal(10, 1.2, rows).astype(np.int64),
    }
    connection.register("draws", pa.table(draws))
    connection.execute("CREATE MACRO pick(choices, n) AS choices[1 + (n % len(choices))::BIGINT]")
    connection.execute("SET VARIABLE words = ?", [words.tolist()])
    connection.execute("CREATE MACRO word(n) AS getvariable('words')[1 + (n % 5000)::BIGINT]")
    connection.execute(f"COPY ({EVENTS}) TO '{path}' (FORMAT parquet)")
