"""How one delimited file is laid out: its separator, its title, its header and its numbers."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ingest.errors import MAX_COLUMNS, unreadable
from ingest.formats.framing import LINE_FEED, RETURN
from ingest.formats.options import DelimitedOptions
from ingest.formats.tokenizer import Dialect
from ingest.values.cells import Spelling, matching
from ingest.values.numbers import grouped_number
from segments.kernel import Vector

DRUID_LIST_DELIMITER = "\x01"
_SEPARATORS = ",;\t|"
_LOOKED_AT = 1000  # Records.
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 40, 16_000
_DATUM = re.compile(
    r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?|\d+[-/.]\d+[-/.]\d+(?:[T ].*)?|(?i:true|false)"
)


@dataclass(frozen=True)
class Layout(Dialect):
    names: tuple[str, ...] = ()
    spellings: tuple[Spelling, ...] = ()
    has_header: bool = False
    quotes_nulls: bool = False  # Its writer quotes every field, so has only `""` for NULL.
    # What comes before the first record, less a byte order mark. Files that start alike are alike.
    preamble: bytes = field(default=b"", compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)


class _Row(NamedTuple):
    fields: list[str]
    lines: int  # Up to its end.

    @property
    def filled(self) -> int:
        return sum(map(bool, map(str.strip, self.fields)))


def newline_of(head: bytes) -> int:
    """A carriage return ends lines only where no line feed does."""
    outside_quotes = re.sub(rb'"[^"]*"', b"", head[: 1 << 16]) if RETURN in head else b""
    return (
        RETURN if RETURN in outside_quotes[:-1] and LINE_FEED not in outside_quotes else LINE_FEED
    )


def find_layout(
    head: bytes, uri: str, options: DelimitedOptions, declared: Sequence[str] | None
) -> Layout:
    newline = newline_of(head)
    lines = [line + bytes([newline]) for line in head.split(bytes([newline]), 20 * _LOOKED_AT)]
    if len(lines) > _SNIFFED_LINES:
        lines.pop()  # It may be cut short.
    skipped = options.skip_header_rows or 0
    if skipped > len(lines) > _SNIFFED_LINES:
        raise unreadable(uri, f"at most its first {len(lines)} lines can be skipped")
    text = [line.decode(errors="replace").rstrip("\r\n") + "\n" for line in lines[skipped:]]
    dialect = _dialect(text, options, declared, newline)
    rows = [row for row in _rows(text, dialect) if row.filled]

    header = options.find_columns_from_header
    header = options.has_header_row if header is None else header
    notes: list[str] = []
    consumed = 0
    if header is None and options.columns:
        header = False
    if header is not False and rows:
        titles = _title_rows(rows, declared) if options.skip_header_rows is None else 0
        if titles and not _is_plainly_title(rows, titles, declared):
            if header is None:
                raise unreadable(
                    uri,
                    f"split at {dialect.delimiter.decode()!r}, its header may be line"
                    f" {rows[0].lines}, or line {rows[titles].lines} below a title;"
                    ' give "skipHeaderRows" or "delimiter" in the input format',
                )
            titles = 0
        if titles:
            consumed = rows[titles - 1].lines
            notes.append(f"{uri}: the text above the header, to line {consumed}, is skipped.")
        rows = rows[titles:]
        header = header or not _is_data(rows, declared)
    if header and rows:
        consumed, names, rows = rows[0].lines, _header_names(rows), rows[1:]
    else:
        unnamed = [f"column_{number + 1}" for number in range(_usual_width(rows))]
        names = list(options.columns or declared or unnamed)
        if header is False and options.find_columns_from_header is None and not options.columns:
            notes.append(f"{uri}: the first line holds data, so it is not taken as a header.")
    preamble = b"".join(lines[: skipped + consumed])
    if len(names) > MAX_COLUMNS:
        raise unreadable(uri, f"it has {len(names)} columns, and the limit is {MAX_COLUMNS}")
    if header and any("\ufffd" in name or "\0" in name for name in names):
        raise unreadable(
            uri, 'its header is not UTF-8 text; name its "encoding" in the input format'
        )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        advice = 'give "columns" and "skipHeaderRows" in the input format'
        raise unreadable(uri, f'it has two columns named "{repeated[0]}"; {advice}')
    spellings, doubts = _spellings(rows, names, dialect, options)
    return Layout(
        **vars(dialect),
        names=tuple(names),
        spellings=spellings,
        has_header=bool(header and consumed),
        quotes_nulls=declared is None
        and not options.delimiter
        and _quotes_everything(text[consumed:], dialect),
        preamble=preamble,
        notes=(*notes, *(f"{uri}: {doubt}" for doubt in doubts)),
    )


def _dialect(
    lines: list[str], options: DelimitedOptions, declared: Sequence[str] | None, newline: int
) -> Dialect:
    delimiter = options.delimiter or ("\t" if options.type == "tsv" else ",")
    is_one_column = _names_any(_Row(lines[:1], 1), declared)
    if not options.delimiter and options.type == "csv" and not is_one_column:
        delimiter = _sniffed_separator(lines, options) or delimiter
    skips_empty_rows = options.skip_empty_rows
    dialect = Dialect(
        newline,
        ord(delimiter) if options.type == "csv" else None,
        delimiter.encode(),
        skips_empty_rows=not options.columns if skips_empty_rows is None else skips_empty_rows,
    )
    if delimiter == "\t" and not options.delimiter and not _is_well_quoted(lines):
        dialect = replace(dialect, quotes_after=None)  # Many writers of tabs never quote.
    if options.type == "csv" and not options.columns:
        unquoted = _without_quoted("".join(lines[:_SNIFFED_LINES]))
        spaced = re.search(rf'{re.escape(delimiter)}[^ "\n]', unquoted) is None
        dialect = replace(dialect, skips_spaces=spaced and unquoted.count(f"{delimiter} ") > 1)
    return dialect


def _without_quoted(text: str) -> str:
    """Each quoted field as a lone quote."""
    return re.sub(r'(?:"[^"]*")+', '"', text)


def _quotes_everything(lines: list[str], dialect: Dialect) -> bool:
    records = _without_quoted("".join(lines[:_LOOKED_AT])).split("\n")
    fields = {
        value for record in records if record for value in record.split(dialect.delimiter.decode())
    }
    return dialect.quotes_after is not None and fields == {'"'}


def _sniffed_separator(lines: list[str], options: DelimitedOptions) -> str | None:
    sample = "".join(islice((line for line in lines if line.strip()), _SNIFFED_LINES))
    sample = sample[: sample.rfind("\n", 0, _SNIFFED_CHARACTERS) + 1 or _SNIFFED_CHARACTERS]
    unquoted = _without_quoted(sample).splitlines()
    counts = {mark: [line.count(mark) for line in unquoted] for mark in _SEPARATORS}
    candidates = [mark for mark in counts if any(counts[mark]) and mark != options.list_delimiter]
    if not candidates:
        return None
    if options.columns:  # Druid's comma stands, if it gives the stated number of fields.
        widths = {line.rstrip(",").count(",") + 1 for line in unquoted}
        if len(options.columns) in (1, *widths):
            return None
    # The library prefers the most fields, and so the bars within a column to the commas around it.
    candidates = [mark for mark in candidates if _is_even(counts[mark])] or candidates
    if len(candidates) > 1:
        import clevercsv

        found = clevercsv.Sniffer().detect(sample.replace("\0", ""), delimiters=candidates)
        candidates = [found.delimiter] if found and found.delimiter else []
    # A list of one column has separators in some of its values, but not in its first lines.
    splits = [count > 0 for mark in candidates for count in counts[mark]]
    return candidates[0] if 2 * sum(splits) > len(splits) or any(splits[:1]) else None


def _is_even(counts: list[int]) -> bool:
    """Whether the first two lines, and most others, have a separator equally often."""
    return counts[0] > 0 and len(set(counts[:2])) == 1 and 2 * counts.count(counts[0]) > len(counts)


def _is_well_quoted(lines: list[str]) -> bool:
    text = re.sub(r'(?<![^\t\n]) *"(?:[^"\t]|"")*+"(?=[\t\n])', "", "".join(lines[:_LOOKED_AT]))
    text = re.sub(r'(?<![^\t\n]) *"(?:[^"\n]|"")*+"(?=[\t\n])', "", text)
    return re.search(r'(?<![^\t\n]) *"', text) is None


def _rows(lines: list[str], dialect: Dialect, count: int = _LOOKED_AT) -> list[_Row]:
    delimiter = dialect.delimiter.decode()
    if dialect.quotes_after is None:
        return [_Row(line[:-1].split(delimiter), at) for at, line in enumerate(lines[:count], 1)]
    text = io.StringIO("".join(lines[: 20 * count]).replace("\r", " "), newline="\n")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=dialect.skips_spaces)
    rows: list[_Row] = []
    try:
        rows.extend(_Row(fields, reader.line_num) for fields in islice(reader, count))
    except csv.Error:  # A field too long for this reader: what came before it has to do.
        rows = rows or [_Row(lines[0][:-1].split(delimiter), 1)]
    return rows


def _usual_width(rows: Sequence[_Row]) -> int:
    widths = Counter(len(row.fields) for row in rows)
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    trailing = width > 1 and not any(any(row.fields[width - 1 :]) for row in rows)
    return width - trailing


def _title_rows(rows: Sequence[_Row], declared: Sequence[str] | None) -> int:
    """How many rows may precede the header. A title is narrower than the table, or has one cell."""
    width = _usual_width(rows)
    for count, row in enumerate(rows[:20]):
        lone = row.filled == 1 and bool(row.fields[0].strip())
        is_title = row.fields[0].startswith("#") and len(row.fields) != width
        is_title |= width > 1 and (lone or len(row.fields) < width or 2 * row.filled < width - 1)
        if not is_title:
            return count if _is_header(rows[count:], declared) else 0
    return 0


def _is_plainly_title(rows: Sequence[_Row], count: int, declared: Sequence[str] | None) -> bool:
    """Whether the first rows cannot instead be a short header, and records that are too long."""
    if any(_names_any(row, declared) for row in rows[: count + 1]):
        return _names_any(rows[count], declared)
    is_marked = rows[0].fields[0].startswith(("#", "sep="))
    stands_apart = rows[count].lines - rows[count - 1].lines > 1
    return is_marked or stands_apart or _has_words_above_data(rows[count:])


def _names_any(row: _Row, declared: Sequence[str] | None) -> bool:
    folded = {value.strip().casefold() for value in row.fields}
    return any(name.casefold() in folded for name in declared or ())


def _is_header(rows: Sequence[_Row], declared: Sequence[str] | None) -> bool:
    return _names_any(rows[0], declared) or not _is_data(rows, declared)


def _is_data(rows: Sequence[_Row], declared: Sequence[str] | None) -> bool:
    """Whether the first row plainly holds data: numbers or dates wherever the later rows do."""
    if _names_any(rows[0], declared):
        return False
    first = [value.strip() for value in rows[0].fields]
    typed = [bool(_DATUM.fullmatch(value)) for value in first]
    years = [int(value) for value in first if re.fullmatch(r"(?:19|20)\d\d", value)]
    if len(years) == sum(typed) > 1 and years == list(range(years[0], years[0] + len(years))):
        return False  # A table with a column for each year.
    return any(typed) and not _has_words_above_data(rows)


def _has_words_above_data(rows: Sequence[_Row]) -> bool:
    for at, value in enumerate(map(str.strip, rows[0].fields)):
        below = [row.fields[at].strip() for row in rows[1:50] if at < len(row.fields)]
        is_word = value and not _DATUM.fullmatch(value)
        if is_word and any(below) and all(map(_DATUM.fullmatch, filter(None, below))):
            return True
    return False


def _header_names(rows: Sequence[_Row]) -> list[str]:
    names = [name.strip() for name in rows[0].fields]
    while not names[-1] and not any(any(row.fields[len(names) - 1 :]) for row in rows[1:]):
        names.pop()
    return [name or f"column_{number}" for number, name in enumerate(names, 1)]


def _spellings(
    rows: Sequence[_Row], names: Sequence[str], dialect: Dialect, options: DelimitedOptions
) -> tuple[tuple[Spelling, ...], list[str]]:
    """Each column's decimal mark, and a note on each column where that is a guess."""
    plain = Spelling(
        list_delimiter=options.list_delimiter or DRUID_LIST_DELIMITER,
        numbers_in_json=options.try_parse_numbers,
    )
    if options.decimal_separator:
        stated = replace(plain, decimal_mark=options.decimal_separator, grouped=True)
        return (stated,) * len(names), []
    whole = [row.fields[: len(names)] for row in rows if len(row.fields) >= len(names)]
    values = pa.array([value.strip() for row in whole for value in row], pa.large_string())

    def columns_with(pattern: str) -> Vector:
        return np.asarray(matching(values, pattern).reshape(len(whole), len(names)).any(axis=0))

    # Only a number with both marks, or a fraction that is not three digits, leaves no doubt.
    both = {mark: columns_with(grouped_number(mark).removesuffix("?")) for mark in ".,"}
    fraction = {
        mark: columns_with(rf"-?(?:\d+[{mark}](?:\d\d?|\d{{4,}})|(?:0|\d{{4,}})[{mark}]\d+)")
        for mark in ".,"
    }
    either = {mark: columns_with(rf"-?[1-9]\d?\d?[{mark}]\d{{3}}") for mark in ".,"}
    semicolons = dialect.delimiter == b";"
    points = any(both["."]) or any(fraction["."])
    commas = any(both[","]) or (
        dialect.delimiter != b"," and (any(fraction[","]) or (semicolons and any(either[","])))
    )
    usual = "," if commas or (semicolons and not points and not any(either["."])) else "."
    spellings, doubts = [], []
    for at, name in enumerate(names):
        mark = "," if both[","][at] else "." if both["."][at] or fraction["."][at] else usual
        grouped = (mark == "," and commas) or any(both[mark])
        spellings.append(replace(plain, decimal_mark=mark, grouped=grouped))
        if mark == "," and either["."][at] and not any(both[","]):
            doubts.append(
                f'the points in "{name}" are read as setting thousands apart. If they are decimal'
                ' points, give "decimalSeparator": "." in the input format.'
            )
        if mark == "." and semicolons and either["."][at] and not points:
            doubts.append(
                f'the points in "{name}" are read as decimal points. If they set thousands apart,'
                ' give "decimalSeparator": "," in the input format.'
            )
    return tuple(spellings), doubts
