"""The server's process: its socket, and how it starts and stops."""

from __future__ import annotations

import asyncio
import ipaddress
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ingest.errors import invalid
from msq.server.app import app_of
from msq.server.service import Service, log
from msq.server.tasks import keep_house

_MAX_HEAD_BYTES = 64 << 10
_HEAD_SECONDS = 60
_REPLY_SECONDS = 3  # For replies that are under way when the server is stopped.
_STOP_SECONDS = 20


def listener_at(host: str, port: int, has_token: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host or None, port, 0, socket.SOCK_STREAM, 0, socket.AI_PASSIVE)
        family, *_, address = min(found)  # IPv4, if the name has both.
        if not has_token and not ipaddress.ip_address(address[0]).is_loopback:
            raise invalid(
                f"Other machines may reach {address[0]}, so it needs a token. "
                "Set MSQ_TOKEN, or pass --token."
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise invalid(f"Cannot listen on {host}, port {port}: {cause}.") from None
    # Connections inherit it. Without it, a reply's body waits for its head to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(
    service: Service,
    listener: socket.socket,
    token: str | None,
    names: Iterable[str],
    on_ready: Callable[[], object],
) -> None:
    """Until SIGINT or SIGTERM."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    # uvicorn takes a result that was broken off on purpose for a fault.
    logging.getLogger("uvicorn.error").addFilter(lambda line: "without completing" not in line.msg)
    config = uvicorn.Config(
        app_of(service, token, names),
        http=_Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_REPLY_SECONDS,
    )
    service.statements.remember(service.archive.records())
    asyncio.run(_run(_Server(config), service, listener, on_ready))


async def _run(
    server: uvicorn.Server,
    service: Service,
    listener: socket.socket,
    on_ready: Callable[[], object],
) -> None:
    def stop() -> None:
        if not server.should_exit:
            server.should_exit = True
            service.cancel_all()
            deadline = threading.Timer(_STOP_SECONDS, _give_up)
            deadline.daemon = True
            deadline.start()

    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As in nohup.
            loop.add_signal_handler(number, stop)
    housekeeping = asyncio.create_task(keep_house(service))
    on_ready()
    service.warm_up()
    await server.serve([listener])
    housekeeping.cancel()
    service.cancel_all()
    await asyncio.gather(*service.tasks)
    await asyncio.to_thread(service.close)  # While a second signal is still ignored.


def _give_up() -> None:
    """A statement that waits on a silent source cannot be interrupted. Its commit is atomic."""
    log.warning("Stopped without waiting any longer for statements to end.")
    os._exit(1)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own handlers would kill the process before the workers have been stopped."""
        yield


class _Protocol(HttpToolsProtocol):
    """httptools would keep a request's line and headers whatever their size and age."""

    _head_bytes: int | None = None  # Of a head that is not yet complete.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_timer = self.loop.call_later(_HEAD_SECONDS, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._head_timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES:
                self.send_400_response("The request's headers are too large.")

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        self._head_timer.cancel()
        self._head_timer = self.loop.call_later(_HEAD_SECONDS, self.transport.close)
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._head_timer.cancel()
        super().on_headers_complete()
