"""Arithmetic on long columns of integers that are small enough for nothing to go wrong.

Arrow checks each row, and does not vectorise. One pass here finds the results and the operands'
sizes, and the results are used only if those sizes show them to be right.
"""

from enum import IntEnum

import numpy as np

from segments.kernel import Vector, inline_kernel, leaf_kernel, read_only

_EXACT_IN_DOUBLES = 1 << 53


class Operator(IntEnum):
    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    REMAINDER = 4


def unless_risky(operator: Operator, left: Vector, right: Vector) -> Vector | None:
    """Either operand may be one value for all rows."""
    results = np.empty(max(len(left), len(right)), np.int64)
    *sizes, has_zero = _operate(operator.value, read_only(left), read_only(right), results)
    first, second = (size + 1 for size in sizes)
    if operator >= Operator.DIVIDE:
        is_safe = max(first, second) < _EXACT_IN_DOUBLES and not has_zero
    else:
        is_safe = (first * second if operator is Operator.MULTIPLY else first + second) < 1 << 63
    return results if is_safe else None


@leaf_kernel
def _operate(operator: int, left: Vector, right: Vector, results: Vector) -> tuple[int, int, bool]:
    """A loop for each case, as only one with no choice left in it vectorises."""
    if len(right) < len(results):
        return _by_operator(operator, left, right, results, 1, 0)
    if len(left) < len(results):
        return _by_operator(operator, left, right, results, 0, 1)
    return _by_operator(operator, left, right, results, 1, 1)


@inline_kernel
def _by_operator(
    operator: int, left: Vector, right: Vector, results: Vector, left_step: int, right_step: int
) -> tuple[int, int, bool]:
    if operator == Operator.ADD.value:
        return _each_row(Operator.ADD.value, left, right, results, left_step, right_step)
    if operator == Operator.SUBTRACT.value:
        return _each_row(Operator.SUBTRACT.value, left, right, results, left_step, right_step)
    if operator == Operator.MULTIPLY.value:
        return _each_row(Operator.MULTIPLY.value, left, right, results, left_step, right_step)
    if operator == Operator.DIVIDE.value:
        return _each_row(Operator.DIVIDE.value, left, right, results, left_step, right_step)
    return _each_row(Operator.REMAINDER.value, left, right, results, left_step, right_step)


@inline_kernel
def _each_row(
    operator: int, left: Vector, right: Vector, results: Vector, left_step: int, right_step: int
) -> tuple[int, int, bool]:
    """Gives numbers that no operand's size exceeds by more than one, and whether a divisor is 0."""
    left_sizes = right_sizes = zeros = 0
    only_left, only_right = left[0], right[0]
    for row in range(len(results)):
        x, y = left[row] if left_step else only_left, right[row] if right_step else only_right
        left_sizes, right_sizes = left_sizes | x ^ x >> 63, right_sizes | y ^ y >> 63
        first, second = np.uint64(x), np.uint64(y)
        if operator < Operator.DIVIDE.value:
            wrapped = first + second if operator == Operator.ADD.value else first - second
            results[row] = first * second if operator == Operator.MULTIPLY.value else wrapped
        else:
            zeros += y == 0
            quotient = np.uint64(np.int64(np.float64(x) / np.float64(y + (y == 0))))
            results[row] = (
                quotient if operator == Operator.DIVIDE.value else first - quotient * second
            )
    return left_sizes, right_sizes, zeros > 0
