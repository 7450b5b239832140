"""Where a script's statements lie, so that the console can send them one at a time."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate

from msq.server.submission import only_reads
from msq.sql.parse import parse, setting_of
from msq.sql.script import StatementText, split_script


def outline(script: str, with_variables: Callable[[str], str]) -> dict[str, object]:
    """Places count code points. A mistake of syntax anywhere is found before anything runs."""
    statements = split_script(script)
    line_starts = [0, *accumulate(len(line) + 1 for line in script.split("\n"))]
    starts = [line_starts[each.line - 1] + each.column - 1 for each in statements]
    ends = [*starts, len(script)][1:]
    filled = split_script(with_variables(script))
    return {
        "shown": StatementText(script).without_secrets,
        "statements": [
            {"kind": _kind(statement), "start": start, "end": end}
            for statement, start, end in zip(filled, starts, ends, strict=True)
        ],
    }


def _kind(statement: StatementText) -> str:
    if setting_of(parse(statement)):
        return "set"
    return "query" if only_reads(statement) else "task"
