"""Executes a request as a controller does: here, or in forked processes that may be killed.

As a program, it reads a list of jobs from each line, runs them at once, and prints exit codes.
"""

import itertools
import json
import os
import signal
import sys
import tempfile
import time
import traceback
import uuid
from contextlib import closing, contextmanager

from msq.cluster.controller import Request
from msq.cluster.engine import LocalEngine
from msq.environment import Environment
from msq.settings import Settings
from msq.sql.script import split_script
from segments.store import Store
from segments.table.warehouse import Warehouse

EVENTS = """INSERT INTO t
    SELECT MILLIS_TO_TIMESTAMP(n * 3600000) AS __time, n AS id, n % 4 AS k, 1 AS v
    FROM generate_series(0, 47) AS numbers(n) PARTITIONED BY DAY CLUSTERED BY k"""


def request_for(sql, **context):
    return {"sql": sql, "context": context, "id": uuid.uuid4().hex, "now": time.time_ns() // 1000}


def execute(location, request):
    """On a controller that has seen nothing before."""
    [text], settings = split_script(request["sql"]), Settings().updated(request["context"])
    whole = Request(request["id"], text, settings, [], Environment("/"), request["now"])
    with closing(LocalEngine(Warehouse(location))) as engine:
        return engine.submit(whole).result().report


def files_in(location, folder="", suffix=""):
    store = Store.at(location)
    found = []
    for name in store.list(folder) if folder else ("tables", "lookups", "leases", "rejects"):
        path = f"{folder}/{name}" if folder else name
        found += [path] if "." in name else files_in(location, path)
    return [path for path in found if path.endswith(suffix)]


def _die_at(step, kind):
    """Each change to the store has two steps: just before it, and just after."""
    steps = itertools.count()

    @contextmanager
    def between_steps():
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        yield
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    for name in ("create_all", "settle", "create_if_absent", "delete"):
        setattr(kind, name, between_steps()(getattr(kind, name)))
    os.link = between_steps()(os.link)


def _started(job):
    if child := os.fork():
        return child
    try:
        os.environ.update(job["environment"])
        if job["step"] is not None:
            _die_at(job["step"], type(Store.at(job["location"])))
        for request in job["requests"]:
            execute(job["location"], request)
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    import botocore.session

    botocore.session.get_session().create_client("s3")
    with tempfile.TemporaryDirectory() as folder:  # So that no child has to load the kernels.
        for sql in (EVENTS, "UPDATE t SET v = v + 1 WHERE k = 1"):
            execute(folder, request_for(sql))
    for line in sys.stdin:
        children = [_started(job) for job in json.loads(line)]
        codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
        print(json.dumps(codes), flush=True)
