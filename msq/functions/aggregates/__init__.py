"""Aggregates: vectorised reductions of groups to mergeable states, and of states to results."""

from msq.functions.aggregates.calls import aggregate_call, is_aggregate, recipe_of
from msq.functions.aggregates.pairs import VALUE_TYPES
from msq.functions.aggregates.registry import aggregates
from msq.functions.aggregates.rollup import finalized, merge_rule, merging, unfinalized
from msq.functions.sketches.types import FINALIZERS

COMPLEX_TYPES = {sql_type.name: sql_type for sql_type in (*FINALIZERS, *VALUE_TYPES)}

__all__ = [
    "COMPLEX_TYPES",
    "aggregate_call",
    "aggregates",
    "finalized",
    "is_aggregate",
    "merge_rule",
    "merging",
    "recipe_of",
    "unfinalized",
]
