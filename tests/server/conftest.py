"""One server and one web site for all of these tests, which therefore name their own tables."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ingest_support import extern
from server.serving import PATIENCE, served
from servers import KEY, SECRET


class Site(ThreadingHTTPServer):
    """Any path gives a small CSV file, but for those that redirect and those that are held."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.redirects, self.gates = [], {}, {}

    def held(self, name):
        """A source whose reader waits until the event is set."""
        self.gates[path := f"/open/{name}.csv"] = gate = threading.Event()
        source = {"type": "http", "uris": [self.url + path]}
        return extern(source, {"type": "csv", "columns": ["n"]}, "n BIGINT"), gate


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        is_read = "Range" not in self.headers  # Planning asks for a range.
        site.seen.append(self.path)
        if self.path in site.gates and is_read:
            site.gates[self.path].wait(PATIENCE)
        body = b"7\n" if self.path in site.gates else b"n\n7\n"
        with suppress(ConnectionError):
            self.send_response(302 if self.path in site.redirects else 200)
            self.send_header("Location", site.redirects.get(self.path, ""))
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        """Quiet."""


@pytest.fixture(scope="session")
def site():
    with Site() as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield site
        site.shutdown()


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    for name in ("open", "open-not", "out"):
        (folder / name).mkdir()
    (folder / "open/a.csv").write_text("n\n7\n")
    (folder / "open-not/private.csv").write_text("hidden\nvalue\n")
    return folder


@pytest.fixture(scope="session")
def server(home, site):
    readable = (home / "open", f"{site.url}/open", "env:SHARED")
    options = [word for prefix in readable for word in ("--allow-read", prefix)]
    options += ["--allow-write", home / "out", "--allow-host", "msq.example"]
    env = {"SHARED": KEY, "SHARED_NOT": SECRET, "NO_PROXY": "127.0.0.1"}
    with served(home / "warehouse", *options, env=env) as server:
        yield server
