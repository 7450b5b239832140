"""The departures from standard JSON that Druid's featureSpec allows, rewritten as standard JSON.

Line breaks stay where they are, so that a bad row's line is that of the file.
"""

import json
import re
from typing import Any

from ingest.errors import MAX_RECORD_BYTES, invalid
from segments.errors import suggestion

_STRING = rb'"(?:[^"\\\n]|\\.)*+"'
_STANDARD_STRING = rb'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrtu])*+"'
_COMMENT = rb"//[^\n]*+|/\*(?s:.*?)\*/"
_BLANKS = rb"(?:\s|#[^\n]*+|%b)*+" % _COMMENT
# For each feature, the kind of token that it allows.
_TOKENS = {
    "ALLOW_COMMENTS": ("comment", _COMMENT),
    "ALLOW_YAML_COMMENTS": ("comment", rb"#[^\n]*+"),
    "ALLOW_SINGLE_QUOTES": ("string", rb"'(?:[^'\\\n]|\\.)*+'"),
    "ALLOW_UNQUOTED_CONTROL_CHARS": ("string", _STRING),
    "ALLOW_BACKSLASH_ESCAPING_ANY_CHARACTER": ("string", _STRING),
    "ALLOW_UNQUOTED_FIELD_NAMES": ("word", rb"[\w$\x80-\xff]++(?=\s*+:)"),
    "ALLOW_NON_NUMERIC_NUMBERS": ("word", rb"[-+]?(?:NaN|Infinity|INF)\b"),
    "ALLOW_NUMERIC_LEADING_ZEROS": ("spare", rb"(?<![\w.+])(?<![eE]-)0+(?=\d)"),
    "ALLOW_TRAILING_COMMA": ("spare", rb",(?=%b[\]}])" % _BLANKS),
}
_IN_A_STRING = re.compile(rb'\\["\\/bfnrtu]|\\?([\x00-\x1f"])|\\(.)')


def check_features(features: frozenset[str]) -> None:
    for name in sorted(features.difference(_TOKENS)):
        hint = suggestion(name, _TOKENS) or f" It can turn on {', '.join(_TOKENS)}."
        raise invalid(f"featureSpec cannot turn on {name}.{hint}")


class Standardizer:
    """Rewrites one file, a chunk at a time. An empty chunk ends it."""

    def __init__(self, features: frozenset[str]) -> None:
        allowed = [token for name, token in _TOKENS.items() if name in features]
        self._kinds = [kind for kind, _ in allowed]
        # What the next chunk may complete: a comment, or a comma that may be a trailing one.
        unfinished = rb"(?:,%b)?/\*(?!(?s:.*?)\*/)|,%b\Z" % (_BLANKS, _BLANKS)
        odd = (unfinished, *(pattern for _, pattern in allowed))
        plain = rb"%b|(?!%b)(?:%b|\w++|(?s:.))" % (_STANDARD_STRING, b"|".join(odd), _STRING)
        self._next_odd = re.compile(rb"((?:%b)*+)(?:(%b))" % (plain, b")|(".join(odd)))
        self._waiting = b""

    def __call__(self, chunk: Any) -> bytes:
        text = self._waiting + bytes(chunk)
        end = text.rfind(b"\n") + 1 if len(chunk) else len(text)
        parts: list[bytes] = []
        at = 0
        while found := self._next_odd.match(text, at, end):
            number = found.lastindex or 0
            if number == 2:
                end = found.start(2) if len(chunk) else end
                break
            parts += found[1], _standard(self._kinds[number - 3], found[number])
            at = found.end()
        self._waiting = text[end:]
        if len(self._waiting) > MAX_RECORD_BYTES:
            raise ValueError(f"under featureSpec a line has at most {MAX_RECORD_BYTES >> 20} MiB")
        return b"".join((*parts, text[at:end]))


def _standard(kind: str, token: bytes) -> bytes:
    if kind == "comment":
        return b"\n" * token.count(b"\n") or b" "
    if kind == "string":
        return b'"%b"' % _IN_A_STRING.sub(_escaped, token[1:-1])
    return b'"%b"' % token if kind == "word" else b""


def _escaped(found: re.Match[bytes]) -> bytes:
    return json.dumps(found[1].decode())[1:-1].encode() if found[1] else found[2] or found[0]
