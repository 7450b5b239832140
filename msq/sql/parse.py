"""The grammar of statements. The queries and expressions in them are sqlglot's to parse."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from sqlglot import Token, TokenType

from msq.sql import statements, syntax
from msq.sql.mistakes import Mistake, located, unsupported
from msq.sql.script import StatementText
from msq.sql.syntax import Parsed, Syntax
from msq.sql.tokens import NAMES, Cursor, tokenize, word_of
from msq.sql.trees import Node, parse_query, parse_table, parse_tree

_LAYOUT = ("PARTITIONED BY", "CLUSTERED BY")
_QUERY_STARTS = ("SELECT", "WITH", "VALUES", "(")
_CHANGES = ("DELETE", "UPDATE", "MERGE")
_FORMATS: dict[str, Literal["csv", "parquet", "json"]] = {
    "CSV": "csv",
    "PARQUET": "parquet",
    "JSON": "json",
}


def parse(text: StatementText) -> Syntax:
    with located(text):
        try:
            text.text.encode()
        except UnicodeEncodeError as error:
            raise Mistake(error.start, "This is not a character. Is the text UTF-8?") from None
        end = Token(TokenType.SEMICOLON, "", start=len(text.text), end=len(text.text))
        cursor = Cursor(tokenize(text.text), end)
        parsed = _statement(cursor)
        cursor.finish()
        return Syntax(text, parsed)


def setting_of(statement: Syntax) -> tuple[str, object] | None:
    parsed = statement.parsed
    return (parsed.key.text, parsed.value) if isinstance(parsed, syntax.Set) else None


def _statement(cursor: Cursor) -> Parsed:
    if cursor.sees("WITH"):
        _refuse_change_after_with(cursor)
    if word_of(cursor.peek()) in _QUERY_STARTS:
        return syntax.Query(parse_query(cursor.until()))
    if cursor.sees("TRUNCATE"):
        raise unsupported(cursor.peek(), "TRUNCATE", "Use DELETE FROM with no WHERE.")
    return _STATEMENTS[cursor.expect("SELECT", *_STATEMENTS, what="a statement")](cursor)


def _refuse_change_after_with(cursor: Cursor) -> None:
    """The statement itself follows the last bracket of the WITH clause."""
    ahead = Cursor(cursor.tokens[cursor.index :], cursor.end)
    while ahead.until("SELECT", "VALUES", *_CHANGES) and (word := ahead.take(*_CHANGES)):
        if word_of(ahead.peek(-2)) == ")":
            advice = "Put the WITH clause inside the subquery that uses it."
            raise unsupported(ahead.peek(-1), f"WITH ... {word}", advice)


def _explain(cursor: Cursor) -> Parsed:
    analyze = cursor.take("ANALYZE", "PLAN FOR") == "ANALYZE"
    if cursor.sees("EXPLAIN") or cursor.sees("SET"):
        raise cursor.expected("a query or a statement that writes")
    return syntax.Explain(_statement(cursor), analyze)


def _set(cursor: Cursor) -> Parsed:
    key = cursor.name("a setting's name")
    cursor.expect("=")
    if cursor.take("ARRAY ["):
        values = cursor.listed(lambda: _setting_value(cursor))
        cursor.expect("]")
        return syntax.Set(key, tuple(values))
    return syntax.Set(key, _setting_value(cursor))


def _setting_value(cursor: Cursor) -> object:
    if word := cursor.take("TRUE", "FALSE", "NULL"):
        return None if word == "NULL" else word == "TRUE"
    if sign := cursor.take("-", "+"):
        return -_number(cursor) if sign == "-" else _number(cursor)
    if cursor.peek().token_type is TokenType.NUMBER:
        return _number(cursor)
    cursor.take("TIMESTAMP", "DATE")
    return cursor.token("a number, TRUE, FALSE or text in single quotes", TokenType.STRING).text


def _number(cursor: Cursor) -> int | float:
    text = cursor.token("a number", TokenType.NUMBER).text
    return int(text) if text.isdigit() and len(text) < 20 else float(text)


def _table_name(cursor: Cursor) -> Token:
    name = cursor.name("a table's name")
    if not cursor.take("."):
        return name
    if name.text != "druid":
        raise Mistake(name, 'Only tables of the schema "druid" can be changed.')
    return cursor.name("a table's name")


def _insert(cursor: Cursor) -> Parsed:
    cursor.expect("INTO")
    if cursor.take("EXTERN ("):
        return _export(cursor)
    table = _ingest_target(cursor)
    if cursor.sees("OVERWRITE"):
        raise Mistake(cursor.peek(), "INSERT only adds rows. Use REPLACE INTO with OVERWRITE.")
    return _ingest(cursor, table, False, None)


def _replace(cursor: Cursor) -> Parsed:
    cursor.expect("INTO")
    if cursor.sees("EXTERN ("):
        raise unsupported(cursor.peek(), "REPLACE INTO EXTERN", "Use INSERT INTO EXTERN.")
    table = _ingest_target(cursor)
    if cursor.expect("OVERWRITE ALL", "OVERWRITE WHERE") == "OVERWRITE ALL":
        return _ingest(cursor, table, True, None)
    where = cursor.until("SELECT", "WITH", "VALUES", "( SELECT", "( WITH", *_LAYOUT)
    return _ingest(cursor, table, True, parse_tree(where))


def _ingest_target(cursor: Cursor) -> Token:
    table = _table_name(cursor)
    if cursor.sees("(") and word_of(cursor.peek(1)) not in _QUERY_STARTS:
        raise Mistake(
            cursor.peek(), "A table takes no column list. Name the columns in the SELECT, with AS."
        )
    return table


def _ingest(cursor: Cursor, table: Token, replaces: bool, where: Node | None) -> Parsed:
    query = parse_query(cursor.until(*_LAYOUT, "PARTITION BY"))
    if not cursor.sees("PARTITIONED BY"):
        raise cursor.expected("PARTITIONED BY", " Write PARTITIONED BY DAY, or PARTITIONED BY ALL.")
    return syntax.Ingest(table, query, _layout(cursor), replaces, where)


def _layout(cursor: Cursor) -> syntax.Layout:
    grain: Token | Node | None = None
    if cursor.take("PARTITIONED BY"):
        if cursor.peek().token_type in (TokenType.VAR, TokenType.ALL) and (
            word_of(cursor.peek(1)) != "("
        ):
            grain = cursor.next()
            if word_of(grain) == "ALL":
                cursor.take("TIME")
            if not cursor.done and not cursor.sees("CLUSTERED BY"):
                cursor.expect("CLUSTERED BY", ";")
        else:
            grain = parse_tree(cursor.until("CLUSTERED BY"))
    if not cursor.take("CLUSTERED BY"):
        return syntax.Layout(grain, None)
    return syntax.Layout(grain, cursor.listed(lambda: _cluster_key(cursor)))


def _cluster_key(cursor: Cursor) -> Node:
    key = parse_tree(cursor.until(",", "ASC", "DESC", *_LAYOUT))
    if cursor.sees("DESC"):
        raise Mistake(cursor.peek(), "CLUSTERED BY keys are always ascending. Remove DESC.")
    cursor.take("ASC")
    return key


def _export(cursor: Cursor) -> Parsed:
    destination = parse_tree(cursor.until(")"))
    cursor.expect(")")
    cursor.expect("AS")
    file_format = _FORMATS[cursor.expect(*_FORMATS)]
    query = parse_query(cursor.until(*_LAYOUT))
    if not cursor.done:
        raise Mistake(cursor.peek(), "An export takes no PARTITIONED BY or CLUSTERED BY.")
    return syntax.Export(destination, file_format, query)


def _target(cursor: Cursor) -> syntax.Target:
    table = _table_name(cursor)
    has_alias = cursor.peek().token_type in NAMES and word_of(cursor.peek(1)) in (
        "WHERE",
        "SET",
        "USING",
    )
    if cursor.take("AS") or has_alias:
        return syntax.Target(table, cursor.name("an alias").text)
    return syntax.Target(table, table.text)


def _where(cursor: Cursor, *ends: str) -> Node | None:
    if cursor.done or any(map(cursor.sees, ends)):
        return None
    cursor.expect("WHERE", *ends)
    return parse_tree(cursor.until(*ends))


def _assigned_column(cursor: Cursor, target: syntax.Target) -> Token:
    column = cursor.name("a column's name")
    if not cursor.take("."):
        return column
    if column.text != target.alias:
        raise Mistake(column, f'Only columns of "{target.alias}" can be assigned.')
    return cursor.name("a column's name")


def _assignments(cursor: Cursor, target: syntax.Target, *ends: str) -> syntax.Assignments:
    def assignment() -> tuple[Token, Node]:
        column = _assigned_column(cursor, target)
        cursor.expect("=")
        return column, parse_tree(cursor.until(",", *ends))

    cursor.expect("SET")
    return cursor.listed(assignment)


def _delete(cursor: Cursor) -> Parsed:
    cursor.expect("FROM")
    target = _target(cursor)
    if cursor.sees("USING"):
        raise unsupported(cursor.peek(), "DELETE ... USING", "Use WHERE EXISTS, or MERGE.")
    return syntax.Change(target, [], _where(cursor))


def _update(cursor: Cursor) -> Parsed:
    target = _target(cursor)
    assignments = _assignments(cursor, target, "WHERE", "FROM")
    if cursor.sees("FROM"):
        raise unsupported(cursor.peek(), "UPDATE ... FROM", "Use MERGE, or a subquery in SET.")
    return syntax.Change(target, assignments, _where(cursor))


def _merge(cursor: Cursor) -> Parsed:
    cursor.expect("INTO")
    target = _target(cursor)
    cursor.expect("USING")
    source = parse_table(cursor.until("ON", "WHEN"))
    cursor.expect("ON")
    on = parse_tree(cursor.until("WHEN"))
    clauses = [_merge_clause(cursor, target)]
    while not cursor.done:
        clauses.append(_merge_clause(cursor, target))
    return syntax.Merge(target, source, on, clauses)


def _merge_clause(cursor: Cursor, target: syntax.Target) -> syntax.MergeClause:
    place = cursor.peek()
    cursor.expect("WHEN")
    kind = cursor.expect("MATCHED", "NOT MATCHED BY SOURCE", "NOT MATCHED BY TARGET", "NOT MATCHED")
    condition = parse_tree(cursor.until("THEN")) if cursor.take("AND") else None
    cursor.expect("THEN")
    if kind in ("NOT MATCHED", "NOT MATCHED BY TARGET"):
        cursor.expect("INSERT")
        named = cursor.sees("(")
        columns = cursor.bracketed(lambda: _assigned_column(cursor, target)) if named else []
        cursor.expect("VALUES")
        values = cursor.bracketed(lambda: parse_tree(cursor.until(",", ")")))
        return syntax.MergeClause(place, "not matched", condition, "insert", columns, values)
    when: Literal["matched", "not matched by source"]
    when = "matched" if kind == "MATCHED" else "not matched by source"
    if cursor.expect("UPDATE", "DELETE") == "DELETE":
        return syntax.MergeClause(place, when, condition, "delete", [], [])
    columns, values = map(list, zip(*_assignments(cursor, target, "WHEN"), strict=True))
    return syntax.MergeClause(place, when, condition, "update", columns, values)


def _compact(cursor: Cursor) -> Parsed:
    cursor.expect("TABLE")
    return syntax.Compact(_table_name(cursor), _where(cursor, *_LAYOUT), _layout(cursor))


def _restore(cursor: Cursor) -> Parsed:
    cursor.expect("TABLE")
    table = _table_name(cursor)
    cursor.expect("TO VERSION")
    place, version = cursor.peek(), _number(cursor)
    if not isinstance(version, int):
        raise Mistake(place, "A version is a whole number. sys.versions lists them.")
    return syntax.Command(statements.Restore(table.text, version))


def _vacuum(cursor: Cursor) -> Parsed:
    if cursor.peek(1).token_type in NAMES and word_of(cursor.peek(1)) != "RETAIN":
        cursor.take("TABLE")
    table, hours = _table_name(cursor), None
    if cursor.take("RETAIN"):
        hours = _number(cursor)
        cursor.expect("HOURS", "HOUR")
    return syntax.Command(statements.Vacuum(table.text, hours))


def _alter(cursor: Cursor) -> Parsed:
    cursor.expect("TABLE")
    table = _table_name(cursor)
    action = cursor.expect("RENAME", "DROP")
    cursor.take("COLUMN")
    column = cursor.name("a column's name")
    if action == "DROP":
        return syntax.Command(statements.DropColumn(table.text, column.text), table, column)
    cursor.expect("TO")
    renaming = statements.RenameColumn(table.text, column.text, cursor.name("a new name").text)
    return syntax.Command(renaming, table, column)


def _check(cursor: Cursor) -> Parsed:
    cursor.expect("TABLE")
    table = _table_name(cursor)
    return syntax.Command(statements.CheckTable(table.text), table)


def _drop(cursor: Cursor) -> Parsed:
    kind = cursor.expect("TABLE", "LOOKUP")
    if_exists = bool(cursor.take("IF EXISTS"))
    if kind == "LOOKUP":
        return syntax.Command(statements.DropLookup(cursor.name("a lookup's name").text, if_exists))
    return syntax.Command(statements.DropTable(_table_name(cursor).text, if_exists))


def _create(cursor: Cursor) -> Parsed:
    replace = bool(cursor.take("OR REPLACE"))
    if cursor.sees("TABLE"):
        advice = "The first INSERT INTO or REPLACE INTO creates a table."
        raise unsupported(cursor.peek(), "CREATE TABLE", advice)
    cursor.expect("LOOKUP")
    name = cursor.name("a lookup's name")
    cursor.expect("AS")
    return syntax.CreateLookup(name, parse_query(cursor.until()), replace)


def _describe(cursor: Cursor) -> Parsed:
    if word_of(cursor.peek()) in _QUERY_STARTS:
        return syntax.Describe(parse_query(cursor.until()))
    if cursor.peek(1).token_type in NAMES:
        cursor.take("TABLE")
    return syntax.Describe(parse_table(cursor.until()))


def _show(cursor: Cursor) -> Parsed:
    cursor.expect("TABLES")
    return syntax.ShowTables()


_STATEMENTS: dict[str, Callable[[Cursor], Parsed]] = {
    "INSERT": _insert,
    "REPLACE": _replace,
    "SET": _set,
    "EXPLAIN": _explain,
    "DESCRIBE": _describe,
    "SHOW": _show,
    "DELETE": _delete,
    "UPDATE": _update,
    "MERGE": _merge,
    "COMPACT": _compact,
    "VACUUM": _vacuum,
    "RESTORE": _restore,
    "ALTER": _alter,
    "CHECK": _check,
    "CREATE": _create,
    "DROP": _drop,
}
