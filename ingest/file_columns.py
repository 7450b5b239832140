"""Columns that have one value for each file: Druid's system fields, and Hive's folders."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from urllib.parse import unquote

import pyarrow as pa

from ingest.errors import invalid
from ingest.sources.files import File
from ingest.values.cells import Cells
from ingest.values.convert import convert, widened_for
from ingest.values.outcome import Rules
from segments.types import NULL, VARCHAR, SqlType

SYSTEM_FIELDS = {"__file_uri": "full_uri", "__file_path": "path", "__file_bucket": "bucket"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_values(file: File) -> dict[str, str | None]:
    """`day=2024-01-31/part.parquet` has a column `day`."""
    if "=" not in file.path:
        return {}
    pairs = (folder.partition("=") for folder in file.path.split("/")[:-1])
    return {
        unquote(name): None if value == _HIVE_NULL else unquote(value)
        for name, equals, value in pairs
        if name and equals
    }


def folder_types(files: Sequence[File], taken: Collection[str], zone: str) -> dict[str, SqlType]:
    names = dict.fromkeys(name for file in files for name in folder_values(file))
    rules = Rules(inferred=True, zone=zone)
    found = {
        name: widened_for(_cells(files, name), NULL, rules) for name in names if name not in taken
    }
    return {name: VARCHAR if kind == NULL else kind for name, kind in found.items()}


def values_of(
    files: Sequence[File], types: Mapping[str, SqlType], zone: str
) -> dict[str, pa.Array]:
    """For each column, a value for each file."""
    built = {}
    for name, kind in types.items():
        result = convert(_cells(files, name), kind, Rules(zone=zone))
        for mask, reason in ((result.faults, result.reason), (result.misfits, f"is not a {kind}")):
            if mask is not None:
                raise invalid(f'In the path of {files[int(mask.argmax())].uri}, "{name}" {reason}.')
        built[name] = result.column
    return built


def _cells(files: Sequence[File], name: str) -> Cells:
    if name in SYSTEM_FIELDS:
        values = [getattr(file, SYSTEM_FIELDS[name]) for file in files]
    else:
        values = [folder_values(file).get(name) for file in files]
    # A name on disk need not be UTF-8.
    encoded = [value and value.encode(errors="replace") for value in values]
    return Cells.of(pa.array(encoded, pa.large_binary()).view(pa.large_string()))
