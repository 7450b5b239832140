"""Read and compute only the columns that are used, in as few projections as that takes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Set as AbstractSet

from msgspec import Struct
from msgspec.structs import replace

from msq.plan.expr import (
    Call,
    Column,
    Expr,
    Named,
    columns_in,
    inputs_of,
    substitute,
    walk,
)
from msq.plan.nodes import (
    Aggregate,
    Expand,
    Filter,
    Join,
    JoinKind,
    Limit,
    Plan,
    Project,
    Scan,
    Series,
    Shared,
    Sort,
    Union,
    Unnest,
    Values,
    Window,
)
from msq.plan.rules.joins import matches_at_most_once
from msq.plan.rules.predicates import changes_pairings
from msq.plan.rules.properties import names_of, passes_on, selection
from msq.plan.rules.sharing import rewrite_on_demand
from segments.batch import Batch

Names = AbstractSet[str]


def prune_columns(plan: Plan) -> Plan:
    def rewrite(source: Plan, demands: list[Names], asked: dict[int, list[Names]]) -> Plan:
        if source is plan:
            return _Pruner(asked).prune(selection(plan, fields), demands[0])
        return _Pruner(asked).only(source, set[str]().union(*demands))

    fields = plan.fields
    everything: Names = {column.name for column in fields}
    return rewrite_on_demand(plan, everything, rewrite)


def project(source: Plan, outputs: tuple[Named, ...]) -> Plan:
    """A projection, merged with the one below it if that computes nothing twice."""
    while isinstance(source, Project):
        definitions = {output.name: output.expr for output in source.outputs}
        if _must_stay_apart(outputs, definitions):
            break
        outputs = tuple(Named(out.name, substitute(out.expr, definitions)) for out in outputs)
        source = source.source
    # A shared plan's fields are not known until all of its uses have been seen.
    if all(map(passes_on, outputs)) and not _shows_shared(source):
        fields = source.fields
        if [column.name for column in fields] == [output.name for output in outputs]:
            return source
    return Project(source, outputs)


def _shows_shared(plan: Plan) -> bool:
    return isinstance(plan, Shared) or (isinstance(plan, Filter) and _shows_shared(plan.source))


def _must_stay_apart(outputs: tuple[Named, ...], definitions: dict[str, Expr]) -> bool:
    calls = (output.expr for output in outputs if isinstance(output.expr, Call))
    if any(changes_pairings(call, definitions) for call in calls):
        return True
    computed = {name for name, expr in definitions.items() if isinstance(expr, Call)}
    if not computed:
        return False
    parts = (part for output in outputs for part in walk(output.expr))
    uses = Counter(p.name for p in parts if isinstance(p, Column) and p.name in computed)
    return any(count > 1 for count in uses.values())


class _Pruner(Struct, frozen=True):
    asked: dict[int, list[Names]]

    def only(self, plan: Plan, needed: Names) -> Plan:
        """A plan with no other fields, for a node that would hold or move them."""
        pruned = self.prune(plan, needed)
        if isinstance(pruned, Project | Scan):
            return pruned
        kept = (Named(column.name, column) for column in pruned.fields if column.name in needed)
        return project(pruned, tuple(kept))

    def prune(self, plan: Plan, needed: Names) -> Plan:
        """A plan with at least those of its fields that are needed."""
        match plan:
            case Scan(origin, reads, fields, predicate):
                tested = columns_in(predicate)
                reads = tuple(
                    r for r in reads if r.column.name in needed or r.column.name in tested
                )
                return Scan(origin, reads, tuple(f for f in fields if f.name in needed), predicate)
            case Values(fields, batch):
                fields = tuple(column for column in fields if column.name in needed)
                return Values(fields, batch.select(column.name for column in fields))
            case Series():
                return plan
            case Filter(source, predicate):
                return Filter(self.prune(source, needed | columns_in(predicate)), predicate)
            case Project(source, outputs):
                outputs = tuple(output for output in outputs if output.name in needed)
                used = columns_in(*(output.expr for output in outputs))
                return project(self.prune(source, used), outputs)
            case Expand(source, fields, projections):
                kept = [i for i, column in enumerate(fields) if column.name in needed]
                projections = tuple(tuple(exprs[i] for i in kept) for exprs in projections)
                used = columns_in(*(expr for exprs in projections for expr in exprs))
                return Expand(self.only(source, used), tuple(fields[i] for i in kept), projections)
            case Unnest(source, elements):
                return replace(plan, source=self.only(source, needed | columns_in(elements)))
            case Aggregate(source, keys, calls):
                calls = tuple(call for call in calls if call.name in needed)
                if not keys and not calls:
                    return Values((), Batch({}, 1))
                used = columns_in(*inputs_of(calls), *(key.expr for key in keys))
                return Aggregate(self.only(source, used), keys, calls)
            case Window(source, partition, order, windows):
                windows = tuple(window for window in windows if window.call.name in needed)
                if not windows:
                    return self.prune(source, needed)
                used = columns_in(*inputs_of(window.call for window in windows))
                used |= columns_in(*partition, *(key.expr for key in order))
                return Window(self.only(source, needed | used), partition, order, windows)
            case Sort(source, order):
                return Sort(self.only(source, needed | columns_in(*(k.expr for k in order))), order)
            case Limit(Sort() as source):
                # Nothing may come between the two, or the sort could not stop early.
                return replace(plan, source=self.prune(source, needed))
            case Limit(source):
                return replace(plan, source=self.only(source, needed))
            case Union():
                return self._union(plan, needed)
            case Join():
                return self._join(plan, needed)
            case Shared():
                self.asked[plan.id].append(needed)
                return plan

    def _union(self, union: Union, needed: Names) -> Plan:
        kept = [i for i, column in enumerate(union.fields) if column.name in needed]
        branches: list[Plan] = []
        for branch in union.branches:
            fields = branch.fields
            wanted = [fields[i] for i in kept]
            pruned = self.prune(selection(branch, wanted), {column.name for column in wanted})
            branches += pruned.branches if isinstance(pruned, Union) else (pruned,)
        return Union(tuple(branches), tuple(union.fields[i] for i in kept))

    def _join(self, join: Join, needed: Names) -> Plan:
        right_names = names_of(join.right)
        if join.mark and join.mark.name not in needed:
            return self.prune(join.left, needed)
        unused = join.kind is JoinKind.LEFT and needed.isdisjoint(right_names)
        if unused and matches_at_most_once(join, names_of(join.left)):
            return self.prune(join.left, needed)
        used = columns_in(join.condition, *(side for k in join.keys for side in (k.left, k.right)))
        shows_right = join.kind not in (JoinKind.SEMI, JoinKind.ANTI, JoinKind.MARK)
        left = self.only(join.left, (needed | used) - right_names)
        right = self.only(join.right, (needed | used if shows_right else used) & right_names)
        return replace(join, left=left, right=right)
