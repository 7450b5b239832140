"""From the description of a source to the files that it names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from ingest.errors import invalid
from ingest.sources import globs, local, options
from ingest.sources.database import queries_of
from ingest.sources.files import File, fetched_ahead, inline_file
from ingest.sources.s3 import s3fs_options
from ingest.sources.stores import store_of
from ingest.specs import checked
from segments.errors import suggestion

_SCHEMES = {"s3": "s3", "google": "gs", "azure": "az", "azureStorage": "az", "hdfs": "hdfs"}


@dataclass(frozen=True, slots=True)
class Source:
    files: tuple[File, ...]  # At least one.
    system_fields: tuple[str, ...] = ()


def source_at(text: str, directory: str) -> Source:
    scheme, separator, rest = text.partition("://")
    if not separator or "/" in scheme:
        files = local.files_named(text, directory)
    elif scheme == "file":
        files = local.files_named(unquote(rest), directory)
    elif scheme in ("http", "https"):
        files = _http(options.HttpOptions("http", uris=(text,)), directory)
    else:
        store, path = store_of(text)
        files, text = store.files_named(path), f"{store.protocol}://{path}"
    return Source(tuple(_some(files, text)))


def source_described(description: Mapping[str, Any], directory: str) -> Source:
    kind = str(description.get("type"))
    if kind == "combining":
        combined = checked(description, options.CombiningOptions, "input source")
        parts = [source_described(delegate, directory) for delegate in combined.delegates]
        files = _some([file for part in parts for file in part.files], "an empty list of delegates")
        fields = (*combined.system_fields, *(name for part in parts for name in part.system_fields))
        return Source(tuple(files), tuple(dict.fromkeys(fields)))
    if kind == "druid":
        raise invalid("EXTERN does not read tables: name the table in FROM.")
    if kind not in _KINDS:
        known = [*_KINDS, "combining"]
        hint = suggestion(kind, known) or f" The types are {', '.join(known)}."
        raise invalid(f'There is no input source of type "{kind}".{hint}')
    spec, files_of = _KINDS[kind]
    given = checked(description, spec, "input source")
    return Source(tuple(_some(files_of(given, directory), "an empty list")), given.system_fields)


def _some(files: list[File], wanted: str) -> list[File]:
    if not files:
        raise invalid(f"No file matches {wanted}.")
    return files


def _local(given: options.LocalOptions, directory: str) -> list[File]:
    if given.base_dir is None and (given.filter or not given.files):
        raise invalid('A local source needs "files", or "baseDir" with an optional "filter".')
    files = []
    if given.base_dir is not None:
        folder, pattern = local.absolute(given.base_dir, directory), given.filter or "*"
        files = local.files_under(folder, pattern if "/" in pattern else f"**/{pattern}")
        if not given.files:
            _some(files, f"{pattern} under {folder}")
    for name in given.files:
        files += _some(local.files_named(name, directory), name)
    return list(dict.fromkeys(files))


def _inline(given: options.InlineOptions, directory: str) -> list[File]:
    return [inline_file(given.data)]


def _http(given: options.HttpOptions, directory: str) -> list[File]:
    from ingest.sources.http import Web

    user, password = given.http_authentication_username, given.http_authentication_password
    login = None if user is None else (user, options.revealed(password) or "")
    web = Web(login, tuple(given.request_headers.items()))
    return list(fetched_ahead(web.file_at, given.uris, remote=True))


def _s3(given: options.S3Options, directory: str) -> list[File]:
    return _objects(given, s3fs_options(given), ())


def _other_store(given: options.FsspecOptions, directory: str) -> list[File]:
    paths = given.paths.split(",") if isinstance(given.paths, str) else given.paths
    return _objects(given, given.storage_options, tuple(paths))


def _objects(
    given: options.StoreOptions, settings: Mapping[str, Any], paths: tuple[str, ...]
) -> list[File]:
    if sum(map(bool, (given.uris, given.prefixes, given.objects, paths))) != 1:
        raise invalid(f'A {given.type} source needs one of "uris", "prefixes" and "objects".')
    scheme = _SCHEMES.get(given.type)
    uris = [*given.uris, *(f"{scheme}://{each.bucket}/{each.path}" for each in given.objects)]
    places = [store_of(uri, settings) for uri in uris]
    files = list(fetched_ahead(lambda place: place[0].file_at(place[1]), places, remote=True))
    for uri in (*given.prefixes, *paths):
        store, path = store_of(uri, settings)
        found = store.files_named(path) if paths else store.files_with_prefix(path)
        files += _some(found, f"{store.protocol}://{path}")
    if given.object_glob:
        matches = globs.matcher(given.object_glob)
        files = _some([file for file in files if matches(file.path)], given.object_glob)
    return list(dict.fromkeys(files))


_KINDS: dict[str, tuple[type[options.SourceOptions], Callable[[Any, str], list[File]]]] = {
    "local": (options.LocalOptions, _local),
    "inline": (options.InlineOptions, _inline),
    "http": (options.HttpOptions, _http),
    "s3": (options.S3Options, _s3),
    "sql": (options.SqlOptions, queries_of),
    **dict.fromkeys(
        ("google", "azure", "azureStorage", "hdfs", "fsspec"), (options.FsspecOptions, _other_store)
    ),
}
