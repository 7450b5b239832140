"""What the rules may assume of a call."""

from msq.functions.per_value import mapped_positions
from msq.functions.registry import function
from msq.plan.expr import Call, Expr, Literal, walk


def can_fail(expr: Expr) -> bool:
    """Whether some row could make the expression raise."""
    calls = (part for part in walk(expr) if isinstance(part, Call))
    return any(
        fails(call) if callable(fails := function(call.function).fails) else fails for call in calls
    )


def propagates_nulls(call: Call) -> bool:
    """Whether NULL in any argument that is not a literal gives NULL."""
    return function(call.function).strict


def is_monotonic(call: Call) -> bool:
    """Whether only the first argument varies, and the result never decreases as it grows."""
    if not all(isinstance(arg, Literal) for arg in call.args[1:]) or mapped_positions(call):
        return False
    monotonic = function(call.function).monotonic
    return monotonic(call) if callable(monotonic) else monotonic
