"""LOOKUP(), which reads a lookup's segments in whichever process evaluates it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import pyarrow as pa

from msq.functions.calls import call
from msq.functions.operands import invalid
from msq.functions.parameters import Constant, Optional
from msq.functions.registry import macro, scalar
from msq.plan.expr import Expr, Literal
from segments import columns
from segments.errors import suggestion
from segments.keys import KeyIndex
from segments.segment.reader import Segment
from segments.table.warehouse import LOOKUP_KEY, LOOKUP_VALUE, LOOKUPS, Warehouse
from segments.types import BIGINT, VARCHAR

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "string"


@macro("LOOKUP", (VARCHAR, Constant(VARCHAR), Optional(VARCHAR)), VARCHAR, strict=False)
def lookup(session: Session, key: Expr, name: Literal, default: Expr | None = None) -> Expr:
    """The value that the named lookup holds for `key`; `default`, or NULL, if it holds none."""
    spelled = str(name.value)
    table = session.warehouse.lookup(spelled)
    if table is None:
        hint = suggestion(spelled, session.warehouse.lookup_names())
        raise invalid(f'There is no lookup "{spelled}".{hint}')
    where = [Literal(table.store.address, VARCHAR), Literal(table.version, BIGINT)]
    value = call("LOOKUP_AT", [key, name, *where, Literal(table.time, BIGINT)], session)
    return value if default is None else call("COALESCE", [value, default], session)


@scalar(
    "LOOKUP_AT",
    (VARCHAR, Constant(VARCHAR), Constant(VARCHAR), Constant(BIGINT), Constant(BIGINT)),
    VARCHAR,
    internal=True,
)
def lookup_at(key: pa.Array, name: str, warehouse: str, version: int, time: int) -> pa.Array:
    """The value in one version of a lookup, so that every task and every rerun sees the same."""
    index, values = _loaded(warehouse, name, version, time)
    return columns.take_or_null(values, index.lookup([key], len(key)))


@lru_cache(maxsize=8)
def _loaded(warehouse: str, name: str, version: int, time: int) -> tuple[KeyIndex, pa.Array]:
    """`time` tells apart the versions of a warehouse that was deleted and made anew."""
    table = Warehouse(warehouse).log(name, LOOKUPS).at(version)
    segments = list(Segment.open_each(table.store, table.segments()))
    keys, values = (_whole(segments, column.id) for column in (LOOKUP_KEY, LOOKUP_VALUE))
    index = KeyIndex([keys], len(keys))
    return index, columns.take(values, index.groups.first_rows)


def _whole(segments: Sequence[Segment], column_id: int) -> pa.Array:
    pieces = [columns.decoded(each.read(column_id, VARCHAR, 0, each.rows)) for each in segments]
    return pa.concat_arrays([pa.nulls(0, VARCHAR.arrow), *pieces])
