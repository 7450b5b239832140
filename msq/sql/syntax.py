"""Parsed statements, whose names are not yet resolved."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from sqlglot import Token

from msq.sql import statements
from msq.sql.script import StatementText
from msq.sql.trees import Node

Assignments: TypeAlias = list[tuple[Token, Node]]


@dataclass(frozen=True, slots=True)
class Query:
    query: Node


@dataclass(frozen=True, slots=True)
class Explain:
    statement: Parsed
    analyze: bool


@dataclass(frozen=True, slots=True)
class Set:
    key: Token
    value: object


@dataclass(frozen=True, slots=True)
class Layout:
    grain: Token | Node | None  # A keyword, or an expression.
    cluster_keys: list[Node] | None


@dataclass(frozen=True, slots=True)
class Ingest:
    table: Token
    query: Node
    layout: Layout
    replaces: bool
    overwrite_where: Node | None


@dataclass(frozen=True, slots=True)
class Export:
    destination: Node
    format: Literal["csv", "parquet", "json"]
    query: Node


@dataclass(frozen=True, slots=True)
class Target:
    table: Token
    alias: str


@dataclass(frozen=True, slots=True)
class Change:
    """DELETE, or UPDATE if there are assignments."""

    target: Target
    assignments: Assignments
    where: Node | None


@dataclass(frozen=True, slots=True)
class MergeClause:
    """An INSERT has `values`, for its `columns` or else for all the table's."""

    place: Token
    when: Literal["matched", "not matched", "not matched by source"]
    condition: Node | None
    action: Literal["update", "delete", "insert"]
    columns: list[Token]
    values: list[Node]


@dataclass(frozen=True, slots=True)
class Merge:
    target: Target
    source: Node
    on: Node
    clauses: list[MergeClause]


@dataclass(frozen=True, slots=True)
class Compact:
    table: Token
    where: Node | None
    layout: Layout


@dataclass(frozen=True, slots=True)
class CreateLookup:
    name: Token
    query: Node
    replace: bool


@dataclass(frozen=True, slots=True)
class Describe:
    source: Node


@dataclass(frozen=True, slots=True)
class ShowTables:
    pass


@dataclass(frozen=True, slots=True)
class Command:
    """A statement without expressions, and the table and column that must exist for it."""

    statement: statements.Statement
    table: Token | None = None
    column: Token | None = None


Parsed: TypeAlias = (
    Query
    | Explain
    | Set
    | Ingest
    | Export
    | Change
    | Merge
    | Compact
    | CreateLookup
    | Describe
    | ShowTables
    | Command
)


@dataclass(frozen=True, slots=True)
class Syntax:
    text: StatementText
    parsed: Parsed
