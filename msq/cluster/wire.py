"""Tasks and replies as bytes. Ray's own pickling would take several times as long."""

from __future__ import annotations

import copyreg
import dataclasses
import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import ray

from msq.plan.nodes import Project
from msq.plan.physical import RunInput
from msq.plan.runs import Run
from msq.plan.sinks import SegmentSink

_LONG_RUN_LIST = 128
_PROTOCOL = pickle.HIGHEST_PROTOCOL


class Message(NamedTuple):
    data: bytes
    references: list[Any]  # Ray must see them, to keep their objects for the receiver.


def _reference(at: int) -> Any:
    """Stands in a pickle for one of the message's references."""
    raise NotImplementedError


class _Unpickler(pickle.Unpickler):
    references: Sequence[Any]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _reference.__name__):
            return self.references.__getitem__
        return super().find_class(module, name)


def unpacked(data: bytes, references: Sequence[Any] = ()) -> Any:
    if not references:
        return pickle.loads(data)
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.references = references
    return unpickler.load()


def _rebuilt(data: bytes) -> Any:
    kind, values = unpacked(data)
    return kind(*values)


class Packer:
    """What a stage's tasks have in common is pickled once. A long list of runs is also sent once,
    through the object store."""

    def __init__(self, put: Callable[[bytes], Any] = ray.put) -> None:
        self._put = put
        self._packed: dict[int, tuple[object, Any]] = {}  # By identity, with what keeps that.

    def pack(self, value: object) -> Message:
        references: list[Any] = []

        def by_place(reference: Any) -> Any:
            references.append(reference)
            return _reference, (len(references) - 1,)

        reducers = {
            **copyreg.dispatch_table,
            ray.ObjectRef: by_place,
            RunInput: self._run_input,
            SegmentSink: self._common_part,
            Project: self._common_part,
        }
        pickler = pickle.Pickler(data := io.BytesIO(), _PROTOCOL)
        pickler.dispatch_table = reducers
        pickler.dump(value)
        return Message(data.getvalue(), references)

    def _common_part(self, part: object) -> Any:
        if id(part) not in self._packed:
            self._packed[id(part)] = part, self.pack(part.__reduce__()).data
        return _rebuilt, (self._packed[id(part)][1],)

    def _run_input(self, rows: RunInput) -> Any:
        runs = rows.runs
        if len(runs) >= _LONG_RUN_LIST:
            if id(runs) not in self._packed:
                self._packed[id(runs)] = runs, _StoredRuns(self._put(self.pack(runs).data))
            runs = self._packed[id(runs)][1]
        return RunInput, (runs, rows.fields, rows.share, rows.stage, rows.numbers)


@dataclasses.dataclass(frozen=True)
class _StoredRuns(Sequence[Run]):
    reference: Any

    @cached_property
    def _runs(self) -> Sequence[Run]:
        return _fetched(self.reference)

    def __len__(self) -> int:
        return len(self._runs)

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs)

    def __getitem__(self, at: Any) -> Any:
        return self._runs[at]


@lru_cache(4)
def _fetched(reference: Any) -> Sequence[Run]:
    runs: Sequence[Run] = unpacked(ray.get(reference))
    return runs
