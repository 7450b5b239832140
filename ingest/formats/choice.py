"""From the description of a format, or the names of the files, to its reader."""

import codecs
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ingest.errors import invalid
from ingest.formats import options
from ingest.formats.base import Format
from ingest.formats.delimited import Delimited
from ingest.formats.flatten import Flattened
from ingest.formats.json import Json
from ingest.formats.lenient_json import check_features
from ingest.formats.lines import Lines
from ingest.formats.queries import Queries
from ingest.sources.compression import content_suffix
from ingest.sources.database import Database
from ingest.sources.files import File
from ingest.specs import checked
from ingest.values.outcome import Rules
from segments.errors import suggestion

_OPTIONS: dict[str, type[options.FormatOptions]] = {
    "json": options.JsonOptions,
    "csv": options.DelimitedOptions,
    "tsv": options.DelimitedOptions,
    "lines": options.TextOptions,
    "regex": options.RegexOptions,
    "parquet": options.TableOptions,
    "orc": options.TableOptions,
    "arrow": options.TableOptions,
    "avro_ocf": options.AvroOptions,
}
_SUFFIXES = {
    "json": (".json", ".jsonl", ".ndjson"),
    "csv": (".csv", ".tsv", ".tab", ".psv", ".tbl", ".txt"),  # With whichever separator it has.
    "lines": (".log",),
    "parquet": (".parquet", ".parq", ".pq"),
    "orc": (".orc",),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "avro_ocf": (".avro",),
}
_BY_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes}
_SIGNATURES = {  # A header may start with the same letters, but has no control character.
    "parquet": rb"PAR1\x15",
    "orc": rb"(?s)ORC.*[\x00-\x08]",
    "arrow": rb"ARROW1\x00|\xff{4}",
    "avro_ocf": rb"Obj\x01",
    "json": rb"[{\[]",
}


def chosen_format(
    description: Mapping[str, Any] | None, files: Sequence[File], zone: str
) -> tuple[Format, Rules]:
    if isinstance(files[0].origin, Database):
        return Queries(), Rules(zone=zone)
    description = {**(description or {})}
    kind = str(description["type"]) if "type" in description else _kind_of(files)
    if kind not in _OPTIONS:
        hint = suggestion(kind, _OPTIONS) or f" The types are {', '.join(_OPTIONS)}."
        raise invalid(f'There is no input format of type "{kind}".{hint}')
    given = checked(description | {"type": kind}, _OPTIONS[kind], "input format")
    _check(given)
    binary_as_string = isinstance(given, options.TableOptions) and given.binary_as_string
    rules = Rules(zone=zone, date_order=given.date_order, binary_as_string=binary_as_string)
    format = _reader(given)
    if isinstance(given, options.JsonOptions | options.TableOptions) and given.flatten_spec:
        format = Flattened.of(format, given.flatten_spec, rules)
    return format, rules


def _kind_of(files: Sequence[File]) -> str:
    examples = {_BY_SUFFIX.get(content_suffix(file.path)): file for file in reversed(files)}
    if unknown := examples.pop(None, None):
        with unknown.open() as stream:
            start = stream.read(64).removeprefix(codecs.BOM_UTF8).lstrip()
        kind = next((kind for kind, form in _SIGNATURES.items() if re.match(form, start)), "csv")
        if kind == "csv" and b"\0" in start:
            raise invalid(
                f"{unknown.uri} is not in a format that msq knows by its name or content."
            )
        examples[kind] = unknown
    if len(examples) > 1:
        found = " and ".join(f"{file.uri} is {kind}" for kind, file in examples.items())
        raise invalid(f"The files are not of one format: {found}. Narrow the pattern.")
    return str(next(iter(examples)))


def _check(given: options.FormatOptions) -> None:
    if isinstance(given, options.TextOptions) and given.encoding:
        try:
            "".encode(given.encoding)
        except (LookupError, ValueError):
            raise invalid(f'There is no text encoding "{given.encoding}".') from None
    if isinstance(given, options.JsonOptions):
        check_features(given.features)
    elif isinstance(given, options.DelimitedOptions) and given.delimiter:
        delimiter = given.delimiter.encode()
        if set(delimiter) & set(b"\r\n") or len(delimiter) > 16:
            raise invalid("A delimiter has at most 16 bytes, and no line break.")
        if given.type == "csv" and (len(delimiter) > 1 or delimiter == b'"'):
            raise invalid("The delimiter of csv is one ASCII character; tsv takes a longer one.")
        if given.delimiter == given.list_delimiter:
            raise invalid("delimiter and listDelimiter must differ.")


def _reader(given: options.FormatOptions) -> Format:
    """The typed formats are imported here, since their libraries are slow to load."""
    match given:
        case options.DelimitedOptions():
            return Delimited(given)
        case options.JsonOptions():
            return Json(given)
        case options.RegexOptions():
            return Lines.matching(given)
        case options.TextOptions():
            return Lines(given)
        case options.AvroOptions():
            from ingest.formats.avro import Avro

            return Avro(given)
    if given.type == "parquet":
        from ingest.formats.parquet import Parquet

        return Parquet()
    from ingest.formats.arrow import Ipc, Orc

    return Orc() if given.type == "orc" else Ipc()
