"""The types of sketch columns, named as Druid names them."""

from segments.errors import Error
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

_BY_DRUID_NAME = {
    "HLLSketch": HLL,
    "HLLSketchBuild": HLL,
    "HLLSketchMerge": HLL,
    "thetaSketch": THETA,
    "thetaSketchBuild": THETA,
    "thetaSketchMerge": THETA,
    "quantilesDoublesSketch": QUANTILES,
}


def sketch_named(name: str) -> SqlType:
    if name not in _BY_DRUID_NAME:
        raise Error(
            "QueryNotSupported",
            f"The complex type '{name}' is not supported. "
            "Use HLLSketch, thetaSketch or quantilesDoublesSketch.",
        )
    return _BY_DRUID_NAME[name]
