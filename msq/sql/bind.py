"""From a parsed statement to a bound one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from msq.functions import cast
from msq.functions.aggregates import finalized
from msq.plan.nodes import Limit, Plan, children
from msq.session import Session
from msq.sql import changes, statements, syntax, writes
from msq.sql.joins import bind_item
from msq.sql.mistakes import Blame, Mistake, located
from msq.sql.queries import bind_query
from msq.sql.relations import Context, Relation, projected
from msq.sql.statements import Statement
from msq.sql.tables import known_rows
from msq.sql.trees import QUERIES
from segments import columns
from segments.batch import Batch
from segments.errors import Error
from segments.table.log import TableLog
from segments.table.warehouse import LOOKUPS, Warehouse
from segments.types import MULTI_VALUE, VARCHAR

MAX_PLAN_DEPTH = 250


def bind(statement: syntax.Syntax, session: Session) -> Statement:
    """A repeat must do nothing even if it would no longer bind, say because its input is gone."""
    log, key = log_of(statement.parsed, session.warehouse), session.settings.idempotency_key
    if log and key is not None and (version := log.head().version_with_key(key)):
        return statements.Repeated(version, log)
    context = Context(session, statement.text.text, bind_query)
    try:
        with located(statement.text):
            bound = _bind(statement.parsed, context)
    except Error:
        if log and (earlier := log.commit_of(session.statement_id, session.now, log.head())):
            return statements.Repeated(earlier.summary.version, log)
        _confirm_inferred_types(session)  # What is missing may come later in a file.
        raise
    if isinstance(bound, statements.Change):
        return replace(bound, text=statement.text.without_secrets, log=log)
    return bound


def _confirm_inferred_types(session: Session) -> None:
    for external in session.externals:
        external.confirm_types()


def log_of(parsed: syntax.Parsed, warehouse: Warehouse) -> TableLog | None:
    """The log that the statement commits to."""
    match parsed:
        case syntax.Change(target) | syntax.Merge(target):
            name = target.table.text
        case syntax.Ingest(table) | syntax.Compact(table):
            name = table.text
        case syntax.Command(statements.RenameColumn(name) | statements.DropColumn(name)):
            pass
        case syntax.Command(statements.Restore(name) | statements.DropTable(name)):
            pass
        case syntax.CreateLookup(lookup):
            return warehouse.log(lookup.text, LOOKUPS)
        case syntax.Command(statements.DropLookup(name)):
            return warehouse.log(name, LOOKUPS)
        case _:
            return None
    return warehouse.log(name)


def _bind(parsed: syntax.Parsed, context: Context) -> Statement:
    bound = _bind_unchecked(parsed, context)
    match bound:
        case statements.Query() | statements.Ingest() | statements.Export():
            _check_depth(bound.plan)
        case statements.CreateLookup():
            _check_depth(bound.plan)
        case statements.Delete() | statements.Update():
            _check_depth(bound.rows)
        case statements.Merge():
            _check_depth(bound.source)
    return bound


def _bind_unchecked(parsed: syntax.Parsed, context: Context) -> Statement:
    session = context.session
    match parsed:
        case syntax.Query(node):
            query = context.query(node)
            if session.settings.sql_finalize_outer_sketches:
                results = (finalized(column, session) for column in query.columns)
                query = projected(query.plan, query.names, results, session)
            most = session.settings.sql_outer_limit
            plan = query.plan if most is None else Limit(query.plan, most)
            return statements.Query(plan, query.names)
        case syntax.Explain(inner, analyze):
            return statements.Explain(_bind(inner, context), analyze)
        case syntax.Set(key, value):
            with Blame(key):
                session.settings.updated({key.text: value})
            return statements.Set(key.text, value)
        case syntax.Ingest():
            return writes.bind_ingest(parsed, context)
        case syntax.Export():
            return writes.bind_export(parsed, context)
        case syntax.Change():
            return changes.bind_change(parsed, context)
        case syntax.Merge():
            return changes.bind_merge(parsed, context)
        case syntax.Compact():
            return changes.bind_compact(parsed, context)
        case syntax.CreateLookup():
            return _create_lookup(parsed, context)
        case syntax.Describe(node):
            is_query = isinstance(node, QUERIES) and not node.args.get("alias")
            return _describe(context.query(node) if is_query else bind_item(node, context), session)
        case syntax.ShowTables():
            return _listing({"table_name": session.warehouse.table_names()}, session)
        case syntax.Command(command, table, column):
            snapshot = context.existing(table.text, table) if table else None
            if snapshot is not None and column:
                changes.check_column(snapshot, column.text, column)
            return command


def _create_lookup(parsed: syntax.CreateLookup, context: Context) -> Statement:
    query, session = context.query(parsed.query), context.session
    if len(query.fields) != 2 or any(column.type.element for column in query.columns):
        raise Mistake(parsed.query, "A lookup needs two columns of single values: key and value.")
    with Blame(parsed.query):
        texts = [cast(column, VARCHAR, session) for column in query.columns]
    plan = projected(query.plan, ("k", "v"), texts, session).plan
    return statements.CreateLookup(parsed.name.text, plan, parsed.replace)


def _describe(relation: Relation, session: Session) -> Statement:
    _confirm_inferred_types(session)
    types = [
        "VARCHAR (multi-value)" if column.type == MULTI_VALUE else str(column.type)
        for column in relation.columns
    ]
    return _listing({"column_name": relation.names, "data_type": types}, session)


def _listing(texts: Mapping[str, Iterable[str]], session: Session) -> Statement:
    arrays = {name: columns.from_values(list(each), VARCHAR) for name, each in texts.items()}
    batch = Batch(arrays, len(next(iter(arrays.values()))))
    relation = known_rows(dict.fromkeys(texts, VARCHAR), batch, session)
    return statements.Query(relation.plan, relation.names)


def _check_depth(plan: Plan) -> None:
    """Everything that walks a plan recurses, so refuse here what would overflow the stack there."""
    level = [plan]
    for _ in range(MAX_PLAN_DEPTH):
        level = list({id(child): child for node in level for child in children(node)}.values())
        if not level:
            return
    raise Mistake(
        0,
        f"This statement has more than {MAX_PLAN_DEPTH} steps that each read the one before. "
        "Store an intermediate result in a table.",
    )
