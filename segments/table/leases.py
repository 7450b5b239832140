"""How a running writer tells VACUUM what it needs.

A lease only spares its writer a failure. Safety rests on VACUUM's fence in the log, so a wrong
clock or a stalled process can cost a statement, but never a row.
"""

from __future__ import annotations

import os
import re
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import msgspec

from segments.errors import Error
from segments.store import Store

FOLDER = "leases"
LAPSE_SECONDS = 600
_RENEW_SECONDS = 30
_FILE_NAME = re.compile(r"([0-9a-f]{32})\.lease")


class Lease(msgspec.Struct, frozen=True):
    folder: str  # Of the table that it writes.
    reads: dict[str, int]  # The oldest version that it reads, by table folder.
    machine: str
    process: int


def now() -> int:
    return time.time_ns() // 1000


@contextmanager
def held(store: Store, writer: str, folder: str, reads: Mapping[str, int]) -> Iterator[None]:
    path, released = path_of(writer), threading.Event()
    content = msgspec.json.encode(Lease(folder, dict(reads), _machine(), os.getpid()))

    def renew() -> None:
        while not released.wait(_RENEW_SECONDS):
            with suppress(Error):
                store.touch(path, content)

    try:
        store.create_if_absent(path, content)
        store.confirm_exclusive(path, content)
        threading.Thread(target=renew, name="msq-lease", daemon=True).start()
        yield
    finally:
        released.set()
        with suppress(Error):
            store.delete(path)


def survey(store: Store) -> tuple[dict[str, Lease], dict[str, Lease]]:
    """The live leases and the lapsed ones, by writer."""
    live: dict[str, Lease] = {}
    lapsed: dict[str, Lease] = {}
    for match in filter(None, map(_FILE_NAME.fullmatch, store.list(FOLDER))):
        path = path_of(match[1])
        content, info = store.read(path), store.info(path)
        if content is not None and info is not None:
            lease = _decoded(content, store.locate(path))
            is_live = not is_stale(info.modified) and not _has_died(lease)
            (live if is_live else lapsed)[match[1]] = lease
    return live, lapsed


def is_stale(modified: int) -> bool:
    return now() - modified > LAPSE_SECONDS * 1_000_000


def path_of(writer: str) -> str:
    return f"{FOLDER}/{writer}.lease"


def _decoded(content: bytes, where: str) -> Lease:
    try:
        return msgspec.json.decode(content, type=Lease)
    except msgspec.DecodeError as error:
        raise Error("CorruptTable", f"The lease {where} is damaged. Delete it.") from error


def _machine() -> str:
    """Equal for processes that see each other's ids. Containers may share a host's name."""
    namespace = os.path.basename(os.path.realpath("/proc/self/ns/pid"))
    return f"{socket.gethostname()} {namespace}"


def _has_died(lease: Lease) -> bool:
    if lease.machine == _machine() and lease.process > 0:
        try:
            os.kill(lease.process, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False
