"""Joins a Ray cluster, or starts a private one that stays on loopback."""

from __future__ import annotations

import logging
import os
import secrets
import signal
import site
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from msq.cluster.pool import usable_cores
from msq.cluster.scratch import ScratchFolder
from segments.errors import Error

USER_HOME = "MSQ_USER_HOME"  # The real HOME, for a private Ray's actors to go back to.

_KNOCK_SECONDS = 10
_SETTINGS = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0", "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}

_lock = threading.Lock()
_users = 0
_owned = ExitStack()


def cluster_is_at_hand() -> bool:
    """Whether Ray is running here already, or an address names one, as in a submitted job."""
    ray = sys.modules.get("ray")
    return bool(os.environ.get("RAY_ADDRESS") or (ray and ray.is_initialized() and not _users))


@contextmanager
def connected(mode: str) -> Iterator[None]:
    """Ray, until the last connection that uses it closes.

    A process can be part of one cluster only, so a Ray that is already running is used as it is.
    """
    global _users
    address = (os.environ.get("RAY_ADDRESS") or "local") if mode == "auto" else mode
    with _lock:
        running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        shared = not running or _users > 0
        if not running:
            _owned.enter_context(
                _on_a_thread(_private()) if address == "local" else _joined(address)
            )
        _users += shared
    try:
        yield
    finally:
        with _lock:
            _users -= shared
            if shared and not _users:
                _owned.close()


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if "://" in address:
        advice = "Give the head node's HOST:PORT, or use `ray job submit`."
        raise Error("InvalidInput", f"msq cannot join a Ray cluster by a URL. {advice}")
    with _environment(_SETTINGS), _same_sigterm_handler():
        import ray

        _forget_token()
        try:
            _knock(address)
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as fault:
            message = f"Cannot join the Ray cluster at {address}: {fault}"
            raise Error("ClusterUnavailable", message) from fault
    try:
        yield
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """If nothing listens there, Ray itself tries for many minutes, and is deaf to Ctrl-C."""
    from ray._private.services import canonicalize_bootstrap_address_or_die

    host, _, port = canonicalize_bootstrap_address_or_die(address).rpartition(":")
    socket.create_connection((host.strip("[]"), int(port)), _KNOCK_SECONDS).close()


@contextmanager
def _same_sigterm_handler() -> Iterator[None]:
    """On the main thread, Ray puts its own in place of the program's."""
    before = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if before is not None and signal.getsignal(signal.SIGTERM) != before:
            signal.signal(signal.SIGTERM, before)


@contextmanager
def _on_a_thread(context: AbstractContextManager[None]) -> Iterator[None]:
    """Hold a context on a thread of its own, and wait for its end even after Ctrl-C.

    Linux kills Ray's processes when the thread that started them ends, and a start that is
    interrupted leaves some of them behind.
    """
    entered: Future[None] = Future()
    leave, left = threading.Event(), threading.Event()

    def hold() -> None:
        try:
            with context:
                entered.set_result(None)
                leave.wait()
        except BaseException as fault:
            if entered.done():
                raise
            entered.set_exception(fault)
        finally:
            left.set()

    threading.Thread(target=hold, name="msq-ray", daemon=True).start()
    try:
        yield entered.result()
    finally:
        leave.set()
        left.wait()


@contextmanager
def _private() -> Iterator[None]:
    # Socket paths may have about 100 bytes, which rules out a deep TMPDIR.
    folder = ScratchFolder("/tmp", secrets.token_hex(6))
    home = folder.path
    # Without this file Ray asks the clouds' metadata addresses where it is, statistics or not.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    (home / "token").write_text(secrets.token_hex(32))
    settings = {
        "HOME": str(home),
        USER_HOME: str(Path.home()),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN_PATH": str(home / "token"),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_worker_niceness": "0",  # At Ray's 15, any busy process would starve the workers.
        **_SETTINGS,
    }
    try:
        with _environment(settings):
            import ray
            from ray._private import ray_constants

            ray_constants.ENABLE_RAY_CLUSTER = False  # In case Ray was imported before.
            _forget_token()
            ray.init(
                address="local",
                num_cpus=usable_cores(),
                num_gpus=0,
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
                _temp_dir=str(home),
            )
        yield
    finally:
        if "ray" in sys.modules:
            _stop_private()
        folder.remove()


def _stop_private() -> None:
    """Ray's agents can outlive its shutdown by a minute, so they are killed with it."""
    import psutil
    import ray

    started = []
    if node := ray._private.worker._global_node:
        for _, process in node.live_processes():
            with suppress(psutil.NoSuchProcess):
                started += psutil.Process(process.pid).children(recursive=True)
    ray.shutdown()
    for child in started:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    _forget_token()


def _forget_token() -> None:
    """Ray reads its token once a process, and each cluster that the process meets has its own."""
    from ray._raylet import AuthenticationTokenLoader

    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
