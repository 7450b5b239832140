import csv
import io
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from server.serving import ENDLESS, PATIENCE, eventually, served

TWO_ROWS = """SELECT * FROM (VALUES (1, 'a,"b"\nc'), (2, NULL)) t(n, s)"""
ALL_HEADERS = {"header": True, "typesHeader": True, "sqlTypesHeader": True}
ROWS = [[1, 'a,"b"\nc'], [2, None]]
OBJECTS = [dict(zip("ns", row, strict=True)) for row in ROWS]
HEADINGS = [["n", "s"], ["LONG", "STRING"], ["BIGINT", "VARCHAR"]]
TYPES = {"n": {"type": "LONG", "sqlType": "BIGINT"}, "s": {"type": "STRING", "sqlType": "VARCHAR"}}


def parsed(reply, result_format):
    if result_format in ("object", "array"):
        assert reply.headers["Content-Type"] == "application/json"
        return reply.json()
    assert reply.text.endswith("\n\n") or reply.text == "\n"
    if result_format == "csv":
        assert reply.headers["Content-Type"].startswith("text/csv")
        return list(csv.reader(io.StringIO(reply.text[:-1])))
    assert reply.headers["Content-Type"].startswith("text/plain")
    return [json.loads(line) for line in reply.text[:-1].splitlines()]


@pytest.mark.parametrize(
    ("result_format", "headings", "rows"),
    [
        ("object", [TYPES], OBJECTS),
        ("objectLines", [TYPES], OBJECTS),
        ("array", HEADINGS, ROWS),
        ("arrayLines", HEADINGS, ROWS),
        ("csv", HEADINGS, [["1", 'a,"b"\nc'], ["2", ""]]),
    ],
)
def test_formats(server, result_format, headings, rows):
    def answer(query, **fields):
        reply = server.post(query, resultFormat=result_format, **fields)
        assert reply.headers.get("X-Druid-SQL-Header-Included") == ("yes" if fields else None)
        return parsed(reply, result_format)

    assert answer(TWO_ROWS) == rows
    assert answer(TWO_ROWS, **ALL_HEADERS) == headings + rows
    assert answer(f"{TWO_ROWS} WHERE n = 0") == []
    assert answer(f"{TWO_ROWS} WHERE n = 0", **ALL_HEADERS) == headings
    many = answer("SELECT i FROM RANGE(70000) t(i) ORDER BY i")
    assert [int(row["i"] if "i" in row else row[0]) for row in many] == list(range(70000))


def test_each_header_on_its_own(server):
    query = "SELECT 1 AS n"
    assert server.rows(query, header=True)[0] == {"n": None}
    assert server.rows(query, header=True, typesHeader=True)[0] == {"n": {"type": "LONG"}}
    rows = server.rows(query, header=True, sqlTypesHeader=True, resultFormat="array")
    assert rows == [["n"], ["BIGINT"], [1]]


@pytest.mark.parametrize(
    ("expression", "context", "expected"),
    [
        ("TIMESTAMP '2031-05-06 07:08:09'", {}, "2031-05-06T07:08:09.000Z"),
        (
            "TIMESTAMP '2031-05-06 07:08:09'",
            {"sqlTimeZone": "America/New_York"},
            "2031-05-06T07:08:09.000-04:00",
        ),
        ("DATE '1931-05-06'", {}, "1931-05-06T00:00:00.000Z"),
        ("DATE '2031-05-06'", {"sqlTimeZone": "Asia/Tokyo"}, "2031-05-06T00:00:00.000+09:00"),
        ("CAST(NULL AS DATE)", {}, None),
        ("NULL", {}, None),
        ("1 < 2", {}, True),
        ("ARRAY[1, NULL]", {}, "[1,null]"),
        ("ARRAY['a']", {"sqlStringifyArrays": False}, ["a"]),
        (
            "ARRAY[DATE '2031-05-06', NULL]",
            {"sqlStringifyArrays": "false"},
            ["2031-05-06T00:00:00.000Z", None],
        ),
        ("STRING_TO_MV('a,b', ',')", {"sqlStringifyArrays": False}, '["a","b"]'),
        ("JSON_OBJECT('k': ARRAY[1])", {"sqlStringifyArrays": False}, '{"k":[1]}'),
        ("CAST('NaN' AS DOUBLE)", {}, "NaN"),
        ("CAST('-Infinity' AS DOUBLE)", {}, "-Infinity"),
        ("'é\\\\n\\'", {}, "é\\\\n\\"),
    ],
)
def test_values(server, expression, context, expected):
    assert server.rows(f"SELECT {expression} AS v", context=context) == [{"v": expected}]


def test_a_sketch_is_base64_in_json_text(server):
    [row] = server.rows("SELECT DS_HLL(i) AS s FROM RANGE(3) t(i)")
    given = [{"type": "VARCHAR", "value": json.loads(row["s"])}]
    estimate = "SELECT HLL_SKETCH_ESTIMATE(DECODE_BASE64_COMPLEX('HLLSketch', ?), true) AS n"
    assert server.rows(estimate, parameters=given) == [{"n": 3}]


def test_parameters(server):
    cases = [
        ("INTEGER", "12", 12),
        ("BIGINT", 2**62, 2**62),
        ("BIGINT", None, None),
        ("DOUBLE", 1, 1.0),
        ("BOOLEAN", True, True),
        ("VARCHAR", "'; --", "'; --"),
        ("TIMESTAMP", "2031-05-06 07:08:09", "2031-05-06T07:08:09.000Z"),
        ("TIMESTAMP", 1001, "1970-01-01T00:00:01.001Z"),
        ("DATE", "2031-05-06", "2031-05-06T00:00:00.000Z"),
        ("ARRAY", [1, None], "[1,null]"),
    ]
    given = [{"type": kind, "value": value} for kind, value, _ in cases]
    query = "SELECT " + ", ".join("?" * len(cases))
    assert server.rows(query, parameters=given, resultFormat="array") == [[c[2] for c in cases]]


def test_bare_sql(server):
    for kind, text in (
        ("text/plain; charset=utf-8", "SELECT 1 + 1 AS n"),
        ("application/x-www-form-urlencoded", "SELECT+1+%2B+1%20AS+n"),
    ):
        reply = server.call("POST", "/druid/v2/sql/", data=text, headers={"Content-Type": kind})
        assert reply.json() == [{"n": 2}]


def test_json_under_another_type_is_explained(server):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = server.call("POST", "/druid/v2/sql", data='{"query": "SELECT 1"}', headers=form)
    assert reply.status_code == 400 and "application/json" in reply.json()["errorMessage"]


def test_variables_are_filled_in_only_if_the_server_has_some(server, tmp_path):
    assert server.rows("SELECT '${who}' AS v") == [{"v": "${who}"}]
    with served(tmp_path, "--var", "who=o'clock", "--var", "n=2", "--format", "csv") as other:
        assert other.rows("SELECT '${who}' AS v, ${n} AS n") == [{"v": "o'clock", "n": 2}]
        assert other.post("SELECT ${missing}").status_code == 400
        outline = other.rows("SELECT ${n}; DROP TABLE t", path="/console/script")
        assert [(s["kind"], s["start"]) for s in outline["statements"]] == [
            ("query", 0),
            ("task", 13),
        ]


def test_a_set_overrides_the_context_and_ends_with_its_request(server):
    query, tokyo = "SELECT MILLIS_TO_TIMESTAMP(0) AS t", "SET sqlTimeZone = 'Asia/Tokyo';"
    rows = server.rows(tokyo + query, context={"sqlTimeZone": "+01:00"})
    assert rows == [{"t": "1970-01-01T09:00:00.000+09:00"}]
    assert server.post(tokyo).status_code == 400
    assert server.rows(query) == [{"t": "1970-01-01T00:00:00.000Z"}]
    assert "line 2, column 9" in server.post(f"{tokyo}\n SELECT nope").json()["errorMessage"]


def test_the_outer_limit(server):
    query = "SELECT i FROM RANGE(100) t(i) ORDER BY i DESC"
    assert server.rows(query, context={"sqlOuterLimit": 2}) == [{"i": 99}, {"i": 98}]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"query": "SELEC 1"}, "SELECT"),
        ({"query": "SELECT * FROM missing"}, "no table"),
        ({"query": "SELECT 1; SELECT 2"}, "one statement"),
        ({"query": 5}, "query"),
        ({"query": "SELECT ?"}, "1 ? parameters"),
        ({"parameters": [{"type": "BIGINT", "value": "x"}]}, "parameter 1"),
        ({"parameters": [{"type": "BLOB", "value": "x"}]}, "BLOB"),
        ({"resultFormat": "xml"}, "arrayLines"),
        ({"typesHeader": True}, '"header"'),
        ({"context": {"sqlTimeZon": "UTC"}}, "Did you mean"),
        ({"context": {"sqlQueryId": "a\r\nb: c"}}, "sqlQueryId"),
    ],
)
def test_mistakes(server, fields, words):
    reply = server.post(**{"query": "SELECT 1", **fields})
    body = reply.json()
    assert reply.status_code == 400 and words in body["errorMessage"]
    assert (body["error"], body["errorCode"]) == ("druidException", "invalidInput")
    assert (body["persona"], body["category"], body["context"]) == ("USER", "INVALID_INPUT", {})


@pytest.mark.parametrize(
    "content", [b"", b"{", b"[]", b'{"query": "\xff"}', b"[" * 100_000], ids=len
)
def test_a_body_that_is_no_request(server, content):
    json_type = {"Content-Type": "application/json"}
    assert server.call("POST", "/druid/v2/sql", data=content, headers=json_type).status_code == 400


def test_unknown_routes(server):
    assert server.get("/status/health").json() is True
    assert server.get("/druid/v9").json()["category"] == "NOT_FOUND"
    assert server.get("/druid/v2/sql").status_code == 405


@pytest.mark.parametrize(
    "query",
    [
        "INSERT INTO refused SELECT 1 AS n PARTITIONED BY ALL",
        "/* SELECT */ EXPLAIN ANALYZE INSERT INTO refused SELECT 1 AS n PARTITIONED BY ALL",
        "WITH t AS (SELECT 1 AS n) INSERT INTO refused SELECT * FROM t PARTITIONED BY ALL",
        "SELECT 1; INSERT INTO refused SELECT 1 AS n PARTITIONED BY ALL",
        "DROP TABLE IF EXISTS refused",
    ],
)
def test_writes_are_refused(server, query):
    assert server.post(query).status_code == 400
    assert server.rows("EXPLAIN INSERT INTO refused SELECT 1 AS n PARTITIONED BY ALL")
    assert {"table_name": "refused"} not in server.rows("SHOW TABLES")


@pytest.mark.parametrize(
    "setting", ["memoryLimit = 1", f"memoryLimit = {2**60}", "rowsPerTask = 1"]
)
def test_settings_are_bounded(server, setting):
    reply = server.post(f"SET {setting}; SELECT 1")
    assert (reply.status_code, reply.json()["error"]) == (400, "Resource limit exceeded")


def test_a_timeout(server):
    reply = server.post(ENDLESS, context={"timeout": 20})
    assert (reply.status_code, reply.json()["error"]) == (504, "Query timeout")


def state_of(server, query_id):
    return server.get(f"/msq/statements/{query_id}").json().get("state")


def test_cancel(server):
    assert server.call("DELETE", "/druid/v2/sql/a/b").status_code == 404
    with ThreadPoolExecutor() as threads:
        posted = threads.submit(server.post, ENDLESS, context={"sqlQueryId": "a/b"})
        eventually(lambda: server.call("DELETE", "/druid/v2/sql/a/b").status_code == 202)
        reply = posted.result()
    assert (reply.status_code, reply.json()["error"]) == (500, "Query cancelled")
    assert reply.headers["X-Druid-SQL-Query-Id"] == "a/b"


def test_long_queries_do_not_hold_up_many_brief_ones(server, site):
    source, gate = site.held("crowd")
    count = min(os.cpu_count() + 1, 8)
    with ThreadPoolExecutor(32) as threads:

        def answer(query, **context):
            with requests.Session() as own:
                own.trust_env = False
                body = {"query": query, "context": context}
                return own.post(f"{server.url}/druid/v2/sql", json=body, timeout=PATIENCE).json()

        slow = [
            threads.submit(answer, f"SELECT n FROM {source}", sqlQueryId=f"slow{n}")
            for n in range(count)
        ]
        eventually(lambda: all(state_of(server, f"slow{n}") == "RUNNING" for n in range(count)))
        brief = list(threads.map(answer, (f"SELECT {n} AS n" for n in range(64))))
        gate.set()
    assert brief == [[{"n": n}] for n in range(64)]
    assert [each.result() for each in slow] == [[{"n": 7}]] * count


def test_a_client_that_leaves_cancels_its_query(server):
    body = f"SET sqlQueryId = 'left'; {ENDLESS}"
    head = f"Host: localhost\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(f"POST /druid/v2/sql HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        eventually(lambda: state_of(server, "left") == "RUNNING")
    eventually(lambda: state_of(server, "left") == "FAILED")
    assert server.get("/msq/statements/left").json()["error"]["code"] == "Canceled"


def test_a_failure_in_mid_stream_breaks_the_transfer(server):
    body = {
        "query": "SELECT i, REPEAT('x', 200) FROM RANGE(400000) t(i)",
        "context": {"sqlQueryId": "cut"},
    }
    url = f"{server.url}/druid/v2/sql"
    with server.http.post(url, json=body, stream=True, timeout=PATIENCE) as reply:
        assert reply.status_code == 200
        assert server.call("DELETE", "/druid/v2/sql/cut").status_code == 202
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            reply.json()


def test_the_list_of_statements(server):
    listed = server.post("SELECT COUNT(*) FROM RANGE(5)").headers["X-Druid-SQL-Query-Id"]
    server.rows("SELECT 1", context={"msqUnlisted": True})
    newest = server.get("/msq/statements").json()[0]
    assert (newest["id"], newest["state"], newest["rows"]) == (listed, "SUCCESS", 1)
    assert newest["report"]["stages"][-1]["rows"] == 1
