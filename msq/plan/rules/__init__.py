"""The optimiser: plain functions from a plan to an equivalent one.

No rule makes an expression that can fail meet a row that it would not have met, except that a
join's only key is computed for every row of its input.
"""

from __future__ import annotations

from msq.plan.expr import Expr
from msq.plan.nodes import Aggregate, Join, Limit, Plan, Shared, Sort
from msq.plan.rules.columns import prune_columns
from msq.plan.rules.distinct import group_distinct_arguments
from msq.plan.rules.early_grouping import group_before_joins
from msq.plan.rules.filters import push_filters, sink
from msq.plan.rules.group_keys import drop_derived_keys
from msq.plan.rules.join_order import reorder_joins
from msq.plan.rules.limits import push_limits
from msq.plan.rules.logged_bounds import read_logged_bounds
from msq.plan.rules.predicates import terms_of
from msq.plan.rules.sharing import distinct_nodes, inline_single_uses
from msq.plan.rules.subcolumns import read_subcolumns
from msq.session import Session


def optimize(plan: Plan, session: Session) -> Plan:
    """An equivalent plan with the same fields in the same order."""
    kinds = {type(node) for node in distinct_nodes(plan)}
    if Shared in kinds:
        plan = inline_single_uses(plan)
    if Sort in kinds or Limit in kinds:
        plan = push_limits(plan)
    plan = push_filters(plan)
    if Shared in kinds:
        plan = inline_single_uses(plan)  # Filters may have ruled some uses out.
    plan = read_subcolumns(plan, session)
    if Aggregate in kinds:
        plan = drop_derived_keys(group_distinct_arguments(plan, session))
    if Join in kinds:
        # Pruning first clears unused joins and computed columns out of the way.
        plan = reorder_joins(prune_columns(plan), session)
    plan = prune_columns(plan)
    if Aggregate in kinds and (bounded := read_logged_bounds(plan)) is not plan:
        plan = prune_columns(bounded)
    if Join in kinds and Aggregate in kinds:
        plan = group_before_joins(plan, session)
    return plan


def push_filter(plan: Plan, predicate: Expr) -> Plan:
    """The rows of an optimised plan for which the predicate is true. Joins keep their order."""
    return sink(plan, [t for t in terms_of(predicate) if not (t.optional and t.fallible)])
