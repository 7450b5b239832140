"""From the description of a source to the files that it names.

Every file leaves through `_permitted`, whatever its kind. Each kind also checks a place before it
looks there, so that a refusal tells nothing of what exists.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import unquote

from ingest.access import Access
from ingest.errors import invalid
from ingest.sources import globs, local, options
from ingest.sources.database import queries_of
from ingest.sources.files import File, fetched_ahead, inline_file
from ingest.sources.s3 import s3fs_options
from ingest.sources.stores import ObjectStore, place_of, store_of
from ingest.specs import checked
from segments.errors import suggestion

_SCHEMES = {"s3": "s3", "google": "gs", "azure": "az", "azureStorage": "az", "hdfs": "hdfs"}


@dataclass(frozen=True, slots=True)
class Source:
    files: tuple[File, ...]  # At least one.
    system_fields: tuple[str, ...] = ()


def source_at(text: str, directory: str, access: Access) -> Source:
    scheme, separator, rest = text.partition("://")
    if not separator or "/" in scheme:
        files = local.files_named(text, directory, access)
    elif scheme == "file":
        files = local.files_named(unquote(rest), directory, access)
    elif scheme in ("http", "https"):
        files = _http(options.HttpOptions("http", uris=(text,)), directory, access)
    else:
        store, path = _store_of(text, None, access)
        files, text = store.files_named(path), f"{store.protocol}://{path}"
    return Source(_permitted(_some(files, text), access))


def source_described(description: Mapping[str, Any], directory: str, access: Access) -> Source:
    kind = str(description.get("type"))
    if kind == "combining":
        combined = checked(description, options.CombiningOptions, "input source")
        parts = [source_described(delegate, directory, access) for delegate in combined.delegates]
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
    files = _some(files_of(given, directory, access), "an empty list")
    return Source(_permitted(files, access), given.system_fields)


def _permitted(files: list[File], access: Access) -> tuple[File, ...]:
    for file in files:
        if (place := file.origin.place_of(file)) is not None:
            access.check_read(place)
    return tuple(files)


def _some(files: list[File], wanted: str) -> list[File]:
    if not files:
        raise invalid(f"No file matches {wanted}.")
    return files


def _local(given: options.LocalOptions, directory: str, access: Access) -> list[File]:
    if given.base_dir is None and (given.filter or not given.files):
        raise invalid('A local source needs "files", or "baseDir" with an optional "filter".')
    files = []
    if given.base_dir is not None:
        folder = local.absolute(given.base_dir, directory, access.check_read)
        pattern, disk = given.filter or "*", local.Disk(access)
        files = local.files_under(folder, pattern if "/" in pattern else f"**/{pattern}", disk)
        if not given.files:
            _some(files, f"{pattern} under {folder}")
    for name in given.files:
        files += _some(local.files_named(name, directory, access), name)
    return list(dict.fromkeys(files))


def _inline(given: options.InlineOptions, directory: str, access: Access) -> list[File]:
    return [inline_file(given.data)]


def _http(given: options.HttpOptions, directory: str, access: Access) -> list[File]:
    from ingest.sources.http import Web

    user, password = given.http_authentication_username, given.http_authentication_password
    login = None if user is None else (user, options.revealed(password, access) or "")
    web = Web(access, login, tuple(given.request_headers.items()))
    return list(fetched_ahead(web.file_at, given.uris, remote=True))


def _s3(given: options.S3Options, directory: str, access: Access) -> list[File]:
    return _objects(given, s3fs_options(given, access, access.check_read), (), access)


def _other_store(given: options.FsspecOptions, directory: str, access: Access) -> list[File]:
    paths = given.paths.split(",") if isinstance(given.paths, str) else given.paths
    if given.storage_options:
        access.refuse("storageOptions, which could name another host or a file")
    return _objects(given, given.storage_options, tuple(paths), access)


def _objects(
    given: options.StoreOptions, settings: Mapping[str, Any], paths: tuple[str, ...], access: Access
) -> list[File]:
    if sum(map(bool, (given.uris, given.prefixes, given.objects, paths))) != 1:
        raise invalid(f'A {given.type} source needs one of "uris", "prefixes" and "objects".')
    scheme = _SCHEMES.get(given.type)
    uris = [*given.uris, *(f"{scheme}://{each.bucket}/{each.path}" for each in given.objects)]
    places = [_store_of(uri, settings, access) for uri in uris]
    files = list(fetched_ahead(lambda place: place[0].file_at(place[1]), places, remote=True))
    for uri in (*given.prefixes, *paths):
        store, path = _store_of(uri, settings, access)
        if not paths and "/" in path:  # The prefix "data" also finds the objects in "data-private".
            access.check_read(f"{place_of(uri)}*")
        found = store.files_named(path) if paths else store.files_with_prefix(path)
        files += _some(found, f"{store.protocol}://{path}")
    if given.object_glob:
        matches = globs.matcher(given.object_glob)
        files = _some([file for file in files if matches(file.path)], given.object_glob)
    return list(dict.fromkeys(files))


def _store_of(
    uri: str, settings: Mapping[str, Any] | None, access: Access
) -> tuple[ObjectStore, str]:
    access.check_read(place_of(uri))
    return store_of(uri, settings)


_Finder: TypeAlias = Callable[[Any, str, Access], list[File]]
_KINDS: dict[str, tuple[type[options.SourceOptions], _Finder]] = {
    "local": (options.LocalOptions, _local),
    "inline": (options.InlineOptions, _inline),
    "http": (options.HttpOptions, _http),
    "s3": (options.S3Options, _s3),
    "sql": (options.SqlOptions, queries_of),
    **dict.fromkeys(
        ("google", "azure", "azureStorage", "hdfs", "fsspec"), (options.FsspecOptions, _other_store)
    ),
}
