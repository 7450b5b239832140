"""The first rows of a result, for a terminal or a notebook."""

from __future__ import annotations

from html import escape

import pyarrow as pa

from msq.output import text_formats
from segments.errors import counted

_SHOWN_COLUMNS = 40
_CELL_WIDTH = 60
_LONE_CELL_WIDTH = 300


def as_text(head: pa.Table, row_count: int) -> str:
    shown = _first_columns(head)
    lines = text_formats.table_lines(shown.schema, shown.to_batches(), _cell_width(head))
    return b"".join(lines).decode() + _size(head, row_count)


def as_html(head: pa.Table, row_count: int) -> str:
    shown = _first_columns(head)

    def texts(column: pa.Array) -> list[str]:
        return [
            escape(text) for text in text_formats.readable(column, _cell_width(head)).to_pylist()
        ]

    names = texts(pa.array(shown.column_names))
    types = [escape(field.metadata[b"sql_type"].decode()) for field in shown.schema]
    header = "".join(
        f"<th>{name}<br><small>{kind}</small></th>" for name, kind in zip(names, types, strict=True)
    )
    body = "".join(
        f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>"
        for batch in shown.to_batches()
        for row in zip(*map(texts, batch.columns), strict=True)
    )
    table = f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"
    # The classes keep a notebook from typesetting what lies between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{_size(head, row_count)}</p></div>'
    )


def _cell_width(head: pa.Table) -> int:
    return _CELL_WIDTH if head.num_columns > 1 else _LONE_CELL_WIDTH


def _first_columns(head: pa.Table) -> pa.Table:
    return head.select(range(min(head.num_columns, _SHOWN_COLUMNS)))


def _size(head: pa.Table, row_count: int) -> str:
    facts = counted(row_count, "row")
    if head.num_rows < row_count:
        facts = f"first {head.num_rows} of {facts}"
    if head.num_columns > _SHOWN_COLUMNS:
        facts += f", first {_SHOWN_COLUMNS} of {head.num_columns:,} columns"
    return f"({facts})"
