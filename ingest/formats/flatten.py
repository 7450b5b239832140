"""Druid's flattenSpec: columns picked out of nested records."""

from __future__ import annotations

import json
import re
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import pyarrow as pa

from ingest.errors import invalid, missing_extra
from ingest.formats.base import EVERYTHING, Format, Piece, Records, Request, Survey, Units
from ingest.formats.options import FlattenField, FlattenSpec
from ingest.sources.files import File
from ingest.values.convert import Raw
from ingest.values.from_arrow import as_json
from ingest.values.outcome import Rules
from segments.errors import Error
from segments.json.paths import Path, parse_path
from segments.json.values import Values
from segments.json.writing import json_objects

_PLAIN_JQ = re.compile(r'(?:\.[A-Za-z_]\w*|\.?\[-?\d+\]|\.?\["[^"\\]*"\])+')
_FUNCTION = re.compile(r"(.*)\.(min|max|avg|stddev|sum|length|size|concat|append)\((.*)\)")
_OF_NUMBERS: dict[str, Callable[[list[float]], float]] = {
    "min": min,
    "max": max,
    "sum": sum,
    "avg": statistics.fmean,
    "stddev": statistics.pstdev,
}


@dataclass(frozen=True, slots=True)
class _Program:
    """An expression that is more than a path. A library runs it on one record at a time."""

    language: str
    text: str


@dataclass(frozen=True, eq=False)
class Flattened:
    inner: Format
    picks: Mapping[str, Path | _Program]
    discovers: bool
    rules: Rules
    chooses_dictionaries = False

    @staticmethod
    def of(inner: Format, spec: FlattenSpec, rules: Rules) -> Flattened:
        picks: dict[str, Path | _Program] = {}
        for each in spec.fields:
            field = FlattenField(each) if isinstance(each, str) else each
            if field.name in picks:
                raise invalid(f'flattenSpec has two fields named "{field.name}".')
            picks[field.name] = _pick(field)
        return Flattened(inner, picks, spec.use_field_discovery, rules)

    def describe(self) -> str:
        return f"{self.inner.describe()}, flattened"

    def survey(self, files: Sequence[File], declared: Sequence[str] | None) -> Survey:
        wanted = EVERYTHING if declared is None else Request(tuple(declared))
        inner = self.inner.survey(files, declared and self._inner_request(wanted).names)
        sample = inner.sample
        if not sample:  # The files state the types of their fields, but not of what is picked.
            pieces = self.inner.units(files[:1], 1).pieces[:1]
            sample = list(filter(None, [next(self.inner.read(pieces, EVERYTHING), None)]))
        discovered = inner.field_names() if self.discovers else ()
        return replace(
            inner,
            format=replace(self, inner=inner.format),
            sample=[self._flattened(records, wanted) for records in sample],
            stated={
                name: kind
                for name, kind in inner.stated.items()
                if self.discovers and name not in self.picks
            },
            names=(*discovered, *self.picks),
        )

    def units(self, files: Sequence[File], count: int) -> Units:
        units = self.inner.units(files, count)
        return Units(units.pieces, units.weights)

    def read(self, pieces: Sequence[Piece], request: Request) -> Iterator[Records]:
        for records in self.inner.read(pieces, self._inner_request(request)):
            yield self._flattened(records, request)

    def _inner_request(self, request: Request) -> Request:
        picks = [self.picks.get(name, (name,)) for name in request.names]
        roots = [pick[0] for pick in picks if isinstance(pick, tuple) and pick]
        names = tuple(dict.fromkeys(map(str, roots)))
        if len(roots) < len(picks) and self.inner.describe() != "json":
            return Request(names, frozenset())
        return Request(names, request.known if self.discovers else None)

    def _flattened(self, records: Records, request: Request) -> Records:
        fields: dict[str, Raw] = {
            name: raw
            for name, raw in records.fields.items()
            if self.discovers and request.wants(name) and name not in self.picks
        }
        reached: dict[Path, Raw | None] = {(name,): raw for name, raw in records.fields.items()}

        def at(path: Path) -> Raw | None:
            """Paths that start alike share the work."""
            if path not in reached:
                if not path:
                    reached[path] = self._documents(records)
                elif len(path) == 1 or (parent := at(path[:-1])) is None:
                    reached[path] = None
                elif isinstance(parent, pa.StructArray) and path[-1] in parent.type.names:
                    reached[path] = parent.flatten()[parent.type.names.index(path[-1])]
                else:
                    reached[path[:-1]] = parent = self._as_json(parent)
                    steps = [
                        pick[len(path) - 1]
                        for pick in wanted
                        if pick[: len(path) - 1] == path[:-1] and len(pick) >= len(path)
                    ]
                    keys = [step for step in steps if isinstance(step, str)]
                    reached.update({(*path[:-1], k): v for k, v in parent.fields(keys).items()})
                    if path not in reached:
                        reached[path] = parent.at(path[-1:])
            return reached[path]

        picks = {name: pick for name, pick in self.picks.items() if request.wants(name)}
        wanted = [pick for pick in picks.values() if isinstance(pick, tuple)]
        for name, pick in picks.items():
            found = at(pick) if isinstance(pick, tuple) else _run(pick, self._as_json(at(())))
            if found is not None:
                fields[name] = found
        return replace(records, fields=fields)

    def _as_json(self, raw: Raw) -> Values:
        return raw if isinstance(raw, Values) else as_json(raw, self.rules)

    def _documents(self, records: Records) -> Values:
        if records.whole is not None:
            return records.whole
        texts = {name: self._as_json(raw).json() for name, raw in records.fields.items()}
        return Values.parse(json_objects(texts, records.rows))


def _pick(field: FlattenField) -> Path | _Program:
    if field.type == "root":
        return (field.name,)
    if field.type == "tree":
        if not field.nodes:
            raise invalid(f'The tree field "{field.name}" of flattenSpec needs "nodes".')
        return field.nodes
    text = (field.expr or "").strip()
    if not text:
        raise invalid(f'The {field.type} field "{field.name}" of flattenSpec needs "expr".')
    if field.type == "jq":
        plain = _PLAIN_JQ.fullmatch(text)
        text = f"${text}" if plain else text
    else:
        text = text if text.startswith("$") else f"$.{text}"
        plain = re.fullmatch(r"""\$(?:\.[^.\[(*]+|\.?\[(?:-?\d+|'[^']*'|"[^"]*")\])*""", text)
    if plain:
        return parse_path(text)
    program = _Program(field.type, text)
    _compiled(program)
    return program


def _run(program: _Program, documents: Values) -> Values:
    run = _compiled(program)
    results = [json.dumps(run(text)) for text in documents.json().to_pylist()]
    return Values.parse(pa.array(results, pa.large_string()))


@lru_cache(maxsize=256)
def _compiled(program: _Program) -> Callable[[str], Any]:
    try:
        return _jq(program.text) if program.language == "jq" else _json_path(program.text)
    except ImportError:
        raise missing_extra(f"The expression {program.text}", "flatten") from None
    except Error:
        raise
    except Exception as error:  # Each library has errors of its own.
        raise invalid(
            f"The {program.language} expression {program.text} is not valid: {error}"
        ) from None


def _jq(text: str) -> Callable[[str], Any]:
    import jq

    jq.compile(text)  # On its own first, so that it cannot close the parenthesis below.
    compiled = jq.compile(f"def env: {{}}; {{}} as $ENV | ({text}\n)")  # It sees only the record.

    def run(document: str) -> Any:
        try:
            return next(iter(compiled.input_text(document)), None)
        except ValueError as error:
            raise invalid(f"The jq expression {text} failed on {document[:100]}: {error}") from None

    return run


def _json_path(text: str) -> Callable[[str], Any]:
    import jsonpath

    call = _FUNCTION.fullmatch(text)
    path = jsonpath.compile(call[1] if call else text)
    single = isinstance(path, jsonpath.JSONPath) and path.singular_query()
    arguments = [
        _json_path(word) if word.startswith("$") else _constant(word)
        for word in re.findall(r"""\s*((?:"[^"]*"|'[^']*'|[^,])+)""", call[3] if call else "")
    ]

    def run(document: str) -> Any:
        matches = path.findall(document)
        found = (matches[0] if matches else None) if single else matches
        return _apply(call[2], found, [each(document) for each in arguments]) if call else found

    return run


def _constant(word: str) -> Callable[[str], Any]:
    value = word[1:-1] if word.startswith("'") else json.loads(word)
    return lambda document: value


def _apply(function: str, found: Any, arguments: list[Any]) -> Any:
    """The functions that Druid's JsonPath library adds to the language."""
    items = found if isinstance(found, list) else []
    if function in ("length", "size"):
        return len(found) if isinstance(found, list | dict) else None
    if function == "append":
        return items + arguments if isinstance(found, list) else found
    if function == "concat":
        words = [item for item in items if isinstance(item, str)] + arguments
        return "".join(str(word) for word in words if word is not None)
    numbers = [item for item in items + arguments if type(item) in (int, float)]
    return float(_OF_NUMBERS[function](numbers)) if numbers else None
