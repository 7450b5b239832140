"""Arguments that are nearly always constants, such as a zone, but may come from a column."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np
import pyarrow as pa

from msq.functions.operands import Operand, is_constant, row_count
from msq.functions.parameters import MaybeConstant, Parameter
from segments import columns
from segments.keys import group_rows
from segments.types import VARCHAR, SqlType

_Kernel = Callable[..., pa.Array]


def Setting(check: Callable[[str], Any]) -> Parameter:
    """Text that `per_setting` hands over as a `str`. A constant is checked when it is bound."""
    return replace(MaybeConstant(VARCHAR), parse=check)


def per_setting(returns: SqlType, *names: str) -> Callable[[_Kernel], _Kernel]:
    """Run a kernel once for each combination of the named arguments, on the rows that have it."""

    def decorate(kernel: _Kernel) -> _Kernel:
        positions = [list(inspect.signature(kernel).parameters).index(name) for name in names]

        def run(args: list[Operand], rows: int) -> pa.Array:
            for at in (at for at in positions if at < len(args)):
                args[at] = args[at].as_py()
                if args[at] is None:
                    return pa.nulls(rows, returns.arrow)
            return kernel(*args)

        @wraps(kernel)
        def for_each(*args: Operand) -> pa.Array:
            rows = row_count(*args)
            varying = [at for at in positions if at < len(args) and not is_constant(args[at])]
            if not varying:
                return run(list(args), rows)
            ids = group_rows([args[at] for at in varying], rows).ids
            order = np.argsort(ids, kind="stable")
            results = []
            for same in np.split(order, np.cumsum(np.bincount(ids))[:-1]):
                part = [
                    columns.take(arg, same) if isinstance(arg, pa.Array) else arg for arg in args
                ]
                for at in varying:
                    part[at] = part[at][0]
                results.append(run(part, len(same)))
            places = np.empty(rows, np.int64)
            places[order] = np.arange(rows)
            return columns.take(columns.concat(results), places)

        return for_each

    return decorate
