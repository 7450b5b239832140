"""Turn JSON_VALUE of a stored column and a constant path into a column that the scan reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import astuple, replace

from msq.plan.expr import Call, Column, Expr, Literal, Named
from msq.plan.nodes import Plan, Project, Read, Scan, Union, Values, children
from msq.plan.rules.properties import names_of, selection
from msq.plan.rules.sharing import distinct_nodes, transform_up
from msq.session import Session
from segments.json.paths import Path, format_path, parse_path
from segments.json.subcolumns import SUBCOLUMN_TYPES, SplitSnapshot, SubColumn
from segments.table.snapshot import Snapshot
from segments.types import JSON, SqlType

_Access: TypeAlias = tuple[Path, SqlType]


def read_subcolumns(plan: Plan, session: Session) -> Plan:
    """Each JSON column brings along all paths that the plan uses; pruning drops the unused."""
    nodes = list(distinct_nodes(plan))
    if not any(isinstance(node, Scan) and _stored_json(node) for node in nodes):
        return plan
    accesses: dict[_Access, None] = {}
    for node in nodes:
        _with_reads(node, lambda _, access: accesses.setdefault(access))
    if not accesses:
        return plan
    return selection(transform_up(plan, _Reader(list(accesses), session).rewrite), plan.fields)


def _stored_json(scan: Scan) -> list[Read]:
    stored = isinstance(scan.origin, Snapshot)
    return [read for read in scan.reads if stored and read.column.type == JSON]


def _access(expr: Expr) -> tuple[Column, _Access] | None:
    match expr:
        case Call("JSON_VALUE", (Column() as column, Literal(str(path)))):
            return column, (parse_path(path), expr.type)
        case Call("CAST", (Call("JSON_VALUE") as text,), target) if target in SUBCOLUMN_TYPES:
            found = _access(text)
            return found and (found[0], (found[1][0], target))
    return None


def _with_reads(node: Plan, read: Callable[[Column, _Access], Column | None]) -> Plan:
    """The node with each JSON_VALUE of its own replaced, where `read` offers a column."""

    def change(part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(change, part))
        if isinstance(part, Call) and (found := _access(part)):
            return read(*found) or part
        if not isinstance(part, Struct) or isinstance(
            part, Plan | Column | Literal | SqlType | Read
        ):
            return part
        return changed(part)

    def changed(whole: Any) -> Any:
        return type(whole)(*map(change, astuple(whole)))

    if isinstance(node, Scan):
        return replace(node, predicate=change(node.predicate))
    result: Plan = node if isinstance(node, Values) else changed(node)
    return result


class _Reader:
    def __init__(self, accesses: list[_Access], session: Session) -> None:
        self._accesses = accesses
        self._session = session
        self._columns: dict[tuple[str, _Access], Column] = {}

    def _column(self, parent: Column, access: _Access) -> Column:
        if (parent.name, access) not in self._columns:
            label = parent.label + format_path(access[0])[1:]
            self._columns[parent.name, access] = self._session.column(label, access[1])
        return self._columns[parent.name, access]

    def rewrite(self, node: Plan) -> Plan:
        if isinstance(node, Union):  # Its branches are matched by position.
            return replace(node, branches=tuple(map(self._without_extras, node.branches)))
        if isinstance(node, Scan):
            node = self._scan(node)
            visible = {read.column.name for read in node.reads}
        else:
            visible = set[str]().union(*map(names_of, children(node)))

        def read(parent: Column, access: _Access) -> Column | None:
            column = self._columns.get((parent.name, access))
            return column if column and column.name in visible else None

        node = _with_reads(node, read)
        if not isinstance(node, Project):
            return node
        passed_on = (
            Named(self._column(output.column, access).name, column)
            for output in node.outputs
            if isinstance(output.expr, Column) and output.expr.type == JSON
            for access in self._accesses
            if (column := read(output.expr, access))
        )
        return Project(node.source, (*node.outputs, *passed_on))

    def _without_extras(self, plan: Plan) -> Plan:
        extras = set(self._columns.values())
        return selection(plan, (column for column in plan.fields if column not in extras))

    def _scan(self, scan: Scan) -> Scan:
        parents = _stored_json(scan)
        if not parents or not isinstance(scan.origin, Snapshot):
            return scan
        reads, shown, subcolumns = list(scan.reads), list(scan.fields), []
        by_name = dict(scan.origin.by_name)
        for parent in parents:
            for access in self._accesses:
                subcolumn = SubColumn.of(by_name[parent.source], *access, taken=by_name)
                by_name[subcolumn.name] = subcolumn
                subcolumns.append(subcolumn)
                reads.append(Read(self._column(parent.column, access), subcolumn.name))
                if parent.column in scan.fields:
                    shown.append(reads[-1].column)
        origin = SplitSnapshot.of(scan.origin, subcolumns)
        return Scan(origin, tuple(reads), tuple(shown), scan.predicate)
