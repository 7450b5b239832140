"""The columns of an external source: declared, or inferred from what a survey saw."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ingest.bad_rows import BadRow
from ingest.errors import MAX_COLUMNS, invalid
from ingest.formats.base import Records, Request, Survey, by_folded_name
from ingest.values import times
from ingest.values.cells import Cells, matching
from ingest.values.convert import Raw, convert, present, shown, taken, widened_for
from ingest.values.outcome import DateOrder, Rules
from segments.batch import Batch
from segments.columns import text_parts
from segments.errors import suggestion
from segments.json.values import Kind, Values
from segments.kernel import Vector
from segments.types import (
    BIGINT,
    DATE,
    DOUBLE,
    MULTI_VALUE,
    NULL,
    TIMESTAMP,
    VARCHAR,
    SqlType,
)

_LOOKED_AT = 2000  # Values of each column, for the order of dates and for notes.
_NUMBER_LIKE = r"[-+(]?[^\pL\d]{0,2}\d[\d.,' ]*[^\pL\d]{0,3}"
_SHORT_DATE = r"\d\d?[-/.]\d\d?[-/.]\d\d(?: .*)?"


@dataclass(frozen=True, eq=False)
class Schema:
    # NULL is the type of an inferred column in which no value has been seen.
    types: Mapping[str, SqlType]
    rules: Rules
    aliases: Mapping[str, str]  # The fields' own names, where they differ in letter case.
    unseen: Mapping[str, str] = field(default_factory=dict)  # Declared columns, with a warning.

    @property
    def columns(self) -> dict[str, SqlType]:
        return {name: shown_type(kind) for name, kind in self.types.items()}

    def request(self, columns: Sequence[str]) -> Request:
        aliases = (self.aliases[name] for name in columns if name in self.aliases)
        names = tuple(dict.fromkeys((*columns, *aliases, *self.unseen)))
        return Request(names, frozenset(self.types) if self.rules.inferred else None)

    def warnings_settled_by(self, records: Records) -> dict[str, bool]:
        """The records' own warnings hold. Those about a column that they have do not."""
        settled = dict.fromkeys(records.notes, True)
        for name, warning in self.unseen.items():
            raw = records.fields.get(name)
            if raw is not None and not (isinstance(raw, Values) and raw.are(Kind.MISSING).all()):
                settled[warning] = False
        return settled

    def converted(
        self, records: Records, columns: Sequence[str], wider: dict[str, SqlType]
    ) -> tuple[Batch, Vector | None, list[BadRow]]:
        """Every record's values, the rows to keep, and the bad rows.

        Types that turn out too narrow are added to `wider`; the batch is then of no use.
        """
        built, complaints = {}, []
        for name in columns:
            kind = wider.get(name, self.types[name])
            raw = self._field(records, name)
            if raw is None or (kind == NULL and not present(raw).any()):
                built[name] = pa.nulls(records.rows, shown_type(kind).arrow)
                continue
            result = convert(raw, shown_type(kind), self.rules)
            built[name] = result.column
            if kind == NULL or (result.misfits is not None and self.rules.inferred):
                wider[name] = widened_for(raw, kind, self.rules)
            elif result.misfits is not None and kind == VARCHAR:
                wider[name] = MULTI_VALUE
            elif result.misfits is not None:
                complaints.append((name, raw, result.misfits, _not_of_type(kind)))
            if result.faults is not None:
                complaints.insert(0, (name, raw, result.faults, result.reason))
        if self.rules.inferred:
            for name in records.fields:
                if name not in self.types:
                    wider[name] = widened_for(
                        records.fields[name], wider.get(name, NULL), self.rules
                    )
        batch = Batch(built, records.rows)
        if not complaints:
            return batch, None, list(records.broken)
        keep, bad = np.ones(records.rows, bool), list(records.broken)
        for name, raw, mask, reason in complaints:
            bad += _bad_rows(records, name, raw, np.flatnonzero(mask & keep), reason)
            keep &= ~mask
        return batch, keep, sorted(bad, key=lambda row: (row.file, row.line))

    def _field(self, records: Records, name: str) -> Raw | None:
        raw, other = records.fields.get(name), records.fields.get(self.aliases.get(name, name))
        if isinstance(raw, Values) and isinstance(other, Values) and raw is not other:
            cells = np.where(raw.are(Kind.MISSING)[:, None], other.cells, raw.cells)
            return Values(raw.data, cells)
        return other if raw is None else raw


def shown_type(kind: SqlType) -> SqlType:
    return VARCHAR if kind == NULL else kind


def _not_of_type(kind: SqlType) -> str:
    if kind == TIMESTAMP:
        return "is not a TIMESTAMP; declare the column as VARCHAR and use TIME_PARSE with a pattern"
    return f"is not a {kind}"


def _bad_rows(records: Records, name: str, raw: Raw, rows: Vector, reason: str) -> Iterator[BadRow]:
    places = records.places
    files = places.files
    found = zip(
        places.file_numbers(rows), places.lines(rows).tolist(), shown(raw, rows), strict=True
    )
    return (BadRow(files[file].uri, line, name, value, reason) for file, line, value in found)


def declared_schema(
    survey: Survey, declared: Mapping[str, SqlType], widened: Mapping[str, SqlType], rules: Rules
) -> tuple[Schema, list[str]]:
    offered = survey.field_names()
    aliases = by_folded_name(list(declared), offered)
    missing = [name for name in declared if name not in offered and name not in aliases]
    spare = [name for name in offered if name not in declared and name not in aliases.values()]
    where = "no record" if survey.lists_every_field else "no record that was read"
    unseen = {
        name: f'The declared column "{name}" appears in {where}.{suggestion(name, spare)}'
        for name in missing
        if offered
    }
    notes = list(unseen.values())
    if notes and len(missing) == len(declared) and survey.lists_every_field:
        listed = ", ".join(f'"{name[:60]}"' for name in offered[:20])
        raise invalid(f"{notes[0]} Nor does any other declared column. The input has {listed}.")
    types = {name: widened.get(name, kind) for name, kind in declared.items()}
    for records in survey.sample:  # Lists that are found now cost no second try.
        for name, raw in records.fields.items():
            if types.get(name) == VARCHAR and convert(raw, VARCHAR, rules).misfits is not None:
                types[name] = MULTI_VALUE
    dated = [name for name, kind in types.items() if kind in (DATE, TIMESTAMP)]
    return Schema(types, _with_date_order(rules, survey, dated), aliases, unseen), notes


def inferred_schema(
    survey: Survey, widened: Mapping[str, SqlType], rules: Rules
) -> tuple[Schema, list[str]]:
    types = {name: survey.stated.get(name, NULL) for name in survey.field_names()}
    rules = _with_date_order(replace(rules, inferred=True), survey, list(types))
    # A second pass, because a type that a later block chose must also hold the earlier ones.
    for _ in range(min(len(survey.sample), 2)):
        for records in survey.sample:
            for name, raw in records.fields.items():
                types[name] = widened_for(raw, types[name], rules)
    notes = [note for name in types if (note := _note_on(name, types[name], survey, rules))]
    notes += [
        f'"{name}" is text, because a value after the first rows is not a plain {types[name]}.'
        for name, kind in widened.items()
        if kind == VARCHAR and types.get(name, NULL) not in (NULL, VARCHAR)
    ]
    types |= widened
    if len(types) > MAX_COLUMNS:
        raise invalid(f"The input has over {MAX_COLUMNS} columns; declare the ones to read.")
    return Schema(types, rules, {}), notes


def _sampled_text(survey: Survey, name: str) -> Cells | None:
    """Values from all through the first block that has the field; None if all are words."""
    raw = next((each.fields[name] for each in survey.sample if name in each.fields), None)
    if isinstance(raw, Values):
        raw = raw.where(raw.are(Kind.STRING))
    elif not isinstance(raw, Cells):
        return None
    rows = np.flatnonzero(present(raw))
    some = taken(raw, rows[:: len(rows) // _LOOKED_AT + 1])
    cells = some if isinstance(some, Cells) else Cells.of(some.text())
    data = text_parts(cells.unchecked_text())[1]
    return cells if ((data - ord("0") <= 9) | (data >= 0x80)).any() else None


def _with_date_order(rules: Rules, survey: Survey, names: Sequence[str]) -> Rules:
    """One date such as 31/01/2024 settles the order for a whole source."""
    if rules.date_order:
        return rules
    orders: set[DateOrder] = set()
    for name in names:
        if cells := _sampled_text(survey, name):
            orders |= times.orders_shown(cells.trimmed())
    return (
        replace(rules, date_order=orders.pop(), guessed_order=True) if len(orders) == 1 else rules
    )


def _note_on(name: str, kind: SqlType, survey: Survey, rules: Rules) -> str | None:
    """Why a column that looks like numbers or dates is text, or cannot be read."""
    if kind not in (VARCHAR, DATE, TIMESTAMP) or not (cells := _sampled_text(survey, name)):
        return None
    if kind != VARCHAR:
        result = convert(cells, kind, rules)
        if result.faults is None:
            return None
        return f'In "{name}", {_first(cells, result.faults)} {result.reason}.'
    text = cells.trimmed()
    if matching(text, _SHORT_DATE).all():
        return (
            f'"{name}" is text, because {_first(cells, cells.lengths > 0)} does not show which part'
            ' is the year. To read dates, give "dateOrder" in the input format.'
        )
    quoted = any(each.whole is not None for each in survey.sample)
    if 2 * matching(text, r"[^\pL]*\d.*|\pL{3,9} \d.*").sum() < len(cells):
        return None
    for other, what in ((DOUBLE, "number"), (TIMESTAMP, "time")):
        misfits = convert(cells, other, rules).misfits
        if quoted and other == DOUBLE and misfits is None:
            example = _first(cells, cells.lengths > 0)
            return f'"{name}" is text, because its numbers, such as {example}, are in quotes.'
        if misfits is None or (quoted and other == DOUBLE):
            continue
        alike = other == DOUBLE and matching(text, _NUMBER_LIKE).all()
        if alike and convert(cells, BIGINT, Rules()).misfits is None:
            return None  # Identifiers, which nobody wants as numbers.
        if alike or 2 * misfits.sum() <= len(cells):
            return f'"{name}" is text, because {_first(cells, misfits)} is not a plain {what}.'
    return None


def _first(cells: Cells, mask: Vector) -> str:
    return repr(shown(cells, np.flatnonzero(mask)[:1])[0][:60])
