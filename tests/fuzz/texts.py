"""Targets that users write: statements, EXTERN specs, time patterns, periods and JSON paths.

A target takes a random generator, runs in a copy of the sample folder, and yields SQL.
"""

import json

from fuzz import mutation

ROWS = "SELECT __time, n, name FROM changed"
STATEMENTS = [
    f"INSERT INTO t {ROWS} PARTITIONED BY DAY CLUSTERED BY name, 2 ASC",
    f"INSERT INTO druid.t ({ROWS} LIMIT 1) PARTITIONED BY ALL TIME",
    f"INSERT INTO t {ROWS} PARTITIONED BY TIME_FLOOR(__time, 'PT1H', NULL, 'Asia/Tokyo')",
    f"REPLACE INTO changed OVERWRITE ALL {ROWS} PARTITIONED BY FLOOR(__time TO MONTH)",
    "REPLACE INTO changed OVERWRITE WHERE __time >= TIMESTAMP '1970-01-01' AND NOT __time >="
    f" DATE '1970-01-09' {ROWS} PARTITIONED BY 'P1D' CLUSTERED BY LOWER(name)",
    f"INSERT INTO EXTERN(local(exportPath => 'out')) AS CSV {ROWS}",
    "SELECT * FROM TABLE(inline(data => ARRAY['1,a,b'], format => 'csv', skipRows => 0))"
    " EXTEND (n BIGINT, t VARCHAR ARRAY, j TYPE('COMPLEX<json>'))",
    f"SET segmentSortOrder = ARRAY['name', '__time']; INSERT INTO t {ROWS} PARTITIONED BY YEAR",
    f"SET rowsPerSegment = 2; SET maxParseExceptions = -1; SET sqlTimeZone = '+05:30'; {ROWS}",
    "SET sqlCurrentTimestamp = TIMESTAMP '2030-01-01 00:00:00'; SELECT CURRENT_DATE, U&'\\00e9'",
    f"EXPLAIN PLAN FOR INSERT INTO t {ROWS} PARTITIONED BY WEEK",
    "EXPLAIN ANALYZE DELETE FROM changed AS c WHERE c.n BETWEEN 1 AND 2",
    "UPDATE changed c SET c.name = 'x', n = CASE WHEN n > 1 THEN 0 END WHERE name <> 'v0'",
    "MERGE INTO changed t USING (VALUES (0, 'a')) AS s(n, name) ON t.n = s.n"
    " WHEN MATCHED AND s.n > 0 THEN DELETE WHEN MATCHED THEN UPDATE SET name = s.name"
    " WHEN NOT MATCHED THEN INSERT (__time, n) VALUES (TIMESTAMP '2030-01-01', s.n)"
    " WHEN NOT MATCHED BY SOURCE THEN DELETE",
    "COMPACT TABLE changed WHERE __time < TIMESTAMP '1971-01-01' PARTITIONED BY DAY CLUSTERED BY n",
    "RESTORE TABLE changed TO VERSION 4",
    "VACUUM TABLE changed RETAIN 1.5 HOURS",
    "ALTER TABLE changed RENAME COLUMN name TO label",
    "ALTER TABLE changed DROP COLUMN name",
    "CHECK TABLE parsed; DROP TABLE IF EXISTS parsed; SHOW TABLES",
    "CREATE OR REPLACE LOOKUP names AS SELECT 'k', 'v'; DROP LOOKUP IF EXISTS names",
    "DESCRIBE TABLE changed FOR VERSION AS OF 4",
    "SELECT n FROM changed FOR TIMESTAMP AS OF TIMESTAMP '2999-01-01 00:00:00'",
    "SELECT __time + INTERVAL '1 2:30' DAY TO MINUTE - INTERVAL '1-6' YEAR TO MONTH FROM changed",
]

INPUT_FILES = {
    "rows.csv": 'at,n,tags\n2030-01-31,1,"a|b"\n2030-02-01,2,\n',
    "rows.json": '{"at": "2030-01-31", "n": 1, "tags": {"a": [1, 2]}}\n',
}
# Only sources that name no host, because a changed spec could name any.
_CSV = {"type": "local", "baseDir": ".", "filter": "*.{csv,tsv}", "systemFields": ["__file_uri"]}
_JSON = {"type": "local", "files": ["rows.json"]}
_INLINE = {"type": "inline", "data": "2030-01-31;1,5;a\n"}
_COLUMNS = ["at", "n", "tags"]
_FIELDS = [
    {"type": "path", "name": "n", "expr": "$.tags.a[0]"},
    {"type": "path", "name": "most", "expr": "$.tags[*].max()"},
    {"type": "jq", "name": "at", "expr": ".tags | keys"},
    {"type": "tree", "name": "tags", "nodes": ["tags", "a"]},
]
SPECS = [
    [_CSV, {"type": "csv", "findColumnsFromHeader": True, "listDelimiter": "|"}],
    [_CSV, {"type": "tsv", "delimiter": ",", "columns": _COLUMNS, "skipHeaderRows": 1}],
    [_CSV, {"encoding": "latin-1", "nullValues": ["NA"], "dateOrder": "DMY"}],
    [_INLINE, {"type": "csv", "delimiter": ";", "decimalSeparator": ",", "columns": _COLUMNS}],
    [_INLINE, {"type": "regex", "pattern": r"([^;]+);(\d),\d;(.*)", "columns": _COLUMNS}],
    [_JSON, {"type": "json", "flattenSpec": {"useFieldDiscovery": False, "fields": _FIELDS}}],
    [_JSON, {"type": "json", "featureSpec": {"ALLOW_COMMENTS": True}}],
    [{"type": "combining", "delegates": [_JSON, _INLINE]}, {"type": "lines"}],
]
SIGNATURE = [
    {"name": "at", "type": "string"},
    {"name": "n", "type": "double"},
    {"name": "tags", "type": "ARRAY<STRING>"},
]

PATTERNS = {
    "yyyy-MM-dd'T'HH:mm:ss.SSSZZ": "2030-01-31T07:08:09.123+05:30",
    "EEEE, d MMMM YY G h:m a z": "Thursday, 31 January 30 AD 7:8 PM EST",
    "xxxx'W'ww e D C k K ZZZ": "2030W05 4 31 20 24 0 Asia/Tokyo",
}
TIME_CALLS = {
    "TIME_FLOOR(moment, {})": ["P1W", "PT0.5S", "P3M"],
    "TIME_CEIL(moment, {}, __time, 'Europe/Berlin')": ["P1D", "PT15M", "P1Y2M"],
    "TIME_SHIFT(moment, {}, -3, 'Europe/Berlin')": ["P1Y2M3W4DT5H6M7.000008S"],
    "TIME_IN_INTERVAL(__time, {})": ["2030-01-01/P1D", "PT1H/2030-W01-3T07:08Z"],
    "TIME_PARSE({})": ["2030-01-31T07:08:09.123456+05:30", "2030-126"],
    "TIME_EXTRACT(moment, 'DOW', {})": ["Cuba", "GMT+02:30", "EST5EDT"],
}
PATHS = ["$.inner.name", "$['inner']['name']", "$.list[-1]", "$.list[0].x", "$"]
JSON_CALLS = ["JSON_VALUE", "JSON_QUERY", "JSON_QUERY_ARRAY", "JSON_KEYS"]


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


def statements(rng):
    yield mutation.of_words(rng, rng.choice(STATEMENTS), STATEMENTS)


def specs(rng):
    parts = [*rng.choice(SPECS), SIGNATURE][: rng.randint(2, 3)]
    texts, at = [json.dumps(part) for part in parts], rng.randrange(len(parts))
    if rng.random() < 0.1:
        texts[at] = mutation.of_text(rng, texts[at])
    else:
        texts[at] = json.dumps(mutation.of_document(rng, parts[at]))
    yield f"SELECT * FROM TABLE(EXTERN({', '.join(map(quoted, texts))}))"


def times(rng):
    if rng.random() < 0.5:
        call, samples = rng.choice(list(TIME_CALLS.items()))
        argument = quoted(mutation.of_text(rng, rng.choice(samples)))
        yield f"SELECT {call.format(argument)} FROM every_type"
        return
    pair = list(rng.choice(list(PATTERNS.items())))
    at = rng.randrange(2)
    pair[at] = mutation.of_text(rng, pair[at])
    pattern, text = map(quoted, pair)
    yield f"SELECT TIME_FORMAT(moment, {pattern}, 'Europe/Berlin') FROM every_type"
    yield f"SELECT TIME_PARSE({text}, {pattern})"


def json_paths(rng):
    path = quoted(mutation.of_text(rng, rng.choice(PATHS)))
    yield f"SELECT {rng.choice(JSON_CALLS)}(nested, {path}) FROM every_type"
    yield f"SELECT id FROM every_type WHERE JSON_VALUE(nested, {path} || LEFT(repeated, 0)) = 'k0'"
