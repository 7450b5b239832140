"""This process's connections to a warehouse's store, and the tries at each request."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar

from segments.errors import Error
from segments.s3 import policy
from segments.waiting import REQUESTS_AT_ONCE, Threads, abandonable

T = TypeVar("T")
_CONNECT_SECONDS, _SILENT_SECONDS = 3, 15
_GIVE_UP_SECONDS = 60
_DENIED = (400, 401, 403)  # An expired token gets 400, and the reply to a HEAD has no code.
_CREDENTIALS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile or a role, on each node."
_creating = threading.Lock()


class Failure(Error):
    """A request's last fault. `status` is 0 if there was no reply."""

    status = 0
    reason = ""  # S3's code.
    may_pass = False  # Whether it is the kind that is tried again, rather than a refusal.

    @property
    def is_no_such_key(self) -> bool:
        return self.status == 404 and self.reason != "NoSuchBucket"


class BadReply(Exception):
    """A reply that cannot be the whole answer, although HTTP found no fault in it."""


class Client:
    def __init__(self, endpoint: str | None) -> None:
        self._endpoint = endpoint
        self._has_answered = False
        self._api, self._credentials = _connected(endpoint)

    def call(self, doing: str, request: Callable[[Any], T]) -> T:
        """Run a request on botocore's client until it succeeds, or has no hope to."""
        is_left = threading.Event()
        try:
            return abandonable(self._persist, doing, request, is_left)
        finally:
            is_left.set()

    def _persist(self, doing: str, request: Callable[[Any], T], is_left: threading.Event) -> T:
        import botocore.exceptions as faults
        from botocore.parsers import ResponseParserError
        from urllib3.exceptions import HTTPError

        broken = (faults.HTTPClientError, faults.IncompleteReadError, ResponseParserError)
        deadline = time.monotonic() + _GIVE_UP_SECONDS
        tries, may_renew = 0, True
        while True:
            tries += 1
            api, status, reason, allowed = self._api, 0, "", policy.TRIES
            try:
                result = request(api)
                self._has_answered = True
                return result
            except faults.ClientError as fault:
                self._has_answered = True
                status, reason = policy.fault_in(fault.response)
                cause, advice = policy.explanation(status, reason)
                allowed = allowed if policy.may_pass(status, reason) else 1
                is_denied = allowed == 1 and status in _DENIED
            except (faults.ConnectionError, HTTPError, BadReply, *broken) as fault:
                if isinstance(fault, faults.ConnectionError) and not self._has_answered:
                    allowed = policy.TRIES_UNREACHED
                host = api.meta.endpoint_url.rpartition("@")[2]
                cause = f"no whole reply came from {host} ({type(fault).__name__})"
                is_untrusted = isinstance(fault, faults.SSLError)
                wanted = "the certificate, AWS_CA_BUNDLE" if is_untrusted else "the network"
                advice, is_denied = f"Check {wanted} and AWS_ENDPOINT_URL.", False
            # botocore raises RuntimeError if the keys that it has renewed have expired too.
            except (faults.BotoCoreError, RuntimeError) as fault:
                (cause, advice), allowed, is_denied = _unusable(fault), 1, True
            if is_denied and may_renew and self._renewed(api):
                may_renew = False
            elif (
                tries >= allowed
                or time.monotonic() > deadline
                or is_left.wait(policy.pause_after(tries))
            ):
                count = f", in {tries} tries" if tries > 1 else ""
                failure = Failure(
                    "StorageError", f"Cannot {doing}: {cause}{count}. {advice}".strip()
                )
                failure.status, failure.reason, failure.may_pass = status, reason, allowed > 1
                raise failure

    def _renewed(self, denied: Any) -> bool:
        """botocore renews a role's keys. It never reads a file of keys again, and if it found no
        credentials at first, it looks no more."""
        with _creating:
            if self._api is denied:
                api, credentials = _connected(self._endpoint)
                if credentials != self._credentials:
                    self._api, self._credentials = api, credentials
            return self._api is not denied


def client_for(endpoint: str | None) -> Client:
    with _creating:
        return _client(endpoint, policy.aws_environment(), os.getpid())


def threads() -> Threads:
    return _threads(os.getpid())


@cache
def _threads(process: int) -> Threads:
    """Neither threads nor connections survive a fork."""
    return Threads()


@lru_cache(maxsize=8)
def _client(endpoint: str | None, environment: object, process: int) -> Client:
    return Client(endpoint)


def _connected(endpoint: str | None) -> tuple[Any, object]:
    """botocore's client, and the keys that it starts with."""
    import botocore.config
    import botocore.exceptions as faults
    import botocore.session

    config = botocore.config.Config(
        connect_timeout=_CONNECT_SECONDS,
        read_timeout=_SILENT_SECONDS,
        max_pool_connections=4 * REQUESTS_AT_ONCE,
        **policy.client_settings(),
    )
    session = botocore.session.get_session()
    policy.end_redirect_loops(session)
    try:
        api = session.create_client("s3", endpoint_url=endpoint, config=config)
        credentials = session.get_credentials()
        return api, credentials and credentials.get_frozen_credentials()
    except (faults.BotoCoreError, faults.ClientError, ValueError, RuntimeError) as fault:
        cause, advice = _unusable(fault)
        raise Error("StorageError", f"Cannot connect to S3: {cause}. {advice}") from None


def _unusable(fault: Exception) -> tuple[str, str]:
    """Only the kind of fault is told: a credential helper's output may hold a secret."""
    kind = type(fault).__name__
    if "Credential" in kind:
        return kind, _CREDENTIALS
    return kind, "Check the URL, the AWS settings and that the credentials have not expired."
