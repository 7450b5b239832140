"""What the names in an expression mean, and what it needs added to the plan beneath it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping

from msgspec import Struct, field
from sqlglot import exp

from msq.plan.expr import AggregateCall, Column, Expr, SortKey, WindowCall, columns_in
from msq.plan.nodes import Plan, Window
from msq.session import Session
from msq.sql.literals import parameter
from msq.sql.mistakes import Mistake, Place
from msq.sql.relations import MAX_JOINS, Context, Enclosing, Field, Relation
from msq.sql.trees import QUERIES, Node, allow, chain, function_of, name_of, unbracketed
from segments.errors import suggestion


class Supplier(Struct, eq=False):
    """A join or a window, which adds columns to a plan that has the columns it `uses`."""

    uses: set[str]
    apply: Callable[[Plan], Plan]


class Needs:
    """The subqueries and windows of expressions. Each is added to the plan when first needed."""

    def __init__(self) -> None:
        self._suppliers: dict[str, Supplier] = {}
        self._applied: set[Supplier] = set()
        self._count = 0
        self._windows: dict[Hashable, tuple[Supplier, list[WindowCall]]] = {}
        self.window_columns: set[str] = set()

    def add(self, supplier: Supplier, gives: Iterable[Column], place: Place) -> None:
        self._count += 1
        if self._count > MAX_JOINS:
            raise Mistake(place, f"A query can have {MAX_JOINS} subqueries and windows at most.")
        self._suppliers.update({column.name: supplier for column in gives})

    def add_window(
        self, partition: tuple[Expr, ...], order: tuple[SortKey, ...], new: WindowCall, place: Place
    ) -> None:
        if (partition, order) not in self._windows:
            same: list[WindowCall] = []
            uses = columns_in(*partition, *(key.expr for key in order))
            supplier = Supplier(uses, lambda plan: Window(plan, partition, order, tuple(same)))
            self._windows[partition, order] = supplier, same
            self.add(supplier, (), place)
        supplier, calls = self._windows[partition, order]
        calls.append(new)
        supplier.uses |= columns_in(*new.call.args, new.call.filter)
        self._suppliers[new.call.name] = supplier
        self.window_columns.add(new.call.name)

    def columns_behind(self, names: set[str]) -> set[str]:
        """Those columns, and the ones that their suppliers use."""
        found: set[str] = set()
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._suppliers[name].uses if name in self._suppliers else ()
        return found

    def waiting(self, expr: Expr) -> set[str]:
        """The columns of an expression that have yet to be supplied."""
        names = columns_in(expr) & self._suppliers.keys() if self._suppliers else ()
        return {name for name in names if self._suppliers[name] not in self._applied}

    def supply(self, plan: Plan, *exprs: Expr) -> Plan:
        return self.supply_columns(plan, columns_in(*exprs)) if self._suppliers else plan

    def supply_columns(self, plan: Plan, names: set[str]) -> Plan:
        for name, supplier in self._suppliers.items():
            if name in names and supplier not in self._applied:
                self._applied.add(supplier)
                plan = supplier.apply(self.supply_columns(plan, supplier.uses))
        return plan


class Keys(Struct):
    """All that can be seen of the input above GROUP BY or DISTINCT: the keys, by their spelling."""

    complaint: str
    session: Session
    by_spelling: dict[Hashable, Expr] = field(default_factory=dict)
    kinds: set[tuple[type, str]] = field(default_factory=set)

    def add(self, item: Node | Field, value: Expr, relation: Relation) -> None:
        if not isinstance(item, Field):
            item = unbracketed(item)
            self.kinds.add((type(item), function_of(item)))
        self.by_spelling.setdefault(spelling_of(item, relation, self.session), value)

    def find(self, node: Node, relation: Relation) -> Expr | None:
        if isinstance(node, exp.Column) or (type(node), function_of(node)) not in self.kinds:
            return None
        return self.by_spelling.get(spelling_of(node, relation, self.session))


class Aggregation(Struct):
    """The aggregates of one query, as they are found."""

    rows: Scope  # That of their arguments.
    calls: dict[AggregateCall, AggregateCall] = field(default_factory=dict)  # By a nameless copy.
    grouping: Callable[[list[Expr], Place], Expr] | None = None


class Scope(Struct, frozen=True):
    context: Context
    relation: Relation
    clause: str
    needs: Needs = field(default_factory=Needs)
    keys: Keys | None = None
    aggregation: Aggregation | None = None
    windows: Mapping[str, Node] | None = None  # The named ones; None if none is allowed.
    aliases: Mapping[str, Expr | None] = field(default_factory=dict)  # None if it names several.
    aliases_first: bool = False

    @property
    def session(self) -> Session:
        return self.context.session

    def subquery(self, node: Node) -> Relation:
        return self.context.inside(Enclosing(self._input, self.relation.fields)).query(node)

    def column(self, node: Node) -> Expr:
        table, name = reference_of(node)
        is_alias = table is None and name in self.aliases
        if not (is_alias and self.aliases_first):
            found = self._input(table, name, node)
            if found is not None:
                return found
        if is_alias:
            if (aliased := self.aliases[name]) is None:
                raise Mistake(node, f'More than one column is named "{name}". Rename one with AS.')
            behind = self.needs.columns_behind(columns_in(aliased))
            if self.windows is None and behind & self.needs.window_columns:
                raise Mistake(node, f"{self.clause} cannot use a window function. Use QUALIFY.")
            return aliased
        for enclosing in self.context.enclosing:
            if (found := enclosing.resolve(table, name, node)) is not None:
                return found
        raise self._no_such_column(table, name, node)

    def value_of(self, found: Field, place: Place) -> Expr:
        if self.keys is None:
            return found.column
        if found.column not in self.keys.by_spelling:
            raise Mistake(place, f'"{found.name}" {self.keys.complaint}')
        return self.keys.by_spelling[found.column]

    def _input(self, table: str | None, name: str, place: Place) -> Expr | None:
        found = self.relation.find(table, name, place)
        return None if found is None else self.value_of(found, place)

    def _no_such_column(self, table: str | None, name: str, place: Place) -> Mistake:
        outer = (each for enclosing in self.context.enclosing for each in enclosing.fields)
        fields = [*self.relation.fields, *outer]
        if table is None:
            hint = suggestion(name, [*(each.name for each in fields), *self.aliases])
            return Mistake(place, f'There is no column "{name}".{hint}')
        if names := [each.name for each in fields if each.table == table]:
            return Mistake(place, f'"{table}" has no column "{name}".{suggestion(name, names)}')
        return no_such_alias(table, fields, place)


def no_such_alias(table: str, fields: Iterable[Field], place: Place) -> Mistake:
    hint = suggestion(table, {each.table for each in fields if each.table})
    return Mistake(place, f'Nothing in FROM is named "{table}".{hint}')


def reference_of(node: Node) -> tuple[str | None, str]:
    """The table, if it is given, and the name of a column. A schema before them adds nothing."""
    allow(node, "this", "table", "db")
    table, schema = node.args.get("table"), node.args.get("db")
    if schema and name_of(schema) not in ("druid", "lookup", "sys", "INFORMATION_SCHEMA"):
        raise Mistake(node, f'There is no schema "{name_of(schema)}". Read JSON with JSON_VALUE.')
    return name_of(table) if table else None, name_of(node.this)


def spelling_of(item: Node | Field, relation: Relation, session: Session) -> Hashable:
    """Equal for expressions that differ only in brackets, letter case and how columns are named."""
    if isinstance(item, Field):
        return item.column
    node = unbracketed(item)
    if isinstance(node, QUERIES):
        return id(node)
    if function_of(node) == "?":
        return parameter(node, session)
    if isinstance(node, exp.Column):
        table, name = reference_of(node)
        found = relation.find(table, name, node)
        return found.column if found else (table, name.upper())
    if isinstance(node, exp.Anonymous | exp.And | exp.Or):
        parts = node.expressions if isinstance(node, exp.Anonymous) else chain(node)
        return (
            node.key,
            function_of(node),
            tuple(spelling_of(part, relation, session) for part in parts),
        )

    def spelled(value: object) -> Hashable:
        if isinstance(value, list):
            return tuple(map(spelled, value))
        return spelling_of(value, relation, session) if isinstance(value, Node) else value

    return type(node), *((key, spelled(value)) for key, value in node.args.items() if value)
