"""The arithmetic operators. Integers stay exact or fail; doubles follow IEEE 754."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions.coercion import common_type
from msq.functions.integer_arithmetic import Operator, unless_risky
from msq.functions.operands import (
    MIN_BIGINT,
    Operand,
    column_of,
    invalid,
    overflow,
    row_count,
    values_of,
)
from msq.functions.parameters import NUMBER, MaybeConstant
from msq.functions.registry import scalar
from msq.plan.expr import Call, Expr, Literal
from segments.errors import Error
from segments.kernel import Vector
from segments.types import BIGINT, DATE, DOUBLE

TOPIC = "operators"

_FEW_ROWS = 4096  # Arrow takes these sooner than a kernel loads.
_IN_NUMPY: dict[str, np.ufunc] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "remainder": np.fmod,
    "negate": np.negative,
    "abs": np.absolute,
}
TWO_NUMBERS = (MaybeConstant(NUMBER), MaybeConstant(NUMBER))


def of_integers(call: Call) -> bool:
    return BIGINT in (call.type, call.type.element)


def _finite_constant(call: Call) -> float | None:
    second = call.args[1]
    value = second.value if isinstance(second, Literal) else None
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def _by_finite(call: Call) -> bool:
    return _finite_constant(call) is not None


def _by_positive(call: Call) -> bool:
    return (_finite_constant(call) or 0) > 0


def division_can_fail(call: Call) -> bool:
    return of_integers(call) and _finite_constant(call) in (None, 0, -1)


def checked(name: str, operation: str, may_overflow: bool = True) -> Callable[..., pa.Array]:
    """Arrow's function of that name, with its failures as ours."""
    plain = pc.get_function(name)
    strict = pc.get_function(f"{name}_checked") if may_overflow else plain

    def apply(*operands: Operand) -> pa.Array:
        if row_count(*operands) > _FEW_ROWS and (found := _vectorised(name, operands)) is not None:
            return column_of(found, *operands)
        try:
            return (strict if pa.types.is_integer(operands[0].type) else plain).call(operands)
        except pa.ArrowInvalid as error:
            raise (_zero_divisor() if "zero" in str(error) else overflow(operation)) from None

    return apply


def _vectorised(name: str, operands: Sequence[Operand]) -> Vector | None:
    """The results, if no row can fail."""
    kind = operands[0].type
    if kind not in (BIGINT.arrow, DOUBLE.arrow):
        return None
    values = list(map(values_of, operands))
    if kind == BIGINT.arrow and len(values) == 2:
        return unless_risky(Operator[name.upper()], *values)
    if kind == BIGINT.arrow and values[0].min() == MIN_BIGINT:  # It has no opposite.
        return None
    with np.errstate(all="ignore"):
        results: Vector = _IN_NUMPY[name](*values)
    return results


def _zero_divisor() -> Error:
    return Error("QueryRuntimeError", "Division by zero. SAFE_DIVIDE gives NULL instead.")


_add = checked("add", "An addition")
_subtract = checked("subtract", "A subtraction")
_multiply = checked("multiply", "A multiplication")
_divide = checked("divide", "A division")
_remainder = checked("remainder", "A remainder", may_overflow=False)
_negate = checked("negate", "A negation")


def _not_dates(args: Sequence[Expr], _: object) -> Sequence[Expr]:
    if any(arg.type == DATE for arg in args):  # Days would be meant, and milliseconds given.
        raise invalid(
            "A DATE is not a number. Add an INTERVAL, or use TIMESTAMPADD or TIMESTAMPDIFF."
        )
    return args


@scalar(
    "+",
    TWO_NUMBERS,
    common_type,
    fails=of_integers,
    monotonic=_by_finite,
    rewrite=_not_dates,
    syntax="x + y",
)
def add(x: Operand, y: Operand) -> pa.Array:
    """The sum: BIGINT if both are integers, and otherwise DOUBLE. Integer overflow is an error."""
    return _add(x, y)


@scalar(
    "-",
    TWO_NUMBERS,
    common_type,
    fails=of_integers,
    monotonic=_by_finite,
    rewrite=_not_dates,
    syntax="x - y",
)
def subtract(x: Operand, y: Operand) -> pa.Array:
    """The difference."""
    return _subtract(x, y)


@scalar("*", TWO_NUMBERS, common_type, fails=of_integers, monotonic=_by_positive, syntax="x * y")
def multiply(x: Operand, y: Operand) -> pa.Array:
    """The product."""
    return _multiply(x, y)


@scalar(
    "/", TWO_NUMBERS, common_type, fails=division_can_fail, monotonic=_by_positive, syntax="x / y"
)
def divide(x: Operand, y: Operand) -> pa.Array:
    """The quotient. Of integers it drops the fraction, and a zero divisor is an error."""
    return _divide(x, y)


@scalar(
    "%",
    TWO_NUMBERS,
    common_type,
    aliases=("MOD",),
    fails=division_can_fail,
    syntax="x % y",
)
def remainder(x: Operand, y: Operand) -> pa.Array:
    """What is left of a division, with the sign of `x`."""
    return _remainder(x, y)


@scalar("NEGATE", NUMBER, common_type, fails=of_integers, syntax="-x")
def negate(x: pa.Array) -> pa.Array:
    """The number with its sign changed."""
    return _negate(x)
