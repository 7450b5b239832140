"""Bound statements: every name is resolved and every type is known."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from msq.plan.expr import Column, Expr
from msq.plan.nodes import Plan, Scan

if TYPE_CHECKING:
    from ingest.chunks import Grain
    from segments.table.log import TableLog
    from segments.table.snapshot import Snapshot

# Half-open ranges of microseconds, in order, none empty and none touching another.
TimeRanges: TypeAlias = tuple[tuple[int, int], ...]


@dataclass(frozen=True, slots=True)
class Query:
    """SELECT, and also SHOW TABLES and DESCRIBE. There is a name for each of the plan's fields."""

    plan: Plan
    names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Explain:
    statement: Statement
    analyze: bool = False


@dataclass(frozen=True, slots=True)
class Set:
    key: str
    value: object


@dataclass(frozen=True, slots=True)
class Repeated:
    """A statement whose id or idempotency key its table has already committed. It is not bound."""

    version: int
    log: TableLog


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """A statement that commits to a table's log."""

    text: str = ""  # Its SQL, without secrets.
    log: TableLog | None = None  # Where an earlier execution of it would have left its result.


@dataclass(frozen=True, slots=True)
class Rollup:
    """What a GROUP BY under `finalizeAggregations = false` makes of each stored column."""

    dimensions: tuple[str, ...]
    aggregators: tuple[tuple[str, str], ...]  # A column, and the `merge_rule` of its state.


@dataclass(frozen=True, slots=True)
class Ingest(Change):
    """INSERT, or REPLACE if there is an `overwrite`.

    The plan's first fields are stored, under `names`, which are distinct and include a TIMESTAMP
    `__time`. Any further fields are CLUSTERED BY keys that are not stored.
    """

    table: str
    snapshot: Snapshot | None  # The one that the plan reads, if it reads the table.
    plan: Plan
    names: tuple[str, ...]
    grain: Grain
    cluster_keys: tuple[Column, ...] = ()  # Among the plan's fields.
    overwrite: TimeRanges | None = None  # OVERWRITE ALL is `(ALL_TIME,)`.
    rollup: Rollup | None = None


@dataclass(frozen=True, slots=True)
class Export:
    """INSERT INTO EXTERN(destination(argument => value, ...)) AS format."""

    destination: str  # Lower case, such as `local` or `s3`.
    arguments: Mapping[str, object]
    format: Literal["csv", "parquet", "json"]
    plan: Plan
    names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Target:
    """The table that a statement changes. `scan` reads every column, in the table's order."""

    snapshot: Snapshot
    scan: Scan


# New values by stored column name. They are not yet cast to the columns' types.
Assignments: TypeAlias = tuple[tuple[str, Expr], ...]


@dataclass(frozen=True, slots=True)
class Delete(Change):
    """`rows` is the target's scan, under a join for each subquery that the expressions use.

    It yields every row of the scan once, with the scan's fields among its own.
    """

    target: Target
    rows: Plan
    condition: Expr


@dataclass(frozen=True, slots=True)
class Update(Change):
    """`rows` is as in `Delete`."""

    target: Target
    rows: Plan
    condition: Expr
    assignments: Assignments


@dataclass(frozen=True, slots=True)
class MergeClause:
    """One WHEN. An insert leaves the columns that it does not assign NULL."""

    when: Literal["matched", "not matched", "not matched by source"]
    condition: Expr
    action: Literal["update", "delete", "insert"]
    assignments: Assignments = ()


@dataclass(frozen=True, slots=True)
class Merge(Change):
    """Expressions are over the fields of the target's scan and of `source`.

    A row takes the first clause of its kind whose condition is true.
    """

    target: Target
    source: Plan
    on: Expr
    clauses: tuple[MergeClause, ...]


@dataclass(frozen=True, slots=True)
class Compact(Change):
    """None keeps the table's grain or clustering."""

    snapshot: Snapshot
    ranges: TimeRanges  # `(ALL_TIME,)` without a WHERE.
    grain: Grain | None
    cluster_keys: tuple[str, ...] | None  # Stored columns.


@dataclass(frozen=True, slots=True)
class Restore(Change):
    table: str
    version: int


@dataclass(frozen=True, slots=True)
class DropTable(Change):
    table: str
    if_exists: bool = False


@dataclass(frozen=True, slots=True)
class Vacuum(Change):
    table: str
    retain_hours: float | None = None  # None asks for the default.


@dataclass(frozen=True, slots=True)
class RenameColumn(Change):
    table: str
    column: str
    new_name: str


@dataclass(frozen=True, slots=True)
class DropColumn(Change):
    table: str
    column: str


@dataclass(frozen=True, slots=True)
class CheckTable:
    table: str


@dataclass(frozen=True, slots=True)
class CreateLookup(Change):
    """The plan has two VARCHAR fields: the key, then the value."""

    name: str
    plan: Plan
    replace: bool = False


@dataclass(frozen=True, slots=True)
class DropLookup(Change):
    name: str
    if_exists: bool = False


Statement: TypeAlias = (
    Query
    | Explain
    | Set
    | Repeated
    | Ingest
    | Export
    | Delete
    | Update
    | Merge
    | Compact
    | Restore
    | DropTable
    | Vacuum
    | RenameColumn
    | DropColumn
    | CheckTable
    | CreateLookup
    | DropLookup
)
