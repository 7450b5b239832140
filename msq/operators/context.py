"""What the operators of one running task share."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from ingest.bad_rows import BadRows
from msq.functions import Evaluator
from msq.plan.physical import FilterId, KeyFilter, Share
from msq.plan.runs import Numbered, Place, TaskOutput
from segments.kernel import Vector
from segments.waiting import canceled

T = TypeVar("T")

# Asks another node for the share of some numbered runs. What it gives waits for the packed rows.
Fetch: TypeAlias = Callable[[str, Numbered, Share], Callable[[], list[Vector]]]


class Shared:
    """What the tasks of a stage build once in each process: broadcast tables and key sets."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._built: dict[Hashable, Any] = {}

    def get(self, name: Hashable, build: Callable[[], T]) -> T:
        with self._lock:
            if name not in self._built:
                self._built[name] = build()
            found: T = self._built[name]
            return found


@dataclass
class TaskContext:
    name: str  # Unique to the attempt within its statement.
    budget: int  # Bytes.
    inline_bytes: int  # How much output may stay in memory and travel with the reply.
    node: str
    scratch: str  # The statement's folder on this node, made when it is first needed.
    fetch: Fetch
    moved: Mapping[str, Place]  # By the path that the runs name.
    is_stopped: Callable[[], bool]
    bad_rows: BadRows
    key_filters: dict[FilterId, KeyFilter]
    shared: Shared
    evaluator: Evaluator = field(default_factory=Evaluator)
    output: TaskOutput = field(default_factory=TaskOutput)
    _files: Iterator[int] = field(default_factory=itertools.count)

    def check_canceled(self) -> None:
        if self.is_stopped():
            raise canceled()

    def new_file(self) -> str:
        self.output.leaves_state = True
        Path(self.scratch).mkdir(mode=0o700, parents=True, exist_ok=True)
        return f"{self.scratch}/{self.name}-{next(self._files)}.runs"
