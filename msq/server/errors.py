"""An `Error` as the reply that Druid gives."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec
from starlette.responses import Response

from segments.errors import Error

# The status, the category, and the phrase that Druid puts in `error`.
_NEWER = "druidException"
_USERS_MISTAKE = 400, "INVALID_INPUT", _NEWER
_OVER_A_LIMIT = 400, "CAPACITY_EXCEEDED", "Resource limit exceeded"
_SERVERS_FAULT = 500, "RUNTIME_FAILURE", "Unknown exception"
_KINDS = {
    "Unauthorized": (401, "UNAUTHORIZED", _NEWER),
    "Forbidden": (403, "FORBIDDEN", _NEWER),
    "NotFound": (404, "NOT_FOUND", _NEWER),
    "MethodNotAllowed": (405, "INVALID_INPUT", _NEWER),
    "RequestTimeout": (408, "TIMEOUT", _NEWER),
    "RequestTooLarge": (413, "INVALID_INPUT", _NEWER),
    "QueryCapacityExceeded": (429, "CAPACITY_EXCEEDED", "Query capacity exceeded"),
    "Canceled": (500, "CANCELED", "Query cancelled"),
    "UnsupportedFormat": (501, "UNSUPPORTED", "Unsupported operation"),
    "QueryTimeout": (504, "TIMEOUT", "Query timeout"),
    **dict.fromkeys(
        (
            "NotEnoughMemory",
            "NotEnoughTemporaryStorage",
            "ResourceLimitExceeded",
            "TooManyPartitions",
        ),
        _OVER_A_LIMIT,
    ),
    **dict.fromkeys(
        """InvalidInput NeedsTask QueryNotSupported QueryRuntimeError CannotParseExternalData
        TooManyWarnings TooManySegmentsInTimeChunk ColumnNameRestricted InsertCannotBeEmpty
        InsertTimeNull InsertTimeOutOfBounds""".split(),  # noqa: SIM905
        _USERS_MISTAKE,
    ),
}


def json_reply(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def error_body(code: str, message: str) -> dict[str, object]:
    """It has the fields of both of Druid's styles, so every client finds those that it reads."""
    status, category, phrase = _KINDS.get(code, _SERVERS_FAULT)
    return {
        "error": phrase,
        "errorCode": "invalidInput" if code == "InvalidInput" else code,
        "persona": "USER" if status < 500 or code in ("Canceled", "QueryTimeout") else "OPERATOR",
        "category": category,
        "errorMessage": message.encode(errors="replace").decode(),
        "context": {},
        "errorClass": code,
        "host": None,
    }


def error_reply(error: Error, headers: Mapping[str, str] | None = None) -> Response:
    status = _KINDS.get(error.code, _SERVERS_FAULT)[0]
    reply = json_reply(error_body(error.code, error.message), status, headers)
    if status == 401:
        reply.headers["WWW-Authenticate"] = 'Basic realm="msq", charset="UTF-8"'
    elif status == 429:
        reply.headers["Retry-After"] = "1"
    return reply
