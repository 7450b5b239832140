"""GROUP BY, with grouping sets and multi-value keys."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

from msgspec.structs import replace
from sqlglot import exp

from msq.functions import call
from msq.functions.per_value import is_multi, typed_values, value_type
from msq.plan.expr import AggregateCall, Column, Expr, Literal, Named, inputs_of, substitute
from msq.plan.nodes import (
    Aggregate,
    Expand,
    Join,
    JoinKind,
    Plan,
    Project,
    Shared,
    Union,
    Unnest,
    Values,
)
from msq.sql.correlation import columns_of
from msq.sql.expressions import bind_expression
from msq.sql.mistakes import Mistake, Place
from msq.sql.relations import Field
from msq.sql.scope import Aggregation, Keys, Scope
from msq.sql.trees import Node, allow, row_of
from segments.batch import Batch
from segments.types import BIGINT

MAX_GROUPING_SETS = 4096
_Set = frozenset[str]  # The names of its keys.


class GroupBy:
    """The keys and aggregates of a query. `scope` is that of the expressions above them."""

    def __init__(self, rows: Scope, complaint: str) -> None:
        self._rows = rows
        self._session = rows.session
        self._keys: dict[Expr, Named] = {}
        self._unnested: list[tuple[Expr, Column]] = []
        self._sets: list[_Set] | None = None
        self._set_number = self._session.column("grouping_set", BIGINT)
        self._visible = Keys(complaint, rows.session)
        arguments = replace(rows, clause="An aggregate")
        self._aggregation = Aggregation(arguments, grouping=self._grouping)
        self.scope = Scope(
            rows.context, rows.relation, "SELECT", keys=self._visible, aggregation=self._aggregation
        )

    def add_key(self, item: Node | Field, expr: Expr, place: Place) -> Column:
        """As in Druid, a multi-value string makes a group of each value, unless it is constant."""
        if expr not in self._keys:
            label = expr.label if isinstance(expr, Column) else "key"
            single = expr
            if is_multi((values := typed_values(expr)).type) and not isinstance(expr, Literal):
                if not self._session.settings.group_by_enable_multi_value_unnesting:
                    raise Mistake(
                        place,
                        "This key is a multi-value string, and groupByEnableMultiValueUnnesting is "
                        "false. Group by MV_TO_ARRAY of it.",
                    )
                single = self._session.column(label, value_type(values.type))
                self._unnested.append((values, single))
            self._keys[expr] = self._session.named(label, single)
        key = self._keys[expr].column
        self._visible.add(item, key, self._rows.relation)
        return key

    def add_clause(self, group: Node, selected: Callable[[Node], Node | Field]) -> None:
        """`selected` gives the item of the SELECT that an ordinal or an alias stands for."""
        allow(group, "expressions")

        def keys_in(node: Node) -> _Set:
            names = []
            for item in map(selected, row_of(node)):
                expr = item.column if isinstance(item, Field) else bind_expression(item, self._rows)
                names.append(self.add_key(item, expr, node).name)
            return frozenset(names)

        choices = [_sets_in(node, keys_in) for node in group.expressions]
        _check_count(math.prod(map(len, choices)), group)
        sets = [frozenset().union(*choice) for choice in itertools.product(*choices)]
        self._sets = sets if len(sets) > 1 else None

    def _grouping(self, args: list[Expr], place: Place) -> Expr:
        keys = {key.column for key in self._keys.values()}
        columns = [arg for arg in args if isinstance(arg, Column) and arg in keys]
        if not 0 < len(columns) == len(args) < 64:
            raise Mistake(place, "GROUPING takes from 1 to 63 keys of the GROUP BY.")
        if self._sets is None:
            return Literal(0, BIGINT)
        branches: list[Expr] = []
        for number, chosen in enumerate(self._sets):
            mask = sum(1 << at for at, key in enumerate(columns[::-1]) if key.name not in chosen)
            is_set = call("=", [self._set_number, Literal(number, BIGINT)], self._session)
            branches += [is_set, Literal(mask, BIGINT)]
        return call("CASE", [*branches[:-2], branches[-1]], self._session)

    def plan(self, source: Plan) -> Plan:
        """To be called once every aggregate is bound."""
        keys, calls = tuple(self._keys.values()), tuple(self._aggregation.calls.values())
        source = self._rows.needs.supply(source, *self._keys, *inputs_of(calls))
        for values, single in self._unnested:
            source = Unnest(source, values, single, keep_empty=True)
        if self._sets is None:
            return Aggregate(source, keys, calls)
        return self._with_totals(self._by_sets(source, keys, calls, self._sets), calls, self._sets)

    def _by_sets(
        self,
        source: Plan,
        keys: tuple[Named, ...],
        calls: tuple[AggregateCall, ...],
        sets: list[_Set],
    ) -> Aggregate:
        inputs = columns_of(inputs_of(calls))
        copies, calls = self._on_copies(inputs, calls)
        key_copies = [self._session.column(key.column.label, key.expr.type) for key in keys]
        number = self._session.column("grouping_set", BIGINT)
        projections = tuple(
            (
                *inputs,
                *(key.expr if key.name in chosen else Literal(None, key.expr.type) for key in keys),
                Literal(at, BIGINT),
            )
            for at, chosen in enumerate(sets)
        )
        expanded = Expand(source, (*copies, *key_copies, number), projections)
        grouped = (Named(key.name, copy) for key, copy in zip(keys, key_copies, strict=True))
        return Aggregate(expanded, (*grouped, Named(self._set_number.name, number)), calls)

    def _on_copies(
        self, inputs: list[Column], calls: tuple[AggregateCall, ...]
    ) -> tuple[tuple[Column, ...], tuple[AggregateCall, ...]]:
        copies = {each.name: self._session.column(each.label, each.type) for each in inputs}
        return tuple(copies.values()), tuple(
            replace(
                each,
                args=tuple(substitute(arg, copies) for arg in each.args),
                filter=substitute(each.filter, copies),
            )
            for each in calls
        )

    def _with_totals(
        self, groups: Aggregate, calls: tuple[AggregateCall, ...], sets: list[_Set]
    ) -> Plan:
        """The empty set has a row even if there is no input, and so no group."""
        totals = [at for at, chosen in enumerate(sets) if not chosen]
        if not totals:
            return groups
        session = self._session

        def fresh(columns: tuple[Column, ...]) -> tuple[Column, ...]:
            return tuple(session.column(column.label, column.type) for column in columns)

        names = iter(fresh(groups.fields))
        keys = tuple(replace(key, name=next(names).name) for key in groups.keys)
        grouped = tuple(replace(each, name=next(names).name) for each in groups.calls)
        shared = Shared(Aggregate(groups.source, keys, grouped), session.number())
        inputs, calls = self._on_copies(columns_of(inputs_of(calls)), calls)
        calls = tuple(replace(c, name=session.column("total", c.type).name) for c in calls)
        nothing = Values(inputs, Batch.empty({column.name: column.type for column in inputs}))
        total = Join(JoinKind.ANTI, Aggregate(nothing, (), calls), Project(shared, ()))
        nulls: list[Expr] = [Literal(None, key.expr.type) for key in keys[:-1]]
        results: list[Expr] = [each.column for each in calls]
        projections = tuple((*nulls, Literal(at, BIGINT), *results) for at in totals)
        return Union((shared, Expand(total, fresh(groups.fields), projections)), groups.fields)


def _sets_in(node: Node, keys_in: Callable[[Node], _Set]) -> list[_Set]:
    if isinstance(node, exp.GroupingSets):
        sets = []
        for part in node.expressions:
            sets += _sets_in(part, keys_in)
            _check_count(len(sets), node)
        return sets
    if not isinstance(node, exp.Rollup | exp.Cube):
        return [keys_in(node)]
    count = len(node.expressions)
    _check_count(count + 1 if isinstance(node, exp.Rollup) else 2**count, node)
    parts = [keys_in(part) for part in node.expressions]
    if isinstance(node, exp.Rollup):
        return [frozenset().union(*parts[:length]) for length in range(count, -1, -1)]
    choices = itertools.product(*((part, frozenset[str]()) for part in parts))
    return [frozenset().union(*choice) for choice in choices]


def _check_count(count: int, place: Place) -> None:
    if count > MAX_GROUPING_SETS:
        raise Mistake(place, f"GROUP BY can have {MAX_GROUPING_SETS:,} grouping sets at most.")
