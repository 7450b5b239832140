"""What a program passes, as Python's own types, which any controller can be sent and can read."""

from __future__ import annotations

import datetime as dt
import numbers
import sys
from decimal import Decimal
from typing import Any

import numpy as np

from msq.plan.expr import Literal
from segments.errors import Error

_BIGINTS = range(-(2**63), 2**63)
_KINDS = "None, a bool, a number, a str, a date, a datetime or a list"


def plain_parameter(number: int, value: object) -> object:
    try:
        return _plain(value)
    except (OverflowError, TypeError, ValueError) as fault:
        raise Error("InvalidInput", f"Parameter {number} cannot be used: {fault}.") from None


def plain_text(value: Any) -> Any:
    """Without subclasses of str, such as the program's enums, which a controller cannot import."""
    if isinstance(value, list | tuple):
        return list(map(plain_text, value))
    return str.__str__(value) if isinstance(value, str) else value


def _plain(value: object) -> object:
    match value:
        case _ if value is None or _is_missing_in_pandas(value):
            return None
        case Literal():
            return value
        case np.datetime64():
            if isinstance(time := value.astype("datetime64[us]").item(), int):
                raise ValueError("it is outside the years 1 to 9999")
            return time
        case np.ndarray() if not value.ndim:
            return _plain(value[()])
        case list() | tuple() | np.ndarray():
            return list(map(_plain, value))
        case bool() | np.bool_():
            return bool(value)
        case np.timedelta64():  # NumPy calls it an integer.
            pass
        case numbers.Integral():
            if int(value) not in _BIGINTS:
                raise ValueError("it is too large for BIGINT")
            return int(value)
        case numbers.Real() | Decimal():
            return float(value)
        case str():
            return value.encode().decode()  # It refuses a lone surrogate.
        case dt.datetime():
            offset = value.utcoffset()
            zone = None if offset is None else dt.timezone(offset)
            return dt.datetime.combine(value.date(), value.time(), zone)
        case dt.date():
            return dt.date.fromordinal(value.toordinal())
    raise TypeError(f"it is a {type(value).__name__}. Pass {_KINDS}")


def _is_missing_in_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")  # Whoever has such a value has imported it.
    return any(value is getattr(pandas, name, None) for name in ("NA", "NaT"))
