"""The engine on real Ray actors, with registered data and Ray Datasets."""

import enum
import gc
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import polars as pl
import psutil
import pytest
from ray_statements import ENDLESS, LOAD, QUERIES
from support import fails, rows, value

import msq
from msq.client import result_rows

ROWS = 400_000


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="module")
def on_ray(warehouse):
    with msq.connect(warehouse, ray="local") as db:
        with ThreadPoolExecutor(1) as thread:  # Ray must outlive the thread that first needs it.
            load = thread.submit(db.sql, LOAD, context={"rowsPerSegment": 70_000})
        assert load.result().report.segments_written == 6
        yield db


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize(
    "context", [{}, {"sqlJoinAlgorithm": "sortMerge", "memoryLimit": 4_000_000}]
)
def test_actors_and_threads_give_the_same_rows(on_ray, warehouse, query, context):
    with msq.connect(warehouse, ray="off") as in_process:
        assert on_ray.sql(query, context=context).to_arrow() == in_process.sql(query).to_arrow()


def test_an_error_keeps_its_code_across_actors(on_ray):
    assert fails(on_ray, "SELECT nn FROM events").code == "InvalidInput"
    nulls = "INSERT INTO t SELECT TIME_PARSE(v) AS __time FROM events PARTITIONED BY DAY"
    assert fails(on_ray, nulls).code == "InsertTimeNull"


def test_a_statement_too_long_for_a_line_goes_through_ray(on_ray):
    assert value(on_ray, f"SELECT LENGTH('{'a' * 300_000}')") == 300_000


def test_the_programs_own_kinds_of_text_reach_the_controller(on_ray):
    words = enum.StrEnum("Words", {"ZONE": "Europe/Paris", "NAME": "named"})
    on_ray.register(words.NAME, {"a": [1]})
    context = {"sqlTimeZone": words.ZONE, "segmentSortOrder": [words.NAME]}
    assert list(on_ray.sql("SELECT a FROM named", context=context)) == [(1,)]


def test_a_request_that_cannot_be_read_is_an_error(on_ray, monkeypatch):
    from msq.cluster import wire

    monkeypatch.setattr(wire.Packer, "pack", lambda *_: wire.Message(b"", []))
    assert fails(on_ray, "SELECT 1").code == "UnknownError"


def test_a_statement_leaves_nothing_for_the_garbage_collector(on_ray, monkeypatch):
    """It would hold rows and objects of Ray's, and might let go of them as Ray shuts down."""
    from msq.cluster.actors import RayEngine

    submit, replies = RayEngine.submit, weakref.WeakSet()

    def noted(engine, request):
        replies.add(reply := submit(engine, request))
        return reply

    monkeypatch.setattr(RayEngine, "submit", noted)
    gc.disable()
    try:
        assert value(on_ray, "SELECT 1") == 1
        deadline = time.monotonic() + 10
        while replies and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not replies
    finally:
        gc.enable()


def test_ctrl_c_as_a_statement_is_sent_stops_it(on_ray, monkeypatch):
    from msq.cluster.actors import RayEngine

    submit, replies = RayEngine.submit, []

    def interrupted(engine, request):
        replies.append(submit(engine, request))
        raise KeyboardInterrupt

    monkeypatch.setattr(RayEngine, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        on_ray.sql(ENDLESS)
    assert replies[0].exception(30).code == "Canceled"


def test_a_running_task_can_be_stopped(on_ray):
    assert fails(on_ray, ENDLESS, timeout=300).code == "QueryTimeout"
    assert rows(on_ray, "SELECT * FROM sys.segments WHERE datasource = 'never'") == []


def test_registered_data_is_uploaded_once_and_no_larger_than_it_is(on_ray, monkeypatch):
    import ray

    put, sizes = ray.put, []
    monkeypatch.setattr(ray, "put", lambda data: sizes.append(len(data)) or put(data))
    frame = pl.select(n=pl.int_range(ROWS)).with_columns(s=pl.format("a long text: {}", "n"))
    on_ray.register("frame", frame)
    assert value(on_ray, "SELECT 1") == 1 and not sizes
    for _ in range(2):
        answer = rows(on_ray, "SELECT COUNT(*), MAX(s) FROM frame")
        assert answer == [(ROWS, "a long text: 99999")]
    assert len(sizes) > 1 and 20 * ROWS < sum(sizes) < 40 * ROWS


def test_a_dataset_goes_out_and_in_without_the_driver(on_ray, monkeypatch):
    from msq.cluster.actors import ActorResults

    monkeypatch.setattr(result_rows, "_READ_AT_ONCE_BYTES", 0)
    with monkeypatch.context() as driver:
        driver.setattr(ActorResults, "read", None)
        with on_ray.sql(f"SELECT n, -n AS n FROM TABLE(GENERATE_SERIES(1, {ROWS})) s(n)") as result:
            dataset = result.to_ray_dataset()
    doubled = dataset.map_batches(
        lambda frame: pd.DataFrame({"n": frame.n - frame.n_}), batch_format="pandas"
    )
    on_ray.register("doubled", doubled)
    assert rows(on_ray, "SELECT COUNT(*), SUM(n) FROM doubled") == [(ROWS, ROWS * (ROWS + 1))]


@pytest.mark.parametrize("count", [0, 1])
def test_a_small_result_makes_the_round_trip(on_ray, count):
    result = on_ray.sql(f"SELECT 1 AS n, JSON_OBJECT('k': 2) AS j LIMIT {count}")
    on_ray.register("back", result.to_ray_dataset())
    assert on_ray.sql("SELECT * FROM back").to_arrow() == result.to_arrow()


def test_a_failing_dataset_gives_its_reason(on_ray):
    failing = on_ray.sql("SELECT 0 AS n").to_ray_dataset().map(lambda row: 1 // int(row["n"]))
    with pytest.raises(msq.Error, match=r'(?s)Cannot register "bad".*by zero'):
        on_ray.register("bad", failing)


def test_a_private_ray_leaves_home_alone(on_ray):
    assert os.environ["HOME"] == str(Path.home())
    assert "RAY_AUTH_TOKEN_PATH" not in os.environ


def test_signals_leave_no_process_and_no_table(tmp_path):
    command = [sys.executable, "-m", "msq", "sql", ENDLESS, "--ray", "local"]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        assert process.stderr.readline().startswith("stage 0")
        started = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)  # Ctrl-C, while it cleans up.
        assert process.stderr.read().endswith("Stopped.\n")
    assert process.returncode == 130
    assert len(started) > 3
    deadline = time.monotonic() + 30
    while (left := [p for p in started if is_alive(p)]) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert left == []
    assert list(tmp_path.rglob("*.seg")) == []


def test_a_connection_says_so_once_ray_is_shut_down(tmp_path):
    program = """
import msq, pytest, ray, time
with msq.connect(ray="local") as db:
    endless = db.submit("SELECT SUM(MOD(n, 7)) FROM TABLE(GENERATE_SERIES(1, 99999999999)) s(n)")
    while not endless.progress():
        time.sleep(0.05)
    ray.shutdown()
    endless.progress()
    with pytest.raises(msq.Error, match="ClusterUnavailable"):
        db.sql("SELECT 1")
assert not ray.is_initialized()
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=300)


def test_the_end_of_the_program_cancels_the_statements_of_daemon_threads(tmp_path):
    program = f"""
import atexit, msq, threading
atexit.register(lambda: thread.join(30))
db, running = msq.connect(ray="local"), threading.Event()

def load():
    try:
        db.sql({ENDLESS!r}, progress=lambda stages: stages and running.set())
    except msq.Error as error:
        print(error.code)

thread = threading.Thread(target=load, daemon=True)
thread.start()
running.wait()
"""
    command = [sys.executable, "-c", program]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True, timeout=300)
    assert (ended.stdout, ended.stderr) == (b"Canceled\n", b"")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_private_ray_stays_on_loopback(tmp_path):
    trace = tmp_path / "trace"
    strace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=bind,connect,sendto,sendmsg",
        "-o",
        trace,
    ]
    command = [sys.executable, "-m", "msq", "sql", LOAD, "--ray", "local"]
    environment = {**os.environ, "HOME": str(tmp_path / "home")}
    subprocess.run([*strace, *command], cwd=tmp_path, env=environment, check=True)
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text()))
    assert "127.0.0.1" in {address.removeprefix("::ffff:") for address in addresses}
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not (tmp_path / "home").exists()
