"""Tokens, and a cursor for the clauses that sqlglot's parser does not know."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from typing import ClassVar, TypeVar

from sqlglot import Token, Tokenizer, TokenType
from sqlglot.dialects.dialect import Dialect

from msq.sql.mistakes import Mistake
from segments.errors import suggestion

T = TypeVar("T")

# Every other word may name a column. `spelling.py` finds where some of them are keywords.
_RESERVED = """ALL AND AS ASC BETWEEN CASE DESC DISTINCT ELSE ESCAPE EXCEPT FALSE FOR FROM HAVING IN
    INTERSECT IS JOIN LIKE NOT NULL ON OR QUALIFY SELECT THEN TRUE UNION USING WHEN WHERE WITH"""
_COMPOUND = ("GROUP BY", "GROUPING SETS", "ORDER BY", "PARTITION BY", "<=", ">=", "<>", "!=", "||")
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?![\w.])")
_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{4})|\+([0-9a-fA-F]{6})|(\\))?")
NAMES = (TokenType.VAR, TokenType.IDENTIFIER)


class _Tokenizer(Tokenizer):
    KEYWORDS: ClassVar[dict[str, TokenType]] = {
        word: Tokenizer.KEYWORDS[word] for word in (*_RESERVED.split(), *_COMPOUND, "=>")
    }
    UNICODE_STRINGS: ClassVar[list[str | tuple[str, str]]] = [("U&'", "'"), ("u&'", "'")]
    NESTED_COMMENTS = False


DIALECT = Dialect()
_local = threading.local()


def tokenize(text: str) -> list[Token]:
    """Tokens spelled as the text has them. Each `?` has its position among them as its text."""
    if not hasattr(_local, "tokenizer"):
        _local.tokenizer = _Tokenizer(DIALECT)
    tokens: list[Token] = []
    parameters = 0
    for token in _local.tokenizer.tokenize(text):
        kind = token.token_type
        token.comments = []
        if kind is TokenType.NUMBER:
            if token.start and text[token.start - 1] == "." and tokens[-1].end == token.start - 1:
                token.start, token.text = tokens.pop().start, f".{token.text}"
            if not _NUMBER.match(text, token.start):
                raise Mistake(token, "This is not a number. Put a name like it in double quotes.")
        elif kind is TokenType.PLACEHOLDER:
            token.text = str(parameters)
            parameters += 1
        elif kind is TokenType.UNICODE_STRING:
            token.token_type, token.text = TokenType.STRING, _unescaped(token)
        elif kind is TokenType.NATIONAL_STRING:
            token.token_type = TokenType.STRING
        elif kind is TokenType.IDENTIFIER and not token.text:
            raise Mistake(token, "A name cannot be empty. Empty text is written ''.")
        elif kind is TokenType.HINT:
            continue
        tokens.append(token)
    return tokens


def _unescaped(token: Token) -> str:
    try:
        text = _ESCAPE.sub(lambda m: m[3] or chr(int(m[1] or m[2] or "", 16)), token.text)
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except ValueError:
        raise Mistake(token, r"An escape must be a character's code: \00E9 or \+01F600.") from None


def word_of(token: Token) -> str:
    """A keyword or a sign, in upper case; nothing for text in quotes."""
    quoted = token.token_type in (TokenType.STRING, TokenType.IDENTIFIER)
    return "" if quoted else token.text.upper()


def shown(token: Token) -> str:
    """A token as messages name it. Strings may be secrets."""
    if token.token_type is TokenType.STRING:
        return "a string"
    if token.token_type is TokenType.PLACEHOLDER:
        return '"?"'
    return f'"{token.text}"' if token.text else "the end"


class Cursor:
    """Reads a run of tokens. At its end stands `end`, the token that follows the run."""

    def __init__(self, tokens: list[Token], end: Token) -> None:
        self.tokens = tokens
        self.end = end
        self.index = 0

    @property
    def done(self) -> bool:
        return self.index >= len(self.tokens)

    def peek(self, ahead: int = 0) -> Token:
        at = self.index + ahead
        return self.tokens[at] if at < len(self.tokens) else self.end

    def next(self) -> Token:
        token = self.peek()
        self.index += 1
        return token

    def sees(self, phrase: str) -> bool:
        if not self.done and word_of(self.peek()) == phrase:  # Such as PARTITION BY: one token.
            return True
        words = phrase.split()
        if self.index + len(words) > len(self.tokens):
            return False
        return all(word_of(self.peek(ahead)) == word for ahead, word in enumerate(words))

    def take(self, *phrases: str) -> str | None:
        """The first of the phrases that stands here, if any does."""
        for phrase in phrases:
            if self.sees(phrase):
                self.index += phrase.count(" ") + 1
                return phrase
        return None

    def expect(self, *phrases: str, what: str = "") -> str:
        phrase = self.take(*phrases)
        if phrase is None:
            listed = ", ".join(phrases[:-1]) + " or " if phrases[1:] else ""
            hint = suggestion(word_of(self.peek()), phrases)
            raise self.expected(what or listed + phrases[-1], hint)
        return phrase

    def expected(self, what: str, hint: str = "") -> Mistake:
        return Mistake(self.peek(), f"Expected {what}, but found {shown(self.peek())}.{hint}")

    def token(self, what: str, *kinds: TokenType) -> Token:
        if self.done or self.peek().token_type not in kinds:
            raise self.expected(what)
        return self.next()

    def name(self, what: str) -> Token:
        return self.token(what, *NAMES)

    def finish(self) -> None:
        if not self.done:
            raise self.expected("the end of the statement")

    def listed(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.take(","):
            items.append(item())
        return items

    def bracketed(self, item: Callable[[], T]) -> list[T]:
        self.expect("(")
        items = self.listed(item)
        self.expect(",", ")")
        return items

    def until(self, *phrases: str) -> Cursor:
        """The run up to the first of the phrases that is outside brackets and CASE, or the rest."""
        start, depth, cases = self.index, 0, 0
        starts = {*phrases, *(phrase.partition(" ")[0] for phrase in phrases)}
        if not phrases:
            self.index = len(self.tokens)
        while not self.done:
            word = word_of(self.tokens[self.index])
            if word in starts and depth == cases == 0 and any(map(self.sees, phrases)):
                in_comparison = word == "FROM" and word_of(self.peek(-1)) == "DISTINCT"
                if not in_comparison:
                    break
            depth += (word in ("(", "[")) - (word in (")", "]"))
            cases += (word == "CASE") - (word == "END" and cases > 0)
            self.index += 1
        return Cursor(self.tokens[start : self.index], self.peek())
