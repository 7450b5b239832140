"""The types of sketch columns, named as Druid names them."""

from segments.types import SqlType

HLL = SqlType("COMPLEX<HLLSketch>")
THETA = SqlType("COMPLEX<thetaSketch>")
QUANTILES = SqlType("COMPLEX<quantilesDoublesSketch>")

# The aggregate that counts the distinct values in a column of sketches.
DISTINCT_COUNTERS = {HLL: "APPROX_COUNT_DISTINCT_DS_HLL", THETA: "APPROX_COUNT_DISTINCT_DS_THETA"}
# The function that gives the number which stands for a sketch.
FINALIZERS = {
    HLL: "HLL_SKETCH_ESTIMATE",
    THETA: "THETA_SKETCH_ESTIMATE",
    QUANTILES: "QUANTILES COUNT",
}
