"""The `sys` schema, and the way in to every table that describes the warehouse."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeAlias

import msgspec

from ingest import bad_rows
from ingest.chunks import format_instant
from msq.session import Session
from msq.statements.rejects import saved_rejects
from msq.statements.write import grain_of
from segments import columns
from segments.batch import Batch
from segments.metadata import Entry
from segments.table.snapshot import Snapshot
from segments.table.warehouse import Warehouse
from segments.types import BIGINT, BOOLEAN, TIME_COLUMN, TIMESTAMP, VARCHAR, SqlType, Value

Types: TypeAlias = Mapping[str, SqlType]
Row: TypeAlias = Mapping[str, Value]


@dataclass(frozen=True, slots=True)
class SystemTable:
    types: Types
    read: Callable[[Warehouse], Batch]

    @staticmethod
    def of_rows(types: Types, rows_of: Callable[[Warehouse], Iterator[Row]]) -> SystemTable:
        """A column that a row leaves out is NULL."""

        def read(warehouse: Warehouse) -> Batch:
            rows = list(rows_of(warehouse))
            values = {name: [row.get(name) for row in rows] for name in types}
            return Batch({n: columns.from_values(values[n], types[n]) for n in types}, len(rows))

        return SystemTable(types, read)


def system_tables() -> Mapping[tuple[str, str], SystemTable]:
    """By schema and name."""
    from msq.statements import information_schema

    described = {("INFORMATION_SCHEMA", n): t for n, t in information_schema.TABLES.items()}
    return described | {("sys", name): table for name, table in TABLES.items()}


def system_table(schema: str, name: str, session: Session) -> tuple[Types, Batch] | None:
    table = system_tables().get((schema, name))
    return (table.types, table.read(session.warehouse)) if table else None


def typed(names: str) -> Types:
    """Columns from their names: BIGINT if marked with `#`, and otherwise VARCHAR."""
    return {name.rstrip("#"): BIGINT if "#" in name else VARCHAR for name in names.split()}


def _segments(warehouse: Warehouse) -> Iterator[Row]:
    for table in warehouse.snapshots():
        earlier: Counter[tuple[int, int]] = Counter()
        for entry in table.entries():
            chunk = entry.file.start, entry.file.end
            yield _segment(table, entry, earlier[chunk])
            earlier[chunk] += 1


def _segment(table: Snapshot, entry: Entry, partition: int) -> Row:
    file, layout = entry.file, entry.layout
    names = {column.id: column.name for column in table.columns}
    rules = dict(layout.aggregators or ())
    metrics = {name: rules[id] for id, name in names.items() if id in rules}
    held = [name for id, name in names.items() if id in file.stats and name != TIME_COLUMN]
    start, end, version = map(format_instant, (file.start, file.end, entry.created))

    def named(ids: Sequence[int]) -> list[str]:
        return [names[id] for id in ids if id in names]

    shard: dict[str, object] = {"type": "numbered", "partitionNum": partition}
    if keys := len(list(takewhile(names.__contains__, file.key_columns))):
        shard |= {
            "type": "range",
            "dimensions": named(file.key_columns[:keys]),
            "start": file.first_key[:keys],
            "end": file.last_key[:keys],
        }
    state = {
        "partitionedBy": str(grain_of(layout)),
        "clusteredBy": named(layout.cluster_columns),
        "sortOrder": named(layout.sort_columns),
        "rowsPerSegment": layout.rows_per_segment,
        "rollup": layout.aggregators is not None,
        "aggregators": metrics,
    }
    suffix = f"_{partition}" if partition else ""
    return {
        "segment_id": f"{table.name}_{start}_{end}_{version}{suffix}",
        "datasource": table.name,
        "start": start,
        "end": end,
        "size": file.size,
        "version": version,
        "partition_num": partition,
        "num_rows": file.rows,
        "shard_spec": _json(shard),
        "dimensions": _json([name for name in held if name not in metrics]),
        "metrics": _json(list(metrics)),
        "last_compaction_state": _json(state),
        **_SAME_FOR_EVERY_SEGMENT,
    }


_SAME_FOR_EVERY_SEGMENT = {
    "num_replicas": 1,
    "is_active": 1,
    "is_published": 1,
    "is_available": 1,
    "is_realtime": 0,
    "is_overshadowed": 0,
    "replication_factor": 1,
}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _tasks(warehouse: Warehouse) -> Iterator[Row]:
    from msq.server.task_table import task_rows

    return task_rows(warehouse)


def _versions(warehouse: Warehouse) -> Iterator[Row]:
    for log in warehouse.logs():
        head = log.head()
        for summary in log.store.map(log.summary, range(1, head.version + 1)):
            yield {
                **msgspec.structs.asdict(summary),
                "datasource": summary.table,
                "committed_at": summary.time,
                "is_retained": summary.version >= head.oldest,
            }


_REJECTS = {**typed("datasource statement_id"), "started_at": TIMESTAMP, **bad_rows.COLUMNS}


def _rejects(warehouse: Warehouse) -> Batch:
    batches = [Batch.empty(_REJECTS)]
    for origin, rows in saved_rejects(warehouse):
        facts = zip(_REJECTS, (origin.table, origin.statement_id, origin.time), strict=False)
        same = {name: columns.repeated(value, _REJECTS[name], len(rows)) for name, value in facts}
        batches.append(Batch(same | {name: rows[name] for name in bad_rows.COLUMNS}, len(rows)))
    return Batch.concat(batches)


TABLES = {
    "rejects": SystemTable(_REJECTS, _rejects),
    "segments": SystemTable.of_rows(
        typed(
            """segment_id datasource start end size# version partition_num# num_replicas# num_rows#
            is_active# is_published# is_available# is_realtime# is_overshadowed# shard_spec
            dimensions metrics last_compaction_state replication_factor#"""
        ),
        _segments,
    ),
    "tasks": SystemTable.of_rows(
        typed(
            """task_id group_id type datasource created_time queue_insertion_time status
            runner_status duration# location host plaintext_port# tls_port# error_msg"""
        ),
        _tasks,
    ),
    "versions": SystemTable.of_rows(
        {
            "datasource": VARCHAR,
            "version": BIGINT,
            "committed_at": TIMESTAMP,
            "operation": VARCHAR,
            "statement": VARCHAR,
            "rows_added": BIGINT,
            "rows_removed": BIGINT,
            "segments_added": BIGINT,
            "segments_removed": BIGINT,
            "is_retained": BOOLEAN,
            "statement_id": VARCHAR,
            "idempotency_key": VARCHAR,
        },
        _versions,
    ),
}
