"""Sends a stage's long list of runs to each worker once, and not with every task that reads it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from msq.cluster.worker import Task
from msq.plan.physical import HashJoin, RunInput, Step, run_inputs_of
from msq.plan.runs import Run

_LONG = 128


@dataclass(frozen=True)
class _Stored(Sequence[Run]):
    reference: Any
    get: Callable[[Any], Sequence[Run]]

    @cached_property
    def _runs(self) -> Sequence[Run]:
        return _fetched(self.get, self.reference)

    def __len__(self) -> int:
        return len(self._runs)

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs)

    def __getitem__(self, at: Any) -> Any:
        return self._runs[at]


@lru_cache(4)
def _fetched(get: Callable[[Any], Sequence[Run]], reference: Any) -> Sequence[Run]:
    return get(reference)


class RunLists:
    """`put` and `get` are those of an object store."""

    def __init__(self, put: Callable[[Any], Any], get: Callable[[Any], Sequence[Run]]) -> None:
        self._put, self._get = put, get
        self._stored: dict[int, tuple[Sequence[Run], _Stored]] = {}  # By the list's identity.

    def shortened(self, task: Task) -> Task:
        line, filters = task.work.pipeline, task.key_filters
        inputs = (*run_inputs_of(line), *(each.rows for each in filters.values()))
        if all(len(rows.runs) < _LONG for rows in inputs):
            return task
        source = self._short(line.input) if isinstance(line.input, RunInput) else line.input
        line = replace(line, input=source, steps=tuple(map(self._short_step, line.steps)))
        filters = {
            name: replace(each, rows=self._short(each.rows)) for name, each in filters.items()
        }
        return replace(task, work=replace(task.work, pipeline=line), key_filters=filters)

    def _short_step(self, step: Step) -> Step:
        if isinstance(step, HashJoin):
            return replace(step, build=replace(step.build, rows=self._short(step.build.rows)))
        return step

    def _short(self, rows: RunInput) -> RunInput:
        if len(rows.runs) < _LONG:
            return rows
        if id(rows.runs) not in self._stored:
            self._stored[id(rows.runs)] = rows.runs, _Stored(self._put(rows.runs), self._get)
        return replace(rows, runs=self._stored[id(rows.runs)][1])
