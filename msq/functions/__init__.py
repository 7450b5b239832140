"""SQL's functions and operators: their entries, their type rules and their evaluation."""

from msq.functions import arithmetic, comparisons, conditional, logic, membership  # noqa: F401
from msq.functions.calls import call
from msq.functions.coercion import cast, common_type
from msq.functions.describe import describe
from msq.functions.evaluate import Evaluator, fold
from msq.functions.properties import can_fail, is_monotonic, propagates_nulls
from msq.functions.registry import Function, function, functions, is_scalar

__all__ = [
    "Evaluator",
    "Function",
    "call",
    "can_fail",
    "cast",
    "common_type",
    "describe",
    "fold",
    "function",
    "functions",
    "is_monotonic",
    "is_scalar",
    "propagates_nulls",
]
