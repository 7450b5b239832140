"""INFORMATION_SCHEMA, with Druid's columns."""

from __future__ import annotations

from collections.abc import Iterator

from msq.functions import functions
from msq.functions.aggregates.registry import aggregates
from msq.functions.windows import window_functions
from msq.statements.system import Row, SystemTable, Types, system_tables, typed
from segments.table.snapshot import Snapshot
from segments.table.warehouse import Warehouse
from segments.types import BIGINT, DOUBLE, FLOAT, TIMESTAMP, SqlType

_CATALOG = "druid"
_SCHEMAS = ("druid", "INFORMATION_SCHEMA", "lookup", "sys")
_JDBC_OTHER = 1111
_JDBC_TYPES = {
    "BOOLEAN": 16,
    "BIGINT": -5,
    "FLOAT": 6,
    "DOUBLE": 8,
    "VARCHAR": 12,
    "DATE": 91,
    "TIMESTAMP": 93,
    "ARRAY": 2003,
}
_DIGITS = {BIGINT: 19, FLOAT: 7, DOUBLE: 15}


def _everything(warehouse: Warehouse) -> Iterator[tuple[str, str, Types]]:
    def types(table: Snapshot) -> Types:
        return {column.name: column.type for column in table.columns}

    yield from (("druid", table.name, types(table)) for table in warehouse.snapshots())
    lookups = filter(None, map(warehouse.lookup, warehouse.lookup_names()))
    yield from (("lookup", lookup.name, types(lookup)) for lookup in lookups)
    yield from ((schema, name, table.types) for (schema, name), table in system_tables().items())


def _schemata(_: Warehouse) -> Iterator[Row]:
    return ({"CATALOG_NAME": _CATALOG, "SCHEMA_NAME": schema} for schema in _SCHEMAS)


def _tables(warehouse: Warehouse) -> Iterator[Row]:
    for schema, name, _ in _everything(warehouse):
        yield {
            "TABLE_CATALOG": _CATALOG,
            "TABLE_SCHEMA": schema,
            "TABLE_NAME": name,
            "TABLE_TYPE": "TABLE" if schema in ("druid", "lookup") else "SYSTEM_TABLE",
            "IS_JOINABLE": _yes_or_no(schema == "lookup"),
            "IS_BROADCAST": _yes_or_no(schema == "lookup"),
        }


def _columns(warehouse: Warehouse) -> Iterator[Row]:
    for schema, table, types in _everything(warehouse):
        for position, (name, kind) in enumerate(types.items(), 1):
            yield {
                "TABLE_CATALOG": _CATALOG,
                "TABLE_SCHEMA": schema,
                "TABLE_NAME": table,
                "COLUMN_NAME": name,
                "ORDINAL_POSITION": position,
                "COLUMN_DEFAULT": "",
                "IS_NULLABLE": _yes_or_no(name != "__time"),
                **_described(kind),
            }


def _described(kind: SqlType) -> Row:
    name = "ARRAY" if kind.is_array else str(kind)
    return {
        "DATA_TYPE": name,
        "NUMERIC_PRECISION": _DIGITS.get(kind),
        "NUMERIC_PRECISION_RADIX": 10 if kind.is_number else None,
        "NUMERIC_SCALE": 0 if kind == BIGINT else None,
        "DATETIME_PRECISION": 6 if kind == TIMESTAMP else None,
        "CHARACTER_SET_NAME": "UTF-8" if name == "VARCHAR" else None,
        "JDBC_TYPE": _JDBC_TYPES.get(name, _JDBC_OTHER),
    }


def _routines(_: Warehouse) -> Iterator[Row]:
    aggregators = {**aggregates(), **window_functions()}
    for entries, is_aggregator in ((functions(), False), (aggregators, True)):
        for name, entry in sorted(entries.items()):
            if not entry.internal and name.isidentifier():
                yield {
                    "ROUTINE_CATALOG": _CATALOG,
                    "ROUTINE_SCHEMA": "INFORMATION_SCHEMA",
                    "ROUTINE_NAME": name,
                    "ROUTINE_TYPE": "FUNCTION",
                    "IS_AGGREGATOR": _yes_or_no(is_aggregator),
                    "SIGNATURES": entry.signature,
                }


def _yes_or_no(flag: bool) -> str:
    return "YES" if flag else "NO"


TABLES = {
    "COLUMNS": SystemTable.of_rows(
        typed(
            """TABLE_CATALOG TABLE_SCHEMA TABLE_NAME COLUMN_NAME ORDINAL_POSITION# COLUMN_DEFAULT
            IS_NULLABLE DATA_TYPE CHARACTER_MAXIMUM_LENGTH# CHARACTER_OCTET_LENGTH#
            NUMERIC_PRECISION# NUMERIC_PRECISION_RADIX# NUMERIC_SCALE# DATETIME_PRECISION#
            CHARACTER_SET_NAME COLLATION_NAME JDBC_TYPE#"""
        ),
        _columns,
    ),
    "ROUTINES": SystemTable.of_rows(
        typed("ROUTINE_CATALOG ROUTINE_SCHEMA ROUTINE_NAME ROUTINE_TYPE IS_AGGREGATOR SIGNATURES"),
        _routines,
    ),
    "SCHEMATA": SystemTable.of_rows(
        typed(
            """CATALOG_NAME SCHEMA_NAME SCHEMA_OWNER DEFAULT_CHARACTER_SET_CATALOG
            DEFAULT_CHARACTER_SET_SCHEMA DEFAULT_CHARACTER_SET_NAME SQL_PATH"""
        ),
        _schemata,
    ),
    "TABLES": SystemTable.of_rows(
        typed("TABLE_CATALOG TABLE_SCHEMA TABLE_NAME TABLE_TYPE IS_JOINABLE IS_BROADCAST"), _tables
    ),
}
