"""Aggregates that build or merge sketches."""

from functools import partial

import numpy as np
import pyarrow as pa

from msq.functions.aggregates.registry import Recipe, aggregate, reduced, refuse_aggregates
from msq.functions.aggregates.sums import doubles, integers
from msq.functions.parameters import Constant, Kind, Skippable
from msq.functions.registry import refuse
from msq.functions.sketches import theta
from msq.functions.sketches.hll import Hll
from msq.functions.sketches.parameters import (
    DEFAULT_K,
    DEFAULT_LAYOUT,
    DEFAULT_LG_K,
    DEFAULT_SIZE,
    FRACTION,
    LAYOUT,
    LG_K,
    SIZE,
    K,
    counted_by,
)
from msq.functions.sketches.quantiles import Quantiles
from msq.functions.sketches.types import HLL, QUANTILES, THETA
from msq.plan.expr import Expr
from segments import columns as cols
from segments.types import BIGINT, DOUBLE

TOPIC = "sketches"

_HLL_ARGS = (counted_by(HLL), Skippable(LG_K, DEFAULT_LG_K), Skippable(LAYOUT, DEFAULT_LAYOUT))
_THETA_ARGS = (counted_by(THETA), Skippable(SIZE, DEFAULT_SIZE))
_RANKED = Kind("NUMBER", lambda given: given if given == QUANTILES else DOUBLE)

_NO_TUPLES = "msq has no tuple sketches. For distinct counts and set operations use DS_THETA."
_NO_FILTERS = "msq has no Bloom filters. Use IN with a subquery."

refuse_aggregates(
    "msq has HLL, Theta and quantile sketches only. For quantiles use APPROX_QUANTILE_DS.",
    "APPROX_QUANTILE_FIXED_BUCKETS",
    "TDIGEST_QUANTILE",
    "TDIGEST_GENERATE_SKETCH",
    "SPECTATOR_COUNT",
    "SPECTATOR_PERCENTILE",
)
refuse_aggregates(_NO_TUPLES, "DS_TUPLE_DOUBLES")
refuse_aggregates(_NO_FILTERS, "BLOOM_FILTER")
refuse(
    _NO_TUPLES,
    *(f"DS_TUPLE_DOUBLES_{end}" for end in ("UNION", "INTERSECT", "NOT", "METRICS_SUM_ESTIMATE")),
)
refuse(_NO_FILTERS, "BLOOM_FILTER_TEST")


def _rounded(estimates: pa.Array) -> pa.Array:
    return integers(np.minimum(cols.numbers(estimates) + 0.5, 2.0**62))


@aggregate(
    "APPROX_COUNT_DISTINCT_DS_HLL",
    _HLL_ARGS,
    BIGINT,
    distinct="ignored",
    unfinalized="DS_HLL",
    aliases=(
        "APPROX_COUNT_DISTINCT",
        "APPROX_COUNT_DISTINCT_BUILTIN",
        "APPROX_COUNT_DISTINCT_DS_HLL_UTF8",
    ),
)
def count_by_hll(x: Expr, lg_k: int, type_: str) -> Recipe:
    """An estimate of the number of distinct values, or of those in stored HLL sketches.

    The standard error is about 1.04 / sqrt(2^lg_k): 1.6% at the default `lg_k` of 12.
    """
    hll = Hll(lg_k, x.type == HLL)
    return reduced(hll, x, finish=lambda *state: _rounded(hll.estimates(*state)))


@aggregate("DS_HLL", _HLL_ARGS, HLL, distinct="ignored", merged_by="DS_HLL")
def hll_sketch(x: Expr, lg_k: int, type_: str) -> Recipe:
    """An HLL sketch of the values, or the union of HLL sketches.

    `lg_k` is from 4 to 21. `type` is `'HLL_4'` (the default), `'HLL_6'` or `'HLL_8'`: the bits that
    a register takes in storage.
    """
    hll = Hll(lg_k, x.type == HLL)
    return reduced(hll, x, finish=partial(hll.serialized, type_))


@aggregate(
    "APPROX_COUNT_DISTINCT_DS_THETA",
    _THETA_ARGS,
    BIGINT,
    distinct="ignored",
    unfinalized="DS_THETA",
)
def count_by_theta(x: Expr, size: int) -> Recipe:
    """An estimate of the number of distinct values, or of those in stored Theta sketches.

    It is exact up to `size` values (16384 by default). Beyond, the standard error is about
    1 / sqrt(size).
    """
    reduction = theta.Theta(size, x.type == THETA)
    return reduced(reduction, x, finish=lambda *state: _rounded(theta.estimates(*state)))


@aggregate("DS_THETA", _THETA_ARGS, THETA, distinct="ignored", merged_by="DS_THETA")
def theta_sketch(x: Expr, size: int) -> Recipe:
    """A Theta sketch of the values, or the union of Theta sketches. `size` is a power of 2."""
    return reduced(theta.Theta(size, x.type == THETA), x, finish=theta.serialized)


@aggregate("APPROX_QUANTILE_DS", (_RANKED, FRACTION, Skippable(K, DEFAULT_K)), DOUBLE)
def quantile(x: Expr, fraction: float, k: int) -> Recipe:
    """The value below which about `fraction` of the numbers lie, or of those in stored sketches.

    It is exact for fewer than 2k numbers, and NaN for none. At the default `k` of 128 its rank is
    within about 1.7% of the one asked for.
    """
    reduction = Quantiles(k, x.type == QUANTILES)

    def finish(*state: pa.Array) -> pa.Array:
        return doubles(reduction.sketches(*state).quantiles([fraction])[0])

    return reduced(reduction, x, finish=finish)


@aggregate("APPROX_QUANTILE", (_RANKED, FRACTION, Skippable(Constant(BIGINT), 50)), DOUBLE)
def legacy_quantile(x: Expr, fraction: float, resolution: int) -> Recipe:
    """APPROX_QUANTILE_DS with the least `k`, from 128 to 32768, that is not below `resolution`."""
    return quantile(x, fraction, 1 << (min(max(resolution, DEFAULT_K), 1 << 15) - 1).bit_length())


@aggregate(
    "DS_QUANTILES_SKETCH",
    (_RANKED, Skippable(K, DEFAULT_K)),
    QUANTILES,
    merged_by="DS_QUANTILES_SKETCH",
)
def quantiles_sketch(x: Expr, k: int) -> Recipe:
    """A quantile sketch of the numbers, or the merge of such sketches. `k` is a power of 2."""
    reduction = Quantiles(k, x.type == QUANTILES)
    return reduced(reduction, x, finish=lambda *state: reduction.sketches(*state).serialized())
