"""Avro container files, which fastavro decodes into Python records."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import msgspec
import pyarrow as pa

from ingest.errors import missing_extra
from ingest.formats.base import Request
from ingest.formats.options import AvroOptions
from ingest.formats.tables import Contents, TableFormat, without_columns
from ingest.sources.files import File

_BATCH_RECORDS = 1 << 14
_JSON = pa.json_(pa.large_string())
_TYPES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int64(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.large_string(),
    "enum": pa.large_string(),
    "bytes": pa.large_binary(),
    "fixed": pa.large_binary(),
}
_LOGICAL_TYPES = {
    "date": pa.date32(),
    "time-millis": pa.time64("us"),
    "time-micros": pa.time64("us"),
    "timestamp-millis": pa.timestamp("us"),
    "timestamp-micros": pa.timestamp("us"),
    "timestamp-nanos": pa.timestamp("ns"),
    "local-timestamp-millis": pa.timestamp("us"),
    "local-timestamp-micros": pa.timestamp("us"),
    "uuid": pa.uuid(),
}
# The Python type that each kind of branch of a union is read as.
_READ_AS = {
    "boolean": "bool",
    "int": "int",
    "long": "int",
    "float": "float",
    "double": "float",
    "string": "str",
    "enum": "str",
    "bytes": "bytes",
    "fixed": "bytes",
    "array": "list",
}
_encode = msgspec.json.Encoder(decimal_format="number").encode


@dataclass(frozen=True)
class Avro(TableFormat):
    options: AvroOptions

    def describe(self) -> str:
        return "avro_ocf"

    def contents(self, file: File) -> Contents:
        with file.open() as stream:
            schema = self._schema(self._reader(stream))
        size = 2 * file.estimated_size
        return Contents(schema, [size // (8 * len(schema) + 1) + 1], size)

    def batches(
        self, file: File, parts: Sequence[int], request: Request
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        with file.open() as stream:
            reader = self._reader(stream)
            fields = [field for field in self._schema(reader) if request.wants(field.name)]
            while records := list(islice(reader, _BATCH_RECORDS)):
                built = {field.name: self._column(records, field) for field in fields}
                yield 0, pa.record_batch(built) if built else without_columns(len(records))

    def _reader(self, stream: IO[bytes]) -> Any:
        try:
            import fastavro
        except ImportError:
            raise missing_extra("Reading Avro", "avro") from None
        named = self.options.extract_unions_by_type
        return fastavro.reader(
            stream,
            self.options.schema,
            return_named_type=named,
            return_named_type_override=named,
        )

    def _schema(self, reader: Any) -> pa.Schema:
        record = self.options.schema or reader.writer_schema
        if not isinstance(record, dict) or "fields" not in record:
            raise ValueError("its schema is not that of a record")
        return pa.schema(
            pa.field(
                field["name"], _arrow_type(field["type"]), metadata=_branch_names(field["type"])
            )
            for field in record["fields"]
        )

    def _column(self, records: list[dict[str, Any]], field: pa.Field) -> pa.Array:
        values = [record[field.name] for record in records]
        if field.type != _JSON:
            return pa.array(values, field.type)
        if field.metadata and self.options.extract_unions_by_type:
            values = [None if value is None else _by_branch(value, field) for value in values]
        text = [None if value is None else _encode(value) for value in values]
        return pa.ExtensionArray.from_storage(_JSON, pa.array(text, pa.large_string()))


def _branches(union: list[Any]) -> list[Any]:
    return [branch for branch in union if branch != "null"]


def _branch_names(schema: Any) -> dict[str, str] | None:
    """For a union of several types, the name of each by the Python type of its values."""
    if not isinstance(schema, list) or len(_branches(schema)) < 2:
        return None
    branches = [each if isinstance(each, dict) else {"type": each} for each in _branches(schema)]
    return {_READ_AS.get(b["type"], "dict"): str(b.get("name", b["type"])) for b in branches}


def _arrow_type(schema: Any) -> pa.DataType:
    """Records, maps and unions of several types are JSON."""
    if isinstance(schema, list):
        branches = _branches(schema) or ["null"]
        return _arrow_type(branches[0]) if len(branches) == 1 else _JSON
    if isinstance(schema, str):
        return _TYPES.get(schema, _JSON)
    if schema.get("logicalType") == "decimal":
        return pa.decimal256(schema["precision"], schema.get("scale", 0))
    if schema["type"] == "array":
        items = _arrow_type(schema["items"])
        return _JSON if isinstance(items, pa.BaseExtensionType) else pa.large_list(items)
    return _LOGICAL_TYPES.get(schema.get("logicalType")) or _arrow_type(schema["type"])


def _by_branch(value: Any, field: pa.Field) -> dict[str, Any]:
    """A union's value under the name of its type, which fastavro adds only where it is in doubt."""
    if isinstance(value, tuple):
        name, value = value
    else:
        kind = type(value).__name__.encode()
        name = field.metadata.get(kind, kind).decode()
    return {name.rpartition(".")[2]: value}
