"""Aggregates of numbers."""

from functools import partial

import numpy as np
import pyarrow as pa

from msq.functions.aggregates.registry import Part, Recipe, aggregate, reduced
from msq.functions.aggregates.sums import (
    Bits,
    Count,
    DoubleSum,
    IntegerSum,
    Moments,
    doubles,
    or_zero,
)
from msq.functions.operands import overflow
from msq.functions.parameters import ANY, NUMBER, Optional
from msq.plan.expr import Expr
from segments import columns as cols
from segments.types import BIGINT, DOUBLE

TOPIC = "aggregates"


@aggregate(
    "COUNT",
    Optional(ANY),
    BIGINT,
    distinct="values",
    merged_by="SUM",
    syntax="COUNT(* | [DISTINCT] x)",
)
def count(*x: Expr) -> Recipe:
    """The number of rows, or of rows in which `x` is not NULL.

    With DISTINCT, the exact number of different values; each value of a multi-value string counts.
    On a stored HLL or Theta sketch, DISTINCT gives the sketches' estimate.
    """
    return reduced(Count(), *x)


@aggregate("SUM", NUMBER, lambda types: types[0], distinct="values", merged_by="SUM")
def total(x: Expr) -> Recipe:
    """The sum: BIGINT for integers, and an error if it does not fit; otherwise DOUBLE."""
    if x.type == DOUBLE:
        return reduced(DoubleSum(), x)
    return reduced(IntegerSum(), x, finish=_exact_sum)


def _exact_sum(wrapped: pa.Array, carries: pa.Array) -> pa.Array:
    if carries.null_count < len(carries) and or_zero(carries).any():
        raise overflow("SUM")
    return wrapped


@aggregate("AVG", NUMBER, DOUBLE, distinct="values")
def average(x: Expr) -> Recipe:
    """The mean, which is a DOUBLE even for integers."""
    return Recipe((Part(Count(), (x,)), *total(x).parts), _mean)


def _mean(counts: pa.Array, sums: pa.Array, carries: pa.Array | None = None) -> pa.Array:
    totals = cols.numbers(sums)
    if carries is not None and carries.null_count < len(carries):
        totals = totals + or_zero(carries) * 2.0**64
    with np.errstate(all="ignore"):
        return doubles(totals / cols.numbers(counts), cols.validity(sums))


def _spread(x: Expr, lost: int, power: float) -> Recipe:
    """`lost` is the degrees of freedom that estimating the mean costs."""
    return reduced(Moments(), x, finish=partial(_deviation, lost, power))


def _deviation(lost: int, power: float, counts: pa.Array, *moments: pa.Array) -> pa.Array:
    freedom = cols.numbers(counts) - lost
    with np.errstate(all="ignore"):
        return doubles((cols.numbers(moments[-1]) / freedom) ** power, freedom > 0)


@aggregate("VAR_POP", DOUBLE, DOUBLE, distinct="values")
def var_pop(x: Expr) -> Recipe:
    """The variance of a population."""
    return _spread(x, 0, 1)


@aggregate("VAR_SAMP", DOUBLE, DOUBLE, distinct="values", aliases=("VARIANCE",))
def var_samp(x: Expr) -> Recipe:
    """The variance of a sample; NULL for fewer than two values."""
    return _spread(x, 1, 1)


@aggregate("STDDEV_POP", DOUBLE, DOUBLE, distinct="values")
def stddev_pop(x: Expr) -> Recipe:
    """The standard deviation of a population."""
    return _spread(x, 0, 0.5)


@aggregate("STDDEV_SAMP", DOUBLE, DOUBLE, distinct="values", aliases=("STDDEV",))
def stddev_samp(x: Expr) -> Recipe:
    """The standard deviation of a sample; NULL for fewer than two values."""
    return _spread(x, 1, 0.5)


@aggregate("BIT_AND", BIGINT, BIGINT, distinct="ignored", merged_by="BIT_AND")
def bit_and(x: Expr) -> Recipe:
    """The bits that are set in every value."""
    return reduced(Bits(np.bitwise_and), x)


@aggregate("BIT_OR", BIGINT, BIGINT, distinct="ignored", merged_by="BIT_OR")
def bit_or(x: Expr) -> Recipe:
    """The bits that are set in any value."""
    return reduced(Bits(np.bitwise_or), x)


@aggregate("BIT_XOR", BIGINT, BIGINT, distinct="values", merged_by="BIT_XOR")
def bit_xor(x: Expr) -> Recipe:
    """The bits that are set in an odd number of values."""
    return reduced(Bits(np.bitwise_xor), x)
