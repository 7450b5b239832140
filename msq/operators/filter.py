"""Filters that fetch each column late, for just the rows that earlier tests have left."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from msq.functions import can_fail
from msq.operators.context import TaskContext
from msq.plan.expr import Call, Expr, Literal, columns_in, conjunction, conjuncts
from msq.plan.physical import KEY_FILTER
from segments import columns as cols
from segments.batch import Batch
from segments.kernel import Vector

# Gives a column's values for the picked rows, or for all of them.
ColumnReader: TypeAlias = Callable[[str, "Vector | None"], pa.Array]

_USELESS_PASS_RATE = 0.7
_TRIAL_ROWS = 50_000


@dataclass(slots=True)
class _Test:
    predicate: Expr
    names: set[str]
    optional: bool  # A join will drop the same rows later.
    seen: int = 0
    passed: int = 0

    @property
    def pass_rate(self) -> float:
        return self.passed / self.seen if self.seen else 0.0


class RowFilter:
    """One task's filter, which learns which of its tests drop the most rows."""

    def __init__(self, predicate: Expr, outputs: Iterable[str], task: TaskContext) -> None:
        self._task = task
        self._outputs = list(outputs)
        by_columns: dict[frozenset[str], list[Expr]] = {}
        self._free: list[_Test] = []
        key_filters, fallible = [], []
        for term in conjuncts(predicate):
            if isinstance(term, Call) and term.function == KEY_FILTER:
                key_filters.append(_Test(term, columns_in(term), True))
            elif can_fail(term):
                fallible.append(_Test(term, columns_in(term), False))
            else:
                by_columns.setdefault(frozenset(columns_in(term)), []).append(term)
        self._free = [_Test(conjunction(same), set(on), False) for on, same in by_columns.items()]
        self._free += key_filters
        self._fallible = fallible  # Last, and in the order written: earlier tests may guard them.

    def of_batch(self, batch: Batch) -> Batch | None:
        def read(name: str, picked: Vector | None) -> pa.Array:
            return batch[name] if picked is None else cols.take(batch[name], picked)

        return self.apply(read, batch.rows, None)

    def apply(self, read: ColumnReader, rows: int, picked: Vector | None) -> Batch | None:
        """The output columns of the rows that pass; None if none does."""
        held: dict[str, pa.Array] = {}
        rows = rows if picked is None else len(picked)
        tests = [*self._free, *self._fallible]
        for at, test in enumerate(tests):
            held.update((name, read(name, picked)) for name in test.names - held.keys())
            kept = np.flatnonzero(self._matches(test, Batch(held, rows)))
            test.seen, test.passed = test.seen + rows, test.passed + len(kept)
            if not len(kept):
                rows = 0
                break
            if len(kept) < rows:
                wanted = set(self._outputs).union(*(later.names for later in tests[at + 1 :]))
                held = {name: cols.take(held[name], kept) for name in held.keys() & wanted}
                rows, picked = len(kept), kept if picked is None else picked[kept]
        self._free = _worthwhile(self._free)
        if not rows:
            return None
        return Batch({n: held[n] if n in held else read(n, picked) for n in self._outputs}, rows)

    def _matches(self, test: _Test, batch: Batch) -> Vector:
        evaluator = self._task.evaluator
        match test.predicate:
            case Call(_, (Literal(tuple(build)), key)) if test.optional:
                table = self._task.join_tables.get(self._task.key_filters[build], self._task)
                return table.find([evaluator.evaluate(key, batch)], batch.rows) >= 0
            case predicate:
                return evaluator.matches(predicate, batch)


def _worthwhile(tests: Sequence[_Test]) -> list[_Test]:
    useful = [
        test
        for test in tests
        if not (test.optional and test.seen > _TRIAL_ROWS and test.pass_rate > _USELESS_PASS_RATE)
    ]
    return sorted(useful, key=lambda test: test.pass_rate)
