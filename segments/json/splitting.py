"""Chooses the common paths of one segment's JSON column, and takes their scalars out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segments import columns
from segments.json.paths import Path
from segments.json.subcolumns import completeness_id, subcolumn_id
from segments.json.values import NUMBERS, Kind, Values
from segments.kernel import Vector
from segments.keys import group_rows
from segments.metadata import StoredColumn
from segments.segment.dictionaries import sorted_dictionaries
from segments.segment.spans import Spans
from segments.segment.writer import EncodedColumn, encode
from segments.types import BIGINT, BOOLEAN, DOUBLE, JSON, VARCHAR, SqlType

MAX_PATHS = 128
MAX_PATH_STEPS = 16
MAX_INDEXES = 4  # Of each array, so that a long one does not crowd the other paths out.
COMMON_SHARE = 100  # A common path is in at least one row of so many.

_SAMPLE_ROWS = 4096
_SAMPLE_BYTES = 1 << 22
_PIECE_ROWS = 1 << 14


def encode_column(stored: StoredColumn, column: pa.Array, spans: Spans) -> Iterator[EncodedColumn]:
    """A column of a table and, if it is JSON, the sub-columns that each segment has of it."""
    if stored.type != JSON:
        yield encode(stored.id, stored.type, column, spans)
        return
    for segment, start, stop in spans:
        part, rows = column[start:stop], Spans([(segment, 0, stop - start)])
        if part.null_count == len(part):
            yield encode(stored.id, JSON, part, rows)
            continue
        valid = columns.validity(part)
        coded = sorted_dictionaries(part, valid, rows)  # So that a repeated value is parsed once.
        part = (
            columns.from_codes(coded.codes, coded.values, valid) if coded else columns.decoded(part)
        )
        yield encode(stored.id, JSON, part, rows)
        yield from (encode(*subcolumn, rows) for subcolumn in _split(stored.id, part))


def _split(column_id: int, column: pa.Array) -> Iterator[tuple[int, SqlType, pa.Array]]:
    """The id, type and values of each sub-column. Only one is in memory at full length."""
    splitter = _Splitter(_common_paths(_sample(column)))
    is_coded = columns.is_dictionary(column)
    texts = column.dictionary if is_coded else column
    for start in range(0, len(texts), _PIECE_ROWS):
        splitter.add(texts.slice(start, _PIECE_ROWS))
    while splitter.scalars:
        path, scalars = splitter.scalars.popitem()
        for sql_type, values in scalars.typed():
            spread = _by_code(values, column) if is_coded else values
            yield subcolumn_id(column_id, path, sql_type), sql_type, spread
    if splitter.is_complete:
        yield completeness_id(column_id), BOOLEAN, pa.nulls(len(column), BOOLEAN.arrow)


def _by_code(values: pa.Array, column: pa.Array) -> pa.Array:
    if not columns.is_text(values):
        return values.take(column.indices)
    valid = columns.validity(column)
    if values.null_count:
        has_value = columns.by_code(columns.truth(values.is_valid()).astype(np.int32), column) != 0
        valid = has_value if valid is None else has_value & valid
    dictionary = columns.from_text_parts(*columns.text_parts(values))
    return columns.from_codes(columns.numbers(column), dictionary, valid)


def _sample(column: pa.Array) -> Values:
    texts = column.dictionary if columns.is_dictionary(column) else column
    offsets = columns.offsets_of(texts)
    affordable = _SAMPLE_BYTES * len(texts) // max(int(offsets[-1] - offsets[0]), 1)
    count = min(max(affordable, 1), _SAMPLE_ROWS, len(column))
    rows = np.sort(np.random.default_rng(0).choice(len(column), count, replace=False))
    return Values.stored(columns.decoded(columns.take(column, rows)))


def _common_paths(sample: Values) -> list[Path]:
    """The paths at which the most rows have a scalar; of equals, the shorter and the earlier."""
    least = max(len(sample) / COMMON_SHARE, 1)
    counted: list[tuple[int, Path]] = []
    paths: list[Path] = [()]
    values, path_ids = sample, np.zeros(len(sample), np.int64)
    while paths and len(paths[0]) <= MAX_PATH_STEPS:
        counts = np.bincount(path_ids[values.scalars().kinds > Kind.NULL], minlength=len(paths))
        counted += [(int(counts[at]), paths[at]) for at in _commonest(counts, least)]
        offsets, keys, values = values.children()
        owners = columns.rows_of(offsets)
        indexes = np.where(keys.are(Kind.MISSING), np.arange(len(owners)) - offsets[owners], -1)
        parents, names = path_ids[owners], keys.text()
        numbered = columns.from_numbers(parents << 32 | indexes + 1, pa.int64())
        groups = group_rows([numbered, names], len(names))
        eligible = (indexes < MAX_INDEXES) & (values.kinds > Kind.NULL)
        chosen = _commonest(np.bincount(groups.ids[eligible], minlength=groups.count), least)
        paths = [
            (*paths[parents[at]], names[at].as_py() if indexes[at] < 0 else int(indexes[at]))
            for at in groups.first_rows[chosen].tolist()
        ]
        renumbered = np.full(groups.count, -1)
        renumbered[chosen] = np.arange(len(chosen))
        kept = np.flatnonzero(renumbered[groups.ids] >= 0)
        values, path_ids = values.take(kept), renumbered[groups.ids[kept]]
    counted.sort(key=lambda entry: -entry[0])
    return [path for _, path in counted[:MAX_PATHS]]


def _commonest(counts: Vector, least: float) -> Vector:
    order = np.argsort(-counts, kind="stable")[:MAX_PATHS]
    return np.array(order[counts[order] >= least])


@dataclass
class _Scalars:
    """The scalars at one path. Rows without one take a bit each, since many paths are sparse."""

    rows: int = 0
    kinds: set[Kind] = field(default_factory=set)
    texts: list[pa.Array] = field(default_factory=list)
    present: list[Vector] = field(default_factory=list)

    def add(self, values: Values) -> None:
        present = (values.kinds > Kind.NULL) & (values.kinds < Kind.ARRAY)
        held = values if present.all() else values.take(np.flatnonzero(present))
        self.rows += len(values)
        self.kinds |= held.kinds_present()
        self.texts.append(held.text())
        self.present.append(np.packbits(present))

    def typed(self) -> Iterator[tuple[SqlType, pa.Array]]:
        """Only integers can give their own text back, so other numbers are kept both ways."""
        present = np.unpackbits(np.concatenate(self.present), count=self.rows)
        offsets, data = columns.text_parts(pa.concat_arrays(self.texts))
        self.texts.clear()
        if len(offsets) <= self.rows:
            offsets = offsets[columns.offsets_from(present)]
        text = columns.from_text_parts(offsets, data, present.view(bool))
        if self.kinds == {Kind.INTEGER} and not pc.any(pc.equal(text, "-0")).as_py():
            yield BIGINT, text.cast(BIGINT.arrow)
            return
        yield VARCHAR, text
        if self.kinds <= set(NUMBERS):
            yield DOUBLE, text.cast(DOUBLE.arrow)


class _Splitter:
    def __init__(self, paths: list[Path]) -> None:
        self.scalars = {path: _Scalars() for path in paths}
        self.is_complete = True
        self._keys: dict[Path, list[str]] = defaultdict(list)
        self._indexes: dict[Path, list[int]] = defaultdict(list)
        for *above, step in dict.fromkeys(p[: at + 1] for p in paths for at in range(len(p))):
            if isinstance(step, str):
                self._keys[tuple(above)].append(step)
            else:
                self._indexes[tuple(above)].append(step)

    def add(self, texts: pa.Array) -> None:
        self._visit((), Values.stored(texts))

    def _visit(self, path: Path, values: Values) -> None:
        values, fields = values.scanned(self._keys[path])
        if path in self.scalars:
            self.scalars[path].add(values)
        if all(isinstance(step, str) for step in path):
            skips_scalars = path not in self.scalars and (values.scalars().kinds > Kind.NULL).any()
            self.is_complete &= not (skips_scalars or values.has_other_fields.any())
        below: dict[str | int, Values] = dict(fields.items())
        if indexes := self._indexes[path]:
            elements = values.indexed(0, max(indexes) + 1)
            below |= {index: elements[index] for index in indexes}
        for step, child in below.items():
            self._visit((*path, step), child)
