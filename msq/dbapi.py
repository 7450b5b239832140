"""PEP 249. Each statement commits on its own, so there is no transaction to roll back."""

from __future__ import annotations

import base64
import datetime
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, Sized
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple, Self, TypeAlias

from msq import client
from msq.client import Result
from segments import errors

apilevel = "2.0"
threadsafety = 2  # Threads may share the module and connections, but not cursors.
paramstyle = "qmark"

Row: TypeAlias = tuple[Any, ...]

_NOT_LISTS = (str, bytes, Mapping, Set)
_INSERT_OF_ONE_ROW = re.compile(
    r"""(\s*INSERT\s+INTO\s+(?:[\w.]|"[^"?]*")+\s+SELECT\s*\*\s*FROM\s*\(\s*VALUES\s*)
    (\(\s*\?(?:\s*,\s*\?)*\s*\))
    (\s*\)[\w\s]*\([^()?]*\)\s*(?:PARTITIONED\s[^?;]*)?(?:;\s*)?)""",
    re.IGNORECASE | re.VERBOSE,
)


class Warning(Exception):
    pass


class Error(errors.Error):
    """Also an `msq.Error`, with its `code` and `message`."""


class InterfaceError(Error):
    pass


class DatabaseError(Error):
    pass


class DataError(DatabaseError):
    pass


class OperationalError(DatabaseError):
    pass


class IntegrityError(DatabaseError):
    pass


class InternalError(DatabaseError):
    pass


class ProgrammingError(DatabaseError):
    pass


class NotSupportedError(DatabaseError):
    pass


# Any other code is a matter of the surroundings: a file, a disk, a cluster or another writer.
_CODES = {
    ProgrammingError: "ColumnNameRestricted InvalidInput",
    NotSupportedError: "QueryNotSupported",
    InternalError: "UnknownError",
    DataError: """CannotParseExternalData InsertTimeNull InsertTimeOutOfBounds QueryRuntimeError
        TooManyWarnings""",
    IntegrityError: "InsertCannotBeEmpty",
}
_KINDS = {code: kind for kind, codes in _CODES.items() for code in codes.split()}


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except errors.Error as error:
        raise _KINDS.get(error.code, OperationalError)(error.code, error.message) from None


class _TypeObject:
    """Equal to the `type_code` of each SQL type that matches its pattern."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)

    def __eq__(self, other: object) -> bool:
        return bool(self._pattern.fullmatch(other)) if isinstance(other, str) else other is self

    def __hash__(self) -> int:
        return hash(self._pattern)


STRING = _TypeObject("VARCHAR|COMPLEX<json>")
BINARY = _TypeObject(r"COMPLEX<(?!json>)\w+>")
NUMBER = _TypeObject("BIGINT|FLOAT|DOUBLE|BOOLEAN")
DATETIME = _TypeObject("TIMESTAMP|DATE")
ROWID = _TypeObject("(?!)")  # Rows have no ids.

Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
Binary = bytes


def DateFromTicks(ticks: float) -> datetime.date:
    return datetime.date.fromtimestamp(ticks)


def TimeFromTicks(ticks: float) -> datetime.time:
    return datetime.datetime.fromtimestamp(ticks).time()


def TimestampFromTicks(ticks: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(ticks)


class Column(NamedTuple):
    name: str
    type_code: str  # The SQL type.
    display_size: None = None
    internal_size: None = None
    precision: None = None
    scale: None = None
    null_ok: bool = True


def connect(
    warehouse: str | os.PathLike[str] | None = None,
    ray: str = "auto",
    context: Mapping[str, object] | None = None,
) -> Connection:
    """As `msq.connect`. `context` holds settings for every statement."""
    with _translated():
        return Connection(client.connect(warehouse, ray), context)


class Connection:
    Warning = Warning
    Error = Error
    InterfaceError = InterfaceError
    DatabaseError = DatabaseError
    DataError = DataError
    OperationalError = OperationalError
    IntegrityError = IntegrityError
    InternalError = InternalError
    ProgrammingError = ProgrammingError
    NotSupportedError = NotSupportedError

    def __init__(self, db: client.Connection, context: Mapping[str, object] | None = None) -> None:
        self.db = db
        self._context = context
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        with _translated():
            self.db.close()

    def commit(self) -> None:
        self._check_open()

    def rollback(self) -> None:
        """It undoes nothing. pandas and connection pools call it after each error."""
        self._check_open()

    def cursor(self) -> Cursor:
        self._check_open()
        return Cursor(self)

    def _check_open(self) -> None:
        if self._closed:
            raise InterfaceError("InvalidInput", "The connection is closed.")


class Cursor:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self.description: tuple[Column, ...] | None = None
        self.rowcount = -1
        self.lastrowid = None
        self.messages: list[tuple[type[Warning], Warning]] = []
        self._result: Result | None = None
        self._rows: Iterator[Row] | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._forget()

    def execute(self, operation: str, parameters: Sequence[object] | None = None) -> Self:
        self._check_open()
        self._forget()
        if isinstance(parameters, list | tuple):
            parameters = list(map(_bindable, parameters))
        with _translated():
            result = self.connection.db.sql(operation, parameters, self.connection._context)
        report = result.report
        self.messages += [(Warning, Warning(text)) for text in report.warnings]
        self.rowcount = len(result) if result.names else report.rows_written or report.rows_removed
        if result.names:
            self._result, self._rows = result, iter(result)
            self.description = tuple(
                Column(field.name, field.metadata[b"sql_type"].decode()) for field in result.schema
            )
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Sequence[object]]) -> Self:
        """An INSERT of one row of ?s becomes one statement. Otherwise each run commits alone."""
        self._check_open()
        if not isinstance(seq_of_parameters, Iterable):
            raise ProgrammingError("InvalidInput", "executemany needs a list of rows.")
        if insert := _INSERT_OF_ONE_ROW.fullmatch(str(operation)):
            (start, row, end), rows = insert.groups(), list(seq_of_parameters)
            for number, values in enumerate(rows, 1):
                is_list = isinstance(values, Sized) and not isinstance(values, _NOT_LISTS)
                if not is_list or len(values) != row.count("?"):
                    message = f"Row {number} must be a list with a value for each ?."
                    raise ProgrammingError("InvalidInput", message)
            operation = start + ", ".join([row] * len(rows)) + end
            seq_of_parameters = [list(chain.from_iterable(rows))] if rows else []
        total, messages = 0, []
        for parameters in seq_of_parameters:
            total += self.execute(operation, parameters).rowcount
            messages += self.messages
        self._forget()
        self.rowcount, self.messages = total, messages
        return self

    def fetchone(self) -> Row | None:
        return next(iter(self._fetch(1)), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        size = self.arraysize if size is None else size
        if not isinstance(size, int) or size < 0:
            raise ProgrammingError("InvalidInput", f"Cannot fetch {size!r} rows.")
        return self._fetch(size)

    def fetchall(self) -> list[Row]:
        return self._fetch(None)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        if (row := self.fetchone()) is None:
            raise StopIteration
        return row

    def setinputsizes(self, sizes: object) -> None:
        """PEP 249 asks for it, and lets it do nothing."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """PEP 249 asks for it, and lets it do nothing."""

    def _fetch(self, count: int | None) -> list[Row]:
        self._check_open()
        if self._rows is None:
            raise ProgrammingError("InvalidInput", "There are no rows to fetch. Execute a query.")
        try:
            with _translated():
                return list(islice(self._rows, count))
        except BaseException:  # Or the next fetch would take the failure for the end of the rows.
            self._forget()
            raise

    def _check_open(self) -> None:
        self.connection._check_open()
        if self._closed:
            raise InterfaceError("InvalidInput", "The cursor is closed.")

    def _forget(self) -> None:
        if self._result is not None:
            self._result.close()
        self._result = self._rows = self.description = None
        self.rowcount, self.messages = -1, []


def _bindable(value: object) -> object:
    """SQL has no type for bytes or a time of day. They become text, as they do in a file."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, datetime.time) else value
