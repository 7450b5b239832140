"""Neighbouring joins that may run in any order, taken apart into inputs and terms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from msq.plan.expr import Call, Column, Expr, Named, substitute
from msq.plan.nodes import Filter, Join, JoinKind, Plan, Project
from msq.plan.rules.joins import terms_of_join
from msq.plan.rules.predicates import Term, terms_of
from msq.plan.rules.properties import names_of
from msq.session import Session

# What the columns that were renamed inside the region stand for.
_Renames: TypeAlias = dict[str, Expr]


@dataclass(slots=True)
class Input:
    """Any kind but INNER makes this the right side of a join on its own terms."""

    plan: Plan
    kind: JoinKind = JoinKind.INNER
    terms: list[Term] = field(default_factory=list)
    mark: Column | None = None


def is_region(plan: Plan) -> bool:
    match plan:
        case Join(JoinKind.INNER):
            return True
        case Join(kind):
            # A join that can fail must not meet more rows than it does now.
            fixed = kind in (JoinKind.FULL, JoinKind.SINGLE)
            return not fixed and not any(term.fallible for term in terms_of_join(plan))
        case Filter(source):
            return is_region(source)
        case Project(source, outputs):
            return not any(isinstance(out.expr, Call) for out in outputs) and is_region(source)
    return False


class Region:
    def __init__(self, plan: Plan, prepare: Callable[[Plan], Plan], session: Session) -> None:
        self.inputs: list[Input] = []
        self.terms: list[Term] = []  # Lower ones first.
        self.owners: dict[str, int] = {}  # The mask of each column's input.
        self._prepare, self._session = prepare, session
        renames = self._collect(plan)
        self.outputs = tuple(Named(c.name, renames.get(c.name, c)) for c in plan.fields)

    def mask(self, columns: Iterable[str]) -> int:
        return sum({self.owners[name] for name in columns})

    def _collect(self, plan: Plan) -> _Renames:
        if not is_region(plan):
            return self._add(Input(plan))
        match plan:
            case Filter(source, predicate):
                renames = self._collect(source)
                self.terms += _renamed(terms_of(predicate), renames)
                return renames
            case Project(source, outputs):
                inner = self._collect(source)
                exprs = ((output, substitute(output.expr, inner)) for output in outputs)
                return {output.name: expr for output, expr in exprs if expr != output.column}
            case Join(JoinKind.INNER, left, right):
                renames = self._collect(left) | self._collect(right)
                self.terms += _renamed(terms_of_join(plan), renames)
                return renames
        assert isinstance(plan, Join)
        if plan.kind is JoinKind.RIGHT:
            renames, attached = self._collect(plan.right), Input(plan.left, JoinKind.LEFT)
        else:
            renames = self._collect(plan.left)
            attached = Input(plan.right, plan.kind, mark=plan.mark)
        renames |= self._add(attached)
        attached.terms = _renamed(terms_of_join(plan), renames)
        return renames

    def _add(self, added: Input) -> _Renames:
        added.plan = self._prepare(added.plan)
        renames: _Renames = {}
        if not self.owners.keys().isdisjoint(names_of(added.plan)):
            # Uses of a shared plan have the same names once the projections above them are gone.
            fresh = {old: self._session.column(old.label, old.type) for old in added.plan.fields}
            added.plan = Project(added.plan, tuple(Named(n.name, o) for o, n in fresh.items()))
            renames = {old.name: new for old, new in fresh.items()}
        names = names_of(added.plan) | ({added.mark.name} if added.mark else set())
        self.owners.update(dict.fromkeys(names, 1 << len(self.inputs)))
        self.inputs.append(added)
        return renames


def _renamed(terms: list[Term], renames: Mapping[str, Expr]) -> list[Term]:
    return [
        term if renames.keys().isdisjoint(term.columns) else Term.of(substitute(term.expr, renames))
        for term in terms
    ]
