"""Queries to PostgreSQL and SQLite, through their ADBC drivers. Each query counts as a file."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import pyarrow as pa

from ingest.access import Access
from ingest.errors import invalid, missing_extra, unreadable
from ingest.sources import local
from ingest.sources.files import File
from ingest.sources.options import SqlOptions, revealed

# SQLite's driver takes each column's type from the first batch, so that one should be large.
_SQLITE_BATCH_ROWS = 1 << 19
_ONE_QUERY = re.compile(r"[\s(]*(SELECT|WITH|VALUES|TABLE)\b[^;]*+[;\s]*", re.IGNORECASE)
# The rest can name another host or database, or a file on this machine.
_PLAIN_SETTINGS = {"user", "password", "sslmode", "connect_timeout", "application_name"}


@dataclass(frozen=True, slots=True, repr=False)
class Database:
    kind: str
    place: str
    address: str
    secrets: tuple[str, ...]
    folds_case: bool
    is_remote = False  # Its queries are not sent many at a time.

    def place_of(self, file: File) -> str:
        return self.place

    def open(self, file: File) -> IO[bytes]:
        raise invalid("A sql source cannot be combined with files.")

    def schema_of(self, query: File) -> pa.Schema:
        with self._cursor(query) as cursor:
            if self.kind == "postgresql":
                return self._named(cursor.adbc_execute_schema(query.address))
            return self._named(cursor.execute(query.address).fetch_record_batch().schema)

    def batches_of(self, query: File) -> Iterator[pa.RecordBatch]:
        with self._cursor(query) as cursor:
            for batch in cursor.execute(query.address).fetch_record_batch():
                yield batch.rename_columns(self._named(batch.schema).names)

    def _named(self, schema: pa.Schema) -> pa.Schema:
        return pa.schema(f.with_name(f.name.lower()) for f in schema) if self.folds_case else schema

    @contextmanager
    def _cursor(self, query: File) -> Iterator[Any]:
        """In a transaction that can only read."""
        try:
            driver = importlib.import_module(f"adbc_driver_{self.kind}.dbapi")
        except ImportError:
            raise missing_extra(f"Reading from {self.kind}", self.kind) from None
        try:
            with driver.connect(self.address) as connection, connection.cursor() as cursor:
                if self.kind == "postgresql":
                    cursor.execute("SET TRANSACTION READ ONLY")
                else:
                    cursor.execute("PRAGMA query_only = ON")
                    rows = {"adbc.sqlite.query.batch_rows": str(_SQLITE_BATCH_ROWS)}
                    cursor.adbc_statement.set_options(**rows)
                yield cursor
        except (driver.Error, OSError, pa.ArrowException) as error:
            message = str(error)
            for secret in self.secrets:
                message = message.replace(secret, "***").replace(quote(secret, ""), "***")
            raise unreadable(query.uri, message) from None


def queries_of(options: SqlOptions, directory: str, access: Access) -> list[File]:
    kind, connector = options.database.type, options.database.connector_config
    written = connector.connect_uri.removeprefix("jdbc:")
    secrets: tuple[str, ...] = ()
    if kind == "sqlite":
        path = local.absolute(written.removeprefix("sqlite:"), directory, access.check_read)
        shown = local.file_at(path, local.Disk(access)).path
        address = f"file:{quote(shown)}?mode=ro"
    else:
        password = revealed(connector.password, access)
        shown, address, secrets = _postgresql(written, connector.user, password, access)
    if not all(map(_ONE_QUERY.fullmatch, options.sqls)):
        # Others can attach a database, write a file, or end the read-only transaction.
        access.refuse("anything but one SELECT, with no ; inside, as a query to a database")
    database = Database(kind, shown, address, secrets, options.fold_case)
    return [
        File(database, query.strip().rstrip(";"), f"query {number} of {shown}", "", 1)
        for number, query in enumerate(options.sqls, 1)
    ]


def _postgresql(
    uri: str, user: str | None, password: str | None, access: Access
) -> tuple[str, str, tuple[str, ...]]:
    """The address to show, the address to connect to, and the secrets in the latter."""
    try:
        parts = urlsplit(uri)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("postgresql", "postgres"):
        raise invalid("connectURI must look like jdbc:postgresql://host:5432/database.")
    settings = dict(parse_qsl(parts.query))
    if settings.pop("ssl", "") == "true":  # JDBC's spelling.
        settings.setdefault("sslmode", "verify-full")
    for name, *values in (("user", user, parts.username), ("password", password, parts.password)):
        if value := values[0] or unquote(values[1] or ""):
            settings[name] = value
    settings.setdefault("connect_timeout", "30")
    shown = f"postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}"
    access.check_read(shown)
    for name in settings.keys() - _PLAIN_SETTINGS:
        access.refuse(f'"{name}" in connectURI')
    secrets = tuple(value for name, value in settings.items() if "password" in name)
    return shown, f"{shown}?{urlencode(settings, quote_via=quote)}", secrets
