"""The rows of sys.tasks. They need no server, so this imports no web framework."""

from __future__ import annotations

from collections.abc import Iterator

from ingest.chunks import format_instant
from msq.server.archive import Archive
from msq.server.records import Record
from segments.table.warehouse import Warehouse
from segments.types import Value


def task_rows(warehouse: Warehouse) -> Iterator[dict[str, Value]]:
    return map(task_row, Archive(warehouse).records())


def data_source_of(record: Record) -> str:
    return record.table or "__query_select"


def task_row(record: Record) -> dict[str, Value]:
    created, is_running = format_instant(record.created * 1000), record.state == "RUNNING"
    return {
        "task_id": record.id,
        "group_id": record.id,
        "type": "query_controller",
        "datasource": data_source_of(record),
        "created_time": created,
        "queue_insertion_time": created,
        "status": record.state,
        "runner_status": "RUNNING" if is_running else "NONE",
        "duration": -1 if is_running else record.duration_ms,
        "location": f"{record.host}:{record.port}",
        "host": record.host,
        "plaintext_port": record.port,
        "tls_port": -1,
        "error_msg": f"{record.error.code}: {record.error.message}" if record.error else None,
    }
