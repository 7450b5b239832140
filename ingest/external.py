"""Data outside the warehouse, as a plan sees it.

Every statement imports this module, so it imports the readers only when it uses them.
"""

from __future__ import annotations

import hashlib
import json
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow.compute as pc

from ingest.access import UNRESTRICTED, Access
from ingest.table_functions import described
from segments import columns as cols
from segments.conditions import ALWAYS, Condition, Zones
from segments.errors import Error
from segments.pruning import might_match
from segments.types import BIGINT, BOOLEAN, DATE, SqlType, Value

if TYPE_CHECKING:
    from ingest.formats.base import Format, Units
    from ingest.schema import Schema
    from ingest.sources.choice import Source
    from ingest.splits import Split as Split

Types: TypeAlias = Mapping[str, SqlType]

_CONFIRMED_BYTES = 128 << 20


@dataclass(frozen=True)
class External:
    key: str  # The same whenever a statement is bound again; its entry in the widened types.
    source: Source = field(repr=False)
    format: Format = field(compare=False, repr=False)
    schema: Schema = field(compare=False, repr=False)
    file_types: Types = field(compare=False, repr=False)
    columns: Types = field(compare=False)
    estimated_rows: int = field(compare=False)
    estimated_bytes: int = field(compare=False)  # In memory.
    warnings: tuple[str, ...] = field(compare=False)
    is_sampled: bool = field(compare=False)  # Its types are inferred from some of its records.

    def __hash__(self) -> int:
        return hash(self.key)

    def describe(self) -> str:
        first, others = self.source.files[0].uri, len(self.source.files) - 1
        return f"{first}{f' and {others} more' if others else ''} ({self.format.describe()})"

    def bounds(self, column: str) -> tuple[Value, Value] | None:
        """The least and the greatest value that the column may hold, if the files state them."""
        zones = self._zones(self._units, column)
        if zones is None or not zones.may_hold_value.any():
            return None
        low, high = (ends.filter(zones.may_hold_value) for ends in (zones.low, zones.high))
        if low.null_count or high.null_count:
            return None
        least = cols.to_values(low.slice(pc.index(low, pc.min(low)).as_py(), 1))[0]
        return least, cols.to_values(high.slice(pc.index(high, pc.max(high)).as_py(), 1))[0]

    def estimated_distinct(self, column: str) -> int | None:
        if column in self.file_types:
            return len(self.source.files)
        if self.columns[column] not in (BIGINT, DATE, BOOLEAN):
            return None
        match self.bounds(column):
            case (int(low), int(high)):
                return min(high - low + 1, self.estimated_rows)
        return None

    def splits(self, count: int, condition: Condition = ALWAYS) -> list[Split]:
        """About `count` even shares, in file order, of the parts that may match the condition."""
        from ingest.splits import Split

        units = self.format.units(self.source.files, count) if count > 1 else self._units
        kept = np.arange(len(units.pieces))
        if condition != ALWAYS:
            kept = kept[might_match(condition, lambda name: self._zones(units, name), len(kept))]
        weights = np.array(units.weights, float)[kept] + 1e-9
        shares = ((np.cumsum(weights) - weights / 2) * count // weights.sum()).tolist()
        pairs = zip(shares, (units.pieces[at] for at in kept.tolist()), strict=True)
        return [
            Split(self.key, self.format, self.schema, self.file_types, tuple(p for _, p in share))
            for _, share in groupby(pairs, lambda pair: pair[0])
        ]

    def confirm_types(self) -> None:
        """Read all of a small input now. Raises `NeedsWiderTypes` if the sample misled."""
        from ingest.bad_rows import BadRows

        size = sum(file.estimated_size for file in self.source.files)
        if self.is_sampled and size <= _CONFIRMED_BYTES:
            with suppress(Error):  # A statement that reads the rows reports it.
                for split in self.splits(1):
                    deque(split.read(list(self.schema.types), BadRows(-1)), maxlen=0)

    @cached_property
    def _units(self) -> Units:
        return self.format.units(self.source.files, 1)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_units"}

    def _zones(self, units: Units, name: str) -> Zones | None:
        from ingest import file_columns

        if name not in self.file_types:
            return units.zones_of(self.schema.aliases.get(name, name), self.columns[name])
        files = [piece.file for piece in units.pieces]
        values = file_columns.values_of(files, {name: self.columns[name]}, self.schema.rules.zone)
        valid = cols.truth(values[name].is_valid())
        return Zones(values[name], values[name], ~valid, valid)


def resolve(
    source: Mapping[str, Any],
    format: Mapping[str, Any] | None,
    declared: Types | None,
    directory: str,
    widened: Mapping[str, Types],
    zone: str = "UTC",
    access: Access = UNRESTRICTED,
) -> External:
    """EXTERN. Without a format, the files' names tell it; without types, their content does."""
    from ingest.resolution import surveyed
    from ingest.sources.choice import source_described

    key = _key_of(source, format, declared and {name: str(kind) for name, kind in declared.items()})
    return surveyed(
        key, source_described(source, directory, access), format, declared, widened, zone
    )


def resolve_path(
    text: str,
    directory: str,
    widened: Mapping[str, Types],
    zone: str = "UTC",
    access: Access = UNRESTRICTED,
) -> External:
    """A path, a URL or a pattern that stands where a table's name would."""
    from ingest.resolution import surveyed
    from ingest.sources.choice import source_at

    return surveyed(_key_of(text), source_at(text, directory, access), None, None, widened, zone)


def resolve_function(
    name: str,
    arguments: Mapping[str, Any],
    declared: Types | None,
    directory: str,
    widened: Mapping[str, Types],
    zone: str = "UTC",
    access: Access = UNRESTRICTED,
) -> External:
    """One of Druid's table functions, such as `localfiles`."""
    source, format = described(name, arguments, list(declared or ()))
    return resolve(source, format, declared, directory, widened, zone, access)


def _key_of(*description: object) -> str:
    return hashlib.sha256(json.dumps(description, default=str).encode()).hexdigest()[:16]
