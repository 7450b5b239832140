"""What finished tasks tell the controller: descriptions of their rows, and measurements."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct, field

from ingest.errors import NeedsWiderTypes
from msq.plan.nodes import Fields
from segments.batch import Batch
from segments.errors import Error
from segments.kernel import Vector
from segments.types import Value

MAX_LISTED_KEYS = 256  # Of more, only the range is used to prune by.


class RunFile(Struct, frozen=True):
    """A run in the segment format, within a scratch file on a worker's node."""

    node: str
    path: str
    offset: int
    size: int
    rows: int
    names: tuple[str, ...]  # Of the columns, whose ids count from 0.
    checksum: int


class Place(NamedTuple):
    node: str
    path: str


class InputLost(Error):
    """A node's runs cannot be read. The controller has them made again, but a client cannot."""

    def __init__(self, node: str) -> None:
        super().__init__("WorkerRpcFailed", "A node that held rows is gone. Run the query again.")
        self.args, self.node = (node,), node


class Run(Struct, frozen=True):
    data: RunFile | Batch  # A small run travels with the task's reply.
    rows: int
    bytes: int


Numbered: TypeAlias = Sequence[tuple[int, Run]]  # Some of a stage's runs, with their places in it.


class KeySummary(Struct, frozen=True):
    """A join key's values: all of them if `exact`, else ones that span them all."""

    values: frozenset[Value] = frozenset()
    exact: bool = True
    known: bool = True

    def __or__(self, other: KeySummary) -> KeySummary:
        return KeySummary(
            self.values | other.values,
            self.exact and other.exact,
            self.known and other.known,
        )


class TaskOutput(Struct):
    rows: int = 0
    runs: list[Run] = field(default_factory=list)
    column_bytes: Counter[str] = field(default_factory=Counter)
    bucket_rows: Vector | None = None
    samples: list[Batch] = field(default_factory=list)  # Of the runs, in order.
    chunk_rows: list[Vector] = field(default_factory=list)  # Time chunks, over their row counts.
    key_summaries: list[KeySummary] = field(default_factory=list)
    result: Any = None  # Of a sink that is not an exchange.
    rejects: Batch | None = None
    warnings: dict[str, bool] = field(default_factory=dict)  # About the input: whether each holds.
    need: NeedsWiderTypes | None = None  # If set, the task gave up.
    source_rows: int = 0
    written_bytes: int = 0  # Of segments.
    spilled_bytes: int = 0
    network_bytes: int = 0
    seconds: float = 0.0
    node: str = ""
    leaves_state: bool = False  # Files or tables, which its worker keeps until they are released.


class StageOutput(Struct, frozen=True, dict=True):
    """Under EXPLAIN nothing runs: there are no tasks, and the sizes are estimates."""

    number: int
    fields: Fields
    tasks: tuple[TaskOutput, ...]
    rows: int
    bytes: int

    @cached_property
    def runs(self) -> tuple[Run, ...]:
        return tuple(run for task in self.tasks for run in task.runs)
