"""Order joins by the estimated size of their results."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from msq.plan.estimates import Profiler, paired
from msq.plan.expr import Call, Column, Expr, columns_in, substitute
from msq.plan.nodes import Join, JoinKind, Plan, Project, Shared, map_children
from msq.plan.rules.filters import filtered, sink
from msq.plan.rules.join_region import Input, Region, is_region
from msq.plan.rules.join_search import Attachment, Equality, Graph, Restriction, Tree
from msq.plan.rules.joins import equality_of, join_on, key_of
from msq.plan.rules.predicates import Term, treats_equals_alike
from msq.plan.rules.properties import known_terms, names_of
from msq.plan.selectivity import (
    composite_domain,
    filtered_share,
    key_domain,
    match_share,
    pairing_share,
)
from msq.session import Session
from segments.types import BOOLEAN


def reorder_joins(plan: Plan, session: Session) -> Plan:
    """Columns come out in the same order, but nodes may yield some that nothing uses."""
    profiler = Profiler()
    shared: dict[int, Plan] = {}

    def visit(node: Plan) -> Plan:
        if isinstance(node, Shared):
            if node.id not in shared:
                shared[node.id] = map_children(node, visit)
            return shared[node.id]
        if not is_region(node):
            return map_children(node, visit)
        region = Region(node, visit, session)
        return Project(_Planner(region, profiler).plan(), region.outputs)

    return visit(plan)


class _Placed(Struct, frozen=True):
    """A term, and the inputs that must be joined before it is tested."""

    term: Term
    inputs: int


class _Planner:
    def __init__(self, region: Region, profiler: Profiler) -> None:
        self._region = region
        self._inputs = {1 << number: each for number, each in enumerate(region.inputs)}
        self._free = sum(bit for bit, each in self._inputs.items() if each.kind is JoinKind.INNER)
        self._classes, others = self._equal_values(region.terms)
        self._placed = self._place(others)
        self._filter_inputs()
        self._profiles = {bit: profiler.profile(each.plan) for bit, each in self._inputs.items()}
        self._all = paired(list(self._profiles.values()), math.inf)

    def plan(self) -> Plan:
        graph = Graph(
            list(self._leaves()),
            list(self._equalities()),
            [self._restriction(placed) for placed in self._placed],
            {bit: self._attachment(bit) for bit in self._inputs if not bit & self._free},
        )
        return self._build(graph.best_tree())

    def _leaves(self) -> Iterator[Tree]:
        wanted = columns_in(*(output.expr for output in self._region.outputs))
        for bit, profile in self._profiles.items():
            carried = (field for field in self._inputs[bit].plan.fields if field.name in wanted)
            yield Tree(bit, profile.rows, profile.width(carried))

    def _mask(self, expr: Expr) -> int:
        return self._region.mask(columns_in(expr))

    def _equal_values(self, terms: Sequence[Term]) -> tuple[list[dict[Expr, int]], list[Term]]:
        """Classes of equal expressions, each with the mask of its one input; the other terms."""
        classes: list[dict[Expr, int]] = []
        others = []
        for term in terms:
            key = None if term.fallible else equality_of(term)
            members = {side: self._mask(side) for side in (key.left, key.right)} if key else {}
            simple = all(bit in self._inputs and bit & self._free for bit in members.values())
            if not key or key.nulls_equal or not simple or len(set(members.values())) < 2:
                others.append(term)
                continue
            for joined in [each for each in classes if not each.keys().isdisjoint(members)]:
                classes.remove(joined)
                members = joined | members
            classes.append(members)
        return classes, others

    def _place(self, terms: Sequence[Term]) -> list[_Placed]:
        """A term that can fail waits for all the joins, unless it is the only key of one."""
        everything = sum(self._inputs)
        placed: list[_Placed] = []
        groups = self._keyed_groups(terms) if any(term.fallible for term in terms) else []
        for term in terms:
            inputs = self._region.mask(term.columns)
            if term.fallible:
                touched = [group for group in groups if group & inputs]
                if len(touched) < 2 or not equality_of(term):
                    placed.append(_Placed(term, everything))
                    continue
                inputs = sum(touched)
                groups = _merged(groups, inputs)
                # Earlier terms may be there to shield it.
                for position, earlier in enumerate(placed):
                    if earlier.inputs == everything and not self._mask(earlier.term.expr) & ~inputs:
                        placed[position] = replace(earlier, inputs=inputs)
            placed.append(_Placed(term, inputs or everything))
        return placed

    def _keyed_groups(self, terms: Sequence[Term]) -> list[int]:
        """The sets of inputs that keys which cannot fail hold together."""
        groups = list(self._inputs)
        for term in terms:
            key = None if term.fallible else equality_of(term)
            if key and columns_in(key.left) and columns_in(key.right):
                groups = _merged(groups, self._region.mask(term.columns))
        for members in self._classes:
            groups = _merged(groups, sum(set(members.values())))
        for bit, each in self._inputs.items():
            groups = _merged(groups, bit | self._mask_of_terms(each.terms))
        return groups

    def _mask_of_terms(self, terms: Iterable[Term]) -> int:
        return self._region.mask(name for term in terms for name in term.columns)

    def _filter_inputs(self) -> None:
        """Give each input its own terms, and what its keys must equal in the other inputs."""
        own = self._inputs.keys() & {p.inputs for p in self._placed if p.inputs & self._free}
        added = {bit: [p.term for p in self._placed if p.inputs == bit] for bit in own}
        self._placed = [placed for placed in self._placed if placed.inputs not in own]
        known = {bit: known_terms(each.plan) for bit, each in self._inputs.items()}
        for members in self._classes:
            firsts: dict[int, Expr] = {}
            tests: dict[Expr, None] = {}
            stand_in = Column("", next(iter(members)).type)
            for member, bit in members.items():
                if firsts.setdefault(bit, member) is not member:
                    added.setdefault(bit, []).append(_equal(firsts[bit], member))
                for term in known[bit]:
                    about = isinstance(member, Column) and term.columns == {member.name}
                    if about and not term.fallible and treats_equals_alike(term.expr):
                        tests[substitute(term.expr, dict.fromkeys(term.columns, stand_in))] = None
            for bit, member in firsts.items():
                carried = (Term.of(substitute(test, {stand_in.name: member})) for test in tests)
                added.setdefault(bit, []).extend(t for t in carried if t not in known[bit])
        for bit, terms in added.items():
            self._inputs[bit].plan = sink(self._inputs[bit].plan, terms)

    def _equalities(self) -> Iterator[Equality]:
        spreads = [
            {bit: self._profiles[bit].spread(member) for member, bit in members.items()}
            for members in self._classes
        ]
        for by_input in spreads:
            yield Equality(sum(by_input), 1 / key_domain(list(by_input.values())))
        # Columns that make one key together are less selective than the product of their shares.
        masks = [sum(by_input) for by_input in spreads]
        overlaps = {first & second for i, first in enumerate(masks) for second in masks[:i]}
        for inputs in sorted(mask for mask in overlaps if mask.bit_count() > 1):
            keys = [by_input for by_input in spreads if not inputs & ~sum(by_input)]
            apart = math.prod(float(key_domain(list(key.values()))) for key in keys)
            members = [[key[bit] for bit in sorted(key) if bit & inputs] for key in keys]
            yield Equality(inputs, max(apart / composite_domain(members), 1))

    def _restriction(self, placed: _Placed) -> Restriction:
        key = equality_of(placed.term)
        if key and (left := self._mask(key.left)) and (right := self._mask(key.right)):
            share = pairing_share([(self._all.spread(key.left), self._all.spread(key.right))])
            return Restriction(placed.inputs, share, (left, right))
        return Restriction(placed.inputs, filtered_share(placed.term.expr, self._all.spread), None)

    def _attachment(self, bit: int) -> Attachment:
        attached, profile = self._inputs[bit], self._profiles[bit]
        names = names_of(attached.plan)
        keys = [key for term in attached.terms if (key := key_of(term, names))]
        pairs = [(self._all.spread(key.right), profile.spread(key.left)) for key in keys]
        matches = profile.rows * pairing_share(pairs)
        if attached.kind in (JoinKind.SEMI, JoinKind.ANTI):
            residual = len(keys) < len(attached.terms)
            share = match_share(pairs, residual, attached.kind is JoinKind.ANTI)
        else:
            share = max(matches, 1) if attached.kind is JoinKind.LEFT else 1
        return Attachment(self._mask_of_terms(attached.terms) & ~bit, share, matches, bool(keys))

    def _build(self, tree: Tree) -> Plan:
        if tree.parts is None:
            return self._inputs[tree.inputs].plan
        first, second = tree.parts
        attached = not second.inputs & self._free
        terms = [
            placed.term
            for placed in self._placed
            if not placed.inputs & ~tree.inputs
            and placed.inputs & second.inputs
            and (attached or placed.inputs & first.inputs)
        ]
        left, right = self._build(first), self._build(second)
        if attached:
            return filtered(_attach(left, self._inputs[second.inputs]), terms)
        keys = self._keys(first.inputs, second.inputs)
        return join_on(JoinKind.INNER, left, right, [*keys, *terms], names_of(left))

    def _keys(self, left: int, right: int) -> list[Term]:
        """Each side's keys come from one input if they can, so that a scan can filter by them."""
        spanning = [
            members
            for members in self._classes
            if all(any(bit & side for bit in members.values()) for side in (left, right))
        ]
        uses = Counter(bit for members in spanning for bit in members.values())

        def best(members: dict[Expr, int], side: int) -> Expr:
            choices = (member for member, bit in members.items() if bit & side)
            return max(choices, key=lambda member: uses[members[member]])

        return [_equal(best(members, left), best(members, right)) for members in spanning]


def _attach(left: Plan, right: Input) -> Join:
    return join_on(right.kind, left, right.plan, right.terms, names_of(left), right.mark)


def _equal(first: Expr, second: Expr) -> Term:
    return Term.of(Call("=", (first, second), BOOLEAN))


def _merged(groups: Sequence[int], inputs: int) -> list[int]:
    """Disjoint masks, with those that touch the inputs made one."""
    return [*(g for g in groups if not g & inputs), sum(g for g in groups if g & inputs)]
