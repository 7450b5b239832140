"""`--var NAME=VALUE`. A value always stays one value: it cannot end a quote or add a clause."""

import json
import re
from collections.abc import Sequence

from segments.errors import Error, suggestion

_PLACEHOLDER = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")
_STRETCH = re.compile(
    rf"""'[^']*(?:''[^']*)*'|"[^"]*"|--[^\r\n]*|/\*.*?\*/|{_PLACEHOLDER.pattern}""", re.DOTALL
)
_NAME_OR_NUMBER = re.compile(r"\w+(\.\w+)*|-?\d+(\.\d+)?")


def with_variables(script: str, assignments: Sequence[str]) -> str:
    values = {}
    for assignment in assignments:
        name, has_value, values[name] = assignment.partition("=")
        if not has_value:
            raise Error("InvalidInput", f"--var needs NAME=VALUE, and got only {name}.")

    def fill(stretch: re.Match[str]) -> str:
        if stretch[0].startswith(("--", "/*")):
            return stretch[0]

        def value_of(placeholder: re.Match[str]) -> str:
            escaped, name = placeholder.groups()
            if escaped:
                return placeholder[0][1:]
            if name not in values:
                line = script.count("\n", 0, stretch.start() + placeholder.start()) + 1
                raise Error(
                    "InvalidInput",
                    f"Line {line} uses ${{{name}}}. Pass --var {name}=VALUE, or write $${{{name}}} "
                    f"for that very text.{suggestion(name, values)}",
                )
            return _escaped(name, values[name], stretch[0])

        return _PLACEHOLDER.sub(value_of, stretch[0])

    return _STRETCH.sub(fill, script)


def _escaped(name: str, value: str, within: str) -> str:
    if within[0] == '"':
        return value.replace('"', '""')
    if within[0] == "'":
        is_json = within[1:].lstrip().startswith(("{", "["))
        return (json.dumps(value)[1:-1] if is_json else value).replace("'", "''")
    if not _NAME_OR_NUMBER.fullmatch(value):
        raise Error(
            "InvalidInput",
            f"Outside quotes, ${{{name}}} must be a name or a number. For text, quote it.",
        )
    return f" {value}" if value.startswith("-") else value  # After a minus it would be a comment.
