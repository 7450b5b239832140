"""Integer arithmetic that wraps around, for join keys that are computed on rows without a match.

Wherever the checked arithmetic has a result, this has the same one.
"""

import pyarrow as pa
import pyarrow.compute as pc

from msq.functions.operands import Operand
from msq.functions.parameters import MaybeConstant
from msq.functions.registry import scalar
from msq.plan.expr import Call, Expr
from segments.types import BIGINT

_OPERATIONS = {"+": "add", "-": "subtract", "*": "multiply"}


def wrapping(expr: Expr) -> Expr:
    """The expression with its outermost sums, differences and products made to wrap."""
    if isinstance(expr, Call) and expr.function in _OPERATIONS and expr.type == BIGINT:
        return Call(f"WRAPPING {expr.function}", tuple(map(wrapping, expr.args)), BIGINT)
    return expr


def _register(operator: str, operation: str) -> None:
    def kernel(x: Operand, y: Operand) -> pa.Array:
        return pc.call_function(operation, [x, y])

    scalar(f"WRAPPING {operator}", [MaybeConstant(BIGINT)] * 2, BIGINT, internal=True)(kernel)


for _operator, _operation in _OPERATIONS.items():
    _register(_operator, _operation)
