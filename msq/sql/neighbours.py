"""Which tokens may stand side by side. sqlglot's parser skips over many that may not."""

from __future__ import annotations

from sqlglot import Token
from sqlglot import TokenType as T

from msq.sql.mistakes import Mistake, unsupported
from msq.sql.tokens import NAMES, Cursor, shown, word_of

OPERATORS = frozenset(
    {T.PLUS, T.DASH, T.STAR, T.SLASH, T.MOD, T.DPIPE, T.EQ, T.NEQ, T.LT, T.LTE, T.GT, T.GTE}
    | {T.NOT, T.IS, T.IN, T.LIKE, T.ESCAPE}
)
SET_OPERATORS = frozenset({T.UNION, T.INTERSECT, T.EXCEPT})
CLAUSES = {
    T.SELECT: 0,
    T.FROM: 1,
    T.WHERE: 2,
    T.GROUP_BY: 3,
    T.HAVING: 4,
    T.WINDOW: 5,
    T.QUALIFY: 5,
    T.ORDER_BY: 6,
    T.LIMIT: 7,
    T.OFFSET: 7,
    T.FETCH: 7,
}
WANT_OPERAND = (
    (OPERATORS - {T.STAR})
    | (CLAUSES.keys() - {T.FETCH})
    | {T.COMMA, T.AND, T.OR, T.WHEN, T.THEN, T.ELSE, T.ON, T.JOIN, T.BETWEEN, T.PARTITION_BY}
    | {T.DISTINCT, T.FARROW, T.USING, T.ALIAS, T.DOT, T.OVER}
)
_NEVER_START_OPERAND = (
    (OPERATORS - {T.PLUS, T.DASH, T.STAR, T.NOT})
    | (CLAUSES.keys() - {T.SELECT})
    | SET_OPERATORS
    | {T.COMMA, T.R_PAREN, T.AND, T.OR, T.WHEN, T.THEN, T.ELSE, T.END, T.ON, T.JOIN, T.BETWEEN}
    | {T.ALIAS, T.ASC, T.DESC, T.DOT, T.USING, T.FOR, T.SEMICOLON}
)
_PAIRS = frozenset({(T.NOT, T.IN), (T.NOT, T.LIKE), (T.NOT, T.BETWEEN), (T.DISTINCT, T.FROM)})
_REFUSED_PAIRS = {
    (T.DISTINCT, T.ON): "DISTINCT ON",
    (T.GROUP_BY, T.DISTINCT): "GROUP BY DISTINCT",
    (T.ORDER_BY, T.ALL): "ORDER BY ALL",
    (T.STAR, T.EXCEPT): "* EXCEPT",
}
# Syntax that is not supported, by its first word and what follows that. A ' stands for a string.
_REFUSED_WORDS = {
    "ILIKE": ("ILIKE", "'"),
    "SIMILAR": ("SIMILAR TO", "TO"),
    "LATERAL": ("LATERAL", "(", "TABLE", "UNNEST"),
    "TABLESAMPLE": ("TABLESAMPLE", "(", "SYSTEM", "BERNOULLI"),
    "MATCH_RECOGNIZE": ("MATCH_RECOGNIZE", "("),
    "WITHIN": ("WITHIN GROUP", "GROUP"),
    "AT": ("AT TIME ZONE", "TIME"),
    "ASOF": ("ASOF JOIN", "JOIN", "LEFT"),
    "TIME": ("The type TIME", "'"),
}
_NEVER_BARE_ALIASES = {
    "GROUP": "BY",
    "ORDER": "BY",
    "LIMIT": "a whole number",
    "OFFSET": "a whole number",
}


def operand_after(previous: T) -> str:
    if previous in (T.ALIAS, T.DOT, T.OVER):
        return "a name"
    return "a table" if previous in (T.FROM, T.JOIN) else "an expression"


def check_operand(previous: T, token: Token) -> None:
    kind = token.token_type
    wanted = previous in WANT_OPERAND or (previous is T.L_PAREN and kind is T.COMMA)
    if wanted and kind in _NEVER_START_OPERAND and (previous, kind) not in _PAIRS:
        is_word = token.text.isalpha() and previous is T.ALIAS
        hint = " Put it in double quotes if it is a name." if is_word else ""
        raise Mistake(token, f"Expected {operand_after(previous)}, but found {shown(token)}.{hint}")


def check_neighbours(previous: T, keyword: Token, cursor: Cursor) -> None:
    """Check a keyword or an operator, which the cursor has just passed."""
    kind = keyword.token_type
    if (previous, kind) in _REFUSED_PAIRS:
        raise unsupported(keyword, _REFUSED_PAIRS[previous, kind])
    check_operand(previous, keyword)
    if previous in (T.ASC, T.DESC) and kind in (T.ASC, T.DESC):
        raise Mistake(keyword, "A key has one direction: ASC or DESC.")
    if kind is T.FILTER and not cursor.sees("( WHERE"):
        raise Mistake(keyword, "Write FILTER (WHERE condition).")
    if kind is T.STAR and previous in (*NAMES, T.R_PAREN):
        check_operand(T.PLUS, cursor.peek())
    if kind is T.WITH and previous in (*NAMES, T.R_PAREN):
        raise unsupported(keyword, f"WITH {word_of(cursor.peek())} in this place")


def misplaced_word(previous: T, token: Token, following: str) -> Mistake | None:
    """What is wrong with a word that is not a keyword of ours, if it cannot be a name either."""
    word = token.text.upper()
    if word in _REFUSED_WORDS and following in _REFUSED_WORDS[word][1:]:
        return unsupported(token, _REFUSED_WORDS[word][0])
    if word == "RECURSIVE" and previous is T.WITH:
        return unsupported(token, "WITH RECURSIVE")
    if word in _NEVER_BARE_ALIASES and previous in (*NAMES, T.R_PAREN, T.NUMBER, T.STRING):
        return Mistake(token, f"{word} must be followed by {_NEVER_BARE_ALIASES[word]}.")
    if word in ("INSERT", "REPLACE") and following == "INTO":
        advice = "Put WITH after the table's name, and a semicolon between statements."
        return Mistake(token, f"{word} must start its statement. {advice}")
    return None
