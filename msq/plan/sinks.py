"""Where a plan's rows go when they are not a query's result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from msgspec import Struct

from msq.plan.expr import Column
from segments.batch import Batch
from segments.metadata import StoredColumn

if TYPE_CHECKING:
    from ingest.chunks import Grain
    from segments.store import Store

T = TypeVar("T")


class SegmentSink(Struct, frozen=True):
    """Rows cut into time chunks, then into key ranges of equal size, one segment each."""

    store: Store
    prefix: str  # Of every file's path; the task and attempt follow it.
    columns: tuple[tuple[Column, StoredColumn], ...]
    time: Column
    grain: Grain
    cluster_keys: tuple[Column, ...]
    sort_keys: tuple[Column, ...]  # The order within a segment.
    rows_per_segment: int
    # The half-open ranges, in microseconds, that rows must lie in; None allows any time.
    allowed_times: tuple[tuple[int, int], ...] | None = None


@dataclass(frozen=True, slots=True)
class TaskSink(Generic[T]):
    """Each task hands its rows to a picklable function, with a name unique to the attempt."""

    description: str
    consume: Callable[[Iterator[Batch], str], T]
