"""Scripts as text: where each statement lies, and how a place in one is shown."""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec import Struct

from segments.errors import Error

_STRING = r"'[^']*(?:''[^']*)*'?"
_COMMENT = r"--[^\r\n]*|/\*.*?(?:\*/|\Z)"
_OPAQUE = rf"""{_STRING}|"[^"]*"?|{_COMMENT}"""
_LANDMARKS = re.compile(rf"{_OPAQUE}|[;?]", re.DOTALL)
_BLANK = re.compile(rf"(?:[\s\ufeff]+|{_COMMENT})*+", re.DOTALL)

# Text may hold a secret if it is passed under such a name, has such a JSON key, or is a URL
# with a user or a query.
_SECRET_NAME = r"(?:password|secret|token|accessKey|headers|externalId|connectURI|credential)"
_PARTS = re.compile(rf"{_OPAQUE}|{_SECRET_NAME}|=>|[][(),;]", re.DOTALL | re.I)
_HOLDS_SECRET = re.compile(rf'{_SECRET_NAME}\w{{0,40}}\W{{0,40}}[:=]|://[^\s"]{{0,999}}[@?]', re.I)
_SHOWN_WIDTH = 100


class StatementText(Struct, frozen=True):
    """One statement, without its semicolon. Lines and columns count from 1, in the script."""

    text: str
    line: int = 1
    column: int = 1
    parameter_count: int = 0

    @property
    def without_secrets(self) -> str:
        pieces, done = [], 0
        for start, end in _secret_spans(self.text):
            pieces += [self.text[done:start], "***"]
            done = end
        return "".join(pieces) + self.text[done:]

    def error_at(self, offset: int, error: Error) -> Error:
        """The error, with the place and the line in which it lies."""
        characters = list(self.text)
        for start, end in _secret_spans(self.text):
            characters[start:end] = re.sub(r"[^\n]", "*", self.text[start:end])
        text = "".join(characters)
        line_start = text.rfind("\n", 0, offset) + 1
        line = self.line + text.count("\n", 0, offset)
        column = offset - line_start + (1 if line_start else self.column)
        before, after = text[line_start:offset], text[offset:].partition("\n")[0].rstrip()
        if len(before) > _SHOWN_WIDTH:
            before = "..." + before[-_SHOWN_WIDTH // 2 :]
        if len(after) > _SHOWN_WIDTH:
            after = after[: _SHOWN_WIDTH // 2] + "..."
        shown = (before + after).replace("\t", " ")
        place = f"At line {line}, column {column}:\n  {shown}\n  {' ' * len(before)}^"
        return Error(error.code, f"{error.message}\n{place}")


def split_script(text: str) -> list[StatementText]:
    """The statements of a script. Stretches of only spaces and comments are left out."""
    statements = []
    line, line_start, counted = 1, 0, 0
    for start, end, parameter_count in _stretches(text):
        blank = _BLANK.match(text, start, end)
        start = blank.end() if blank else start
        if start < end:
            line += text.count("\n", counted, start)
            line_start = text.rfind("\n", counted, start) + 1 or line_start
            counted = start
            column = start - line_start + 1
            statements.append(
                StatementText(text[start:end].rstrip(), line, column, parameter_count)
            )
    return statements


def _stretches(text: str) -> Iterator[tuple[int, int, int]]:
    start = parameter_count = 0
    for landmark in _LANDMARKS.finditer(text):
        found = landmark[0]
        if found == "?":
            parameter_count += 1
        elif found == ";":
            yield start, landmark.start(), parameter_count
            start, parameter_count = landmark.end(), 0
        elif found[0] in "'\"" and found.count(found[0]) % 2:
            raise _never_closed(text, landmark.start(), "quote")
        elif found[0] == "/" and not found.endswith("*/", 2):
            raise _never_closed(text, landmark.start(), "comment")
    yield start, len(text), parameter_count


def _never_closed(text: str, offset: int, what: str) -> Error:
    error = Error("InvalidInput", f"This {what} is never closed.")
    return StatementText(text).error_at(offset, error)


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """The insides of the strings and comments from a secret to the end of its argument."""
    depth, secret_depth, name = 0, None, ""
    for found in _PARTS.finditer(text):
        part = found[0]
        is_opaque = part.startswith(("'", '"', "--", "/*"))
        if (part == "=>" and re.search(_SECRET_NAME, name, re.I)) or (
            is_opaque and _HOLDS_SECRET.search(part)
        ):
            secret_depth = depth if secret_depth is None else secret_depth
        if is_opaque and secret_depth is not None:
            yield found.start() + 1, found.end() - part.endswith(("'", '"'))
        if part in (",", ")", "]", ";") and depth == secret_depth:
            secret_depth = None
        depth += (part in ("(", "[")) - (part in (")", "]"))
        name = name if part.startswith(("--", "/*")) else part
