"""The engine on real Ray actors."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from support import fails, rows, value

import msq

LOAD = """
    REPLACE INTO events OVERWRITE ALL
    SELECT MILLIS_TO_TIMESTAMP(n * 400) AS __time, n, MOD(n * 31, 1000) AS k,
           CONCAT('v', MOD(n, 50)) AS v
    FROM TABLE(GENERATE_SERIES(0, 399999)) AS s(n) PARTITIONED BY DAY CLUSTERED BY v, k
"""
ENDLESS = """
    INSERT INTO never SELECT SUM(MOD(n, 7)) AS total
    FROM TABLE(GENERATE_SERIES(1, 20000000000)) AS s(n) PARTITIONED BY ALL
"""
QUERIES = [
    "SELECT v, COUNT(*), SUM(n), COUNT(DISTINCT k) FROM events GROUP BY v ORDER BY v",
    "SELECT n, v FROM events ORDER BY v DESC, n",
    "SELECT a.v, SUM(b.k) FROM events a JOIN events b ON a.n = b.n + 1 GROUP BY 1 ORDER BY 1",
    "SELECT n, RANK() OVER (PARTITION BY k ORDER BY v) AS r FROM events ORDER BY n LIMIT 100",
]


def workers():
    children = psutil.Process().children(recursive=True)
    return [child for child in children if child.name().startswith("ray::Worker")]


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


def test_a_running_task_can_be_stopped(on_ray):
    assert fails(on_ray, ENDLESS, timeout=300).code == "QueryTimeout"
    assert rows(on_ray, "SELECT * FROM sys.segments WHERE datasource = 'never'") == []


def test_a_dead_worker_costs_no_row(on_ray):
    victim = workers()[0]
    slow = "SELECT COUNT(*) FROM TABLE(GENERATE_SERIES(1, 300000000)) AS s(n) WHERE MOD(n, 3) = 0"

    def kill_once(stages):
        if stages and victim.is_running():
            victim.kill()
            victim.wait()

    assert on_ray.sql(slow, progress=kill_once).to_arrow()[0].to_pylist() == [100_000_000]
    assert not victim.is_running()
    assert value(on_ray, "SELECT COUNT(*) FROM events") == 400_000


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


ON_TWO_NODES = """
import sys
import msq, pytest, ray
from ray.cluster_utils import Cluster

load, *queries = sys.argv[1:]
cluster = Cluster()
try:
    for _ in range(2):
        cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=1 << 27)
    ray.init(address=cluster.address)
    with msq.connect() as db, msq.connect(ray="off") as in_process:
        stages = db.sql(load, context={"rowsPerTask": 50_000}).report.stages
        assert [stage.nodes for stage in stages] == [2, 2]
        for query in queries:
            result = db.sql(query, context={"sqlJoinAlgorithm": "sortMerge", "rowsPerTask": 50_000})
            assert result.to_arrow() == in_process.sql(query).to_arrow(), query
        ray.shutdown()
        ray.init(address=cluster.address)
        with pytest.raises(msq.Error, match="ClusterUnavailable"):
            db.sql("SELECT 1")
    assert ray.is_initialized()
finally:
    ray.shutdown()
    cluster.shutdown()
"""


def test_two_nodes_fetch_each_others_runs():
    # Not under tmp_path, which is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, "token").write_text(secrets.token_hex(32))
        environment = {
            **os.environ,
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_TOKEN_PATH": f"{home}/token",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_worker_niceness": "0",
        }
        command = [sys.executable, "-c", ON_TWO_NODES, LOAD, *QUERIES]
        subprocess.run(command, cwd=home, env=environment, check=True)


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
