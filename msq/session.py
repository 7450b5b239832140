"""What one statement is planned and run with."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeVar

from msq.environment import Environment
from msq.plan.expr import Column, Expr, Named
from msq.plan.nodes import Plan
from msq.plan.sinks import SegmentSink, TaskSink
from msq.settings import Settings
from segments.batch import Batch
from segments.metadata import SegmentFile
from segments.types import SqlType

if TYPE_CHECKING:
    from ingest.external import External
    from segments.table.warehouse import Warehouse

T = TypeVar("T")


@dataclass(frozen=True)
class Session:
    warehouse: Warehouse
    settings: Settings
    statement_id: str
    now: int  # Microseconds; frozen, so that a rerun gives the same rows.
    environment: Environment
    parameters: Sequence[object] = ()
    # Types that an earlier try found too narrow, by external source, then by column.
    widened: dict[str, dict[str, SqlType]] = field(default_factory=dict)
    externals: list[External] = field(default_factory=list)  # Those bound so far.
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def number(self) -> int:
        return next(self._numbers)

    def column(self, label: str, sql_type: SqlType) -> Column:
        """A column whose name no other in the statement has."""
        return Column(f"{label}#{self.number()}", sql_type)

    def named(self, label: str, expr: Expr) -> Named:
        """The expression as a new column."""
        return Named(self.column(label, expr.type).name, expr)


class Runner(Protocol):
    """Optimises a plan, cuts it into stages and runs them on the workers."""

    def collect(self, plan: Plan) -> Batch:
        """The rows of a plan that is known to have few."""

    def write(self, plan: Plan, sink: SegmentSink) -> list[SegmentFile]:
        """Synced segment files, in order of chunk and key, that nothing refers to yet."""

    def consume(self, plan: Plan, sink: TaskSink[T]) -> list[T]:
        """What the sink returned in each task, in the order of the rows."""

    def rejects(self) -> list[Batch]:
        """The bad input rows that the plans run so far have set aside."""

    def check_canceled(self) -> None:
        """Raise `Canceled` if the user has stopped the statement."""
