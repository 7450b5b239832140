"""Unix sockets to an actor on the same node. A call through Ray passes half a dozen threads, which
takes longer than a small query's work.

A line carries one call at a time. Its name is in Linux's abstract namespace, so it leaves no file,
and both ends prove that they have a key that only Ray has carried.
"""

from __future__ import annotations

import secrets
import socket
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing import AuthenticationError, connection
from typing import NamedTuple

EXIST = sys.platform == "linux"
_MAX_CALL_BYTES = 96 << 10  # The socket's buffer takes this much, even if the actor is frozen.
_MAX_FAILURES = 3  # To connect, in a row. The actor may be in another container.
_CLOSE_SECONDS = 5
_BROKEN = (OSError, EOFError, AuthenticationError)


class Address(NamedTuple):
    name: str
    key: bytes


class LineCut(Exception):
    """The actor's process has ended, or the lines were closed."""


def listen(answer: Callable[[bytes], bytes]) -> Address:
    """Answer calls until the process ends, on a thread for each line."""
    address = Address(f"\0msq-{secrets.token_hex(16)}", secrets.token_bytes(32))
    listener = connection.Listener(address.name, backlog=socket.SOMAXCONN)

    def serve(line: connection.Connection) -> None:
        with line, suppress(*_BROKEN):
            connection.deliver_challenge(line, address.key)
            connection.answer_challenge(line, address.key)
            while True:
                line.send_bytes(answer(line.recv_bytes()))

    def accept() -> None:
        with listener, suppress(OSError):
            while True:
                _start(serve, listener.accept())

    _start(accept)
    return address


class Lines:
    """Those to one actor. They open in the background, so no call waits for one.

    Letting go of an object of Ray's while Ray shuts down is fatal, and a line's thread can do so
    in a reply's callbacks or by collecting garbage. So close them first.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()  # Collecting a connection closes them, on any thread.
        self._idle: list[connection.Connection] = []
        self._awaited: dict[connection.Connection, Future[bytes]] = {}
        self._threads = weakref.WeakSet[threading.Thread]()
        self._is_opening, self._failures, self._is_closed = False, 0, False

    def call(self, data: bytes) -> Future[bytes] | None:
        """None if no line can take it now."""
        with self._lock:
            if not self._idle or len(data) > _MAX_CALL_BYTES:
                return None
            line = self._idle.pop()
            reply = self._awaited[line] = Future[bytes]()
            with suppress(OSError):  # The line's own thread finds that it is cut.
                line.send_bytes(data)
            return reply

    def keep_one_free(self, ask_address: Callable[[], Future[Address]]) -> None:
        def connect(answer: Future[Address]) -> None:
            _start(self._hold, None if answer.exception() else answer.result())

        with self._lock:
            if self._idle or self._is_opening or self._failures >= _MAX_FAILURES:
                return
            self._is_opening = True
        ask_address().add_done_callback(connect)

    def close(self) -> None:
        """Cut every line, and wait until its thread has ended."""
        with self._lock:
            self._is_closed, threads = True, set(self._threads)
            for line in (*self._idle, *self._awaited):
                _cut(line)
        for thread in threads - {threading.current_thread()}:
            thread.join(_CLOSE_SECONDS)

    def _hold(self, address: Address | None) -> None:
        line = None
        with suppress(*_BROKEN):
            line = connection.Client(address.name, authkey=address.key) if address else None
        with self._lock:
            self._is_opening, self._failures = False, 0 if line else self._failures + 1
            if line is None:
                return
            if self._is_closed:
                line.close()
                return
            self._idle.append(line)
            self._threads.add(threading.current_thread())
        with suppress(*_BROKEN):
            while True:
                self._pass_on_reply(line)
        with self._lock, line:
            self._idle = [other for other in self._idle if other is not line]
            reply = self._awaited.pop(line, None)
        if reply:
            reply.set_exception(LineCut("Its process ended."))

    def _pass_on_reply(self, line: connection.Connection) -> None:
        data = line.recv_bytes()
        with self._lock:
            reply = self._awaited.pop(line)
            self._idle.append(line)
        reply.set_result(data)


def _cut(line: connection.Connection) -> None:
    """Closing it would not wake the thread that reads it."""
    with suppress(OSError), socket.fromfd(line.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as end:
        end.shutdown(socket.SHUT_RDWR)


def _start(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, name="msq-line", daemon=True).start()
