"""The sizes and other arguments that sketch functions take."""

from msq.functions.operands import invalid
from msq.functions.parameters import Constant, Kind
from msq.functions.sketches.hll import LAYOUTS, LG_K_RANGE
from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOAT,
    JSON,
    NULL,
    TIMESTAMP,
    VARCHAR,
    SqlType,
)

DEFAULT_LG_K, DEFAULT_LAYOUT, DEFAULT_SIZE, DEFAULT_K = 12, "HLL_4", 16384, 128
_HASHED_AS = {NULL: BIGINT, BOOLEAN: BIGINT, FLOAT: DOUBLE, DATE: TIMESTAMP}


def _lg_k(lg_k: int) -> int:
    if lg_k not in LG_K_RANGE:
        raise invalid(f"The lgK of an HLL sketch must be from 4 to 21, not {lg_k}.")
    return lg_k


def _layout(layout: str) -> str:
    if layout not in LAYOUTS:
        raise invalid(f"The type of an HLL sketch must be HLL_4, HLL_6 or HLL_8, not '{layout}'.")
    return layout


def _power_of_two(what: str, number: int, least: int, most: int) -> int:
    if not least <= number <= most or number & (number - 1):
        raise invalid(f"{what} must be a power of 2 from {least} to {most}, not {number}.")
    return number


def _size(size: int) -> int:
    return _power_of_two("The size of a Theta sketch", size, 16, 1 << 26)


def _k(k: int) -> int:
    return _power_of_two("The k of a quantile sketch", k, 2, 1 << 15)


def _fraction(fraction: float) -> float:
    if not 0 <= fraction <= 1:
        raise invalid(f"A quantile's fraction must be from 0 to 1, not {fraction}.")
    return fraction


def _deviations(deviations: int) -> int:
    if deviations not in (1, 2, 3):
        raise invalid(f"Error bounds need 1, 2 or 3 standard deviations, not {deviations}.")
    return deviations


LG_K = Constant(BIGINT, _lg_k)
LAYOUT = Constant(VARCHAR, _layout)
SIZE = Constant(BIGINT, _size)
K = Constant(BIGINT, _k)
FRACTION = Constant(DOUBLE, _fraction)
DEVIATIONS = Constant(BIGINT, _deviations)


def counted_by(family: SqlType) -> Kind:
    """Any value, or a sketch of the family."""

    def choose(given: SqlType) -> SqlType | None:
        is_state = given.name.startswith("COMPLEX") and given not in (family, JSON)
        return None if is_state else _HASHED_AS.get(given, given)

    return Kind("ANY", choose)
