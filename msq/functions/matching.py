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
from msq.functions.per_setting import for_each_setting
from msq.functions.registry import macro, scalar
from msq.functions.strings import INTEGER, TEXT, from_spans, position
from msq.plan.expr import Call, Expr, Literal
from segments import columns
from segments.types import BOOLEAN, VARCHAR

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "string"

_Pieces = tuple[tuple[str | None, ...], ...]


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
def like_pieces(pattern: str, escape: str | None = None) -> _Pieces:
    """The runs of characters between each `%`, with None for `_`."""
    if escape is not None and len(escape) != 1:
        raise invalid(f"ESCAPE needs one character, not {escape!r}.")
    pieces: list[list[str | None]] = [[]]
    characters = iter(pattern)
    for character in characters:
        if character == escape:
            pieces[-1].append(next(characters, character))
        elif character == "%":
            pieces.append([])
        else:
            pieces[-1].append(None if character == "_" else character)
    return tuple(map(tuple, pieces))


def _holds_in_order(text: pa.Array, pieces: Sequence[str]) -> pa.Array:
    sought = columns.text_parts(columns.from_values(pieces, VARCHAR))
    return column_of(text_kernels.holds_in_order(*columns.text_parts(text), *sought), text)


def _like(text: pa.Array, pattern: str, escape: str | None = None) -> pa.Array:
    pieces = like_pieces(pattern, escape)
    if any(None in piece for piece in pieces):
        runs = ("".join(rf"\x{{{ord(c):x}}}" if c else "." for c in piece) for piece in pieces)
        regex = f"^{'.*'.join(runs)}$".removeprefix("^.*").removesuffix(".*$")
        return pc.match_substring_regex(text, f"(?s){regex}")
    plain = ["".join(filter(None, piece)) for piece in pieces]
    return pc.equal(text, plain[0]) if len(plain) == 1 else _holds_in_order(text, plain)


@scalar(
    "LIKE",
    takes=(VARCHAR, TEXT, Optional(Constant(VARCHAR))),
    returns=BOOLEAN,
    simplify=_checked_by(like_pieces),
    syntax="text [NOT] LIKE pattern [ESCAPE character]",
    topic="operators",
)
def like(text: pa.Array, pattern: Operand, escape: str | None = None) -> pa.Array:
    """Whether all of the text fits the pattern, where `%` is any text and `_` any one character."""
    return for_each_setting(lambda part, each: _like(part, each, escape), BOOLEAN, text, pattern)


@scalar("CONTAINS_STRING", (VARCHAR, TEXT), BOOLEAN)
def contains(text: pa.Array, sought: Operand) -> pa.Array:
    """Whether `sought` occurs in the text."""
    if is_constant(sought) and sought.is_valid:
        return _holds_in_order(text, ["", sought.as_py(), ""])
    return pc.greater(position(sought, text), 0)


@macro("ICONTAINS_STRING", (VARCHAR, VARCHAR), BOOLEAN)
def contains_in_any_case(session: Session, text: Expr, sought: Expr) -> Expr:
    """Whether `sought` occurs in the text, in any case."""
    return call("CONTAINS_STRING", [call("LOWER", [x], session) for x in (text, sought)], session)


@scalar("REGEXP_LIKE", (VARCHAR, TEXT), BOOLEAN, fails=_varies, simplify=_checked_by(java_regex))
def regexp_like(text: pa.Array, pattern: Operand) -> pa.Array:
    """Whether the regular expression matches anywhere in the text.

    The syntax is Java's, without look-ahead, look-behind, back-references and possessive matching.
    """
    return for_each_setting(
        lambda part, each: pc.match_substring_regex(part, java_regex(each).pattern),
        BOOLEAN,
        text,
        pattern,
    )


def _capturing(pattern: str, group: int = 0) -> str:
    return java_regex(pattern).capturing_only(group)


def _extract(text: pa.Array, pattern: str, group: int = 0) -> pa.Array:
    spans = pc.extract_regex_span(text, _capturing(pattern, group)).flatten()[0]
    valid = columns.validity(spans)
    pairs = columns.numbers(spans.values)[2 * spans.offset :][: 2 * len(text)].reshape(-1, 2)
    pairs = pairs if valid is None else pairs * valid[:, np.newaxis]
    starts = columns.offsets_of(text)[:-1] + pairs[:, 0]
    return from_spans(text, starts, starts + pairs[:, 1], both(valid, columns.validity(text)))


@scalar(
    "REGEXP_EXTRACT",
    takes=(VARCHAR, TEXT, Optional(INTEGER)),
    returns=VARCHAR,
    fails=_varies,
    simplify=_checked_by(_capturing),
)
def regexp_extract(text: pa.Array, pattern: Operand, *group: Operand) -> pa.Array:
    """That group of the first match, or by default all of it; NULL if there is none."""
    return for_each_setting(_extract, VARCHAR, text, pattern, *group)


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
def regexp_replace(text: pa.Array, pattern: Operand, replacement: Operand) -> pa.Array:
    """The text with every match replaced. `$1` or `${name}` in the replacement is a group."""
    return for_each_setting(
        lambda part, *each: pc.replace_substring_regex(part, *_substitution(*each)),
        VARCHAR,
        text,
        pattern,
        replacement,
    )
