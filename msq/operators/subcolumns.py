"""Reads a path of a JSON column from whatever one segment has for it."""

from collections.abc import Mapping
from functools import lru_cache

import pyarrow as pa
from msgspec.structs import replace

from msq.functions import Evaluator
from msq.plan.expr import Call, Column, Expr, Literal
from segments.batch import Batch
from segments.conditions import ALWAYS, Condition, Within
from segments.json.paths import format_path
from segments.json.subcolumns import SubColumn
from segments.kernel import Vector
from segments.metadata import StoredColumn
from segments.segment.reader import Segment
from segments.types import BIGINT, JSON, VARCHAR, SqlType


def locate(
    segment: Segment, condition: Condition, columns: Mapping[str, StoredColumn]
) -> tuple[Condition, Mapping[str, StoredColumn]]:
    """The condition and columns for one segment. What is still a `SubColumn` must be derived."""
    if not any(isinstance(column, SubColumn) for column in columns.values()):
        return condition, columns
    located = {
        name: _stand_in(segment, column) if isinstance(column, SubColumn) else column
        for name, column in columns.items()
    }
    return _answerable(condition, located), located


def _stand_in(segment: Segment, column: SubColumn) -> StoredColumn:
    if column.is_absent(segment.column_ids):
        return column.stand_ins[0]  # It reads as NULL.
    return next((each for each in column.stand_ins if each.id in segment.column_ids), column)


def _answerable(condition: Condition, columns: Mapping[str, StoredColumn]) -> Condition:
    if isinstance(condition, Within):
        return ALWAYS if isinstance(columns.get(condition.column), SubColumn) else condition
    return replace(condition, parts=tuple(_answerable(part, columns) for part in condition.parts))


def source_of(segment: Segment, column: StoredColumn) -> tuple[int, SqlType]:
    """What is read for a column: for a path, its sub-column of another type, or the whole text."""
    if not isinstance(column, SubColumn):
        return column.id, column.type
    sources = [(column.id_as(kind), kind) for kind in (VARCHAR, BIGINT)]
    held = (source for source in sources if source[0] in segment.column_ids)
    return next(held, (column.parent.id, JSON))


def derive(
    segment: Segment,
    column: SubColumn,
    start: int,
    stop: int,
    picked: Vector | None,
    evaluator: Evaluator,
) -> pa.Array:
    source_id, source_type = source_of(segment, column)
    values = segment.read(source_id, source_type, start, stop, picked)
    batch = Batch({"source": values}, len(values))
    return evaluator.evaluate(_derivation(column, source_type), batch)


@lru_cache(maxsize=1024)  # An evaluator holds on to each expression object that it is given.
def _derivation(column: SubColumn, source_type: SqlType) -> Expr:
    value: Expr = Column("source", source_type)
    if source_type == JSON:
        value = Call("JSON_VALUE", (value, Literal(format_path(column.path), VARCHAR)), VARCHAR)
    return value if value.type == column.type else Call("CAST", (value,), column.type)
