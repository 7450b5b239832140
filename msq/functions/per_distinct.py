"""Runs an expression of dictionary columns once for each of their values."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from msq.functions.frames import Compute, Frame, Step
from msq.functions.operands import both
from segments import columns
from segments.batch import BATCH_ROWS
from segments.errors import Error

_MIN_REPEATS = 4
_MANY_VALUES = 4096


class PerDistinct:
    """Wraps a computation that depends on the rows only through `source`."""

    def __init__(self, source: Step, compute: Compute) -> None:
        self._source = source
        self._compute = compute
        self._dictionary: pa.Array | None = None  # Held, so that its identity is not reused.
        self._identity: tuple[int, ...] = ()
        self._rows_seen = 0
        self._answers: _Answers | None = None
        self._raised = False

    def __call__(self, frame: Frame) -> pa.Array:
        column = frame.get(self._source)
        answers = self._answers_for(column) if columns.is_dictionary(column) else None
        return self._compute(frame) if answers is None else answers.for_rows(column.indices)

    def _answers_for(self, column: pa.Array) -> _Answers | None:
        dictionary = column.dictionary
        identity = columns.identity(dictionary)
        if identity != self._identity:
            self._dictionary, self._identity = dictionary, identity
            self._rows_seen, self._answers, self._raised = 0, None, False
        self._rows_seen += len(column)
        # A large dictionary is worth the work only once its values are known to repeat.
        # Full batches come from a scan that drops few rows, so more of them will follow.
        expected = self._rows_seen * (_MIN_REPEATS if len(column) >= BATCH_ROWS // 2 else 1)
        if not 0 < len(dictionary) < expected or self._raised:
            return self._answers
        try:
            if self._answers is None:
                self._answers = _Answers(self._run(dictionary))
            if column.null_count and not self._answers.knows_null:
                self._answers.add_null(self._run(pa.nulls(1, dictionary.type)))
        except Error:  # Perhaps for a value that no row has. The rows themselves will tell.
            self._answers, self._raised = None, True
        return self._answers

    def _run(self, values: pa.Array) -> pa.Array:
        return self._compute(Frame({}, len(values), {self._source: values}))


class PerCombination:
    """Wraps a computation on several text columns, whose values have few combinations."""

    def __init__(self, sources: Sequence[Step], compute: Compute) -> None:
        self._sources = sources
        self._compute = compute
        self._dictionaries: list[pa.Array] = []  # Held, so that their identities are not reused.
        self._answers: _Answers | None = None

    def __call__(self, frame: Frame) -> pa.Array:
        given = [frame.get(source) for source in self._sources]
        if not all(map(columns.is_dictionary, given)):
            return self._compute(frame)
        dictionaries = [column.dictionary for column in given]
        # A column's NULL is the code after its values.
        sizes = [len(dictionary) + 1 for dictionary in dictionaries]
        if math.prod(sizes) * _MIN_REPEATS > frame.rows:
            return self._compute(frame)
        if [*map(columns.identity, dictionaries)] != [*map(columns.identity, self._dictionaries)]:
            self._dictionaries, self._answers = dictionaries, self._run(dictionaries, sizes)
        if self._answers is None:
            return self._compute(frame)
        codes = np.zeros(frame.rows, np.int32)
        for column, size in zip(given, sizes, strict=True):
            codes *= size
            codes += columns.numbers(
                column.indices.fill_null(size - 1) if column.null_count else column
            )
        return self._answers.for_rows(columns.from_numbers(codes, pa.int32()))

    def _run(self, dictionaries: Sequence[pa.Array], sizes: Sequence[int]) -> _Answers | None:
        codes = np.unravel_index(np.arange(math.prod(sizes)), sizes)
        known = {
            source: columns.take_or_null(values, np.where(each < len(values), each, -1))
            for source, values, each in zip(self._sources, dictionaries, codes, strict=True)
        }
        try:
            return _Answers(self._compute(Frame({}, len(codes[0]), known)))
        except Error:  # Perhaps for a combination that no row has.
            return None


class _Answers:
    """The result for each code, laid out for quick gathering."""

    def __init__(self, results: pa.Array) -> None:
        self.knows_null = False
        self._null_code: int | None = None
        # Many values often have one result, as URLs have a host. Later steps then see few.
        is_long_text = isinstance(results, pa.LargeStringArray) and len(results) > _MANY_VALUES
        self._hold(columns.coded(results) if is_long_text else results)

    def add_null(self, result: pa.Array) -> None:
        self.knows_null = True
        if not result.null_count:
            self._null_code = len(self._results)
            self._hold(columns.concat([self._results, result]))

    def _hold(self, results: pa.Array) -> None:
        self._results = results
        self._valid = columns.validity(results)
        if columns.is_dictionary(results) or pa.types.is_primitive(results.type):
            self._numbers = None if pa.types.is_null(results.type) else columns.numbers(results)
        else:
            self._numbers = None
        self._text = None
        if isinstance(results, pa.LargeStringArray):
            self._text = columns.from_text_parts(*columns.text_parts(results))

    def for_rows(self, indices: pa.Array) -> pa.Array:
        if indices.null_count and self._null_code is not None:
            indices = indices.fill_null(self._null_code)
        if self._text is not None and self._valid is None:
            return pa.DictionaryArray.from_arrays(indices, self._text, safe=False)
        if self._text is None and self._numbers is None:
            return columns.take_coded(self._results, indices)
        if self._valid is None:
            valid = columns.valid_flags(indices)
        else:
            valid = both(columns.validity(indices), columns.by_code(self._valid, indices))
        if self._numbers is None:
            return columns.from_codes(columns.numbers(indices), self._text, valid)
        values = columns.by_code(self._numbers, indices)
        if columns.is_dictionary(self._results):
            return columns.from_codes(values, self._results.dictionary, valid)
        return columns.from_numbers(values, self._results.type, valid)
