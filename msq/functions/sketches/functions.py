"""Functions of sketches."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import reduce, wraps
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.reduction import Columns, Reduction
from msq.functions.aggregates.sums import doubles, integers
from msq.functions.operands import invalid
from msq.functions.parameters import Constant, OneOrMore, Optional
from msq.functions.registry import Rewrite, macro, scalar
from msq.functions.sketches import hll, quantiles, theta
from msq.functions.sketches.library import answers
from msq.functions.sketches.parameters import (
    DEFAULT_LAYOUT,
    DEFAULT_LG_K,
    DEFAULT_SIZE,
    DEVIATIONS,
    FRACTION,
    LAYOUT,
    LG_K,
    SIZE,
)
from msq.functions.sketches.types import HLL, QUANTILES, THETA, sketch_named
from msq.functions.strings import decode_base64
from msq.plan.expr import Call, Expr, Literal
from segments import columns as cols
from segments.kernel import Vector
from segments.types import BIGINT, BOOLEAN, DOUBLE, JSON, NULL, VARCHAR, array_of

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "sketches"

_DOUBLES = array_of(DOUBLE)


def _skipping_nulls(compute: Callable[..., pa.Array]) -> Callable[..., pa.Array]:
    """Keeps the rows in which a column is NULL from a kernel, and gives NULL for them."""

    @wraps(compute)
    def on_known_rows(*args: Any) -> pa.Array:
        masks = [cols.validity(arg) for arg in args if isinstance(arg, pa.Array) and arg.null_count]
        if not masks:
            return compute(*args)
        known = np.logical_and.reduce(np.array(masks))
        results = compute(
            *(arg.filter(known) if isinstance(arg, pa.Array) else arg for arg in args)
        )
        return cols.take_or_null(results, np.where(known, np.cumsum(known) - 1, -1))

    return on_known_rows


def _with_defaults(*defaults: Literal) -> Rewrite:
    """Fills in the sizes that may be left off the front of a list of sketches."""

    def rewrite(args: Sequence[Expr], session: Session) -> Sequence[Expr]:
        if not args[0].type.is_number:
            return [*defaults, *args]
        if len(args) <= len(defaults) or any(arg.type == NULL for arg in args[: len(defaults)]):
            raise invalid("A union or intersection takes all its sizes or none, and then sketches.")
        return args

    return rewrite


def _united(reduction: Reduction, sketches: Sequence[pa.Array]) -> Columns:
    rows = np.arange(len(sketches[0]), dtype=np.int32)
    return reduction.start(
        [cols.concat(sketches)], Grouping(np.tile(rows, len(sketches)), len(rows))
    )


def _arrays(elements: Sequence[Vector]) -> pa.Array:
    offsets = np.arange(len(elements[0]) + 1) * len(elements)
    return cols.from_list_parts(offsets, doubles(np.column_stack(elements).ravel()))


@macro(
    "DECODE_BASE64_COMPLEX",
    (Constant(VARCHAR, sketch_named), VARCHAR),
    NULL,
    aliases=("COMPLEX_DECODE_BASE64",),
)
def decode_base64_complex(session: Session, type_: Literal, text: Expr) -> Expr:
    """The sketch that is spelled in Base64, as Druid and DataSketches serialise it.

    `type` is `'HLLSketch'`, `'thetaSketch'` or `'quantilesDoublesSketch'`.
    """
    if type_.value is None:
        raise invalid("DECODE_BASE64_COMPLEX needs the name of a type, such as 'HLLSketch'.")
    return Call("DECODE SKETCH", (text, type_), sketch_named(str(type_.value)))


@scalar("DECODE SKETCH", (VARCHAR, Constant(VARCHAR)), NULL, fails=True, internal=True)
def decode_sketch(text: pa.Array, name: str) -> pa.Array:
    sketches = decode_base64(text)
    parsers = {HLL: hll.parsed, THETA: theta.parsed, QUANTILES: quantiles.parsed}
    parsers[sketch_named(name)](sketches.drop_null())  # So that nothing unreadable is stored.
    return sketches


@scalar("HLL_SKETCH_ESTIMATE", (HLL, Optional(Constant(BOOLEAN))), DOUBLE)
@_skipping_nulls
def hll_estimate(sketch: pa.Array, round_: bool = False) -> pa.Array:
    """The estimated number of distinct values; a whole number if `round` is true."""
    estimates = hll.estimates(sketch)
    return doubles(np.floor(cols.numbers(estimates) + 0.5)) if round_ else estimates


@scalar("HLL_SKETCH_ESTIMATE_WITH_ERROR_BOUNDS", (HLL, Optional(DEVIATIONS)), _DOUBLES)
def hll_bounds(sketch: pa.Array, deviations: int = 1) -> pa.Array:
    """The estimate, a lower and an upper bound, at 1 (the default), 2 or 3 standard deviations."""
    return answers(sketch, HLL, lambda one: _bounds(one, deviations), _DOUBLES)


def _bounds(sketch: Any, deviations: int) -> list[float]:
    return [
        sketch.get_estimate(),
        sketch.get_lower_bound(deviations),
        sketch.get_upper_bound(deviations),
    ]


@scalar(
    "HLL_SKETCH_UNION",
    (Optional(LG_K), Optional(LAYOUT), OneOrMore(HLL)),
    HLL,
    strict=False,
    rewrite=_with_defaults(Literal(DEFAULT_LG_K, BIGINT), Literal(DEFAULT_LAYOUT, VARCHAR)),
    syntax="HLL_SKETCH_UNION([lg_k, type,] sketch, ...)",
)
def hll_union(lg_k: int, layout: str, *sketches: pa.Array) -> pa.Array:
    """A sketch of the values that are in any of the sketches. NULL counts as an empty sketch."""
    reduction = hll.Hll(lg_k, stored=True)
    return reduction.serialized(layout, *_united(reduction, sketches))


@scalar("HLL_SKETCH_TO_STRING", HLL, VARCHAR)
def hll_text(sketch: pa.Array) -> pa.Array:
    """A summary for people."""
    return answers(sketch, HLL, lambda one: one.to_string(), VARCHAR)


@scalar("THETA_SKETCH_ESTIMATE", THETA, DOUBLE)
@_skipping_nulls
def theta_estimate(sketch: pa.Array) -> pa.Array:
    """The estimated number of distinct values."""
    return theta.estimates(*theta.parsed(sketch))


@scalar("THETA_SKETCH_ESTIMATE_WITH_ERROR_BOUNDS", (THETA, DEVIATIONS), JSON)
def theta_bounds(sketch: pa.Array, deviations: int) -> pa.Array:
    """An object with `estimate`, `highBound` and `lowBound` at `numStdDev` of 1, 2 or 3."""

    def described(one: Any) -> str:
        estimate, low, high = _bounds(one, deviations)
        fields = {"estimate": estimate, "highBound": high, "lowBound": low, "numStdDev": deviations}
        return json.dumps(fields, separators=(",", ":"))

    return answers(sketch, THETA, described, JSON)


def _set_operation(name: str) -> Callable[[Callable[..., pa.Array]], Callable[..., pa.Array]]:
    return scalar(
        name,
        (Optional(SIZE), OneOrMore(THETA)),
        THETA,
        strict=False,
        rewrite=_with_defaults(Literal(DEFAULT_SIZE, BIGINT)),
        syntax=f"{name}([size,] sketch, ...)",
    )


@_set_operation("THETA_SKETCH_UNION")
def theta_union(size: int, *sketches: pa.Array) -> pa.Array:
    """A sketch of the values that are in any of the sketches. NULL counts as an empty sketch."""
    return theta.serialized(*_united(theta.Theta(size, stored=True), sketches))


@_set_operation("THETA_SKETCH_INTERSECT")
def theta_intersect(size: int, *sketches: pa.Array) -> pa.Array:
    """A sketch of the values that are in all of the sketches."""
    return _filtered(sketches, shared=True)


@_set_operation("THETA_SKETCH_NOT")
def theta_not(size: int, *sketches: pa.Array) -> pa.Array:
    """A sketch of the values that are in the first sketch and in none of the others."""
    return _filtered(sketches, shared=False)


def _filtered(sketches: Sequence[pa.Array], *, shared: bool) -> pa.Array:
    """The result is no larger than the first sketch, so no size applies."""
    states = (theta.parsed(column.fill_null(theta.EMPTY_SKETCH)) for column in sketches)
    return theta.serialized(*reduce(lambda a, b: theta.filtered(a, b, shared=shared), states))


@scalar("QUANTILES COUNT", QUANTILES, BIGINT, internal=True)
@_skipping_nulls
def quantiles_count(sketch: pa.Array) -> pa.Array:
    return integers(quantiles.parsed(sketch).n)


@scalar("DS_GET_QUANTILE", (QUANTILES, FRACTION), DOUBLE)
@_skipping_nulls
def get_quantile(sketch: pa.Array, fraction: float) -> pa.Array:
    """The value below which about `fraction` of the numbers lie; NaN for an empty sketch."""
    return doubles(*quantiles.parsed(sketch).quantiles([fraction]))


@scalar("DS_GET_QUANTILES", (QUANTILES, OneOrMore(FRACTION)), _DOUBLES)
@_skipping_nulls
def get_quantiles(sketch: pa.Array, *fraction: float) -> pa.Array:
    """DS_GET_QUANTILE for each fraction."""
    return _arrays(quantiles.parsed(sketch).quantiles(fraction))


@scalar("DS_RANK", (QUANTILES, DOUBLE), DOUBLE)
@_skipping_nulls
def rank(sketch: pa.Array, value: pa.Array) -> pa.Array:
    """About what share of the numbers are below the value; NaN for an empty sketch."""
    sketches = quantiles.parsed(sketch)
    return doubles(_shares(sketches.weight_below(cols.numbers(value)), sketches.n))


def _shares(weights: Vector, n: Vector) -> Vector:
    with np.errstate(invalid="ignore"):
        shares: Vector = weights / n
    return shares


def _cumulative(sketch: pa.Array, splits: Sequence[float]) -> list[Vector]:
    """How many numbers are below each split point, and then how many there are."""
    if np.isnan(splits).any() or not (np.diff(splits) > 0).all():
        raise invalid("The split points of DS_HISTOGRAM and DS_CDF must be increasing numbers.")
    sketches = quantiles.parsed(sketch)
    return [*(sketches.weight_below(np.full(len(sketch), split)) for split in splits), sketches.n]


@scalar("DS_HISTOGRAM", (QUANTILES, OneOrMore(Constant(DOUBLE))), _DOUBLES, fails=True)
@_skipping_nulls
def histogram(sketch: pa.Array, *split: float) -> pa.Array:
    """About how many numbers lie below the first split point, from each to the next, and on."""
    return _arrays(list(np.diff(_cumulative(sketch, split), axis=0, prepend=0)))


@scalar("DS_CDF", (QUANTILES, OneOrMore(Constant(DOUBLE))), _DOUBLES, fails=True)
@_skipping_nulls
def cdf(sketch: pa.Array, *split: float) -> pa.Array:
    """DS_RANK at each split point, and then 1."""
    counts = _cumulative(sketch, split)
    return _arrays([_shares(below, counts[-1]) for below in counts])


@scalar("DS_QUANTILE_SUMMARY", QUANTILES, VARCHAR)
def quantile_summary(sketch: pa.Array) -> pa.Array:
    """A summary for people."""
    return answers(sketch, QUANTILES, lambda one: one.to_string(), VARCHAR)
