"""Completes the names of tables, columns, functions and settings, and keywords."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from msq.client import Connection
from msq.settings import Settings
from segments.errors import Error

_KEYWORDS = """
    ALL ALTER ANALYZE AND ANTI ARRAY AS ASC BETWEEN BIGINT BOOLEAN BY CASE CAST CHECK CLUSTERED
    COLUMN COMPACT CREATE CROSS CUBE CURRENT DATE DAY DELETE DESC DESCRIBE DISTINCT DOUBLE DROP ELSE
    END ESCAPE EXCEPT EXISTS EXPLAIN EXTEND EXTERN FALSE FILTER FIRST FLOAT FOLLOWING FOR FROM FULL
    GROUP GROUPING HAVING HOUR IN INNER INSERT INTERSECT INTERVAL INTO IS JOIN JSON LAST LEFT LIKE
    LIMIT LOOKUP MATCHED MERGE MINUTE MONTH NATURAL NOT NULL NULLS OFFSET ON OR ORDER OVER OVERWRITE
    PARTITION PARTITIONED PIVOT PRECEDING QUALIFY QUARTER RANGE RENAME REPLACE RESTORE RETAIN
    RETURNING RIGHT ROLLUP ROWS SECOND SELECT SEMI SET SETS SHOW TABLE TABLES THEN TIMESTAMP TRUE
    UNBOUNDED UNION UNNEST UNPIVOT UPDATE USING VACUUM VALUES VARCHAR VERSION WEEK WHEN WHERE WINDOW
    WITH YEAR
""".split()  # noqa: SIM905
_TABLE_FOLLOWS = {"FROM", "JOIN", "INTO", "TABLE", "UPDATE", "DESCRIBE", "VACUUM", r"\D", ".SCHEMA"}
# A string, a comment, a name with its schema or alias, or any other character.
_TOKEN = re.compile(r"""'[^']*'?|--.*|/\*(?s:.*?)(?:\*/|\Z)|\\?(?:"[^"]*"?|[\w.])+|\S""")


class SqlCompleter(Completer):
    """Reads the catalog at its first use, so each entry needs a new one."""

    def __init__(self, catalog: Connection) -> None:
        self._catalog = catalog

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        # The mark joins the word that the cursor ends, or else stands as a word of its own.
        *before, last = _TOKEN.findall(f"{document.text_before_cursor}_")
        if last.startswith(("'", "--", "/*")):
            return
        typed = last[:-1]
        if before and before[-1].upper() in _TABLE_FOLLOWS:
            choices = dict.fromkeys(self._tables, "table")
        elif before and before[-1].upper() == "SET" and before[-2:-1] in ([], [";"]):
            choices = {field.encode_name: "setting" for field in msgspec.structs.fields(Settings)}
        elif alias := re.match(r'(?:"[^"]*"|\w+)\.', typed):
            typed, choices = typed[alias.end() :], self._columns(document.text)
        else:
            choices = self._columns(document.text) | self._functions
            choices |= {word: "keyword" for word in _KEYWORDS if word not in choices}
        for choice, meaning in choices.items():
            if _bare(choice).casefold().startswith(_bare(typed).casefold()):
                yield Completion(choice, -len(typed), display_meta=meaning)

    def _columns(self, entry: str) -> dict[str, str]:
        """Of the tables that the entry names, or until it names one, of all stored tables."""
        words = {_bare(word).removeprefix("druid.") for word in _TOKEN.findall(entry)}
        named = [table for table in self._tables if _bare(table) in words]
        tables = named or [table for table in self._tables if "." not in table]
        return {name: kind for table in tables for name, kind in self._tables[table].items()}

    @cached_property
    def _tables(self) -> dict[str, dict[str, str]]:
        """The types of each table's columns, under names as SQL spells them."""
        tables: dict[str, dict[str, str]] = {}
        fields = "TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, DATA_TYPE"
        for schema, table, column, kind in self._rows(fields, "COLUMNS"):
            name = _spelled(table) if schema == "druid" else f"{schema}.{_spelled(table)}"
            tables.setdefault(name, {})[_spelled(column)] = kind
        return tables

    @cached_property
    def _functions(self) -> dict[str, str]:
        return dict(self._rows("ROUTINE_NAME, SIGNATURES", "ROUTINES"))

    def _rows(self, fields: str, table: str) -> list[Any]:
        try:
            return list(self._catalog.sql(f"SELECT {fields} FROM INFORMATION_SCHEMA.{table}"))
        except Error:  # The next statement will say what is wrong with the warehouse.
            return []


def _bare(name: str) -> str:
    return name.replace('"', "")


def _spelled(name: str) -> str:
    if name.isidentifier() and name.upper() not in _KEYWORDS:
        return name
    return '"' + name.replace('"', '""') + '"'
