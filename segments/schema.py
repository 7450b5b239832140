"""How a table's columns change."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence

import xxhash
from msgspec.structs import replace

from segments.errors import Error, suggestion
from segments.metadata import Definition, StoredColumn
from segments.types import DOUBLE, MULTI_VALUE, TIME_COLUMN, VARCHAR, SqlType, array_of

_TEXT_ARRAY = array_of(VARCHAR)


def wider(held: SqlType, written: SqlType) -> SqlType | None:
    """The type that a column takes to hold both, if it may."""
    if held == written:
        return held
    if held.is_number and written.is_number:
        return DOUBLE
    if {held, written} == {VARCHAR, MULTI_VALUE}:
        return MULTI_VALUE
    if held.is_array and written.is_array and held.element and written.element:
        return array_of(DOUBLE) if held.element.is_number and written.element.is_number else None
    return None


def can_hold(held: SqlType, written: SqlType) -> bool:
    """Whether `extended` can lead a column from the type that a segment has to this one."""
    is_text = written in (VARCHAR, MULTI_VALUE)
    return wider(held, written) == held or (held == _TEXT_ARRAY and is_text)


def with_ids(definition: Definition, types: Mapping[str, SqlType]) -> list[StoredColumn]:
    """The columns to write. A new column's id follows from its name, so that statements which
    add columns at the same time agree without meeting."""
    ids = {column.name: column.id for column in definition.columns}
    taken = {*ids.values(), *definition.retired}
    for name in types:
        if name not in ids:
            _check_name(name)
            hashes = (xxhash.xxh32_intdigest(name.encode(), n) >> 1 for n in itertools.count())
            ids[name] = next(id for id in hashes if id not in taken)
            taken.add(ids[name])
    return [StoredColumn(ids[name], name, kind) for name, kind in types.items()]


def accepts_ids(definition: Definition, written: Sequence[StoredColumn]) -> bool:
    """Whether each id still means the column that it meant to the writer."""
    ids = {column.name: column.id for column in definition.columns}
    taken = {*ids.values(), *definition.retired}
    return all(
        ids[column.name] == column.id if column.name in ids else column.id not in taken
        for column in written
    )


def extended(
    definition: Definition, written: Sequence[StoredColumn], unverified: Collection[str] = ()
) -> Definition:
    """The table with the written columns added or widened. `unverified` columns may mix text
    with arrays of text."""
    merged = {column.name: column for column in definition.columns}
    for column in written:
        held = merged.get(column.name, column).type
        kind = wider(held, column.type)
        mixes_text = {held, column.type} <= {VARCHAR, MULTI_VALUE, _TEXT_ARRAY}
        if kind is None and mixes_text and column.name in unverified:
            kind = _TEXT_ARRAY
        if kind is None:
            remedies = ["CAST the new values"]
            if mixes_text:
                remedies.append("list it in skipTypeVerification")
            if column.name != TIME_COLUMN:
                remedies.append("retype it with REPLACE ... OVERWRITE ALL")
            raise Error(
                "InvalidInput",
                f'Column "{column.name}" is {held} in the table, and cannot take {column.type}. '
                f"{', or '.join(remedies)}.",
            )
        merged[column.name] = replace(column, type=kind)
    return replace(definition, columns=tuple(merged.values()))


def renamed(definition: Definition, name: str, new_name: str) -> Definition:
    column = _alterable(definition, name)
    _check_name(new_name)
    if any(other.name == new_name for other in definition.columns):
        raise Error("InvalidInput", f'The table already has a column "{new_name}".')
    changed = replace(column, name=new_name)
    return replace(
        definition, columns=tuple(changed if c == column else c for c in definition.columns)
    )


def without(definition: Definition, name: str) -> Definition:
    column = _alterable(definition, name)
    kept = tuple(other for other in definition.columns if other != column)
    return replace(definition, columns=kept, retired=(*definition.retired, column.id))


def _alterable(definition: Definition, name: str) -> StoredColumn:
    by_name = {column.name: column for column in definition.columns}
    if name not in by_name:
        raise Error("InvalidInput", f'The table has no column "{name}".{suggestion(name, by_name)}')
    if name == TIME_COLUMN:
        raise Error("InvalidInput", f"{TIME_COLUMN} cannot be renamed or dropped.")
    return by_name[name]


def _check_name(name: str) -> None:
    if "\0" in name:
        raise Error("ColumnNameRestricted", f"A column's name cannot hold a NUL, as {name!r} does.")
