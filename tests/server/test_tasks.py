import json
import os
import signal
import uuid

import pytest
from ingest_support import extern
from server.serving import ENDLESS, PATIENCE, TASKS, served
from servers import Bucket
from support import rows

import msq
from msq.server import archive
from msq.server.records import Page, Record, now_ms
from segments.table.warehouse import Warehouse

STATEMENTS = "/druid/v2/sql/statements"
TIMES = "SELECT MILLIS_TO_TIMESTAMP(i) AS t, ARRAY[i] AS a FROM RANGE(5) t(i) ORDER BY i"
TIME_ROWS = [[n, f"[{n}]"] for n in range(5)]


def load(table, source="RANGE(3) t(n)"):
    return f"INSERT INTO {table} SELECT n FROM {source} PARTITIONED BY ALL CLUSTERED BY n"


def started(server, query, **context):
    return server.rows(query, path=STATEMENTS, context={"executionMode": "ASYNC", **context})


def test_a_load(server):
    task = server.run(load("loaded"))
    status, report = server.status(task), server.report(task)
    assert uuid.UUID(task.removeprefix("query-"))
    assert (status["type"], status["dataSource"]) == ("query_controller", "loaded")
    assert status["duration"] >= 0 and status["location"]["port"] == server.port
    assert report["status"]["segmentReport"]["shardSpec"] == "range"
    assert {stage["phase"] for stage in report["stages"]} == {"FINISHED"}
    assert report["counters"]["0"]["0"]["output"]["rows"] == [3]
    sizes = server.rows("SELECT size FROM sys.segments WHERE datasource = 'loaded'")
    assert report["counters"]["1"]["0"]["output"]["bytes"] == [sizes[0]["size"]]
    assert report["msq"]["rows_written"] == 3 and "results" not in report
    assert server.rows("SELECT COUNT(*) AS n FROM loaded") == [{"n": 3}]
    listed = f"SELECT datasource, status, runner_status FROM sys.tasks WHERE task_id = '{task}'"
    assert server.rows(listed, resultFormat="array") == [["loaded", "SUCCESS", "NONE"]]
    assert server.call("POST", f"{TASKS}/{task}/shutdown").status_code == 404
    assert server.get(f"{STATEMENTS}/{task}/results").text == ""


def test_counters_have_the_rows_of_files_and_segments(server):
    def rows_of(query):
        counters = server.report(server.run(query))["counters"]["0"]["0"]
        return counters["input0"]["rows"], counters["output"]["rows"]

    inline = {"type": "inline", "data": "1\n2\n3"}
    source = extern(inline, {"type": "csv", "columns": ["n"]}, "n BIGINT")
    assert rows_of(load("counted", f"{source} WHERE n > 1")) == ([3], [2])
    assert rows_of("SELECT n FROM counted WHERE MOD(n, 2) = 1") == ([2], [1])


def test_a_query_as_a_task(server):
    results = server.report(server.run(TIMES))["results"]
    assert (results["results"], results["resultsTruncated"]) == (TIME_ROWS, False)
    results = server.report(server.run("SELECT * FROM RANGE(3001)"))["results"]
    assert (len(results["results"]), results["resultsTruncated"]) == (3000, True)


@pytest.mark.parametrize("query", ["INSERT INTO", load("t", "missing"), "INSERT INTO t SELECT 1 n"])
def test_bad_sql_makes_no_task(server, query):
    count = "SELECT COUNT(*) FROM sys.tasks"
    before = server.rows(count)
    assert server.post(query, "/druid/v2/sql/task").status_code == 400
    assert server.rows(count) == before


def test_a_task_that_fails(server):
    source = extern({"type": "inline", "data": "x"}, {"type": "csv", "columns": ["n"]}, "n BIGINT")
    status = server.ended(server.submit(load("failed", source)))
    report = server.report(status["id"])
    error = report["status"]["errorReport"]["error"]
    assert report["status"]["errorReport"]["stageNumber"] == 0
    assert [stage["phase"] for stage in report["stages"]] == ["FAILED"]
    assert status["status"] == "FAILED" and error["errorMessage"] in status["errorMsg"]
    assert error["errorCode"] == "CannotParseExternalData"
    details = server.get(f"{STATEMENTS}/{status['id']}").json()["errorDetails"]
    assert details["errorCode"] == "CannotParseExternalData"


def test_too_many_segments(server):
    task = server.submit(load("tiny", "RANGE(200000) t(n)"), context={"rowsPerSegment": 1})
    assert server.ended(task)["errorMsg"].startswith("TooManyPartitions")


def test_shutdown(server):
    task = server.submit(ENDLESS)
    assert (server.status(task)["status"], server.status(task)["duration"]) == ("RUNNING", -1)
    assert server.call("DELETE", f"/druid/v2/sql/{task}").status_code == 404
    assert server.call("POST", f"{TASKS}/{task}/shutdown").json() == {"task": task}
    assert server.ended(task)["status"] == "FAILED"
    assert server.report(task)["status"]["errorReport"]["error"]["errorCode"] == "Canceled"


@pytest.mark.parametrize("task", [f"query-{uuid.UUID(int=0)}", "query-..", "%00"])
def test_unknown_tasks(server, task):
    for path in (f"{TASKS}/{task}/status", f"{TASKS}/{task}/reports", f"{STATEMENTS}/{task}"):
        assert server.get(path).status_code == 404
    assert server.call("DELETE", f"{STATEMENTS}/{task}").status_code == 404


def test_a_statement_and_its_pages(server):
    assert server.post(TIMES, STATEMENTS).status_code == 400
    first = started(server, TIMES, rowsPerPage=2)
    assert first["schema"] == [
        {"name": "t", "type": "TIMESTAMP", "nativeType": "LONG"},
        {"name": "a", "type": "ARRAY", "nativeType": "ARRAY<LONG>"},
    ]
    server.ended(first["queryId"])
    path = f"{STATEMENTS}/{first['queryId']}"
    status = server.get(path, params={"detail": "true"}).json()
    result = status["result"]
    assert status["state"] == "SUCCESS" and status["stages"] and status["warnings"] == []
    assert (result["numTotalRows"], result["dataSource"]) == (5, "__query_select")
    assert result["sampleRecords"] == TIME_ROWS
    assert [page["numRows"] for page in result["pages"]] == [2, 2, 1]
    assert server.get(f"{path}/results").json() == [{"t": t, "a": a} for t, a in TIME_ROWS]
    page = server.get(f"{path}/results?page=2&resultFormat=csv&filename=a.csv")
    assert page.text == "4,[4]\n\n"
    assert page.headers["Content-Disposition"] == 'attachment; filename="a.csv"'
    for mistake in ("page=3", "page=-1", "resultFormat=xml", "filename=a%0Ab"):
        assert server.get(f"{path}/results?{mistake}").status_code == 400
    assert server.call("DELETE", path).status_code == 200


def test_a_statement_that_is_canceled(server):
    task = started(server, ENDLESS)["queryId"]
    assert server.get(f"{STATEMENTS}/{task}/results").status_code == 400
    assert server.call("DELETE", f"{STATEMENTS}/{task}").status_code == 202
    server.ended(task)
    assert server.get(f"{STATEMENTS}/{task}/results").status_code == 404


def test_no_secret_is_kept(server, site, home):
    secret = uuid.uuid4().hex
    source = {
        "type": "http",
        "uris": [f"{site.url}/open/a.csv?key={secret}"],
        "httpAuthenticationUsername": "user",
        "httpAuthenticationPassword": secret,
    }
    task = server.run(load("with_secret", extern(source)))
    server.run(
        "SELECT * FROM TABLE(EXTERN(?))",
        parameters=[{"type": "VARCHAR", "value": json.dumps(source)}],
    )
    assert secret not in json.dumps(server.report(task)) + server.get("/msq/statements").text
    files = [path for path in (home / "warehouse").rglob("*") if path.is_file()]
    assert not [path for path in files if secret.encode() in path.read_bytes()]


def test_restarts(tmp_path, site):
    source, gate = site.held("restart")
    with served(tmp_path, "--allow-read", site.url, env={"NO_PROXY": "127.0.0.1"}) as first:
        query, landed = first.run(TIMES), first.run(load("kept"))
        report, cut = first.report(query), first.submit(load("lost", source))
        with msq.connect(tmp_path, ray="off") as db:
            assert rows(db, f"SELECT status FROM sys.tasks WHERE task_id = '{cut}'") == [
                ("RUNNING",)
            ]
        first.process.kill()
    gate.set()
    (tmp_path / f"tasks/{landed}.ended").unlink()  # As if it had died just after the commit.
    with served(tmp_path) as second:
        assert second.report(query) == report
        assert second.get(f"{STATEMENTS}/{query}/results?resultFormat=array").json() == TIME_ROWS
        assert second.report(landed)["msq"]["rows_written"] == 3
        assert second.status(cut)["status"] == "FAILED"
        assert len(second.get("/msq/statements").json()) == 3
        stopped = second.submit(ENDLESS)
        second.process.send_signal(signal.SIGINT)
        assert second.process.wait(PATIENCE) == 0
    with msq.connect(tmp_path, ray="off") as db:
        states = dict(rows(db, "SELECT task_id, status FROM sys.tasks"))
    assert states == {query: "SUCCESS", landed: "SUCCESS", cut: "FAILED", stopped: "FAILED"}


def test_tasks_in_s3(moto_url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto_url)
    warehouse = f"s3://{Bucket(moto_url).name}/w"
    with served(warehouse) as server:
        task = server.run(TIMES)
        assert server.report(task)["results"]["results"] == TIME_ROWS
    assert server.process.returncode == 0
    with msq.connect(warehouse, ray="off") as db:
        assert rows(db, "SELECT task_id, status FROM sys.tasks") == [(task, "SUCCESS")]


def test_retention(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_TASKS", 4)
    tasks = archive.Archive(Warehouse(tmp_path))

    def stored(days, state="SUCCESS", size=0):
        task, created = archive.task_id_of(uuid.uuid4().hex), now_ms() - days * 86_400_000
        tasks.begin(Record(task, "task", "", created), None)
        if state != "RUNNING":
            tasks.end(Record(task, "task", "", created, state, pages=(Page(1, size),)))
        return task

    def left():
        tasks.sweep()
        return {path.stem for path in (tmp_path / "tasks").iterdir()}

    kept = {stored(9, "RUNNING"), stored(1, size=archive.MAX_RESULT_BYTES), stored(6)}
    stored(8), stored(2, size=1)
    assert left() == kept
    newer = {stored(0) for _ in range(4)}
    assert len(left()) == 5 and left() > newer


def test_a_task_on_another_machine_runs_until_it_falls_silent(tmp_path, monkeypatch):
    tasks, task = archive.Archive(Warehouse(tmp_path)), archive.task_id_of(uuid.uuid4().hex)
    tasks.begin(Record(task, "task", "", now_ms()), None)
    monkeypatch.setattr(archive.socket, "gethostname", lambda: "another")
    os.utime(tmp_path / f"tasks/{task}.started", (0, 0))
    assert tasks.find(task).state == "FAILED"
    tasks.keep_alive(task)
    assert tasks.find(task).state == "RUNNING"
