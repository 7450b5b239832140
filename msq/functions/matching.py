"""LIKE, substring tests and regular expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions import text_kernels
from msq.functions.calls import call
from msq.functions.java_regex import java_regex
from msq.functions.operands import Operand, both, column_of, invalid, is_constant
from msq.functions.parameters import Constant, Optional
from msq.functions.per_setting import per_setting
from msq.functions.registry import macro, scalar
from msq.functions.strings import INTEGER, TEXT, from_spans, position
from msq.plan.expr import Call, Expr, Literal
from segments import columns
from segments.types import BOOLEAN, VARCHAR

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "string"

_FEW = 256
_WILDCARDS = {"%": bytes([text_kernels.ANY_TEXT]), "_": bytes([text_kernels.ANY_CHARACTER])}


def _varies(call: Call) -> bool:
    """Constant patterns are checked when the call is bound; others may turn out malformed."""
    return not all(isinstance(arg, Literal) for arg in call.args[1:])


def _checked_by(check: Callable[..., object]) -> Callable[[Call], Expr]:
    def simplify(bound: Call) -> Expr:
        settings = [arg.value for arg in bound.args[1:] if isinstance(arg, Literal)]
        if None in settings:
            return Literal(None, bound.type)
        if not _varies(bound):
            check(*settings)
        return bound

    return simplify


@lru_cache(maxsize=256)
def _with_wildcards(pattern: str, escape: str | None = None) -> bytes:
    if escape is not None and len(escape) != 1:
        raise invalid(f"ESCAPE needs one character, not {escape!r}.")
    characters = iter(pattern)
    return b"".join(
        next(characters, each).encode() if each == escape else _WILDCARDS.get(each, each.encode())
        for each in characters
    )


def _holds_in_order(text: pa.Array, pieces: Sequence[bytes]) -> pa.Array:
    sought = columns.text_parts(pa.array(pieces, pa.large_binary()))
    return column_of(text_kernels.holds_in_order(*columns.text_parts(text), *sought), text)


@scalar(
    "LIKE",
    takes=(VARCHAR, TEXT, Optional(Constant(VARCHAR))),
    returns=BOOLEAN,
    simplify=_checked_by(_with_wildcards),
    syntax="text [NOT] LIKE pattern [ESCAPE character]",
    topic="operators",
)
@per_setting(BOOLEAN, "pattern")
def like(text: pa.Array, pattern: str, escape: str | None = None) -> pa.Array:
    """Whether all of the text fits the pattern, where `%` is any text and `_` any one character."""
    coded = _with_wildcards(pattern, escape)
    if _WILDCARDS["%"] in coded and _WILDCARDS["_"] not in coded:
        return _holds_in_order(text, coded.split(_WILDCARDS["%"]))
    fits = text_kernels.fits_pattern(*columns.text_parts(text), np.frombuffer(coded, np.uint8))
    return column_of(fits, text)


@scalar("CONTAINS_STRING", (VARCHAR, TEXT), BOOLEAN)
def contains(text: pa.Array, sought: Operand) -> pa.Array:
    """Whether `sought` occurs in the text."""
    if is_constant(sought) and sought.is_valid:
        return _holds_in_order(text, [b"", sought.as_py().encode(), b""])
    return pc.greater(position(sought, text), 0)


@macro("ICONTAINS_STRING", (VARCHAR, VARCHAR), BOOLEAN)
def contains_in_any_case(session: Session, text: Expr, sought: Expr) -> Expr:
    """Whether `sought` occurs in the text, in any case."""
    return call("CONTAINS_STRING", [call("LOWER", [x], session) for x in (text, sought)], session)


@scalar("REGEXP_LIKE", (VARCHAR, TEXT), BOOLEAN, fails=_varies, simplify=_checked_by(java_regex))
@per_setting(BOOLEAN, "pattern")
def regexp_like(text: pa.Array, pattern: str) -> pa.Array:
    """Whether the regular expression matches anywhere in the text.

    The syntax is Java's, without look-ahead, look-behind, back-references and possessive matching.
    """
    regex = java_regex(pattern)
    if len(text) > _FEW and (required := regex.required):
        # One search through all the bytes skips most rows, if the text sought is rare.
        matches = columns.truth(_holds_in_order(text, [b"", max(required, key=len).encode(), b""]))
        rows = np.flatnonzero(matches)
        if len(rows) < len(text) // 2:
            likely = columns.take(text, rows)
            holds = columns.truth(_holds_in_order(likely, [b"", *map(str.encode, required), b""]))
            matches[rows] = holds
            likely = columns.take(likely, np.flatnonzero(holds))
            matches[rows[holds]] = columns.truth(pc.match_substring_regex(likely, regex.pattern))
            return column_of(matches, text)
    return pc.match_substring_regex(text, regex.pattern)


def _capturing(pattern: str, group: int = 0) -> str:
    return java_regex(pattern).capturing_only(group)


@scalar(
    "REGEXP_EXTRACT",
    takes=(VARCHAR, TEXT, Optional(INTEGER)),
    returns=VARCHAR,
    fails=_varies,
    simplify=_checked_by(_capturing),
)
@per_setting(VARCHAR, "pattern", "group")
def regexp_extract(text: pa.Array, pattern: str, group: int = 0) -> pa.Array:
    """That group of the first match, or by default all of it; NULL if there is none."""
    spans = pc.extract_regex_span(text, _capturing(pattern, group)).flatten()[0]
    valid = columns.validity(spans)
    pairs = columns.numbers(spans.values)[2 * spans.offset :][: 2 * len(text)].reshape(-1, 2)
    pairs = pairs if valid is None else pairs * valid[:, np.newaxis]
    starts = columns.offsets_of(text)[:-1] + pairs[:, 0]
    return from_spans(text, starts, starts + pairs[:, 1], both(valid, columns.validity(text)))


def _substitution(pattern: str, replacement: str) -> tuple[str, str]:
    regex = java_regex(pattern)
    return regex.pattern, regex.replacement(replacement)


@scalar(
    "REGEXP_REPLACE",
    takes=(VARCHAR, TEXT, TEXT),
    returns=VARCHAR,
    fails=_varies,
    simplify=_checked_by(_substitution),
)
@per_setting(VARCHAR, "pattern", "replacement")
def regexp_replace(text: pa.Array, pattern: str, replacement: str) -> pa.Array:
    """The text with every match replaced. `$1` or `${name}` in the replacement is a group."""
    return pc.replace_substring_regex(text, *_substitution(pattern, replacement))
