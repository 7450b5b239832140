"""Stages as plain data: each task's input, the steps that its rows pass, and where they go."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import Struct

from msq.plan.expr import Call, Column, Expr, Literal, SortKey, conjuncts
from msq.plan.nodes import (
    Aggregate,
    Expand,
    Fields,
    Filter,
    Join,
    JoinKey,
    Limit,
    Project,
    Read,
    Series,
    Unnest,
    Values,
    Window,
)
from msq.plan.runs import Run, StageOutput
from msq.plan.sinks import SegmentSink, TaskSink
from segments.conditions import Condition
from segments.kernel import Vector
from segments.metadata import StoredColumn
from segments.types import BIGINT, Value

if TYPE_CHECKING:
    from ingest.external import Split
    from segments.store import Store

KEY_FILTER = "IN KEYS"  # A call of (id, key): true where that `KeyFilter` holds the key.
CHUNK = Column("#chunk", BIGINT)
BUCKET = "#bucket"
BUCKET_BITS = 12


class SegmentRows(Struct, frozen=True):
    path: str
    size: int
    total_rows: int
    rows: range


class SegmentInput(Struct, frozen=True):
    store: Store
    pieces: tuple[SegmentRows, ...]
    columns: dict[str, StoredColumn]  # By the `source` of each read.
    reads: tuple[Read, ...]
    fields: Fields
    predicate: Expr
    condition: Condition  # What zone maps and bitmaps may skip by.


class FileInput(Struct, frozen=True):
    split: Split
    reads: tuple[Read, ...]
    fields: Fields
    predicate: Expr


class Cut(Struct, frozen=True):
    """A place in the order of (keys, run, position). `key` may be a prefix, with a run of -1."""

    key: tuple[Value, ...]
    run: int = -1
    position: int = 0


class KeyRange(Struct, frozen=True):
    keys: tuple[SortKey, ...]
    low: Cut | None
    high: Cut | None  # Excluded.


# A part of each run: hash buckets, a range of keys, or all of it.
Share: TypeAlias = range | KeyRange | None


class RunInput(Struct, frozen=True, eq=False):
    """A share of what an earlier stage wrote."""

    runs: Sequence[Run]
    fields: Fields
    share: Share = None
    stage: int | None = None  # None if the task itself has spilled the runs.
    # The runs that can hold any of the share, where that is known.
    numbers: Vector | None = None

    @staticmethod
    def of(output: StageOutput, share: Share = None) -> RunInput:
        return RunInput(output.runs, output.fields, share, output.number)

    def numbered(self) -> Iterable[tuple[int, Run]]:
        if self.numbers is None:
            return enumerate(self.runs)
        return ((number, self.runs[number]) for number in map(int, self.numbers))


Input: TypeAlias = SegmentInput | FileInput | RunInput | Values | Series


# The stage that gave a join's keys, and which of them.
FilterId: TypeAlias = tuple[Value, ...]


class KeyFilter(Struct, frozen=True):
    """One key of a join's finished side, which the other side's rows must have to match."""

    id: FilterId
    rows: RunInput
    key: Expr


class Bound(Struct, frozen=True):
    """An inequality of a join: the probe row's value is a limit to the build row's."""

    probe: Expr
    build: Expr
    is_upper: bool
    strict: bool


class BuildSide(Struct, frozen=True):
    """The rows of a join's hash table. One with an id is whole, and is built once a worker."""

    rows: RunInput
    lookups: tuple[tuple[JoinKey, ...], ...]  # Matching rows agree in one of these sets of keys.
    bounds: tuple[Bound, ...]
    id: int | None = None
    parts: int = 1  # If more, the task first cuts both sides into so many by key.


class HashJoin(Struct, frozen=True):
    join: Join
    build: BuildSide
    fields: Fields  # Those of the join that are needed.
    label: str
    gives_pairs: bool = True  # If not, other tasks give them, and this one only what is unmatched.


class PartialAggregate(Struct, frozen=True):
    aggregate: Aggregate


class FinalAggregate(Struct, frozen=True):
    aggregate: Aggregate


class SortRows(Struct, frozen=True):
    keys: tuple[SortKey, ...]  # Of columns.
    limit: int | None = None


class AssignChunks(Struct, frozen=True):
    """Checks each row's time, and adds the start of its chunk as `CHUNK`."""

    sink: SegmentSink


# A plan node that serves as a step has an empty `Values` for its source.
Step: TypeAlias = (
    Filter | Project | Expand | Unnest | Window | Limit
    | HashJoin | PartialAggregate | FinalAggregate | SortRows | AssignChunks
)  # fmt: skip


class Pipeline(Struct, frozen=True):
    label: str  # Of the input, for people.
    input: Input
    steps: tuple[Step, ...] = ()
    weight: float = 0  # Its bytes, where a hot key can make tasks uneven. The heavy start first.


def run_inputs_of(pipeline: Pipeline) -> Iterator[RunInput]:
    if isinstance(pipeline.input, RunInput):
        yield pipeline.input
    yield from (step.build.rows for step in pipeline.steps if isinstance(step, HashJoin))


def key_filter_of(term: Expr) -> tuple[FilterId, Expr] | None:
    """The filter and the key, if a term of a predicate is a `KEY_FILTER` call."""
    match term:
        case Call(function, (Literal(tuple(name)), key)) if function == KEY_FILTER:
            return name, key
        case _:
            return None


def key_filters_in(pipeline: Pipeline) -> Iterator[FilterId]:
    for part in (pipeline.input, *pipeline.steps):
        if isinstance(part, SegmentInput | FileInput | Filter):
            yield from (
                found[0] for found in map(key_filter_of, conjuncts(part.predicate)) if found
            )


class Gather(Struct, frozen=True):
    """Runs that keep the rows' order, for one task to read, or for all (a broadcast)."""

    summarised: tuple[Expr, ...] = ()  # Join keys whose values the controller wants to know.


class HashShuffle(Struct, frozen=True):
    """Runs sorted by hash bucket, so that the partitions can be chosen after measuring."""

    keys: tuple[Expr, ...]
    summarised: tuple[Expr, ...] = ()
    expected_rows: int = 0  # Of the whole stage.
    bits: int = BUCKET_BITS  # With fewer, only every so many buckets is used.


class RangeShuffle(Struct, frozen=True):
    """Runs sorted by key, with a sample that is fine enough to cut partitions of this size."""

    keys: tuple[SortKey, ...]  # Of columns.
    partition_rows: int
    partition_bytes: int
    expected_rows: int = 0  # Of the whole stage.


class WriteSegments(Struct, frozen=True):
    sink: SegmentSink
    segments: tuple[int, ...]  # How many to make of each chunk that the task gets, in order.


Exchange: TypeAlias = Gather | HashShuffle | RangeShuffle
Sink: TypeAlias = Exchange | WriteSegments | TaskSink[Any]


class Work(Struct, frozen=True):
    """What one task does."""

    pipeline: Pipeline
    sink: Sink


class Stage(Struct, frozen=True):
    number: int
    work: tuple[Work, ...]
    fields: Fields
    key_filters: dict[FilterId, KeyFilter]  # Those that its predicates use.

    @property
    def inputs(self) -> tuple[int, ...]:
        """The stages that it reads."""
        read = [key_filter.rows for key_filter in self.key_filters.values()]
        read += (rows for work in self.work for rows in run_inputs_of(work.pipeline))
        return tuple(sorted({rows.stage for rows in read if rows.stage is not None}))
