"""The input formats as users describe them, with Druid's field names."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from msgspec import Meta

from ingest.specs import Spec
from ingest.values.outcome import DateOrder

_Text = Annotated[str, Meta(min_length=1)]


class FlattenField(Spec, frozen=True):
    name: str
    type: Literal["root", "path", "jq", "tree"] = "root"
    expr: str | None = None
    nodes: tuple[str, ...] | None = None


class FlattenSpec(Spec, frozen=True):
    use_field_discovery: bool = True
    fields: tuple[str | FlattenField, ...] = ()


class FormatOptions(Spec, frozen=True):
    type: str
    date_order: DateOrder | None = None


class TextOptions(FormatOptions, frozen=True):
    encoding: _Text | None = None

    @property
    def features(self) -> frozenset[str]:
        """The departures from standard JSON that are allowed."""
        return frozenset()

    @property
    def is_read_as_stored(self) -> bool:
        return not self.encoding and not self.features


class DelimitedOptions(TextOptions, frozen=True):
    columns: tuple[str, ...] | None = None
    find_columns_from_header: bool | None = None
    has_header_row: bool | None = None
    skip_header_rows: Annotated[int, Meta(ge=0)] | None = None
    delimiter: _Text | None = None
    list_delimiter: _Text | None = None
    try_parse_numbers: bool = False
    decimal_separator: Literal[".", ","] | None = None
    null_values: tuple[str, ...] = ()
    skip_empty_rows: bool | None = None


class RegexOptions(TextOptions, frozen=True, kw_only=True):
    pattern: str
    columns: tuple[str, ...] | None = None
    list_delimiter: _Text | None = None


class JsonOptions(TextOptions, frozen=True):
    flatten_spec: FlattenSpec | None = None
    feature_spec: dict[str, bool] | None = None
    # These three change nothing in a batch load.
    keep_null_columns: bool | None = None
    assume_newline_delimited: bool | None = None
    use_json_node_reader: bool | None = None

    @property
    def features(self) -> frozenset[str]:
        return frozenset(name for name, wanted in (self.feature_spec or {}).items() if wanted)


class TableOptions(FormatOptions, frozen=True):
    flatten_spec: FlattenSpec | None = None
    binary_as_string: bool = False


class AvroOptions(TableOptions, frozen=True):
    schema: dict[str, Any] | None = None
    extract_unions_by_type: bool = False
