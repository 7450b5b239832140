"""Move filters towards the data.

Terms keep their order, lower filters first, because AND shields a term that can fail from the rows
that earlier ones reject. Such a term moves only with all that are before it, and never to a place
where more rows pass.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from collections.abc import Set as AbstractSet

from msgspec import Struct
from msgspec.structs import replace

from msq.plan.expr import FALSE, TRUE, Column, Expr, Literal, Named, conjunction
from msq.plan.nodes import (
    Aggregate,
    Expand,
    Filter,
    Join,
    JoinKind,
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
    map_children,
)
from msq.plan.rules import joins
from msq.plan.rules.predicates import (
    Term,
    disjunction,
    implied,
    inlined,
    predicate_of,
    terms_of,
    treats_equals_alike,
)
from msq.plan.rules.properties import names_of, no_rows
from msq.plan.rules.sharing import rewrite_on_demand


def push_filters(plan: Plan) -> Plan:
    def rewrite(source: Plan, demands: list[Expr], asked: dict[int, list[Expr]]) -> Plan:
        return _Sinker(asked).sink(source, terms_of(disjunction(demands)))

    anything: Expr = TRUE
    return rewrite_on_demand(plan, anything, rewrite)


def sink(plan: Plan, terms: Sequence[Term]) -> Plan:
    """Add filters to a plan whose own are already as low as they go."""
    return _Sinker(None).sink(plan, terms)


def filtered(plan: Plan, terms: Sequence[Term]) -> Plan:
    return Filter(plan, predicate_of(terms)) if terms else plan


def _split(
    terms: Sequence[Term], below: Callable[[Term], Sequence[Term] | None]
) -> tuple[list[Term], list[Term]]:
    """The terms that pass a node, as `below` restates them, and those that stay above it."""
    passed: list[Term] = []
    stayed: list[Term] = []
    for term in terms:
        restated = below(term)
        if restated is None or (stayed and any(each.fallible for each in (term, *restated))):
            stayed.append(term)
        else:
            passed += restated
    return passed, stayed


def _through_keys(keys: Mapping[str, Expr]) -> Callable[[Term], Sequence[Term] | None]:
    """A term on the keys alone keeps or drops whole groups."""

    def below(term: Term) -> Sequence[Term] | None:
        whole = term.columns <= keys.keys() and treats_equals_alike(term.expr)
        return inlined(term, keys) if whole else None

    return below


class _Sinker(Struct, frozen=True):
    # What each use of a shared plan keeps. None leaves alone whatever no new term reaches.
    asked: dict[int, list[Expr]] | None

    def sink(self, plan: Plan, terms: Sequence[Term]) -> Plan:
        if self.asked is None and not terms:
            return plan
        match plan:
            case Filter(source, predicate):
                return self.sink(source, [*terms_of(predicate), *terms])
            case Scan(origin, reads, fields, predicate):
                parts = [predicate, *(term.expr for term in terms)]
                return Scan(origin, reads, fields, FALSE if FALSE in parts else conjunction(parts))
            case Project(source, outputs):
                definitions = {output.name: output.expr for output in outputs} if terms else {}
                passed, stayed = _split(terms, lambda term: inlined(term, definitions))
                return filtered(Project(self.sink(source, passed), outputs), stayed)
            case Aggregate(source, keys, calls) if keys:
                passed, stayed = _split(terms, _through_keys({key.name: key.expr for key in keys}))
                return filtered(Aggregate(self.sink(source, passed), keys, calls), stayed)
            case Window(source, partition):
                columns = {key.name: key for key in partition if isinstance(key, Column)}
                passed, stayed = _split(terms, _through_keys(columns))
                return filtered(replace(plan, source=self.sink(source, passed)), stayed)
            case Sort(source, keys):
                return Sort(self.sink(source, terms), keys)
            case Unnest():
                return self._unnest(plan, terms)
            case Expand():
                return self._expand(plan, terms)
            case Union():
                return self._union(plan, terms)
            case Join():
                return self._join(plan, terms)
            case Shared():
                if self.asked is not None:
                    self.asked[plan.id].append(predicate_of(t for t in terms if not t.fallible))
                return filtered(plan, terms)
            case Series() | Values() if any(term.expr == FALSE for term in terms):
                return no_rows(plan.fields)
        return filtered(map_children(plan, lambda child: self.sink(child, ())), terms)

    def _unnest(self, plan: Unnest, terms: Sequence[Term]) -> Plan:
        def below(term: Term) -> Sequence[Term] | None:
            meets_more = term.fallible and not plan.keep_empty
            return None if meets_more or plan.column.name in term.columns else [term]

        passed, stayed = _split(terms, below)
        return filtered(replace(plan, source=self.sink(plan.source, passed)), stayed)

    def _expand(self, plan: Expand, terms: Sequence[Term]) -> Plan:
        """Keep the projections that can pass, and the input rows that one of them lets through."""
        names = [column.name for column in plan.fields]
        safe = [term for term in terms if not term.fallible and not term.optional]
        live, needs = [], []
        for projection in plan.projections:
            definitions = dict(zip(names, projection, strict=True))
            restated = (new for term in safe for new in inlined(term, definitions) or ())
            need = [term for term in restated if not term.fallible]
            if all(term.expr != FALSE for term in need):
                live.append(projection)
                needs.append(predicate_of(need))
        if not live:
            return no_rows(plan.fields)
        source = self.sink(plan.source, terms_of(disjunction(needs)))
        return filtered(Expand(source, plan.fields, tuple(live)), terms)

    def _union(self, plan: Union, terms: Sequence[Term]) -> Plan:
        branches = []
        for branch in plan.branches:
            pairs = zip(plan.fields, branch.fields, strict=True) if terms else ()
            renames = {outer.name: inner for outer, inner in pairs}
            renamed = [new for term in terms for new in inlined(term, renames) or ()]
            branches.append(self.sink(branch, renamed))
        return Union(tuple(branches), plan.fields)

    def _join(self, join: Join, terms: Sequence[Term]) -> Plan:
        left, right = names_of(join.left), names_of(join.right)
        if self.asked is not None:
            if join.mark and (verdict := joins.mark_verdict(join.mark, terms)) is not None:
                return self.sink(_without_mark(join, join.mark, verdict), terms)
            join = joins.narrowest_kind(join, terms, left, right)
        on = joins.terms_of_join(join)
        if join.kind is JoinKind.INNER:
            on, terms = [*on, *terms], []
        if self.asked is not None:
            on = list(joins.with_safe_keys(on))
        kind = join.kind
        # A filter above the join may move to a side that is never filled with NULLs.
        to_left, terms = _take(terms, left, kind not in joins.FILLS_LEFT, kind in joins.KEEPS_LEFT)
        to_right, terms = _take(terms, right, kind is JoinKind.RIGHT, kind in joins.KEEPS_RIGHT)
        # A part of the condition may move to a side whose unmatched rows are dropped.
        on_left, on = _take(on, left, kind not in joins.KEEPS_LEFT and kind is not JoinKind.ANTI)
        on_right, on = _take(on, right, kind not in joins.KEEPS_RIGHT)
        to_left, to_right = [*on_left, *to_left], [*on_right, *to_right]
        known = [*to_left, *to_right, *on]
        if kind not in joins.KEEPS_LEFT and kind is not JoinKind.ANTI:
            to_left += joins.carried(known, on, right, left)
        if kind not in joins.KEEPS_RIGHT:
            to_right += joins.carried(known, on, left, right)
        on = [term for term in on if not term.optional]
        sides = self.sink(join.left, to_left), self.sink(join.right, to_right)
        if self.asked is None:
            return filtered(joins.join_on(kind, *sides, on, left, join.mark), terms)
        if kind is JoinKind.INNER:
            return Join(kind, *sides, predicate_of(on))  # Its keys depend on the order of joins.
        joined = joins.join_on(kind, *sides, on, left, join.mark)
        return filtered(joins.with_few_right_rows(joined), terms)


def _take(
    terms: Sequence[Term], side: AbstractSet[str], allowed: bool, keeps_rows: bool = False
) -> tuple[list[Term], list[Term]]:
    """The terms for one input of a join, with what the others imply for it, and the others."""
    if not allowed or not terms:
        return [], list(terms)

    def below(term: Term) -> Sequence[Term] | None:
        return [term] if term.columns <= side and (keeps_rows or not term.fallible) else None

    passed, stayed = _split(terms, below)
    return [*passed, *(new for term in stayed for new in implied(term, side))], stayed


def _without_mark(join: Join, mark: Column, verdict: bool) -> Plan:
    kind = JoinKind.SEMI if verdict else JoinKind.ANTI
    outputs = [Named(column.name, column) for column in join.left.fields]
    outputs.append(Named(mark.name, Literal(verdict, mark.type)))
    return Project(replace(join, kind=kind, mark=None), tuple(outputs))
