"""sqlglot's trees: making them, and reading them without overlooking any part."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from typing import cast

from sqlglot import Token, TokenType, exp
from sqlglot.errors import ParseError
from sqlglot.parsers.drill import DrillParser

from msq.sql.mistakes import Mistake, unsupported
from msq.sql.spelling import CALL_MARK, respell
from msq.sql.tokens import DIALECT, Cursor, shown, word_of
from segments.errors import suggestion

Node = exp.Expr
QUERIES = (exp.Select, exp.SetOperation, exp.Subquery, exp.Values)
_KEYWORDS = (
    *("SELECT", "FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "OFFSET", "JOIN", "UNION"),
    *("DISTINCT", "PARTITIONED", "CLUSTERED", "QUALIFY", "BETWEEN", "DESC", "OVER"),
)
_CLAUSE_NAMES = {
    "locks": "FOR UPDATE",
    "by_name": "BY NAME",
    "all": "GROUP BY ALL",
    "catalog": "A name of so many parts",
    "exclude": "EXCLUDE in a frame",
}
_local = threading.local()


def parse_tree(cursor: Cursor) -> Node:
    """All of the cursor's tokens, as one query or expression."""
    tokens = respell(cursor)
    if not hasattr(_local, "parser"):
        # Drill, like Druid, has Calcite's precedence: `a < b IS NULL` tests the comparison.
        _local.parser = DrillParser(dialect=DIALECT)
    parser: DrillParser = _local.parser
    # sqlglot reports only the line and column of the token at fault: let the line be its index.
    for index, token in enumerate(tokens):
        token.line = index
    try:
        [tree] = parser.parse(tokens, "")
    except ParseError as error:
        raise _syntax_mistake(tokens, error.errors[0]["line"] if error.errors else 0) from None
    if tree is None:
        raise _syntax_mistake(tokens, 0)
    return tree


def _syntax_mistake(tokens: list[Token], index: int) -> Mistake:
    # A mistyped keyword is often taken for an alias, and the fault shows one or two words later.
    for token in tokens[max(index - 2, 0) : index + 1]:
        token.text = token.text.removesuffix(CALL_MARK) or token.text
    for token in reversed(tokens[max(index - 2, 0) : index + 1]):
        word = word_of(token) if token.token_type is TokenType.VAR else ""
        alike = [each for each in _KEYWORDS if each[0] == word[:1] and each != word]
        if len(word) > 3 and (hint := suggestion(word, alike)):
            return Mistake(token, f"The syntax is wrong near {shown(token)}.{hint}")
    return Mistake(tokens[index], f"The syntax is wrong at {shown(tokens[index])}.")


def parse_query(cursor: Cursor) -> Node:
    if not any(map(cursor.sees, ("SELECT", "WITH", "VALUES", "("))):
        cursor.expect("SELECT", "WITH", "VALUES")
    return parse_tree(cursor)


def parse_table(cursor: Cursor) -> Node:
    """One item of a FROM clause."""
    place = cursor.peek()
    words = ((TokenType.SELECT, "SELECT"), (TokenType.STAR, "*"), (TokenType.FROM, "FROM"))
    head = [Token(kind, text, start=place.start, end=place.start) for kind, text in words]
    select = parse_tree(Cursor(head + cursor.tokens, cursor.end))
    if not isinstance(select, exp.Select):
        raise Mistake(place, "Expected one table or subquery.")
    for key, part in select.args.items():
        if part and key not in ("expressions", "from_"):
            raise Mistake(place, "Expected one table or subquery, and nothing after it.")
    return cast(Node, select.args["from_"].this)


def allow(node: Node, *known: str) -> None:
    """Refuse a node that holds anything but the named arguments."""
    for key, value in node.args.items():
        if value and key not in known:
            part = value[0] if isinstance(value, list) else value
            what = _CLAUSE_NAMES.get(key) or f"{_spelled(key)} in {_spelled(type(node).__name__)}"
            raise unsupported(part if isinstance(part, Node) else node, what)


def unknown(node: Node) -> Mistake:
    return unsupported(node, f"{_spelled(type(node).__name__)} in this place")


def _spelled(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).strip().upper()


def name_of(node: Node) -> str:
    """An identifier as it was written."""
    if not isinstance(node, exp.Identifier):
        raise Mistake(node, "Expected a name.")
    name: str = node.this
    return name if node.args.get("quoted") else name.removesuffix(CALL_MARK)


def function_of(node: Node) -> str:
    """The name of a call in upper case, followed by the keywords between its arguments."""
    if not isinstance(node, exp.Anonymous):
        return ""
    if isinstance(node.this, exp.Identifier):  # Quoted, and not even a word.
        raise Mistake(node, f'There is no function "{node.name}".')
    return node.name.removesuffix(CALL_MARK).upper()


def bare_name(node: Node) -> str | None:
    """The name, if the node is just one."""
    if isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier):
        return None if node.args.get("table") else name_of(node.this)
    return None


def unbracketed(node: Node) -> Node:
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def row_of(node: Node) -> list[Node]:
    """The items of `(a, b)` or `ROW(a, b)`; anything else is a row of one."""
    node = unbracketed(node)
    is_row = isinstance(node, exp.Tuple) or function_of(node) == "ROW"
    return list(node.expressions) if is_row else [node]


def chain(node: Node) -> list[Node]:
    """The operands of `a OR b OR ...`, or of any other such chain, without recursion."""
    operands, pending = [], [node]
    while pending:
        part = unbracketed(pending.pop())
        if type(part) is type(node):
            pending += [part.expression, part.this]
        else:
            operands.append(part)
    return operands


def own_parts(node: Node) -> Iterator[Node]:
    """Every part of an expression that is not inside a subquery."""
    pending = [node]
    while pending:
        part = pending.pop()
        if not isinstance(part, QUERIES):
            yield part
            pending.extend(part.iter_expressions())
