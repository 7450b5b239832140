"""Druid's flattenSpec: columns picked out of nested records."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from ingest.errors import invalid
from ingest.formats.base import EVERYTHING, Format, Piece, Records, Request, Survey, Units
from ingest.formats.json import Json
from ingest.formats.options import FlattenField, FlattenSpec
from ingest.formats.programs import Program, run
from ingest.sources.files import File
from ingest.values.convert import Raw
from ingest.values.from_arrow import as_json
from ingest.values.outcome import Rules
from segments.json.paths import Path, parse_path
from segments.json.values import Kind, Values
from segments.json.writing import json_objects

_PLAIN_JQ = re.compile(r'(?:\.[A-Za-z_]\w*|\.?\[-?\d+\]|\.?\["[^"\\]*"\])+')


@dataclass(frozen=True, eq=False)
class Flattened:
    inner: Format
    picks: Mapping[str, Path | Program]
    discovers: bool
    rules: Rules

    @staticmethod
    def of(inner: Format, spec: FlattenSpec, rules: Rules) -> Flattened:
        picks: dict[str, Path | Program] = {}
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
        if len(roots) < len(picks) and not isinstance(self.inner, Json):  # The whole record.
            return Request(names, frozenset())
        return Request(names, request.known if self.discovers else None)

    def _flattened(self, records: Records, request: Request) -> Records:
        fields: dict[str, Raw] = {}
        for name, raw in records.fields.items():
            is_there = not isinstance(raw, Values) or not raw.are(Kind.MISSING).all()
            if self.discovers and is_there and request.wants(name) and name not in self.picks:
                fields[name] = raw
        picks = {name: pick for name, pick in self.picks.items() if request.wants(name)}
        paths = {name: pick for name, pick in picks.items() if isinstance(pick, tuple) and pick}
        for root, below in _by_first_step(paths).items():
            if root in records.fields:
                fields |= self._reached(records.fields[str(root)], below)
        if len(paths) < len(picks):
            documents = self._documents(records)
            for name, pick in picks.items():
                if name not in paths:
                    fields[name] = run(pick, documents) if isinstance(pick, Program) else documents
        return replace(records, fields=fields)

    def _reached(self, raw: Raw, paths: Mapping[str, Path]) -> dict[str, Raw]:
        """What each path leads to. Paths that start alike share the work."""
        found = {name: raw for name, path in paths.items() if not path}
        steps = _by_first_step(paths)
        if not steps:
            return found
        members: Mapping[Any, Raw]
        if isinstance(raw, pa.StructArray):  # Its members keep their types.
            members = dict(zip(raw.type.names, raw.flatten(), strict=True))
        else:
            values, keys = self._as_json(raw), [step for step in steps if isinstance(step, str)]
            items = {step: values.at((step,)) for step in steps if isinstance(step, int)}
            members = {**items, **(values.fields(keys) if keys else {})}
        for step, below in steps.items():
            if step in members:
                found |= self._reached(members[step], below)
        return found

    def _as_json(self, raw: Raw) -> Values:
        return raw if isinstance(raw, Values) else as_json(raw, self.rules)

    def _documents(self, records: Records) -> Values:
        if records.whole is not None:
            return records.whole
        texts = {name: self._as_json(raw).json() for name, raw in records.fields.items()}
        return Values.parse(json_objects(texts, records.rows))


def _by_first_step(paths: Mapping[str, Path]) -> dict[str | int, dict[str, Path]]:
    groups: dict[str | int, dict[str, Path]] = {}
    for name, path in paths.items():
        if path:
            groups.setdefault(path[0], {})[name] = path[1:]
    return groups


def _pick(field: FlattenField) -> Path | Program:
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
    return Program(field.type, text)
