import socket
import subprocess
import sys

import pytest
from pydruid.db import connect
from server.serving import ENDLESS, PATIENCE, TASKS, command, served

from msq.server.guard import MAX_BODY_BYTES

TOKEN = "a:token"


def status_with(server, headers):
    headers = {name: text.format(port=server.port) for name, text in headers.items()}
    headers["Content-Type"] = "text/plain"  # A browser sends this to any site, unasked.
    return server.call("POST", "/druid/v2/sql", data="SELECT 1", headers=headers).status_code


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "localhost:{port}"},
        {"Host": "[::1]:9"},
        {"Host": "MSQ.example", "Origin": "https://msq.example"},
        {"Origin": "http://127.0.0.1:{port}", "Sec-Fetch-Site": "same-origin"},
    ],
    ids=str,
)
def test_own_names(server, headers):
    assert status_with(server, headers) == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example:{port}"},
        {"Host": "other.example:{port}", "Origin": "http://other.example:{port}"},
        {"Host": "localhost.other.example"},
        {"Host": "localhost:{port}@other.example"},
        {"Host": "192.0.2.1:{port}"},
        {"Origin": "http://other.example:{port}"},
        {"Origin": "http://msq.example:{port}"},
        {"Origin": "http://127.0.0.1:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
    ids=str,
)
def test_foreign_names(server, headers):
    assert status_with(server, headers) == 403


def test_sizes(server):
    def status(body):
        headers = {"Content-Type": "text/plain"}
        return server.call("POST", "/druid/v2/sql", data=body, headers=headers).status_code

    assert status("SELECT 1".ljust(MAX_BODY_BYTES)) == 200
    assert status("SELECT 1".ljust(MAX_BODY_BYTES + 1)) == 413
    assert status(b" " * (1 << 20) for _ in range(9)) == 413


@pytest.mark.parametrize(
    ("rest", "status"),
    [(f"Content-Length: {2**40}\r\n\r\n", b"413"), ("X: " + "x" * 66_000, b"400")],
    ids=["body", "head"],
)
def test_a_refusal_does_not_wait_for_the_rest(server, rest, status):
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as client:
        client.sendall(f"POST /druid/v2/sql HTTP/1.1\r\nHost: localhost\r\n{rest}".encode())
        assert client.recv(12) == b"HTTP/1.1 " + status


def test_another_address_needs_a_token(tmp_path, monkeypatch):
    monkeypatch.delenv("MSQ_TOKEN", raising=False)
    arguments = command(tmp_path, "--host", "0.0.0.0")
    run = subprocess.run(arguments, capture_output=True, text=True, timeout=PATIENCE)
    assert run.returncode == 1 and "needs a token" in run.stderr


def test_without_the_extra():
    program = "import sys; sys.modules['uvicorn'] = None; from msq.cli import main; main(['serve'])"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 1 and "[server]" in run.stderr and "Traceback" not in run.stderr


def test_the_token_the_queue_and_the_default_prefixes(tmp_path, home):
    with served(tmp_path, "--max-queue", 1, env={"MSQ_TOKEN": TOKEN}) as server:
        for wrong in ("", "Bearer", "Bearer a:toke", f"Basic {TOKEN}", "Basic é", TOKEN):
            assert status_with(server, {"Authorization": wrong}) == 401
        for path in ("/", "/msq/statements", f"{TASKS}/x/status", "/missing"):
            assert server.get(path).headers["WWW-Authenticate"].startswith("Basic")
        assert server.get("/status/health").json() is True
        cursor = connect("127.0.0.1", server.port, user="anyone", password=TOKEN).cursor()
        assert cursor.execute("SELECT 1 AS n").fetchall() == [(1,)]
        server.http.headers["Authorization"] = f"Bearer {TOKEN}"
        assert server.post(f"SELECT * FROM '{home}/open/a.csv'").status_code == 403
        task = server.submit(ENDLESS)
        for path in ("/druid/v2/sql", "/druid/v2/sql/task"):
            reply = server.post("SELECT 1", path)
            assert (reply.status_code, reply.json()["error"]) == (429, "Query capacity exceeded")
        server.call("POST", f"{TASKS}/{task}/shutdown")
        server.ended(task)
        assert server.rows("SELECT 1 AS n") == [{"n": 1}]
