"""The body of a request to run SQL."""

from __future__ import annotations

import datetime as dt
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote_plus

import msgspec
import psutil

from ingest.errors import invalid
from msq.cluster.faults import explained
from msq.plan.expr import Literal
from msq.settings import Settings
from msq.sql import syntax
from msq.sql.parse import parse, setting_of
from msq.sql.script import StatementText, split_script
from segments.errors import Error
from segments.types import BIGINT, BOOLEAN, DATE, DOUBLE, FLOAT, TIMESTAMP, VARCHAR, SqlType

_QUERY = re.compile(r"(SELECT|WITH|VALUES)\b|\(", re.IGNORECASE)
_QUERY_ID = re.compile(r"[!-~]([ -~]{0,254}[!-~])?")  # It is sent back in a header.
_MAX_SHOWN_CHARACTERS = 16_000
_TEXT, _FORM = "text/plain", "application/x-www-form-urlencoded"
_UNLISTED = "msqUnlisted"
_PARAMETER_TYPES = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "BIGINT"), BIGINT),
    **dict.fromkeys(("REAL", "DOUBLE", "DECIMAL"), DOUBLE),
    **dict.fromkeys(("CHAR", "VARCHAR"), VARCHAR),
    **{kind.name: kind for kind in (BOOLEAN, FLOAT, DATE, TIMESTAMP)},
}
_PYTHON_TYPES = {BIGINT: int, DOUBLE: float, FLOAT: float, BOOLEAN: bool}
# Beyond these, one statement could take all the memory, or make a task of each row.
_BOUNDS = {
    "memoryLimit": (16 << 20, psutil.virtual_memory().total // 2 // (os.cpu_count() or 1)),
    "rowsPerTask": (10_000, 2**63),
}


class _Parameter(msgspec.Struct):
    type: str
    value: Any = None


class Body(msgspec.Struct, rename="camel"):
    query: str
    context: dict[str, Any] | None = None
    parameters: list[_Parameter | None] | None = None
    result_format: str | None = None
    header: bool | None = None
    types_header: bool | None = None
    sql_types_header: bool | None = None


class Options(msgspec.Struct, rename="camel"):
    """The keys of the context that concern the server and not the statement."""

    sql_query_id: str | None = None
    sql_stringify_arrays: bool = True
    execution_mode: str = ""
    msq_unlisted: bool = False


@dataclass(frozen=True, slots=True)
class Submission:
    body: Body
    statement: StatementText
    context: dict[str, object]  # With the SETs applied.
    parameters: list[object]
    settings: Settings
    options: Options
    only_reads: bool
    shown_sql: str

    @property
    def text(self) -> str:
        """The statement without the SETs, but where it was, so that errors point at the place."""
        statement = self.statement
        return "\n" * (statement.line - 1) + " " * (statement.column - 1) + statement.text


def submission_of(
    content: bytes, content_type: str, with_variables: Callable[[str], str]
) -> Submission:
    with explained():
        body = _body_of(content, content_type.partition(";")[0].strip().lower())
        context = {key: value for key, value in (body.context or {}).items() if value is not None}
        statement, changes = _statement_and_sets(with_variables(body.query))
        context |= changes
        try:
            options = msgspec.convert(context, Options, strict=False)
        except msgspec.ValidationError as error:
            raise invalid(f"The context is not valid: {error}.") from None
        if options.sql_query_id is not None and not _QUERY_ID.fullmatch(options.sql_query_id):
            raise invalid("sqlQueryId must be 1 to 256 printable ASCII characters.")
        context.pop(_UNLISTED, None)
        settings = Settings().updated(context)
        _check_bounds(settings)
        parameters = [_value_of(each, at) for at, each in enumerate(body.parameters or (), 1)]
        if len(parameters) != statement.parameter_count:
            counts = f"{statement.parameter_count} ? parameters, and {len(parameters)} values"
            raise invalid(f"The SQL has {counts} were given.")
        shown, reads = statement.without_secrets, only_reads(statement)
        if len(shown) > _MAX_SHOWN_CHARACTERS:
            shown = f"{shown[:_MAX_SHOWN_CHARACTERS]} ..."
        return Submission(body, statement, context, parameters, settings, options, reads, shown)


def only_reads(statement: StatementText) -> bool:
    if _QUERY.match(statement.text):  # This spares most requests a second parse.
        return True
    parsed = parse(statement).parsed
    if isinstance(parsed, syntax.Explain):
        if not parsed.analyze:
            return True
        parsed = parsed.statement
    return isinstance(parsed, syntax.Query | syntax.Describe | syntax.ShowTables)


def _body_of(content: bytes, media_type: str) -> Body:
    if media_type in (_TEXT, _FORM) and content.startswith(b"{"):  # As `curl -d` sends it.
        raise invalid("The body is JSON, so its Content-Type must be application/json.")
    try:
        if media_type == _TEXT:
            return Body(content.decode())
        if media_type == _FORM:
            return Body(unquote_plus(content.decode(), errors="strict"))
        return msgspec.json.decode(content, type=Body, strict=False)
    except (msgspec.DecodeError, UnicodeError) as error:
        shapes = 'Send {"query": "..."} as application/json, or the SQL as text/plain.'
        raise invalid(f"The request is not valid: {error}. {shapes}") from None


def _statement_and_sets(script: str) -> tuple[StatementText, dict[str, object]]:
    """A script of only SETs is refused too: it would change the settings of every client."""
    statements, changes = split_script(script), {}
    for at, statement in enumerate(statements, 1):
        is_set = statement.text[:3].upper() == "SET"
        if setting := setting_of(parse(statement)) if is_set else None:
            changes[setting[0]] = setting[1]
        elif at == len(statements):
            return statement, changes
        else:
            error = invalid("A request holds one statement, after any SETs. Send this on its own.")
            raise statements[at].error_at(0, error)
    raise invalid("There is no statement to run. A SET lasts only to the end of its request.")


def _check_bounds(settings: Settings) -> None:
    given = {"memoryLimit": settings.memory_limit, "rowsPerTask": settings.rows_per_task}
    for key, value in given.items():
        least, most = _BOUNDS[key]
        if value is not None and not least <= value <= most:
            bound = f"at least {least:,}" if value < least else f"at most {most:,}"
            raise Error("ResourceLimitExceeded", f"On this server {key} must be {bound}.")


def _value_of(parameter: _Parameter | None, number: int) -> object:
    if parameter is None:
        return None
    name, value = parameter.type.upper(), parameter.value
    if name != "ARRAY" and name not in _PARAMETER_TYPES:
        known = ", ".join((*_PARAMETER_TYPES, "ARRAY"))
        raise invalid(f'Parameter {number} has the type "{parameter.type}". Choose from {known}.')
    try:
        if name == "ARRAY":
            return None if value is None else msgspec.convert(value, list)
        return _typed(value, _PARAMETER_TYPES[name])
    except (ValueError, TypeError, OverflowError):
        raise invalid(f"The value of parameter {number} is not of the type {name}.") from None


def _typed(value: object, kind: SqlType) -> object:
    if value is None:
        return Literal(None, kind)
    if kind == VARCHAR:
        is_scalar = isinstance(value, int | float)
        return msgspec.json.encode(value).decode() if is_scalar else msgspec.convert(value, str)
    if kind in _PYTHON_TYPES:
        return msgspec.convert(value, _PYTHON_TYPES[kind], strict=False)
    if isinstance(value, str):
        time = dt.datetime.fromisoformat(value)
    else:
        since = dt.timedelta(milliseconds=msgspec.convert(value, int))
        time = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + since
    return time.date() if kind == DATE else time
