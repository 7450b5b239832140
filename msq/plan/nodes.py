"""The relational plan. Nodes are values; each lists the columns that it yields as `fields`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import Enum
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from msq.plan.expr import TRUE, AggregateCall, Column, Expr, Named, SortKey, WindowCall
from segments.batch import Batch

if TYPE_CHECKING:
    from ingest.external import External
    from segments.table.snapshot import Snapshot

Fields: TypeAlias = tuple[Column, ...]


class Read(Struct, frozen=True):
    """A column of the plan, and its name in the table or file."""

    column: Column
    source: str


class Scan(Struct, frozen=True):
    """The rows of a stored table or of external data for which the predicate is true.

    The predicate may use any of `reads`; only `fields` are yielded.
    """

    origin: Snapshot | External
    reads: tuple[Read, ...]
    fields: Fields
    predicate: Expr = TRUE


class Values(Struct, frozen=True):
    """Rows known at planning. The batch's columns are named as the fields are."""

    fields: Fields
    batch: Batch


class Series(Struct, frozen=True):
    """The row generator: one BIGINT column."""

    column: Column
    numbers: range

    @property
    def fields(self) -> Fields:
        return (self.column,)


class Filter(Struct, frozen=True):
    source: Plan
    predicate: Expr

    @property
    def fields(self) -> Fields:
        return self.source.fields


class Project(Struct, frozen=True):
    source: Plan
    outputs: tuple[Named, ...]

    @property
    def fields(self) -> Fields:
        return tuple(output.column for output in self.outputs)


class Expand(Struct, frozen=True):
    """Each row once for each projection, as GROUPING SETS and UNPIVOT need."""

    source: Plan
    fields: Fields
    projections: tuple[tuple[Expr, ...], ...]


class Unnest(Struct, frozen=True):
    """Each row once for each element of a list. `keep_empty` gives a row without any one NULL."""

    source: Plan
    elements: Expr
    column: Column
    keep_empty: bool = False

    @property
    def fields(self) -> Fields:
        return (*self.source.fields, self.column)


class Aggregate(Struct, frozen=True):
    """One row for each distinct key; exactly one row if there are no keys."""

    source: Plan
    keys: tuple[Named, ...]
    calls: tuple[AggregateCall, ...]

    @property
    def fields(self) -> Fields:
        return (*(key.column for key in self.keys), *(call.column for call in self.calls))


class JoinKind(Enum):
    INNER = "inner"
    LEFT = "left"
    RIGHT = "right"
    FULL = "full"
    SINGLE = "single"  # LEFT, but a second match is an error: a scalar subquery.
    SEMI = "semi"  # Left rows that have a match.
    ANTI = "anti"  # Left rows that have none.
    MARK = "mark"  # Every left row, with a BOOLEAN that says whether it has one; never NULL.


class JoinKey(Struct, frozen=True):
    """An equality between expressions of one type, over the left and the right input."""

    left: Expr
    right: Expr
    nulls_equal: bool = False


class Join(Struct, frozen=True):
    """Two rows match if all keys are equal and the condition is true. Rules find the keys."""

    kind: JoinKind
    left: Plan
    right: Plan
    condition: Expr = TRUE
    keys: tuple[JoinKey, ...] = ()
    mark: Column | None = None

    @property
    def fields(self) -> Fields:
        if self.kind in (JoinKind.SEMI, JoinKind.ANTI):
            return self.left.fields
        return (*self.left.fields, *((self.mark,) if self.mark else self.right.fields))


class Window(Struct, frozen=True):
    source: Plan
    partition: tuple[Expr, ...]
    order: tuple[SortKey, ...]
    calls: tuple[WindowCall, ...]

    @property
    def fields(self) -> Fields:
        return (*self.source.fields, *(window.call.column for window in self.calls))


class Sort(Struct, frozen=True):
    """The order holds through the Filter, Project and Limit nodes above it."""

    source: Plan
    keys: tuple[SortKey, ...]

    @property
    def fields(self) -> Fields:
        return self.source.fields


class Limit(Struct, frozen=True):
    source: Plan
    count: int | None
    offset: int = 0

    @property
    def fields(self) -> Fields:
        return self.source.fields


class Union(Struct, frozen=True):
    """UNION ALL. Each branch has fields of the same types, matched by position."""

    branches: tuple[Plan, ...]
    fields: Fields


class Shared(Struct, frozen=True):
    """A plan that is computed once, however many nodes with this id the statement has.

    Each use yields the same column names, so a Project above it renames them.
    """

    source: Plan
    id: int

    @property
    def fields(self) -> Fields:
        return self.source.fields


Leaf: TypeAlias = Scan | Values | Series
Unary: TypeAlias = Filter | Project | Expand | Unnest | Aggregate | Window | Sort | Limit | Shared
Plan: TypeAlias = Leaf | Unary | Join | Union


def children(plan: Plan) -> tuple[Plan, ...]:
    match plan:
        case Scan() | Values() | Series():
            return ()
        case Join():
            return plan.left, plan.right
        case Union():
            return plan.branches
        case _:
            return (plan.source,)


def map_children(plan: Plan, change: Callable[[Plan], Plan]) -> Plan:
    """The very same node if no child changes, so that what is known about it still serves."""
    match plan:
        case Scan() | Values() | Series():
            return plan
        case Join(kind, left, right, condition, keys, mark):
            first, second = change(left), change(right)
            same = first is left and second is right
            return plan if same else Join(kind, first, second, condition, keys, mark)
        case Union(branches, fields):
            return Union(tuple(map(change, branches)), fields)
        case _:
            source = change(plan.source)
            return plan if source is plan.source else replace(plan, source=source)


def nodes_in(plan: Plan) -> Iterator[Plan]:
    yield plan
    for child in children(plan):
        yield from nodes_in(child)
