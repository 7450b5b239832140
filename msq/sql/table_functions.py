"""Functions in FROM: external data, the row generator and APPEND."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from ingest.access import Access
from ingest.external import External, resolve, resolve_function, resolve_path
from msq.functions import call, cast, common_type
from msq.functions.aggregates import COMPLEX_TYPES
from msq.plan.expr import Expr, Literal
from msq.plan.nodes import Series, Union
from msq.session import Session
from msq.sql.expressions import constant, whole_number
from msq.sql.mistakes import Blame, Mistake
from msq.sql.relations import Context, Relation, projected, relation_of, scanned
from msq.sql.trees import Node, function_of, name_of
from msq.sql.types import type_named
from segments.errors import suggestion
from segments.types import BIGINT, NULL, VARCHAR, SqlType, Value

_EXTERN_ARGUMENTS = ("inputSource", "inputFormat", "signature")
_GENERATORS = ("GENERATE_SERIES", "RANGE")
_OWN = ("EXTERN", "APPEND", *_GENERATORS)


def bind_table_function(node: Node, alias: Node | None, context: Context) -> Relation:
    declared = None
    if function_of(node) == "TABLE":
        if not node.expressions or not function_of(node.expressions[0]):
            raise Mistake(node, "TABLE(...) takes a table function, such as EXTERN(...).")
        node, *listed = node.expressions
        if len(listed) % 2 or not all(item.is_string for item in listed):
            raise Mistake(node, "TABLE(...) takes one table function.")
        pairs = zip(listed[::2], listed[1::2], strict=True)
        declared = _declared([(name.this, kind.this, name) for name, kind in pairs]) or None
    name = function_of(node)
    if name not in _OWN and name not in (known := (*_OWN, *_source_functions())):
        hint = suggestion(name, (*known, "UNNEST")) or f" There are {', '.join(known)}."
        raise Mistake(node, f"There is no table function {name}.{hint}")
    if declared and name in ("APPEND", *_GENERATORS):
        raise Mistake(node, f"{name} takes no list of columns and types.")
    with Blame(node):
        if name in _GENERATORS:
            return _series(node, alias, context)
        if name == "APPEND":
            return _append(node, context).aliased(alias)
        return _external(node, declared, context).aliased(alias)


def _source_functions() -> list[str]:
    from ingest.table_functions import NAMES

    return [name.upper() for name in NAMES]


def bind_path(node: Node, context: Context) -> Relation:
    with Blame(node):
        return _read(resolve_path(node.this, *_surroundings(context.session)), context.session)


def _surroundings(session: Session) -> tuple[str, dict[str, dict[str, SqlType]], str, Access]:
    """The last arguments of each way to resolve external data."""
    given = session.environment
    return given.directory, session.widened, session.settings.sql_time_zone, given.access


def _read(external: External, session: Session) -> Relation:
    session.externals.append(external)
    return scanned(external, session)


def arguments_of(node: Node, positional: Sequence[str] = ()) -> dict[str, Node]:
    """Arguments by name. Only those that `positional` names may be given without one."""
    arguments: dict[str, Node] = {}
    for at, argument in enumerate(node.expressions):
        if isinstance(argument, exp.Kwarg):
            name, argument = argument.this.name, argument.expression
        elif at < len(positional):
            name = positional[at]
        elif positional:
            raise Mistake(argument, f"Too many arguments: there are {', '.join(positional)}.")
        else:
            raise Mistake(argument, f"Name each argument of {function_of(node)}: name => value.")
        if arguments.setdefault(name, argument) is not argument:
            raise Mistake(argument, f'The argument "{name}" is given twice.')
    return arguments


def values_of(node: Node, context: Context) -> dict[str, Value]:
    arguments = arguments_of(node)
    return {name: constant(value, context, f'"{name}"') for name, value in arguments.items()}


def _external(node: Node, declared: dict[str, SqlType] | None, context: Context) -> Relation:
    session, name = context.session, function_of(node)
    rest = _surroundings(session)
    if name != "EXTERN":
        values = values_of(node, context)
        external = resolve_function(name.lower(), values, _as_read(declared), *rest)
        return _decoded(_read(external, session), declared, session)
    arguments = arguments_of(node, _EXTERN_ARGUMENTS)
    for key, argument in arguments.items():
        if key not in _EXTERN_ARGUMENTS:
            hint = suggestion(key, _EXTERN_ARGUMENTS)
            raise Mistake(argument, f'EXTERN has no argument "{key}".{hint}')
    given = {key: _json(value, key, context) for key, value in arguments.items()}
    if "inputSource" not in given:
        raise Mistake(node, "EXTERN needs an input source: EXTERN('{\"type\": ...}', ...).")
    if "signature" in given:
        if declared:
            raise Mistake(node, "EXTERN takes a signature or a list of columns, but not both.")
        declared = _signature(given["signature"], arguments["signature"])
    external = resolve(given["inputSource"], given.get("inputFormat"), _as_read(declared), *rest)
    return _decoded(_read(external, session), declared, session)


def _as_read(declared: dict[str, SqlType] | None) -> dict[str, SqlType] | None:
    """A sketch arrives as Base64 text, which is also how a file's bytes are read."""
    return declared and {
        name: VARCHAR if kind.name in COMPLEX_TYPES else kind for name, kind in declared.items()
    }


def _decoded(read: Relation, declared: dict[str, SqlType] | None, session: Session) -> Relation:
    if not declared or declared == _as_read(declared):
        return read
    exprs: dict[str, Expr] = dict(zip(read.names, read.columns, strict=True))
    for name, kind in declared.items():
        if kind.name in COMPLEX_TYPES:
            family = Literal(kind.name.removeprefix("COMPLEX<").removesuffix(">"), VARCHAR)
            exprs[name] = call("DECODE_BASE64_COMPLEX", [family, exprs[name]], session)
    return projected(read.plan, read.names, exprs.values(), session)


def _json(node: Node, name: str, context: Context) -> Any:
    try:
        value = json.loads(str(constant(node, context, f'"{name}"', VARCHAR)))
    except ValueError as error:
        raise Mistake(node, f'"{name}" is not JSON. Within it: {error}.') from None
    if not isinstance(value, list if name == "signature" else dict):
        shape = "array" if name == "signature" else "object"
        raise Mistake(node, f'"{name}" must be a JSON {shape}.')
    return value


def _signature(entries: list[Any], place: Node) -> dict[str, SqlType]:
    columns = []
    for entry in entries or [None]:
        match entry:
            case {"name": str(name), "type": str(kind)} if len(entry) == 2:
                columns.append((name, kind, place))
            case _:
                raise Mistake(place, 'A signature lists columns as {"name": ..., "type": ...}.')
    return _declared(columns)


def _declared(columns: list[tuple[str, str, Node]]) -> dict[str, SqlType]:
    types: dict[str, SqlType] = {}
    for name, kind, place in columns:
        if name in types:
            raise Mistake(place, f'The column "{name}" is declared twice.')
        with Blame(place):
            types[name] = type_named(kind)
    return types


def _series(node: Node, alias: Node | None, context: Context) -> Relation:
    """GENERATE_SERIES includes its end, and RANGE does not."""
    name = function_of(node)
    numbers = [whole_number(each, context, f"An argument of {name}") for each in node.expressions]
    if not 1 <= len(numbers) <= 3:
        raise Mistake(node, f"Write {name}([start,] end) or {name}(start, end, step).")
    start, end, step = [0, *numbers, 1] if len(numbers) == 1 else [*numbers, 1][:3]
    if step == 0:
        raise Mistake(node.expressions[2], "The step cannot be 0.")
    if name == "GENERATE_SERIES":
        end += 1 if step > 0 else -1
    if (end - start) // step >= 2**62:
        raise Mistake(node, "A series can have 2^62 rows at most.")
    label = name_of(alias.this) if alias and alias.this else name.lower()
    series = Series(context.session.column(label, BIGINT), range(start, end, step))
    return relation_of(series, [label]).aliased(alias, label)


def _append(node: Node, context: Context) -> Relation:
    """The rows of several tables, whose columns are matched by name."""
    session, tables = context.session, []
    for argument in node.expressions:
        name = str(constant(argument, context, "A table's name", VARCHAR))
        tables.append(scanned(context.existing(name, argument), session))
    if not tables:
        raise Mistake(node, "APPEND needs the name of a table.")
    types: dict[str, SqlType] = {}
    for each in (each for table in tables for each in table.fields):
        types[each.name] = common_type([types.get(each.name, NULL), each.column.type])
    branches = []
    for table in tables:
        own = dict(zip(table.names, table.columns, strict=True))
        exprs = (cast(own.get(n, Literal(None, NULL)), kind, session) for n, kind in types.items())
        branches.append(projected(table.plan, list(types), exprs, session).plan)
    fields = tuple(session.column(name, kind) for name, kind in types.items())
    return relation_of(Union(tuple(branches), fields), types)
