"""Which of S3's failures are tried again, and how the rest are told. It holds for the warehouse's
client, and for the one in s3fs that reads inputs and writes exports."""

from __future__ import annotations

import os
import random
from typing import Any

TRIES = 11
TRIES_UNREACHED = 4  # An endpoint that has never answered is more likely wrong than busy.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 3.0
_PASSING_STATUSES = (408, 409, 429, 500, 502, 503, 504)
_PASSING_CODES = (
    "RequestTimeout",
    "IncompleteBody",
    "BadDigest",
    "XAmzContentSHA256Mismatch",
    "SlowDown",
    "InternalError",
)
_ADVICE: dict[int | str, str] = {
    **dict.fromkeys(
        (301, 302, 307, 308),
        "Set AWS_DEFAULT_REGION to the bucket's region, and check the endpoint and its scheme.",
    ),
    403: "Check the credentials, and what they are allowed to do in the bucket.",
    507: "The store is full: free some of it.",
    "ExpiredToken": "The credentials have expired: renew them.",
    "InvalidObjectState": "The object has been archived: restore it.",
    "NoSuchBucket": "Create the bucket, or correct its name.",
    "NotImplemented": "msq needs a store with conditional writes (If-None-Match).",
    "RequestTimeTooSkewed": "Correct this machine's clock.",
}
_jitter = random.SystemRandom()


def client_settings() -> dict[str, Any]:
    return {
        # botocore's own retries miss a 409 and a broken body, and hide a lost reply.
        "retries": {"total_max_attempts": 1},
        # The signature covers each body's hash, and not every store knows the newer checksums.
        "request_checksum_calculation": "when_required",
        "response_checksum_validation": "when_required",
    }


def fault_in(reply: Any) -> tuple[int, str]:
    """The status and S3's code."""
    status = reply["ResponseMetadata"].get("HTTPStatusCode", 0)
    return status, reply.get("Error", {}).get("Code") or ""


def may_pass(status: int, reason: str) -> bool:
    return status in _PASSING_STATUSES or reason in _PASSING_CODES


def pause_after(tries: int) -> float:
    return min(_FIRST_PAUSE * 2.0 ** (tries - 1), _LONGEST_PAUSE) * _jitter.uniform(0.5, 1)


def explanation(status: int, reason: str) -> tuple[str, str]:
    """The cause and the remedy. Not the store's own message, which may quote a key or a token."""
    cause = f"the store answered {status} {reason.removeprefix(str(status))}".strip()
    return cause, _ADVICE.get(reason) or _ADVICE.get(status, "")


def end_redirect_loops(session: Any) -> None:
    """After a redirect that names no region, botocore asks the bucket for it, and does so again
    without end if that is redirected too."""

    def follow_none(context: Any, **_: object) -> None:
        context["s3_redirect"]["redirected"] = True

    session.register("before-call.s3.HeadBucket", follow_none)


def own_endpoint() -> str | None:
    return os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL") or None


def aws_environment() -> frozenset[tuple[str, str]]:
    """A client reads its environment once, so a change to that needs another client."""
    return frozenset((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
