"""Tables by name: those of WITH, stored and registered ones, lookups, system tables and files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from sqlglot import exp

from msq.functions import cast
from msq.plan.expr import Literal
from msq.plan.nodes import Values
from msq.sql.expressions import bind_expression, whole_number
from msq.sql.mistakes import Blame, Mistake, offset_of
from msq.sql.relations import NO_RELATION, Context, Relation, projected, relation_of, scanned
from msq.sql.scope import Scope
from msq.sql.table_functions import bind_path, bind_table_function
from msq.sql.trees import Node, function_of, name_of
from segments.batch import Batch
from segments.errors import suggestion
from segments.types import TIMESTAMP, SqlType

if TYPE_CHECKING:
    from msq.session import Session
    from segments.table.snapshot import Snapshot


def bind_table(node: Node, context: Context) -> Relation:
    alias, version = node.args.get("alias"), node.args.get("version")
    schema = name_of(node.args["db"]) if node.args.get("db") else None
    is_call = bool(function_of(node.this))
    if is_call or context.text[offset_of(node.this)] == "'":
        if schema or version:
            raise Mistake(node, "Only a stored table has a schema and versions.")
        if is_call:
            return bind_table_function(node.this, alias, context)
        return bind_path(node.this, context).aliased(alias)
    name = name_of(node.this)
    is_cte = schema is None and name in context.ctes
    registered = context.session.environment.registered
    if schema is None and not is_cte and name in registered:
        if context.snapshot(name):
            quoted = '"' + name.replace('"', '""') + '"'
            choice = f"Write registered.{quoted} or druid.{quoted}, or unregister it."
            raise Mistake(node, f"{quoted} is both registered and a stored table. {choice}")
        schema = "registered"
    if version and (is_cte or schema not in (None, "druid")):
        raise Mistake(node, "Only a stored table has versions.")
    if is_cte:
        cte = context.ctes[name]
        relation = projected(cte.plan, cte.names, cte.columns, context.session)
    elif schema in (None, "druid"):
        snapshot = _at_version(name, version, context) if version else context.snapshot(name)
        if snapshot is None and (hint := suggestion(name, [*context.ctes, *registered])):
            raise Mistake(node, f'There is no table "{name}".{hint}')
        relation = scanned(snapshot or context.existing(name, node), context.session)
    else:
        relation = _in_schema(schema or "", name, node, context.session)
    return relation.aliased(alias, name)


def _at_version(name: str, node: Node, context: Context) -> Snapshot | None:
    if node.args["kind"] != "AS OF" or not isinstance(node.expression, exp.Expr):
        raise Mistake(node, "Write FOR VERSION AS OF a number, or FOR TIMESTAMP AS OF a time.")
    warehouse = context.session.warehouse
    with Blame(node):
        if node.this == "VERSION":
            version = whole_number(node.expression, context, "A version")
            return warehouse.snapshot(name, version=version)
        time = bind_expression(node.expression, Scope(context, NO_RELATION, "AS OF"))
        time = cast(time, TIMESTAMP, context.session)
        if not isinstance(time, Literal) or not isinstance(time.value, int):
            raise Mistake(node, "FOR TIMESTAMP AS OF needs a constant time.")
        return warehouse.snapshot(name, at=time.value)


def _in_schema(schema: str, name: str, node: Node, session: Session) -> Relation:
    if schema == "registered":
        registered = session.environment.registered
        if name not in registered:
            hint = suggestion(name, registered)
            raise Mistake(node.this, f'Nothing is registered as "{name}".{hint}')
        zone = session.settings.sql_time_zone
        return scanned(registered[name].external(session.widened, zone), session)
    if schema == "lookup":
        lookup = session.warehouse.lookup(name)
        if lookup is None:
            hint = suggestion(name, session.warehouse.lookup_names())
            raise Mistake(node.this, f'There is no lookup "{name}".{hint}')
        return scanned(lookup, session)
    from msq.statements.system import system_table, system_tables

    names = [table for within, table in system_tables() if within == schema]
    if not names:
        hint = suggestion(schema, ["druid", "lookup", *(within for within, _ in system_tables())])
        raise Mistake(node, f'There is no schema "{schema}".{hint}')
    with Blame(node.this):
        found = system_table(schema, name, session)
    if found is None:
        hint = suggestion(name, names)
        raise Mistake(node.this, f'There is no table "{name}" in {schema}.{hint}')
    return known_rows(*found, session)


def known_rows(types: Mapping[str, SqlType], rows: Batch, session: Session) -> Relation:
    fields = {name: session.column(name, sql_type) for name, sql_type in types.items()}
    batch = Batch({column.name: rows[name] for name, column in fields.items()}, rows.rows)
    return relation_of(Values(tuple(fields.values()), batch), fields)
