"""What every format provides."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from ingest.bad_rows import BadRow
from ingest.sources.files import File
from ingest.values.convert import Raw
from segments.conditions import Zones
from segments.json.values import Values
from segments.kernel import Vector
from segments.types import SqlType


class Piece(NamedTuple):
    """Part of a file, in its format's own unit: bytes of text, or row groups."""

    file: File
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """The fields to read."""

    names: tuple[str, ...]
    # If set, any field that the file has beyond these is read as well.
    known: frozenset[str] | None = None

    def wants(self, name: str) -> bool:
        return name in self.names or (self.known is not None and name not in self.known)


EVERYTHING = Request((), frozenset())


class Places(Protocol):
    """Where the records of a block came from."""

    @property
    def files(self) -> Sequence[File]: ...

    def file_numbers(self, rows: Vector) -> Vector:
        """Indexes into `files`."""

    def lines(self, rows: Vector) -> Vector:
        """From 1. This may be slow, and is asked only about bad rows."""


@dataclass(frozen=True, slots=True, eq=False)
class Records:
    rows: int
    fields: Mapping[str, Raw]  # A field that these records lack may be left out.
    places: Places
    broken: Sequence[BadRow] = ()  # What was not even a record. `rows` does not count these.
    whole: Values | None = None  # The records themselves, where they are JSON.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Survey:
    """What a look at the files tells, before any is read in full."""

    format: Format  # With what it has learnt, such as a separator.
    rows: int  # An estimate, as are the bytes in memory.
    bytes: int
    sample: Sequence[Records] = ()
    stated: Mapping[str, SqlType] = field(default_factory=dict)  # By the files themselves.
    names: tuple[str, ...] = ()  # Of fields that were seen, and that the sample may not hold.
    lists_every_field: bool = True
    notes: tuple[str, ...] = ()

    def field_names(self) -> list[str]:
        sampled = (name for each in self.sample if each.whole is None for name in each.fields)
        return list(dict.fromkeys((*self.stated, *self.names, *sampled)))

    def first_fault(self) -> BadRow | None:
        return next((row for records in self.sample for row in records.broken), None)


@dataclass(frozen=True, slots=True, eq=False)
class Units:
    """The pieces that files can be read in, and how much work each one is."""

    pieces: Sequence[Piece]
    weights: Sequence[int]
    zones_of: Callable[[str, SqlType], Zones | None] = lambda name, kind: None


class Format(Protocol):
    """A small value that travels to workers."""

    def describe(self) -> str: ...

    def survey(self, files: Sequence[File], declared: Sequence[str] | None) -> Survey: ...

    def units(self, files: Sequence[File], count: int) -> Units:
        """In file order, and small enough, where the format allows, to make `count` even shares."""

    def read(self, pieces: Sequence[Piece], request: Request) -> Iterator[Records]: ...


def by_folded_name(wanted: Sequence[str], offered: Sequence[str]) -> dict[str, str]:
    """For each wanted name that is not offered, the one that differs only in case or spaces."""
    exact, spare = set(offered), dict[str, list[str]]()
    for name in exact.difference(wanted):
        spare.setdefault(name.strip().casefold(), []).append(name)
    near = {name: spare.get(name.strip().casefold(), []) for name in wanted if name not in exact}
    return {name: found[0] for name, found in near.items() if len(found) == 1}
