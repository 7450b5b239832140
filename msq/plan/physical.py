"""Stages as plain data: each task's input, the steps that its rows pass, and where they go."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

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


@dataclass(frozen=True, slots=True)
class SegmentRows:
    path: str
    size: int
    total_rows: int
    rows: range


@dataclass(frozen=True, slots=True)
class SegmentInput:
    store: Store
    pieces: tuple[SegmentRows, ...]
    columns: dict[str, StoredColumn]  # By the `source` of each read.
    reads: tuple[Read, ...]
    fields: Fields
    predicate: Expr
    condition: Condition  # What zone maps and bitmaps may skip by.


@dataclass(frozen=True, slots=True)
class FileInput:
    split: Split
    reads: tuple[Read, ...]
    fields: Fields
    predicate: Expr


@dataclass(frozen=True, slots=True)
class Cut:
    """A place in the order of (keys, run, position). `key` may be a prefix, with a run of -1."""

    key: tuple[Value, ...]
    run: int = -1
    position: int = 0


@dataclass(frozen=True, slots=True)
class KeyRange:
    keys: tuple[SortKey, ...]
    low: Cut | None
    high: Cut | None  # Excluded.


# A part of each run: hash buckets, a range of keys, or all of it.
Share: TypeAlias = range | KeyRange | None


@dataclass(frozen=True, slots=True)
class RunInput:
    """A share of what an earlier stage wrote."""

    runs: Sequence[Run]
    fields: Fields
    share: Share = None
    stage: int | None = None  # None if the task itself has spilled the runs.
    # The runs that can hold any of the share, where that is known.
    numbers: Vector | None = field(default=None, compare=False)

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


@dataclass(frozen=True, slots=True)
class KeyFilter:
    """One key of a join's finished side, which the other side's rows must have to match."""

    id: FilterId
    rows: RunInput
    key: Expr


@dataclass(frozen=True, slots=True)
class Bound:
    """An inequality of a join: the probe row's value is a limit to the build row's."""

    probe: Expr
    build: Expr
    is_upper: bool
    strict: bool


@dataclass(frozen=True, slots=True)
class BuildSide:
    """The rows of a join's hash table. One with an id is whole, and is built once a worker."""

    rows: RunInput
    lookups: tuple[tuple[JoinKey, ...], ...]  # Matching rows agree in one of these sets of keys.
    bounds: tuple[Bound, ...]
    id: int | None = None
    parts: int = 1  # If more, the task first cuts both sides into so many by key.


@dataclass(frozen=True, slots=True)
class HashJoin:
    join: Join
    build: BuildSide
    fields: Fields  # Those of the join that are needed.
    label: str
    gives_pairs: bool = True  # If not, other tasks give them, and this one only what is unmatched.


@dataclass(frozen=True, slots=True)
class PartialAggregate:
    aggregate: Aggregate


@dataclass(frozen=True, slots=True)
class FinalAggregate:
    aggregate: Aggregate


@dataclass(frozen=True, slots=True)
class SortRows:
    keys: tuple[SortKey, ...]  # Of columns.
    limit: int | None = None


@dataclass(frozen=True, slots=True)
class AssignChunks:
    """Checks each row's time, and adds the start of its chunk as `CHUNK`."""

    sink: SegmentSink


# A plan node that serves as a step has an empty `Values` for its source.
Step: TypeAlias = (
    Filter | Project | Expand | Unnest | Window | Limit
    | HashJoin | PartialAggregate | FinalAggregate | SortRows | AssignChunks
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Pipeline:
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


@dataclass(frozen=True, slots=True)
class Gather:
    """Runs that keep the rows' order, for one task to read, or for all (a broadcast)."""

    summarised: tuple[Expr, ...] = ()  # Join keys whose values the controller wants to know.


@dataclass(frozen=True, slots=True)
class HashShuffle:
    """Runs sorted by hash bucket, so that the partitions can be chosen after measuring."""

    keys: tuple[Expr, ...]
    summarised: tuple[Expr, ...] = ()
    expected_rows: int = 0  # Of the whole stage.
    bits: int = BUCKET_BITS  # With fewer, only every so many buckets is used.


@dataclass(frozen=True, slots=True)
class RangeShuffle:
    """Runs sorted by key, with a sample that is fine enough to cut partitions of this size."""

    keys: tuple[SortKey, ...]  # Of columns.
    partition_rows: int
    partition_bytes: int
    expected_rows: int = 0  # Of the whole stage.


@dataclass(frozen=True, slots=True)
class WriteSegments:
    sink: SegmentSink
    segments: tuple[int, ...]  # How many to make of each chunk that the task gets, in order.


Exchange: TypeAlias = Gather | HashShuffle | RangeShuffle
Sink: TypeAlias = Exchange | WriteSegments | TaskSink[Any]


@dataclass(frozen=True, slots=True)
class Work:
    """What one task does."""

    pipeline: Pipeline
    sink: Sink


@dataclass(frozen=True, slots=True)
class Stage:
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
