"""Tasks and their results as files in the warehouse, where any process can read them.

A task has a `.started` file, then pages of rows, then an `.ended` file. One without the last is
running if its server is alive, and otherwise has the outcome that its table's log shows.
"""

from __future__ import annotations

import re
import socket
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import msgspec
import psutil
import pyarrow as pa
from msgspec.structs import replace

from msq.report import Report
from msq.server.records import Failure, Page, Record, now_ms
from segments.errors import Error
from segments.table.warehouse import Warehouse

T = TypeVar("T")

RETENTION_DAYS = 7
MAX_TASKS = 1000
MAX_RESULT_BYTES = 16 << 30  # Of all results together.
HEARTBEAT_SECONDS = 30
_SILENCE_MS = 4 * HEARTBEAT_SECONDS * 1000
_MAX_PAGES = 10_000
_PAGE_BYTES = 16 << 20
_FOLDER = "tasks"
_TASK_ID = re.compile(r"query-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class _Process(msgspec.Struct, frozen=True):
    machine: str
    pid: int
    started: float

    @staticmethod
    def of(pid: int | None = None) -> _Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE:
                # Counted from the boot, so that setting the clock does not change it.
                started = round(process.create_time() - psutil.boot_time(), 2)
                return _Process(socket.gethostname(), process.pid, started)
        return None


class Target(msgspec.Struct, frozen=True):
    """The log that a task commits to, and its version before the task."""

    name: str
    space: str
    version: int


class _Started(msgspec.Struct, frozen=True):
    record: Record
    server: _Process | None
    target: Target | None


def task_id_of(statement_id: str) -> str:
    return f"query-{uuid.UUID(statement_id)}"


class Archive:
    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._store = warehouse.store
        self._ended: dict[str, Record] = {}  # These never change.

    def begin(self, record: Record, target: Target | None) -> None:
        started = _Started(record, _Process.of(), target)
        self._store.create_if_absent(_path(record.id, "started"), msgspec.json.encode(started))

    def keep_alive(self, task_id: str) -> None:
        if content := self._store.read(path := _path(task_id, "started")):
            self._store.touch(path, content)

    def end(self, record: Record) -> None:
        self._store.create_if_absent(_path(record.id, "ended"), msgspec.json.encode(record))

    def find(self, task_id: str) -> Record | None:
        if not _TASK_ID.fullmatch(task_id):
            return None
        if (ended := self._read_ended(task_id)) is not None:
            return ended
        if (started := self._read(_path(task_id, "started"), _Started)) is None:
            return None
        heard = self._last_heard(task_id)
        if _is_alive(started.server, heard):
            return replace(started.record, duration_ms=now_ms() - started.record.created)
        return self._read_ended(task_id) or self._outcome_of(started, heard)

    def records(self) -> list[Record]:
        """The newest first."""
        ids = self._files()
        self._ended = {key: record for key, record in self._ended.copy().items() if key in ids}
        found = self._store.map(lambda key: self._ended.get(key) or self.find(key), ids)
        return sorted(filter(None, found), key=lambda record: -record.created)

    def write_pages(
        self, task_id: str, batches: Iterable[pa.RecordBatch], rows_per_page: int
    ) -> tuple[Page, ...]:
        pages: list[Page] = []
        total, options = 0, pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        for page in _paged(batches, rows_per_page):
            content = pa.BufferOutputStream()
            with pa.ipc.new_stream(content, page.schema, options=options) as writer:
                writer.write_table(page)
            total += (size := content.tell())
            if len(pages) == _MAX_PAGES or total > MAX_RESULT_BYTES:
                limits = f"{_MAX_PAGES:,} pages or {MAX_RESULT_BYTES >> 30} GiB"
                advice = "Raise rowsPerPage, or export it with INSERT INTO EXTERN."
                raise Error("ResourceLimitExceeded", f"The result has over {limits}. {advice}")
            with self._store.create_all([_path(task_id, f"{len(pages)}.page")]) as (write,):
                write(memoryview(content.getvalue()))
            pages.append(Page(page.num_rows, size))
        self._store.settle(_FOLDER)
        return tuple(pages)

    def read_pages(self, task_id: str, numbers: Iterable[int]) -> Iterator[pa.RecordBatch]:
        for number in numbers:
            content = self._store.read(_path(task_id, f"{number}.page"))
            if content is None:
                raise Error("NotFound", f"The result of {task_id} is no longer kept.")
            yield from pa.ipc.open_stream(content)

    def sweep(self) -> None:
        """Delete what is past its retention, and settle the tasks that lost their server."""
        files, result_bytes = self._files(), 0
        ended = [record for record in self.records() if record.state != "RUNNING"]
        ended.sort(key=lambda record: -record.created - record.duration_ms)
        for number, record in enumerate(ended):
            names, size = files.get(record.id, []), sum(page.bytes for page in record.pages)
            result_bytes += size
            age = now_ms() - record.created - record.duration_ms
            is_over = number >= MAX_TASKS or (size and result_bytes > MAX_RESULT_BYTES)
            if is_over or age > RETENTION_DAYS * 86_400_000:
                # `.ended` goes last, so that a sweep that is cut short is taken up again.
                self._delete(sorted(names, key=lambda name: name.endswith(".ended")))
                continue
            if record.state == "FAILED":
                self._delete(name for name in names if name.endswith(".page"))
            # A commit may still be on its way just after its server has died.
            if record.id not in self._ended and age > _SILENCE_MS:
                self.end(record)

    def _delete(self, names: Iterable[str]) -> None:
        for name in names:
            self._store.delete(f"{_FOLDER}/{name}")

    def _files(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for name in self._store.list(_FOLDER):
            files[name.partition(".")[0]].append(name)
        return files

    def _read_ended(self, task_id: str) -> Record | None:
        if (record := self._read(_path(task_id, "ended"), Record)) is not None:
            self._ended[task_id] = record
        return record

    def _read(self, path: str, kind: type[T]) -> T | None:
        content = self._store.read(path)
        try:
            return None if content is None else msgspec.json.decode(content, type=kind)
        except msgspec.DecodeError as error:
            message = f"{self._store.locate(path)} is damaged: {error}. Delete it."
            raise Error("StorageError", message) from None

    def _last_heard(self, task_id: str) -> int:
        info = self._store.info(_path(task_id, "started"))
        return info.modified // 1000 if info else 0

    def _outcome_of(self, started: _Started, heard: int) -> Record:
        record, target = started.record, started.target
        if target is not None:
            log = self._warehouse.log(target.name, target.space)
            for summary in map(log.summary, range(target.version + 1, log.head().version + 1)):
                if summary.statement_id == record.id.removeprefix("query-").replace("-", ""):
                    report = Report(
                        rows_written=summary.rows_added,
                        rows_removed=summary.rows_removed,
                        segments_written=summary.segments_added,
                        segments_removed=summary.segments_removed,
                        message=f"Committed version {summary.version} as the server stopped.",
                    )
                    duration = max(summary.time // 1000 - record.created, 0)
                    return replace(record, state="SUCCESS", duration_ms=duration, report=report)
        failure = Failure("Canceled", "The server stopped before the task ended. Submit it again.")
        duration = max(heard - record.created, 0)
        return replace(record, state="FAILED", duration_ms=duration, error=failure)


def _path(task_id: str, suffix: str) -> str:
    return f"{_FOLDER}/{task_id}.{suffix}"


def _is_alive(server: _Process | None, heard: int) -> bool:
    if server is not None and server.machine == socket.gethostname():
        found = _Process.of(server.pid)
        return found is not None and abs(found.started - server.started) < 1.5
    return now_ms() - heard < _SILENCE_MS


def _paged(batches: Iterable[pa.RecordBatch], rows_per_page: int) -> Iterator[pa.Table]:
    parts: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        while batch.num_rows:
            fitting = (_PAGE_BYTES - size) * batch.num_rows // (batch.nbytes + 1) + 1
            parts.append(part := batch.slice(0, min(rows_per_page - rows, fitting)))
            rows, size, batch = rows + len(part), size + part.nbytes, batch.slice(len(part))
            if rows == rows_per_page or size >= _PAGE_BYTES:
                yield pa.Table.from_batches(parts)
                parts, rows, size = [], 0, 0
    if parts:
        yield pa.Table.from_batches(parts)
