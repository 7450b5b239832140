"""A real `msq serve`, in a process of its own."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import requests

PATIENCE = 120
ENDLESS = "SELECT SUM(SIN(i)) AS n FROM RANGE(30000000000) t(i)"  # Minutes, on a few cores.
TASKS = "/druid/indexer/v1/task"


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


class Server:
    def __init__(self, process, url):
        self.process, self.url, self.port = process, url, int(url.rpartition(":")[2])
        self.http = requests.Session()
        self.http.trust_env = False

    def call(self, method, path, **options):
        return self.http.request(method, self.url + path, timeout=PATIENCE, **options)

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def post(self, query, path="/druid/v2/sql", **fields):
        return self.call("POST", path, json={"query": query, **fields})

    def rows(self, query, **fields):
        reply = self.post(query, **fields)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def submit(self, query, **fields):
        return self.rows(query, path="/druid/v2/sql/task", **fields)["taskId"]

    def status(self, task):
        return self.get(f"{TASKS}/{task}/status").json()["status"]

    def ended(self, task):
        eventually(lambda: self.status(task)["status"] != "RUNNING")
        return self.status(task)

    def run(self, query, **fields):
        status = self.ended(self.submit(query, **fields))
        assert status["status"] == "SUCCESS", status["errorMsg"]
        return status["id"]

    def report(self, task):
        return self.get(f"{TASKS}/{task}/reports").json()["multiStageQuery"]["payload"]


def command(warehouse, *options):
    fixed = ["serve", "--port", "0", "--ray", "off", "--warehouse", warehouse]
    return [sys.executable, "-m", "msq", *map(str, (*fixed, *options))]


@contextmanager
def served(warehouse, *options, env=()):
    environment = {**os.environ, "MSQ_TOKEN": "", **dict(env)}
    arguments = command(warehouse, *options)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            server = Server(process, process.stdout.readline().split()[-1].rstrip("/"))
            with server.http:
                yield server
        finally:
            process.terminate()
