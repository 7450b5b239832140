"""A task's record in the shapes of Druid's replies."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

import msgspec
import pyarrow as pa

from ingest.chunks import format_instant
from msq.report import StageReport
from msq.server.archive import Archive
from msq.server.errors import error_body
from msq.server.records import Record
from msq.server.rendering import Rendering, native_type_of, sql_type_of
from msq.server.task_table import data_source_of, task_row

Json: TypeAlias = dict[str, object]

_REPORT_ROWS = 3000
_SAMPLE_ROWS = 100
_EMBEDDED_BYTES = 16 << 20


def task_status(record: Record) -> Json:
    row = task_row(record)
    status = {
        "id": record.id,
        "groupId": row["group_id"],
        "type": row["type"],
        "createdTime": row["created_time"],
        "queueInsertionTime": row["queue_insertion_time"],
        "statusCode": record.state,
        "status": record.state,
        "runnerStatusCode": row["runner_status"],
        "duration": row["duration"],
        "location": {"host": record.host, "port": record.port, "tlsPort": row["tls_port"]},
        "dataSource": row["datasource"],
        "errorMsg": row["error_msg"],
    }
    return {"task": record.id, "status": status}


def task_report(record: Record, archive: Archive) -> Json:
    report, is_running = record.report, record.state == "RUNNING"
    unfinished = [stage for stage in report.stages if stage.tasks_done < stage.tasks]
    status: Json = {
        "status": record.state,
        "startTime": _time(record.created),
        "durationMs": record.duration_ms,
        "workers": {"0": [_worker(record)]},
        "pendingTasks": sum(each.tasks - each.tasks_done for each in unfinished) * is_running,
        "runningTasks": int(is_running),
        "warnings": _warnings(record),
    }
    if report.segments_written:
        shard, by = ("range", "CLUSTERED BY") if record.is_clustered else ("numbered", "position")
        details = f"{report.segments_written:,} segments, whose rows are shared out by {by}."
        status["segmentReport"] = {"shardSpec": shard, "details": details}
    if record.error:
        status["errorReport"] = {
            "taskId": record.id,
            "host": f"{record.host}:{record.port}",
            "stageNumber": unfinished[0].number if unfinished else None,
            "exceptionStackTrace": None,
            "error": {"errorCode": record.error.code, "errorMessage": record.error.message},
        }
    payload: Json = {"status": status, **_progress(record), "msq": _own_report(record)}
    if record.rows is not None:
        rows, count = _first_rows(record, archive, _REPORT_ROWS)
        payload["results"] = {
            "signature": [{"name": c.name, "type": native_type_of(c)} for c in record.columns],
            "sqlTypeNames": [sql_type_of(column) for column in record.columns],
            "results": rows,
            "resultsTruncated": count < record.rows,
        }
    return {"multiStageQuery": {"type": "multiStageQuery", "taskId": record.id, "payload": payload}}


def statement_status(record: Record, archive: Archive, detail: bool = False) -> Json:
    is_waiting = record.state == "RUNNING" and not record.report.stages
    status: Json = {
        "queryId": record.id,
        "state": "ACCEPTED" if is_waiting else record.state,
        "createdAt": _time(record.created),
        "schema": [
            {"name": column.name, "type": sql_type_of(column), "nativeType": native_type_of(column)}
            for column in record.columns
        ],
        "durationMs": record.duration_ms,
    }
    if record.state == "SUCCESS":
        status["result"] = {
            "numTotalRows": record.report.rows_written if record.rows is None else record.rows,
            "totalSizeInBytes": sum(page.bytes for page in record.pages),
            "dataSource": data_source_of(record),
            "sampleRecords": _first_rows(record, archive, _SAMPLE_ROWS)[0],
            "pages": [
                {"id": number, "numRows": page.rows, "sizeInBytes": page.bytes}
                for number, page in enumerate(record.pages)
            ],
        }
    if record.error:
        body = error_body(record.error.code, record.error.message)
        status["errorDetails"] = body | {"errorCode": record.error.code}
    return (status | _progress(record) | {"warnings": _warnings(record)}) if detail else status


def _time(milliseconds: int) -> str:
    return format_instant(milliseconds * 1000)


def _worker(record: Record) -> Json:
    return {"workerId": record.id, "state": record.state, "durationMs": record.duration_ms}


def _warnings(record: Record) -> list[Json]:
    return [
        {"taskId": record.id, "error": {"errorCode": "Warning", "errorMessage": warning}}
        for warning in record.report.warnings
    ]


def _own_report(record: Record) -> Json:
    fields: Json = msgspec.to_builtins(record.report)
    return {"sql": record.sql} | {k: v for k, v in fields.items() if k != "segment_paths"}


def _progress(record: Record) -> Json:
    """Counts are kept by stage and not by worker, so all are shown as those of worker 0."""
    stages = {stage.number: stage for stage in record.report.stages}
    counters = {}
    for stage in stages.values():
        inputs = [stages[number] for number in stage.inputs if number in stages]
        if stage.source_rows or not inputs:
            inputs.insert(0, replace(stage, rows=stage.source_rows, bytes=0))
        channels = {f"input{at}": _channel(source) for at, source in enumerate(inputs)}
        channels["output"] = _channel(stage)
        if any(stage.number in other.inputs for other in stages.values()):
            channels["shuffle"] = channels["output"]
        counters[str(stage.number)] = {"0": channels}
    return {"stages": [_stage(stage, record) for stage in stages.values()], "counters": counters}


def _channel(stage: StageReport) -> Json:
    return {
        "type": "channel",
        "rows": [stage.rows],
        "bytes": [stage.bytes],
        "frames": [stage.tasks_done],
        "files": [stage.tasks_done],
        "totalFiles": [stage.tasks],
    }


def _stage(stage: StageReport, record: Record) -> Json:
    phase = "FAILED" if record.state == "FAILED" else "READING_INPUT"
    if stage.tasks_done == stage.tasks or record.state == "SUCCESS":
        phase = "FINISHED"
    earlier = (each.seconds for each in record.report.stages if each.number < stage.number)
    return {
        "stageNumber": stage.number,
        "definition": {
            "id": f"{record.id}_{stage.number}",
            "input": [{"type": "stage", "stage": number} for number in stage.inputs],
            "processor": {"type": stage.title},
        },
        "phase": phase,
        "workerCount": stage.nodes,
        "partitionCount": stage.tasks,
        "startTime": _time(record.created + round(1000 * sum(earlier))),
        "duration": round(1000 * stage.seconds),
        "sort": "sort" in stage.operators,
    }


def _first_rows(record: Record, archive: Archive, most: int) -> tuple[msgspec.Raw, int]:
    """As a JSON array of arrays, and how many they are."""
    count = 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal count
        size = 0
        for batch in archive.read_pages(record.id, range(len(record.pages))):
            yield (part := batch.slice(0, most - count))
            count, size = count + len(part), size + part.nbytes
            if count == most or size > _EMBEDDED_BYTES:
                return

    rendering = Rendering("array", None, record.stringifies_arrays)
    text = b"".join(rendering.chunks(record.columns, batches()))
    return msgspec.Raw(text.rstrip()), count
