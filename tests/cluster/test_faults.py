"""Processes and nodes are killed at seeded points of a join-and-load on S3."""

import os
import random
import shutil
import signal
import time
import uuid

import psutil
import pytest
from ray_nodes import eventually, ray_nodes
from support import fails, rows, value

import msq
from msq.cluster import execution

SOURCE = """
    SELECT MILLIS_TO_TIMESTAMP(a.n * 2000) AS __time, a.n, b.m, CONCAT('v', MOD(a.n, 50)) AS v
    FROM (SELECT n, MOD(n * 7919, 100003) AS k FROM TABLE(GENERATE_SERIES(0, 119999)) AS s(n)) a
    JOIN (SELECT n * 3 AS m, n AS k FROM TABLE(GENERATE_SERIES(0, 99999)) AS s(n)) b ON a.k = b.k
"""
CONTEXT = {"sqlJoinAlgorithm": "sortMerge", "rowsPerTask": 15_000, "rowsPerSegment": 10_000}
STAGES = 4  # Each side's shuffle, the join, and the writing.


@pytest.fixture(scope="module")
def nodes():
    with ray_nodes() as nodes:
        yield nodes


@pytest.fixture(scope="module")
def db(nodes, s3):
    with msq.connect(f"s3://{s3.name}/w", ray=nodes.address) as db:
        db.sql("SELECT 1")
        yield db


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    with msq.connect(tmp_path_factory.mktemp("clean"), ray="off") as clean:
        return clean.sql(f"SELECT * FROM ({SOURCE}) ORDER BY n").to_arrow()


def in_controller(db, action):
    import ray

    return ray.get(db._engines[True].result().pool.controller.__ray_call__.remote(action))


def wait_for_two_workers(db):
    """A node that has none gets one only when there is work for it."""

    def usable(controller):
        controller._fleet.want(2, ())
        return len(controller._fleet.roster.usable)

    eventually(lambda: in_controller(db, usable) == 2)


@pytest.fixture(autouse=True)
def two_workers(db, nodes):
    while len(nodes.workers) < 2:
        nodes.add()
    wait_for_two_workers(db)


def strike(db, mark, stage, task, victim, how=signal.SIGKILL):
    """Signals the victim once, as that task is sent. `mark` then holds the worker's process id."""

    def arm(controller):
        import ray

        fleet = controller._fleet
        pids = {
            id: ray.get(member.actor.__ray_call__.remote(lambda _: os.getpid()))
            for id, member in fleet._members.items()
        }

        def start(worker, sent):
            if sent.name != f"{stage}_{task}_0":
                return type(fleet).start(fleet, worker, sent)
            del fleet.start
            mark.write_text(str(pid := pids[worker]))
            os.kill(pid, signal.SIGSTOP)  # So that it cannot finish first.
            outcome = fleet.start(worker, sent)
            if victim == "node":
                psutil.Process(pid).parent().kill()
            if victim == "actor":
                ray.kill(fleet._members[worker].actor)
            if victim == "controller":
                os.kill(pid, signal.SIGCONT)
            os.kill(os.getpid() if victim == "controller" else pid, how)
            return outcome

        fleet.start = start

    in_controller(db, arm)


def load(db, s3, expected, source=SOURCE):
    """INSERT, which would show a second commit. No file but the table's may be left."""
    table = f"t{uuid.uuid4().hex}"
    sql = f"INSERT INTO {table} {source} PARTITIONED BY DAY CLUSTERED BY v"
    report = db.sql(sql, context=CONTEXT).report
    assert report.rows_written == expected.num_rows
    assert db.sql(f"SELECT __time, n, m, v FROM {table} ORDER BY n").to_arrow() == expected
    assert value(db, f"SELECT COUNT(*) FROM sys.versions WHERE datasource = '{table}'") == 1
    return table, report


def files_of(s3, table):
    return [key for key in s3.keys(".seg") if table in key]


def test_every_node_works_and_keeps_no_scratch(db, s3, nodes, expected):
    _, report = load(db, s3, expected)
    assert [(stage.nodes, stage.inputs) for stage in report.stages] == [
        (2, ()),
        (2, ()),
        (2, (0, 1)),
        (2, (2,)),
    ]
    for stage in report.stages[2:]:
        assert 0 < stage.network_bytes < sum(report.stages[at].bytes for at in stage.inputs)
    for node in nodes.workers:
        [folder] = nodes.scratch[node.node_id].glob("msq-tmp-*")
        eventually(lambda folder=folder: not any(folder.iterdir()))


@pytest.mark.parametrize("stage", range(STAGES))
def test_a_dead_worker_costs_only_its_task(db, s3, expected, tmp_path, stage):
    strike(db, tmp_path / "struck", stage, random.Random(stage).randrange(6), "worker")
    table, report = load(db, s3, expected)
    assert not psutil.pid_exists(int((tmp_path / "struck").read_text()))
    assert report.stages[stage].reruns > 0
    assert not any(earlier.reruns >= earlier.tasks / 2 for earlier in report.stages[:stage])
    assert len(files_of(s3, table)) == report.segments_written


def test_a_worker_that_is_killed_for_good_is_replaced(db, s3, expected, tmp_path):
    strike(db, tmp_path / "struck", 2, 3, "actor")
    _, report = load(db, s3, expected)
    assert report.stages[2].reruns > 0


def test_a_peer_is_found_again_under_its_name(db):
    """A worker that was let go, or killed, has a namesake once the node is used again."""

    def fetch_from_each(controller):
        fleet = controller._fleet
        return [fleet._peers.fetch(id.node, [], None)() for id in fleet.roster.usable]

    def dismiss(controller):
        fleet = controller._fleet
        with fleet._lock:
            leaving = fleet._forget(list(fleet._members))
        fleet._dismiss(leaving)

    assert in_controller(db, fetch_from_each) == [[], []]
    in_controller(db, dismiss)
    wait_for_two_workers(db)
    assert in_controller(db, fetch_from_each) == [[], []]


def test_a_result_whose_files_vanish_in_its_stage_is_made_again(db, nodes):
    folders = [nodes.scratch[node.node_id] for node in nodes.workers]

    def arm(controller):
        fleet = controller._fleet

        def start(worker, task):
            if task.name == "0_7_0":
                del fleet.start
                for scratch in (path for folder in folders for path in folder.glob("msq-tmp-*")):
                    shutil.rmtree(scratch, ignore_errors=True)
                time.sleep(execution._CHECKED_SECONDS)
            return type(fleet).start(fleet, worker, task)

        fleet.start = start

    in_controller(db, arm)
    query = "SELECT n FROM TABLE(GENERATE_SERIES(1, 400000)) AS s(n)"
    result = db.sql(query, context={"rowsPerTask": 50_000})
    assert result.to_arrow()["n"].to_pylist() == list(range(1, 400_001))
    assert result.report.stages[0].reruns > 0


def test_a_frozen_worker_gets_a_backup(db, s3, expected, tmp_path):
    strike(db, tmp_path / "struck", 0, 0, "worker", signal.SIGSTOP)
    try:
        _, report = load(db, s3, expected)
        frozen = psutil.Process(int((tmp_path / "struck").read_text()))
        assert frozen.status() == psutil.STATUS_STOPPED
    finally:
        os.kill(int((tmp_path / "struck").read_text()), signal.SIGCONT)
    assert report.stages[0].reruns > 0


def forget_dead_node(nodes):
    [dead] = [node for node in nodes.workers if node.dead_processes()]
    nodes.remove(dead)
    return dead.node_id


@pytest.mark.parametrize("stage", [2, 3])
def test_a_dead_node_costs_only_its_runs(db, s3, nodes, expected, tmp_path, stage):
    def record_outputs(controller):
        homes, controller.makers = controller._workforce.homes, {}

        def ran(pipeline, node):
            if pipeline.label.startswith("generate"):
                controller.makers.setdefault(pipeline.input.numbers, []).append(node)

        homes.ran = ran

    def recorded(controller):
        del controller._workforce.homes.ran
        return controller.makers

    load(db, s3, expected)  # A worker that has just started is so slow that backups do its part.
    in_controller(db, record_outputs)
    strike(db, tmp_path / "struck", stage, random.Random(stage).randrange(2, 6), "node")
    load(db, s3, expected)
    makers = {tuple(each) for each in in_controller(db, recorded).values()}
    dead = forget_dead_node(nodes)
    [alive] = [node.node_id for node in nodes.workers]
    assert makers - {(alive,)} == {(dead, alive)}


def test_input_that_changes_when_read_again_restarts_the_statement(db, s3, nodes, tmp_path):
    """Half of one reading and half of another would be rows that the source never held."""
    import sqlite3

    source = sqlite3.connect(tmp_path / "source.db", isolation_level=None)
    source.execute("CREATE TABLE t AS SELECT 1")
    queries = ",".join(
        f'"WITH RECURSIVE s(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM s '
        f'WHERE n < {first + 19999}) SELECT n, random() AS r FROM s"'
        for first in range(0, 80_000, 20_000)
    )
    database = (
        f'{{"type":"sqlite","connectorConfig":{{"connectURI":"jdbc:sqlite:{tmp_path}/source.db"}}}}'
    )
    spec = f'{{"type":"sql","database":{database},"sqls":[{queries}]}}'
    strike(db, tmp_path / "struck", 1, 3, "node")
    report = db.sql(
        f"""INSERT INTO shuffled SELECT n, r FROM TABLE(EXTERN('{spec}', '{{"type":"json"}}'))
            EXTEND (n BIGINT, r BIGINT) PARTITIONED BY ALL CLUSTERED BY r""",
        context=CONTEXT,
    ).report
    forget_dead_node(nodes)
    assert [stage.nodes for stage in report.stages] == [1, 1]
    assert rows(db, "SELECT COUNT(*), COUNT(DISTINCT n) FROM shuffled") == [(80_000, 80_000)]


def controller_pid(db):
    return in_controller(db, lambda _: os.getpid())


def test_a_controller_that_dies_in_a_stage_is_replaced(db, s3, expected, tmp_path):
    before = controller_pid(db)
    strike(db, tmp_path / "struck", 3, 4, "controller")
    load(db, s3, expected)
    assert controller_pid(db) != before
    assert not psutil.pid_exists(int((tmp_path / "struck").read_text()))


def test_a_controller_that_is_killed_for_good_is_replaced_and_keeps_no_cpu(db):
    import ray

    endless = db.submit("SELECT SUM(MOD(n, 7)) FROM TABLE(GENERATE_SERIES(1, 99999999999)) AS s(n)")
    eventually(lambda: endless.progress() and "CPU" not in ray.available_resources())
    before = controller_pid(db)
    ray.kill(db._engines[True].result().pool.controller)
    endless.cancel()
    with pytest.raises(msq.Error, match="Canceled"):
        endless.result()
    assert value(db, "SELECT SUM(n) FROM TABLE(GENERATE_SERIES(1, 1000)) AS s(n)") == 500_500
    assert controller_pid(db) != before
    eventually(lambda: ray.available_resources().get("CPU") == 2)


@pytest.mark.parametrize("has_committed", [False, True])
def test_a_controller_that_dies_at_its_commit_commits_once(db, s3, expected, has_committed):
    def arm(_):
        from segments.table.log import TableLog

        append = TableLog.append

        def fatal(log, commit):
            if has_committed:
                append(log, commit)
            os.kill(os.getpid(), signal.SIGKILL)

        TableLog.append = fatal

    before = controller_pid(db)
    in_controller(db, arm)
    _, report = load(db, s3, expected)
    assert controller_pid(db) != before
    assert len(report.stages) == (0 if has_committed else STAGES)


def test_an_error_in_the_data_is_not_retried(db):
    def count_starts(controller):
        fleet, controller.sent = controller._fleet, []

        def start(worker, task):
            controller.sent.append(task.name)
            return type(fleet).start(fleet, worker, task)

        fleet.start = start

    in_controller(db, count_starts)
    overflow = "SELECT SUM(n * 9223372036854775807) FROM TABLE(GENERATE_SERIES(1, 9)) AS s(n)"
    assert "overflow" in fails(db, overflow).message.lower()
    assert in_controller(db, lambda controller: controller.sent) == ["0_0_0"]
