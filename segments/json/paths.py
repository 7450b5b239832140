"""Paths into JSON values, spelled `$.key`, `$['key']` and `$[0]`."""

import re
from typing import TypeAlias

from segments.errors import Error

Path: TypeAlias = tuple[str | int, ...]

_STEP = re.compile(
    r"""\.?\[(?P<index>-?[0-9]{1,18})\]
      | \.?\['(?P<quoted>.*?)'\](?=[.\[]|\Z)
      | \.?\["(?P<double_quoted>.*?)"\](?=[.\[]|\Z)
      | \.(?P<key>[^.\[]+)""",
    re.VERBOSE | re.DOTALL,
)
# Keys that need brackets, in the syntax that Python's and Arrow's regular expressions share.
NEEDS_BRACKETS = r"""^\*?$|[.\[\]'"]"""


def parse_path(text: str) -> Path:
    if not text.startswith("$"):
        raise _bad_path(text, "it must start with $")
    steps: list[str | int] = []
    at = 1
    while at < len(text) and text != "$.":
        step = _STEP.match(text, at)
        if step is None or step["key"] == "*":
            raise _bad_path(text, f"character {at + 1} does not start .key, ['key'] or [index]")
        steps.append(int(step["index"]) if step["index"] else step[step.lastgroup or 0])
        at = step.end()
    return tuple(steps)


def _bad_path(text: str, reason: str) -> Error:
    return Error("InvalidInput", f"The JSON path {text!r} is not valid: {reason}.")


def format_path(path: Path) -> str:
    """The one spelling of a path."""
    return "$" + "".join(map(_format_step, path))


def _format_step(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    return f"['{step}']" if re.search(NEEDS_BRACKETS, step) else f".{step}"
