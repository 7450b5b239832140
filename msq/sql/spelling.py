"""Respells a query's tokens as the small part of SQL that sqlglot's parser leaves as written.

That parser renames the functions it knows, reorders their arguments and forgives missing words.
So each call gets a name that it cannot know, each special syntax becomes such a call, and what it
would forgive is refused here:

    SUM(x)                      `SUM(`(x)
    FLOOR(t TO DAY)             `FLOOR TO(`(t, DAY)
    CAST(x AS BIGINT ARRAY)     `CAST AS(`(x, 'ARRAY<BIGINT>')
    INTERVAL '1' DAY            `INTERVAL LITERAL(`('1', 'DAY')
    ARRAY[1, 2]                 `ARRAY(`(1, 2)
    TABLE(f()) EXTEND (a INT)   `TABLE(`(`f(`(), 'a', 'INT')
    ?                           `?(`(0)
"""

from __future__ import annotations

from dataclasses import dataclass

from sqlglot import Token, Tokenizer
from sqlglot import TokenType as T

from msq.sql.mistakes import Mistake, unsupported
from msq.sql.neighbours import (
    CLAUSES,
    OPERATORS,
    SET_OPERATORS,
    WANT_OPERAND,
    check_neighbours,
    check_operand,
    misplaced_word,
    operand_after,
)
from msq.sql.tokens import NAMES, Cursor, shown, word_of
from msq.sql.types import read_type

CALL_MARK = "("  # No word can end with it.
MAX_DEPTH = 200
_QUERY_DEPTH = 2  # A subquery costs the planner as much as this many operators.

_LITERALS = frozenset({T.NUMBER, T.STRING, T.NULL, T.TRUE, T.FALSE})
_SIGNS = OPERATORS | {T.DOT, T.FARROW}

# Words that are keywords only before one of these. A "#" stands for a number or a parameter.
_JOIN_WORDS = ("JOIN", "OUTER", "SEMI", "ANTI", "INNER", "LEFT", "RIGHT", "FULL")
_KEYWORD_BEFORE = {
    **dict.fromkeys((*_JOIN_WORDS[1:], "CROSS", "NATURAL"), _JOIN_WORDS),
    **dict.fromkeys(("EXISTS", "ANY", "SOME", "CUBE", "ROLLUP", "PIVOT", "VALUES"), ("(",)),
    "UNPIVOT": ("(", "INCLUDE", "EXCLUDE"),
    "LIMIT": ("#",),
    "OFFSET": ("#",),
    "FETCH": ("FIRST", "NEXT"),
}
_SEPARATORS = {
    "EXTRACT": ("FROM",),
    "FLOOR": ("TO",),
    "CEIL": ("TO",),
    "CEILING": ("TO",),
    "POSITION": ("IN", "FROM"),
    "SUBSTRING": ("FROM", "FOR"),
    "TRIM": ("FROM",),
    "JSON_OBJECT": ("VALUE", ":"),
}
_BEFORE_TYPE = {"CAST": "AS", "JSON_VALUE": "RETURNING"}


@dataclass(slots=True)
class _Level:
    """Something that is open, such as a bracket or a CASE, and the word that closes it."""

    opener: Token
    closer: str
    depth: int
    function: str = ""
    is_window: bool = False
    clause: T | None = None
    operators: int = 0  # In the expression being read; each makes its tree one deeper.


def respell(cursor: Cursor) -> list[Token]:
    return _Speller(cursor).run()


class _Speller:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.out: list[Token] = []
        self.levels = [_Level(cursor.peek(), "", 0)]
        self.previous = T.COMMA

    def run(self) -> list[Token]:
        cursor = self.cursor
        while not cursor.done:
            token = cursor.next()
            kind = token.token_type
            if kind is T.VAR:
                self._word(token)
            elif kind in _LITERALS:
                self._literal(token)
            elif kind is T.IDENTIFIER and token.text.isidentifier() and cursor.sees("("):
                token.token_type = T.VAR
                self._call(token, token.text.upper(), cursor.next())
            elif kind is T.IDENTIFIER:
                self._emit(token)
            else:
                self._sign_or_keyword(token)
        if self.previous in WANT_OPERAND:
            raise cursor.expected(operand_after(self.previous))
        if len(self.levels) > 1:
            raise cursor.expected(self.levels[-1].closer)
        return self.out

    def _emit(self, token: Token) -> None:
        check_operand(self.previous, token)
        self.out.append(token)
        self.previous = token.token_type

    def _add(self, kind: T, text: str, place: Token) -> Token:
        token = Token(kind, text, place.line, place.col, place.start, place.end)
        self._emit(token)
        return token

    def _add_call(self, name: str, place: Token, *arguments: str) -> None:
        self._add(T.VAR, name + CALL_MARK, place)
        self._add(T.L_PAREN, "(", place)
        for position, argument in enumerate(arguments):
            if position:
                self._add(T.COMMA, ",", place)
            self._add(T.STRING, argument, place)
        self._add(T.R_PAREN, ")", place)

    def _open(self, opener: Token, closer: str) -> _Level:
        outer = self.levels[-1]
        level = _Level(opener, closer, outer.depth + outer.operators)
        self.levels.append(level)
        self._deepen(opener, 1)
        return level

    def _deepen(self, place: Token, by: int) -> None:
        level = self.levels[-1]
        level.depth += by
        if level.depth + level.operators > MAX_DEPTH:
            raise Mistake(
                place,
                f"Brackets and operators are nested more than {MAX_DEPTH} deep here. Use IN, or a "
                "subquery for part of the expression.",
            )

    def _close(self, token: Token, closer: str) -> _Level:
        level = self.levels.pop()
        if level.closer != closer:
            expected = f"Expected {level.closer}, but found" if level.closer else "Unexpected"
            raise Mistake(token, f"{expected} {shown(token)}.")
        return level

    def _literal(self, token: Token) -> None:
        if self.previous is T.DOT:
            raise Mistake(token, f"Expected a name, but found {shown(token)}. Use double quotes.")
        if token.token_type is T.STRING and self.previous is T.STRING:
            raise Mistake(token, "Expected a comma or || between two strings.")
        self._emit(token)

    def _word(self, token: Token) -> None:
        cursor = self.cursor
        word, following = token.text.upper(), self._following()
        if self.previous is T.DOT or (self.previous is T.ALIAS and following != "("):
            self._emit(token)
        elif self._separates(token, word) or self._adds_nothing(word, following):
            pass
        elif self._is_keyword(word, following):
            token.token_type = Tokenizer.KEYWORDS[word]
            self._keyword(token)
        elif (mistake := misplaced_word(self.previous, token, following)) is not None:
            raise mistake
        elif word in ("TIMESTAMP", "DATE") and following == "'":
            self._add_call(f"{word} LITERAL", token, cursor.next().text)
        elif word == "INTERVAL" and self._starts_interval():
            self._interval(token)
        elif (following == "(" and word not in ("NULLS", "OF")) or word + following == "ARRAY[":
            self._call(token, word, cursor.next())
        else:
            if word in ("IF", "ANY", "CONNECT_BY_ROOT"):  # sqlglot knows these by their text.
                token.token_type = T.IDENTIFIER
            self._emit(token)

    def _following(self) -> str:
        token = self.cursor.peek()
        if self.cursor.done:
            return ""
        if token.token_type in (T.NUMBER, T.PLACEHOLDER):
            return "#"
        return "'" if token.token_type is T.STRING else word_of(token)

    def _adds_nothing(self, word: str, following: str) -> bool:
        if word == "KEY" and self.levels[-1].function == "JSON_OBJECT":
            before = word_of(self.cursor.peek(-2))
            return before in ("(", ",") and following not in (":", ",", ")")
        return word == "LIMIT" and self.cursor.take("ALL") is not None

    def _is_keyword(self, word: str, following: str) -> bool:
        level, after_operand = self.levels[-1], self.previous not in WANT_OPERAND
        match word:
            case "END":
                return level.closer == "END" and after_operand
            case "WINDOW":
                return after_operand and word_of(self.cursor.peek(1)) == "AS"
            case "FILTER":
                return self.previous is T.R_PAREN and following == "("
            case "OVER":
                return after_operand and word_of(self.out[-1]) in (")", "NULLS")
            case "ROWS" | "RANGE":
                return level.is_window and after_operand
            case "FIRST" | "NEXT":
                return self.previous is T.FETCH
            case "VALUES" if following in ("#", "'", "ROW"):
                return True
        return following in _KEYWORD_BEFORE.get(word, ())

    def _separates(self, token: Token, word: str) -> bool:
        """Turn a word that stands between a function's arguments into a comma."""
        level = self.levels[-1]
        takes_type = _BEFORE_TYPE.get(level.function) == word
        if not takes_type and word not in _SEPARATORS.get(level.function, ()):
            return False
        at_start = self.previous is T.L_PAREN
        if token.token_type is T.VAR and (at_start or self.previous in WANT_OPERAND):
            return False
        if level.function != "JSON_OBJECT":
            _append_to_name(level.opener, word)
        if not (at_start and level.function == "TRIM"):
            self._add(T.COMMA, ",", token)
        if takes_type:
            place = self.cursor.peek()
            self._add(T.STRING, read_type(self.cursor), place)
            if not self.cursor.sees(")"):
                raise self.cursor.expected(")")
        return True

    def _call(self, name: Token, word: str, bracket: Token) -> None:
        name.text += CALL_MARK
        self._emit(name)
        self._add(T.L_PAREN, "(", bracket)
        self._open(name, ")" if bracket.text == "(" else "]").function = word
        if word == "TRIM" and (side := self.cursor.take("BOTH", "LEADING", "TRAILING")):
            _append_to_name(name, side)

    def _starts_interval(self) -> bool:
        first, second, third = (self.cursor.peek(ahead).token_type for ahead in range(3))
        amounts = (T.STRING, T.NUMBER)
        return first in amounts or (
            first in (T.DASH, T.PLUS) and second in amounts and third is T.VAR
        )

    def _interval(self, token: Token) -> None:
        cursor = self.cursor
        amount = (cursor.take("-", "+") or "") + cursor.next().text
        units: list[str] = []
        while not units or cursor.take("TO"):
            units.append(word_of(cursor.token("a unit such as DAY", T.VAR)))
            if cursor.sees("("):
                cursor.bracketed(lambda: cursor.token("a number", T.NUMBER))
        self._add_call("INTERVAL LITERAL", token, amount, *units)

    def _sign_or_keyword(self, token: Token) -> None:
        kind = token.token_type
        if kind is T.COMMA:
            self._comma(token)
        elif kind is T.L_PAREN:
            in_clause = self.previous is T.ALIAS and self.levels[-1].clause is T.WINDOW
            self._open(token, ")").is_window = in_clause or self.previous is T.OVER
            self._emit(token)
        elif kind is T.R_PAREN or kind is T.R_BRACKET:
            if self._close(token, token.text).function == "TABLE":
                self._declared_columns()
            self._add(T.R_PAREN, ")", token)
        elif kind is T.PLACEHOLDER:
            self._add_call("?", token, token.text)
        elif self._separates(token, word_of(token)):
            pass
        elif self.previous is T.DOT and token.text.isalpha():
            raise Mistake(token, f"{token.text} is a reserved word. Put it in double quotes.")
        elif kind is T.L_BRACKET:
            raise unsupported(token, "A subscript", "Use ARRAY_OFFSET(a, i), or ARRAY[1, 2].")
        elif kind is T.COLON and self.cursor.sees(":"):
            raise unsupported(token, "The :: operator", "Use CAST(x AS type).")
        elif token.text[0].isalpha() or (kind in _SIGNS and token.text != "!"):
            self._keyword(token)
        else:
            hint = " Names are quoted with double quotes." if token.text == "`" else ""
            raise Mistake(token, f"Unexpected {shown(token)}.{hint}")

    def _comma(self, token: Token) -> None:
        level = self.levels[-1]
        level.operators = 0
        if level.closer not in (")", "]", ""):
            self._close(token, "")
        if level.clause is T.LIMIT:
            raise Mistake(token, "Write LIMIT count OFFSET skipped.")
        if level.clause is T.FROM:  # sqlglot hides the errors of what follows a comma there.
            self._add(T.CROSS, "CROSS", token)
            self._add(T.JOIN, "JOIN", token)
        else:
            self._emit(token)

    def _keyword(self, token: Token) -> None:
        kind, level = token.token_type, self.levels[-1]
        check_neighbours(self.previous, token, self.cursor)
        if kind in (T.ELSE, T.WHEN) and level.closer not in ("END", ""):
            self._close(token, "")
        if kind in (T.SEMI, T.ANTI) and self.previous not in (T.LEFT, T.RIGHT, T.FULL):
            self._add(T.LEFT, "LEFT", token)  # Alone, it would be taken for an alias.
        elif kind in OPERATORS or kind in (T.OVER, T.PIVOT, T.UNPIVOT):
            level.operators += 1
            self._deepen(token, 0)
        elif kind is T.AND and level.closer == "AND":
            self._close(token, "AND")
        elif kind in (T.AND, T.OR, T.ELSE):
            level.operators = 0
        elif kind is T.CASE:
            self._open(token, "END")
        elif kind is T.WHEN:
            level.operators = 0
            self._open(token, "THEN")
        elif kind is T.THEN or kind is T.END:
            self._close(token, kind.name)
        elif kind is T.BETWEEN:
            level.operators += 1
            self._open(token, "AND")
        elif kind is T.JOIN:
            self._join(token)
        elif kind in (T.ON, T.USING) and level.closer == "ON or USING":
            self._close(token, level.closer)
        elif kind in SET_OPERATORS:
            if level.clause and CLAUSES[level.clause] >= CLAUSES[T.ORDER_BY]:
                raise Mistake(token, "Put a query with its own ORDER BY or LIMIT in brackets.")
            level.clause, level.operators = None, 0
        elif kind in CLAUSES and not (kind is T.FROM and self.previous is T.DISTINCT):
            self._clause(token)
        self._emit(token)

    def _join(self, token: Token) -> None:
        if self.levels[-1].closer == "ON or USING":
            self._close(token, "")
        self.levels[-1].operators = 0
        if not {T.CROSS, T.NATURAL} & {before.token_type for before in self.out[-3:]}:
            self._open(token, "ON or USING")

    def _clause(self, token: Token) -> None:
        kind, level = token.token_type, self.levels[-1]
        if level.closer not in (")", ""):
            self._close(token, "")
        if level.function and kind is T.SELECT:
            raise Mistake(token, "A subquery needs brackets of its own.")
        if level.clause and (kind is level.clause or CLAUSES[kind] < CLAUSES[level.clause]):
            earlier = level.clause.name.replace("_", " ")
            hint = " End each statement with a semicolon." if kind is T.SELECT else ""
            raise Mistake(token, f"{word_of(token)} cannot come after {earlier}.{hint}")
        if kind is T.FROM and level.clause is None:
            raise Mistake(token, "FROM needs a SELECT before it.")
        if kind in (T.LIMIT, T.OFFSET) and self.cursor.peek(1).token_type in OPERATORS:
            raise Mistake(token, f"{word_of(token)} takes a whole number, not an expression.")
        if kind is T.SELECT and self.previous is T.L_PAREN:
            self._deepen(token, _QUERY_DEPTH - 1)
        level.clause, level.operators = kind, 0

    def _declared_columns(self) -> None:
        cursor = self.cursor

        def column() -> None:
            name = cursor.token("a column's name", *NAMES)
            for text in (name.text, read_type(cursor)):
                self._add(T.COMMA, ",", name)
                self._add(T.STRING, text, name)

        if cursor.take("EXTEND") or cursor.sees("("):
            cursor.bracketed(column)


def _append_to_name(name: Token, word: str) -> None:
    name.text = f"{name.text.removesuffix(CALL_MARK)} {word}{CALL_MARK}"
