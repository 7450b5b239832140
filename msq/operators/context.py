"""What the operators of one running task share."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ingest.bad_rows import BadRows
from msq.functions import Evaluator
from msq.plan.physical import BuildSide, Share, TableId
from msq.plan.runs import RunFile, TaskOutput
from segments.batch import Batch
from segments.errors import Error

if TYPE_CHECKING:
    from msq.operators.join_table import JoinTables

# Reads the share of some numbered runs that lie on one other node.
Fetch: TypeAlias = Callable[[Sequence[tuple[int, RunFile]], Share], list[Batch]]


def canceled() -> Error:
    return Error("Canceled", "The statement was canceled.")


@dataclass
class TaskContext:
    name: str  # Unique to the attempt within its statement.
    budget: int  # Bytes.
    inline_bytes: int  # How much output may stay in memory and travel with the reply.
    node: str
    scratch: Path  # The statement's folder on this node, made when it is first needed.
    fetch: Fetch
    stop: threading.Event
    bad_rows: BadRows
    key_filters: dict[TableId, BuildSide]
    join_tables: JoinTables
    evaluator: Evaluator = field(default_factory=Evaluator)
    output: TaskOutput = field(default_factory=TaskOutput)
    _files: Iterator[int] = field(default_factory=itertools.count)

    def check_canceled(self) -> None:
        if self.stop.is_set():
            raise canceled()

    def new_file(self) -> str:
        self.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        return str(self.scratch / f"{self.name}-{next(self._files)}.runs")
