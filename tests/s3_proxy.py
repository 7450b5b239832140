"""A proxy on loopback that records the requests to an S3 server, and makes some go wrong."""

import http.client
import random
import socket
import threading
from collections import Counter
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STATUSES = {
    "301": "PermanentRedirect",
    "400": "ExpiredToken",
    "403": "AccessDenied",
    "409": "ConditionalRequestConflict",
    "500": "InternalError",
    "501": "NotImplemented",
    "503": "SlowDown",
    "507": "XMinioStorageFull",
}
# Those that a client must survive. The last four strike after the server has done the work.
PASSING = ("409", "500", "503", "drop request", "drop reply", "late 500", "truncate", "stall")


@dataclass
class Seen:
    method: str
    path: str
    fault: str | threading.Event | None = None  # An event holds the request back until it is set.
    is_answered: bool = False  # By the server behind the proxy.
    size: int = 0  # Of the reply's body.

    @property
    def is_segment(self):
        return ".seg" in self.path

    @property
    def is_commit(self):
        return self.method == "PUT" and self.path.endswith(".commit")


class Proxy(ThreadingHTTPServer):
    """`choose` is given each request, and names its fault, if any."""

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.choose = lambda request: None
        self.lock = threading.Lock()

    @property
    def struck(self):
        return Counter(request.fault for request in self.seen if request.fault)

    def fail(self, wanted, *faults):
        """Give the next requests that are wanted these faults, one each."""
        left = iter(faults)
        self.choose = lambda request: next(left, None) if wanted(request) else None

    def fail_at_random(self, seed, share):
        rng = random.Random(seed)
        self.choose = lambda _: rng.choice(PASSING) if rng.random() < share else None

    def handle_error(self, request, client_address):
        """Clients hang up on it all the time."""


@contextmanager
def proxy_to(upstream):
    with Proxy(upstream) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Seen(self.command, self.path)
        with self.server.lock:
            fault = request.fault = self.server.choose(request)
            self.server.seen.append(request)
        if isinstance(fault, threading.Event):
            fault.wait()
        if fault in STATUSES:
            return self.refuse(fault)
        if fault == "empty 200":
            return self.answer(200, {}, 0, b"")
        if fault == "drop request":
            return self.hang_up()
        dropped = ("expect", "if-none-match") if fault == "ignore condition" else ("expect",)
        headers = {k: v for k, v in self.headers.items() if k.lower() not in dropped}
        with closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, headers)
            reply = upstream.getresponse()
            content = reply.read()
        request.size, request.is_answered = len(content), True
        if fault == "late 500":
            return self.refuse("500")
        if fault == "stall":
            self.connection.recv(1)  # Until the client gives up.
        if fault in ("drop reply", "stall") or (fault == "truncate" and not content):
            return self.hang_up()
        if fault == "garble":
            content = bytes(len(content))
        framing = ("connection", "transfer-encoding", "content-length")
        headers = {k: v for k, v in reply.getheaders() if k.lower() not in framing}
        size = reply.getheader("Content-Length", len(content))
        if fault == "truncate":
            self.answer(reply.status, headers, size, content[: len(content) // 2])
            return self.hang_up()
        return self.answer(reply.status, headers, size, content)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    def refuse(self, status):
        message = f"<Message>{self.headers['Authorization']}</Message>"
        body = f"<Error><Code>{STATUSES[status]}</Code>{message}</Error>".encode()
        self.answer(int(status), {}, len(body), b"" if self.command == "HEAD" else body)

    def answer(self, status, headers, size, content):
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": size}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def hang_up(self):
        self.close_connection = True
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def log_message(self, *_):
        pass
