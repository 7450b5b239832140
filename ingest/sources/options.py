"""The input sources as users describe them, with Druid's field names."""

from __future__ import annotations

import os
from typing import Any, Literal, TypeAlias

import msgspec

from ingest.access import Access
from ingest.errors import invalid
from ingest.specs import Spec


class SecretProvider(Spec, frozen=True):
    type: Literal["default", "environment"] = "default"
    password: str | None = None
    variable: str | None = None


Secret: TypeAlias = str | SecretProvider | None


def revealed(secret: Secret, access: Access) -> str | None:
    if not isinstance(secret, SecretProvider):
        return secret
    if secret.type == "default":
        return secret.password
    access.check_read(f"env:{secret.variable}")
    if not secret.variable or secret.variable not in os.environ:
        raise invalid(f"The environment variable {secret.variable} is not set.")
    return os.environ[secret.variable]


class SourceOptions(Spec, frozen=True):
    type: str
    system_fields: tuple[Literal["__file_uri", "__file_path", "__file_bucket"], ...] = ()


class LocalOptions(SourceOptions, frozen=True):
    base_dir: str | None = None
    filter: str | None = None
    files: tuple[str, ...] = ()


class InlineOptions(SourceOptions, frozen=True, kw_only=True):
    data: str


class HttpOptions(SourceOptions, frozen=True, kw_only=True):
    uris: tuple[str, ...]
    http_authentication_username: str | None = None
    http_authentication_password: Secret = None
    request_headers: dict[str, str] = {}  # noqa: RUF012


class StoredObject(Spec, frozen=True):
    bucket: str
    path: str


class StoreOptions(SourceOptions, frozen=True):
    uris: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ()
    objects: tuple[StoredObject, ...] = ()
    object_glob: str | None = None


class FsspecOptions(StoreOptions, frozen=True):
    paths: str | tuple[str, ...] = ()
    storage_options: dict[str, Any] = {}  # noqa: RUF012


class S3Properties(Spec, frozen=True):
    access_key_id: Secret = None
    secret_access_key: Secret = None
    session_token: Secret = None
    assume_role_arn: str | None = None
    assume_role_external_id: str | None = None
    anonymous: bool = False


class S3Endpoint(Spec, frozen=True):
    url: str | None = None
    signing_region: str | None = None


class S3Client(Spec, frozen=True):
    protocol: Literal["http", "https"] = "https"
    enable_path_style_access: bool = False
    # These three concern Java's client alone.
    disable_chunked_encoding: bool | None = None
    cross_region_access_enabled: bool | None = None
    force_global_bucket_access_enabled: bool | None = None


class S3Proxy(Spec, frozen=True):
    host: str
    port: int = 80
    username: str | None = None
    password: Secret = None


class S3Options(StoreOptions, frozen=True):
    properties: S3Properties = S3Properties()
    endpoint_config: S3Endpoint = S3Endpoint()
    client_config: S3Client = S3Client()
    proxy_config: S3Proxy | None = None


class Connector(Spec, frozen=True):
    connect_uri: str = msgspec.field(name="connectURI")
    user: str | None = None
    password: Secret = None


class DatabaseOptions(Spec, frozen=True):
    type: Literal["postgresql", "sqlite"]
    connector_config: Connector


class SqlOptions(SourceOptions, frozen=True, kw_only=True):
    database: DatabaseOptions
    sqls: tuple[str, ...]
    fold_case: bool = False


class CombiningOptions(SourceOptions, frozen=True, kw_only=True):
    delegates: tuple[dict[str, Any], ...]
