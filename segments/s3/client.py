"""This process's connections to S3: which failures are tried again, and how the rest are told."""

from __future__ import annotations

import os
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any, TypeVar

from segments.errors import Error

T = TypeVar("T")
REQUESTS_AT_ONCE = 16
_TRIES = 11
_TRIES_UNREACHED = 4  # An endpoint that has never answered is more likely wrong than busy.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 3.0
_CONNECT_SECONDS, _SILENT_SECONDS = 3, 15
_GIVE_UP_SECONDS = 60
_PASSING_STATUSES = (408, 409, 429, 500, 502, 503, 504)
_PASSING_CODES = (
    "RequestTimeout",
    "IncompleteBody",
    "BadDigest",
    "XAmzContentSHA256Mismatch",
    "SlowDown",
    "InternalError",
)
_CREDENTIALS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile or a role, on each node."
_ADVICE = {
    301: "Set AWS_DEFAULT_REGION to the bucket's region.",
    403: "Check the credentials, and that they may list the bucket and get, put and delete there.",
    507: "The store is full: free some of it.",
    "NoSuchBucket": "Create the bucket, or correct its name.",
    "NotImplemented": "A warehouse needs a store with conditional writes (If-None-Match).",
}
_jitter = random.SystemRandom()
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
    """botocore's own retries are off: they miss a 409 and a broken body, and hide a lost reply."""

    def __init__(self, endpoint: str | None) -> None:
        import botocore.config
        import botocore.session

        config = botocore.config.Config(
            retries={"total_max_attempts": 1},
            connect_timeout=_CONNECT_SECONDS,
            read_timeout=_SILENT_SECONDS,
            max_pool_connections=4 * REQUESTS_AT_ONCE,
            # The signature covers each body's hash, and not every store knows the newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        self._api = botocore.session.get_session().create_client(
            "s3", endpoint_url=endpoint, config=config
        )
        self._has_answered = False

    def call(self, doing: str, request: Callable[[Any], T]) -> T:
        """Run a request on botocore's client until it succeeds, or has no hope to."""
        import botocore.exceptions as faults
        from botocore.parsers import ResponseParserError
        from urllib3.exceptions import HTTPError

        broken = (faults.HTTPClientError, faults.IncompleteReadError, ResponseParserError)
        deadline = time.monotonic() + _GIVE_UP_SECONDS
        tries = 0
        while True:
            tries += 1
            status, reason, allowed = 0, "", _TRIES
            try:
                result = request(self._api)
                self._has_answered = True
                return result
            except faults.ClientError as fault:
                self._has_answered = True
                status = fault.response["ResponseMetadata"].get("HTTPStatusCode", 0)
                reason = fault.response.get("Error", {}).get("Code", "")
                if status not in _PASSING_STATUSES and reason not in _PASSING_CODES:
                    allowed = 1
                # Not the store's own message, which may quote the key or the token.
                cause = f"the store answered {status} {reason.removeprefix(str(status))}".strip()
                advice = _ADVICE.get(reason) or _ADVICE.get(status, "")
            except (faults.ConnectionError, HTTPError, BadReply, *broken) as fault:
                if isinstance(fault, faults.ConnectionError) and not self._has_answered:
                    allowed = _TRIES_UNREACHED
                host = self._api.meta.endpoint_url.rpartition("@")[2]
                cause = f"no whole reply came from {host} ({type(fault).__name__})"
                advice = "Check the network and AWS_ENDPOINT_URL."
            except faults.BotoCoreError as fault:
                raise _unusable(doing, fault) from None
            if tries >= allowed or time.monotonic() > deadline:
                count = f", in {tries} tries" if tries > 1 else ""
                failure = Failure(
                    "StorageError", f"Cannot {doing}: {cause}{count}. {advice}".strip()
                )
                failure.status, failure.reason, failure.may_pass = status, reason, allowed > 1
                raise failure
            time.sleep(
                min(_FIRST_PAUSE * 2 ** (tries - 1), _LONGEST_PAUSE) * _jitter.uniform(0.5, 1)
            )


def client_for(endpoint: str | None) -> Client:
    with _creating:
        return _client(endpoint, aws_environment(), os.getpid())


def aws_environment() -> frozenset[tuple[str, str]]:
    """A client reads its environment once, so a change to that needs another client."""
    return frozenset((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))


def threads() -> ThreadPoolExecutor:
    return _threads(os.getpid())


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """Neither threads nor connections survive a fork."""
    return ThreadPoolExecutor(REQUESTS_AT_ONCE, "msq-s3")


@lru_cache(maxsize=8)
def _client(endpoint: str | None, environment: object, process: int) -> Client:
    from botocore.exceptions import BotoCoreError

    try:
        return Client(endpoint)
    except (BotoCoreError, ValueError) as fault:
        raise _unusable("connect to S3", fault) from None


def _unusable(doing: str, fault: Exception) -> Error:
    """Only the kind of fault is told: a credential helper's output may hold a secret."""
    kind = type(fault).__name__
    advice = _CREDENTIALS if "Credential" in kind else "Check the URL and the AWS settings."
    return Error("StorageError", f"Cannot {doing}: {kind}. {advice}")
