"""Plans with the names that SQL knows their columns by, and what a query is bound within."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace
from sqlglot import exp

from msq.plan.expr import TRUE, Column, Expr, Named
from msq.plan.nodes import Filter, Plan, Project, Read, Scan, Values
from msq.session import Session
from msq.sql.mistakes import Mistake, Place
from msq.sql.trees import Node, allow, name_of
from segments.batch import Batch
from segments.table.snapshot import Snapshot

if TYPE_CHECKING:
    from ingest.external import External

MAX_JOINS = 100
ONE_ROW = Values((), Batch({}, 1))


class Field(Struct, frozen=True):
    name: str
    column: Column
    table: str | None = None
    needs_table: bool = False  # True of both sides of a USING, whose merged column has the name.


class Relation(Struct, frozen=True, dict=True):
    """The relation of a query has one field for each of the plan's, in the same order."""

    plan: Plan
    fields: tuple[Field, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.fields)

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(each.column for each in self.fields)

    @cached_property
    def _by_name(self) -> dict[str, list[Field]]:
        by_name: dict[str, list[Field]] = {}
        for each in self.fields:
            by_name.setdefault(each.name, []).append(each)
        return by_name

    def find(self, table: str | None, name: str, place: Place) -> Field | None:
        found = [
            each
            for each in self._by_name.get(name, ())
            if (each.table == table if table else not each.needs_table)
        ]
        if len(found) > 1:
            tables = dict.fromkeys(f"{each.table}.{name}" for each in found if each.table)
            advice = f"Write {' or '.join(tables)}." if len(tables) > 1 else "Rename one with AS."
            raise Mistake(place, f'More than one column is named "{name}". {advice}')
        return found[0] if found else None

    def aliased(self, alias: Node | None, default: str | None = None) -> Relation:
        """The relation under `AS t (a, b)`."""
        fields = [each for each in self.fields if not each.needs_table]
        table, names = default, [each.name for each in fields]
        if isinstance(alias, exp.TableAlias):
            allow(alias, "this", "columns")
            table = name_of(alias.this) if alias.this else default
            if alias.columns and len(alias.columns) != len(fields):
                raise Mistake(alias, f"Give a name for each column: there are {len(fields)}.")
            names = [name_of(column) for column in alias.columns] or names
        pairs = zip(names, fields, strict=True)
        return Relation(self.plan, tuple(Field(name, each.column, table) for name, each in pairs))


NO_RELATION = Relation(ONE_ROW, ())


def relation_of(plan: Plan, names: Iterable[str]) -> Relation:
    pairs = zip(names, plan.fields, strict=True)
    return Relation(plan, tuple(Field(name, column) for name, column in pairs))


class Enclosing(Struct, frozen=True):
    """A query around a subquery, whose columns the subquery may use."""

    resolve: Callable[[str | None, str, Place], Expr | None]
    fields: tuple[Field, ...]


class Context(Struct, frozen=True):
    session: Session
    text: str
    query_binder: Callable[[Node, Context], Relation]  # Expressions and queries hold one another.
    ctes: Mapping[str, Relation] = field(default_factory=dict)
    enclosing: tuple[Enclosing, ...] = ()  # The nearest first.
    snapshots: dict[str, Snapshot | None] = field(default_factory=dict)

    def query(self, node: Node) -> Relation:
        return self.query_binder(node, self)

    def inside(self, enclosing: Enclosing) -> Context:
        return replace(self, enclosing=(enclosing, *self.enclosing))

    def snapshot(self, table: str) -> Snapshot | None:
        """A statement sees one version of a table, however often it names it."""
        if table not in self.snapshots:
            self.snapshots[table] = self.session.warehouse.snapshot(table)
        return self.snapshots[table]

    def existing(self, table: str, place: Place) -> Snapshot:
        snapshot = self.snapshot(table)
        if snapshot is None and table in self.session.environment.registered:
            raise Mistake(place, f'"{table}" is registered data, but this needs a stored table.')
        if snapshot is None:
            raise Mistake(place, self.session.warehouse.no_such_table(table).message)
        return snapshot


def kept(columns: Iterable[Column]) -> tuple[Named, ...]:
    return tuple(Named(column.name, column) for column in columns)


def projected(
    plan: Plan, names: Sequence[str], exprs: Iterable[Expr], session: Session
) -> Relation:
    """A relation of new columns."""
    outputs = tuple(session.named(name, expr) for name, expr in zip(names, exprs, strict=True))
    return relation_of(Project(plan, outputs), names)


def filtered(plan: Plan, predicate: Expr) -> Plan:
    return plan if predicate == TRUE else Filter(plan, predicate)


def scan_of(origin: Snapshot | External, session: Session) -> Scan:
    if isinstance(origin, Snapshot):
        types = {column.name: column.type for column in origin.columns}
    else:
        types = dict(origin.columns)
    reads = tuple(Read(session.column(name, kind), name) for name, kind in types.items())
    return Scan(origin, reads, tuple(read.column for read in reads))


def scanned(origin: Snapshot | External, session: Session) -> Relation:
    scan = scan_of(origin, session)
    return relation_of(scan, (read.source for read in scan.reads))
