"""Druid's table functions, as the source and the format that each call stands for."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from ingest.errors import invalid
from segments.errors import suggestion

_S3_PROPERTIES = ("accessKeyId", "secretAccessKey", "sessionToken", "assumeRoleArn")
S3_SETTINGS = (*_S3_PROPERTIES, "endpoint", "region")
_FORMAT_ARGUMENTS = ("format", "listDelimiter", "skipRows", "delimiter")
_ARGUMENTS = {
    "http": ("uris", "userName", "password", "passwordEnvVar", "headers", "systemFields"),
    "inline": ("data",),
    "localfiles": ("baseDir", "filter", "files", "systemFields"),
    "s3": (
        *("uris", "prefixes", "bucket", "paths", "objectGlob", "systemFields"),
        *S3_SETTINGS,
    ),
}
_LISTS = ("uris", "data", "files", "prefixes", "paths", "systemFields")
NAMES = tuple(_ARGUMENTS)


def described(
    name: str, arguments: Mapping[str, Any], declared: Sequence[str]
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    if name not in _ARGUMENTS:
        raise invalid(f'There is no table function "{name}".{suggestion(name, _ARGUMENTS)}')
    given = named_arguments(name, arguments, (*_ARGUMENTS[name], *_FORMAT_ARGUMENTS))
    format = _format({key: given.pop(key) for key in _FORMAT_ARGUMENTS if key in given}, declared)
    sources = {"http": _http, "inline": _inline, "localfiles": _local, "s3": s3_source}
    return sources[name](given), format


def named_arguments(
    function: str, arguments: Mapping[str, Any], known: Sequence[str]
) -> dict[str, Any]:
    """The arguments under their own spelling: texts, or lists of texts where one is expected."""
    spellings = {key.casefold(): key for key in known}
    given = {}
    for written, value in arguments.items():
        key = spellings.get(written.casefold())
        if key is None:
            raise invalid(f'{function} has no argument "{written}".{suggestion(written, known)}')
        items = value if key in _LISTS and isinstance(value, list | tuple) else [value]
        if key != "skipRows" and not all(isinstance(item, str) for item in items):
            expected = "an array of strings" if key in _LISTS else "a string"
            raise invalid(f"The argument {key} of {function} must be {expected}.")
        given[key] = list(items) if key in _LISTS else value
    return given


def _format(given: dict[str, Any], declared: Sequence[str]) -> dict[str, Any] | None:
    if "format" not in given:
        if given:
            raise invalid(f"The argument {next(iter(given))} needs the argument format.")
        return None
    format = {"type": given.pop("format").lower()}
    if "skipRows" in given:
        format["skipHeaderRows"] = given.pop("skipRows")
    if declared and format["type"] in ("csv", "tsv"):  # By position: Druid reads no header here.
        format["columns"] = [name for name in declared if not name.startswith("__file_")]
    return format | given


def _http(given: dict[str, Any]) -> dict[str, Any]:
    source = {"type": "http"} | {
        key: given[key] for key in ("uris", "systemFields") if key in given
    }
    if "userName" in given:
        source["httpAuthenticationUsername"] = given["userName"]
    if "password" in given and "passwordEnvVar" in given:
        raise invalid("http takes either password or passwordEnvVar.")
    secret = given.get("password")
    if "passwordEnvVar" in given:
        secret = {"type": "environment", "variable": given["passwordEnvVar"]}
    try:
        headers = json.loads(given.get("headers", "{}"))
    except ValueError:
        raise invalid("The argument headers of http must be a JSON object.") from None
    return source | {"httpAuthenticationPassword": secret, "requestHeaders": headers}


def _inline(given: dict[str, Any]) -> dict[str, Any]:
    if not given.get("data"):
        raise invalid("inline needs the argument data: an array with a string for each line.")
    return {"type": "inline", "data": "".join(f"{line}\n" for line in given["data"])}


def _local(given: dict[str, Any]) -> dict[str, Any]:
    if "files" in given:
        if "filter" in given:
            raise invalid("localfiles takes either files or filter.")
        folder = given.pop("baseDir", "")
        given["files"] = [os.path.join(folder, name) for name in given["files"]]
    return {"type": "local"} | given


def s3_source(given: dict[str, Any]) -> dict[str, Any]:
    if ("bucket" in given) != ("paths" in given):
        raise invalid("s3 takes bucket and paths together.")
    bucket = given.pop("bucket", None)
    return {
        "type": "s3",
        "objects": [{"bucket": bucket, "path": path} for path in given.pop("paths", ())],
        "properties": {key: given.pop(key) for key in _S3_PROPERTIES if key in given},
        "endpointConfig": {
            "url": given.pop("endpoint", None),
            "signingRegion": given.pop("region", None),
        },
        **given,
    }
