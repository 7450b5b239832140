"""Filters that fetch each column late, for just the rows that earlier tests have left."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from msq.functions import can_fail
from msq.operators.context import TaskContext
from msq.operators.shuffle_read import read_runs
from msq.plan.expr import Expr, columns_in, conjunction, conjuncts
from msq.plan.physical import FilterId, key_filter_of
from segments import columns as cols
from segments.batch import Batch
from segments.bitmaps import true_rows
from segments.kernel import Vector
from segments.keys import KeySet

# Gives a column's values for the picked rows, or for all of them.
ColumnReader: TypeAlias = Callable[[str, "Vector | None"], pa.Array]

_USELESS_PASS_RATE = 0.7
_DENSE_SHARE = 0.3
_TRIAL_ROWS = 50_000


@dataclass(slots=True, eq=False)
class Test:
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
        key_filters, fallible = [], []
        for term in conjuncts(predicate):
            if key_filter_of(term):
                key_filters.append(Test(term, columns_in(term), True))
            elif can_fail(term):
                fallible.append(Test(term, columns_in(term), False))
            else:
                by_columns.setdefault(frozenset(columns_in(term)), []).append(term)
        self._free = [Test(conjunction(same), set(on), False) for on, same in by_columns.items()]
        self._free += key_filters
        self._fallible = fallible  # Last, and in the order written: earlier tests may guard them.

    def of_batch(self, batch: Batch) -> Batch | None:
        def read(name: str, picked: Vector | None) -> pa.Array:
            return batch[name] if picked is None else cols.take(batch[name], picked)

        return self.apply(read, batch.rows, None)

    def apply(
        self, read: ColumnReader, rows: int, picked: Vector | None, made: Collection[Test] = ()
    ) -> Batch | None:
        """The output columns of the rows that pass the tests not yet `made`; None if none does."""
        held: dict[str, pa.Array] = {}
        rows = rows if picked is None else len(picked)
        free = [test for test in self.ordered() if test not in made]
        tests = [*free, *self._fallible]
        passing: Vector | None = None
        for at, test in enumerate(tests):
            held.update((name, read(name, picked)) for name in test.names - held.keys())
            matches = self.matches(test, Batch(held, rows))
            test.seen, test.passed = test.seen + rows, test.passed + int(np.count_nonzero(matches))
            passing = matches if passing is None else passing & matches
            count = int(np.count_nonzero(passing))
            # While many rows are left, a test of them all is cheaper than picking those out.
            if count > rows * _DENSE_SHARE and at + 1 < len(free):
                continue
            if not self._outputs and at + 1 == len(tests):
                rows = count
            elif count < rows:
                kept = true_rows(passing)
                wanted = set(self._outputs).union(*(later.names for later in tests[at + 1 :]))
                held = {name: cols.take(held[name], kept) for name in held.keys() & wanted}
                rows, picked = count, kept if picked is None else picked[kept]
            passing = None
            if not rows:
                break
        if not rows:
            return None
        return Batch({n: held[n] if n in held else read(n, picked) for n in self._outputs}, rows)

    def ordered(self) -> list[Test]:
        """The tests that may run in any order, and on rows that others drop; the best first."""
        self._free = _worthwhile(self._free)
        return self._free

    def has_tests_left(self, made: Collection[Test]) -> bool:
        return any(test not in made for test in (*self._free, *self._fallible))

    def names_left(self, made: Collection[Test]) -> set[str]:
        """The columns to read of the rows that have passed those tests."""
        left = (test.names for test in (*self._free, *self._fallible) if test not in made)
        return set(self._outputs).union(*left)

    def matches(self, test: Test, batch: Batch) -> Vector:
        evaluator = self._task.evaluator
        if found := key_filter_of(test.predicate):
            return self.key_set(found[0]).holds(evaluator.evaluate(found[1], batch))
        return evaluator.matches(test.predicate, batch)

    def key_set(self, name: FilterId) -> KeySet:
        return self._task.shared.get(name, partial(_key_set, name, self._task))


def _key_set(name: FilterId, task: TaskContext) -> KeySet:
    source = task.key_filters[name]
    pieces = [task.evaluator.evaluate(source.key, run) for run in read_runs(source.rows, task)]
    return KeySet(cols.concat(pieces or [pa.nulls(0, source.key.type.arrow)]))


def _worthwhile(tests: Sequence[Test]) -> list[Test]:
    useful = [
        test
        for test in tests
        if not (test.optional and test.seen > _TRIAL_ROWS and test.pass_rate > _USELESS_PASS_RATE)
    ]
    return sorted(useful, key=lambda test: test.pass_rate)
