"""Joins a Ray cluster, or starts a private one that stays on loopback."""

from __future__ import annotations

import logging
import os
import secrets
import shutil
import site
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msq.cluster.pool import usable_cores
from segments.errors import Error

USER_HOME = "MSQ_USER_HOME"  # The real HOME, for a private Ray's actors to go back to.

_lock = threading.Lock()
_users = 0
_owned = ExitStack()


def cluster_is_at_hand() -> bool:
    """Whether Ray is running here already, or an address names one, as in a submitted job."""
    ray = sys.modules.get("ray")
    return bool(os.environ.get("RAY_ADDRESS") or (ray and ray.is_initialized() and not _users))


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Ray, until the last connection that uses it closes. None is the cluster at hand.

    A process can be part of one cluster only, so a Ray that is already running is used as it is.
    """
    global _users
    with _lock:
        running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        shared = not running or _users > 0
        if not running:
            _owned.enter_context(_private() if address == "local" else _joined(address))
        _users += shared
    try:
        yield
    finally:
        with _lock:
            _users -= shared
            if shared and not _users:
                _owned.close()


@contextmanager
def _joined(address: str | None) -> Iterator[None]:
    if address and address.startswith("ray://"):
        raise Error("InvalidInput", "Ray Client addresses are not supported. Use `ray job submit`.")
    with _environment({"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}):
        import ray

    try:
        ray.init(address=address or "auto", logging_level=logging.ERROR, log_to_driver=False)
    except Exception as fault:
        raise Error("ClusterUnavailable", f"Cannot join the Ray cluster: {fault}") from fault
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private() -> Iterator[None]:
    # Socket paths may have about 100 bytes, which rules out a deep TMPDIR.
    home = Path(tempfile.mkdtemp(prefix="msq-", dir="/tmp"))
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
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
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
            sys.modules["ray"].shutdown()
            _forget_token()
        shutil.rmtree(home, ignore_errors=True)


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
