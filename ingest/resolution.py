"""From the description of external data to what a plan needs to know of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ingest import file_columns
from ingest.errors import MAX_COLUMNS, invalid
from ingest.external import External, Types
from ingest.formats.choice import chosen_format
from ingest.schema import declared_schema, inferred_schema
from ingest.sources.choice import Source
from segments.types import VARCHAR, SqlType


def surveyed(
    key: str,
    source: Source,
    description: Mapping[str, Any] | None,
    declared: Types | None,
    widened: Mapping[str, Types],
    zone: str,
) -> External:
    if declared is not None and len(declared) > MAX_COLUMNS:
        raise invalid(f"At most {MAX_COLUMNS} columns can be declared, not {len(declared)}.")
    format, rules = chosen_format(description, source.files, zone)
    own = None if declared is None else _without(declared, source.system_fields)
    survey = format.survey(source.files, None if own is None else list(own))
    offered = survey.field_names()
    folders = file_columns.folder_types(source.files, offered, zone)
    file_types = dict.fromkeys(source.system_fields, VARCHAR) | folders
    if declared is None:
        schema, notes = inferred_schema(survey, widened.get(key, {}), rules)
        file_types = _without(file_types, list(schema.types))
        columns = schema.columns | file_types
        if not schema.types:
            raise _no_columns(source, survey.first_fault())
    else:
        file_types = {name: declared[name] for name in file_types if name in declared}
        stored = _without(declared, list(file_types))
        schema, notes = declared_schema(survey, stored, widened.get(key, {}), rules)
        columns = {**declared, **schema.columns}
    warnings = (*survey.notes, *notes)
    return External(
        key,
        source,
        survey.format,
        schema,
        file_types,
        columns,
        survey.rows,
        survey.bytes,
        warnings,
        is_sampled=declared is None and bool(survey.sample),
    )


def _without(types: Types, names: Sequence[str]) -> dict[str, SqlType]:
    excluded = set(names)
    return {name: kind for name, kind in types.items() if name not in excluded}


def _no_columns(source: Source, fault: object) -> Exception:
    cause = fault or f"{source.files[0].uri} holds no field."
    return invalid(f"No column can be inferred: {cause}")
