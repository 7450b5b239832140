"""A head and two worker nodes, with the warehouse on S3."""

import json
import os
import sys

import pytest
from ray_nodes import eventually, ray_nodes
from ray_statements import ENDLESS, LOAD, QUERIES
from servers import Bucket
from support import fails, rows, value

import msq

SMALL_TASKS = {"rowsPerTask": 50_000, "rowsPerSegment": 50_000}


@pytest.fixture(scope="module")
def nodes():
    with ray_nodes(jobs=True) as nodes:
        yield nodes


@pytest.fixture(scope="module")
def ray(nodes):
    import ray

    ray.init(address=nodes.address, log_to_driver=False)
    yield ray
    ray.shutdown()


def actors(nodes):
    found = (nodes.processes(node, "ray::") for node in (nodes.head, *nodes.workers))
    names = (process.name() for processes in found for process in processes)
    return [name for name in names if name.startswith(("ray::Worker", "ray::Controller"))]


def submit(nodes, *command, wait=True, folder=None):
    variables = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    options = [f"--runtime-env-json={json.dumps({'env_vars': variables})}"]
    options += [] if wait else ["--no-wait", "--submission-id=endless"]
    options += [f"--working-dir={folder}"] if folder else []
    return nodes.job("submit", *options, "--", *command)


def test_a_job_loads_on_every_node_and_fails_with_its_statement(nodes, s3, tmp_path):
    script = (
        f"SET rowsPerTask = 50000; SET rowsPerSegment = 50000; {LOAD}; SELECT nothing FROM events"
    )
    (tmp_path / "load.sql").write_text(script)
    warehouse = f"s3://{s3.name}/job"
    job = submit(nodes, "msq", "run", "load.sql", "--warehouse", warehouse, folder=tmp_path)
    assert job.returncode != 0
    assert "8 of 8 tasks, 400,000 rows" in job.stdout
    assert "; 2 nodes" in job.stdout
    assert "Error: InvalidInput" in job.stdout
    with msq.connect(warehouse, ray="off") as db:
        assert value(db, "SELECT SUM(n) FROM events") == sum(range(400_000))
    eventually(lambda: not actors(nodes))


def test_a_stopped_job_publishes_nothing_and_leaves_no_actor(nodes, s3, ray, tmp_path):
    """The program has no handler for the signal, and so no chance to clean up."""
    warehouse = f"s3://{s3.name}/stopped"
    (tmp_path / "job.py").write_text(f"import msq\nmsq.connect({warehouse!r}).sql({ENDLESS!r})")
    submit(nodes, sys.executable, tmp_path / "job.py", wait=False)
    try:
        eventually(lambda: len(actors(nodes)) == 3 and "CPU" not in ray.available_resources())
    finally:
        assert nodes.job("stop", "endless").returncode == 0
    eventually(lambda: not actors(nodes) and ray.available_resources().get("CPU") == 2)
    with msq.connect(warehouse, ray="off") as db:
        assert rows(db, "SELECT * FROM sys.versions") == []


def test_a_node_that_joins_is_used_and_then_let_go(nodes, ray, tmp_path, monkeypatch):
    monkeypatch.setenv("MSQ_IDLE_SECONDS", "1")
    with msq.connect(tmp_path) as db:
        groups = (
            "SELECT MOD(n, 20000), COUNT(*) FROM TABLE(GENERATE_SERIES(1, 10000000000)) AS s(n)"
        )
        load = db.submit(f"{groups} GROUP BY 1")
        eventually(lambda: any(stage.tasks_done for stage in load.progress()))
        node = nodes.add()
        eventually(lambda: list(nodes.scratch[node.node_id].glob("msq-tmp-*/*")))
        load.cancel()
        eventually(lambda: not nodes.processes(node, "ray::Worker"))
        nodes.remove(node)
        assert value(db, "SELECT SUM(n) FROM TABLE(GENERATE_SERIES(1, 1000)) AS s(n)") == 500_500


@pytest.fixture(scope="module")
def db(ray, s3):
    with msq.connect(f"s3://{s3.name}/w") as db:
        assert [stage.nodes for stage in db.sql(LOAD, context=SMALL_TASKS).report.stages] == [2, 2]
        yield db


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("algorithm", ["broadcast", "sortMerge"])
def test_nodes_and_threads_give_the_same_rows(db, s3, query, algorithm):
    result = db.sql(query, context={"sqlJoinAlgorithm": algorithm, "rowsPerTask": 50_000})
    with msq.connect(f"s3://{s3.name}/w", ray="off") as in_process:
        assert result.to_arrow() == in_process.sql(query).to_arrow()


def test_a_segment_is_read_where_it_is_cached(db, nodes):
    def cached():
        folders = (nodes.scratch[node.node_id] / "cache" for node in nodes.workers)
        return [{path for path in folder.rglob("*") if path.is_file()} for folder in folders]

    db.sql(LOAD.replace("events", "fresh"), context=SMALL_TASKS)
    before = cached()
    total = value(db, "SELECT SUM(n) FROM fresh", **SMALL_TASKS)
    after = cached()
    assert all(new > old for new, old in zip(after, before, strict=True))
    for _ in range(3):
        assert value(db, "SELECT SUM(n) FROM fresh", **SMALL_TASKS) == total
    assert cached() == after


def test_the_warehouse_may_be_on_moto(ray, moto_url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto_url)
    with msq.connect(f"s3://{Bucket(moto_url).name}") as db:
        db.sql(LOAD, context=SMALL_TASKS)
        assert value(db, "SELECT SUM(n) FROM events") == sum(range(400_000))


def claims(ray, state):
    return sum(group["state"] == state for group in ray.util.placement_group_table().values())


def test_a_long_load_asks_for_more_and_lets_a_query_by(db, ray):
    load = db.submit(ENDLESS, context={"rowsPerTask": 2_000_000_000})
    eventually(lambda: (claims(ray, "CREATED"), claims(ray, "PENDING")) == (2, 8))
    assert value(db, "SELECT COUNT(DISTINCT k) FROM events") == 1000
    assert not load.done()
    load.cancel()
    with pytest.raises(msq.Error, match="Canceled"):
        load.result()
    eventually(lambda: claims(ray, "PENDING") == 0 and ray.available_resources().get("CPU") == 2)


def test_a_client_in_an_actor_that_is_killed_leaves_no_actor_and_no_claim(nodes, ray, tmp_path):
    def janitors():
        return [each for node in nodes.workers for each in nodes.processes(node, "ray::Janitor")]

    @ray.remote(num_cpus=1)
    class User:
        def load(self, warehouse, statement):
            msq.connect(warehouse).sql(statement)

    before, user = actors(nodes), User.remote()
    user.load.remote(tmp_path, ENDLESS)
    eventually(lambda: janitors() and claims(ray, "CREATED") and claims(ray, "PENDING"))
    ray.kill(user)
    eventually(lambda: claims(ray, "PENDING") == 0 and ray.available_resources().get("CPU") == 2)
    eventually(lambda: not janitors() and len(actors(nodes)) <= len(before))


def test_a_cluster_with_no_free_cpu_still_runs_statements(ray, s3):
    taken = ray.util.placement_group([{"CPU": 1}] * 2)
    ray.get(taken.ready())
    try:
        with msq.connect(f"s3://{s3.name}/busy") as db:
            stages = db.sql(LOAD, context=SMALL_TASKS).report.stages
        assert [stage.nodes for stage in stages] == [1, 1]
    finally:
        ray.util.remove_placement_group(taken)


@pytest.mark.skipif(not os.path.exists("/proc/self/cwd"), reason="needs /proc")
def test_a_folder_that_other_nodes_do_not_see_is_refused(nodes, ray):
    """Each node has its own working directory, so the path names a folder for each."""
    with msq.connect("/proc/self/cwd/warehouse") as db:
        assert fails(db, LOAD).code == "WarehouseNotShared"
        assert value(db, "SELECT SUM(n) FROM TABLE(GENERATE_SERIES(1, 1000)) AS s(n)") == 500_500
    written = (path for folder in nodes.scratch.values() for path in folder.glob("warehouse/**/*"))
    assert [path for path in written if path.is_file()] == []


def test_a_warehouse_in_the_copy_of_a_job_s_folder_is_refused(ray, tmp_path):
    with msq.connect(tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1/warehouse") as db:
        assert fails(db, LOAD).code == "WarehouseNotShared"
    assert not list(tmp_path.rglob("*.seg"))
