"""The bad input rows that statements have set aside, kept in the warehouse for `sys.rejects`."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
import pyarrow as pa

from msq.session import Runner, Session
from segments import columns, log_format
from segments.batch import Batch
from segments.errors import Error
from segments.transaction import Transaction
from segments.warehouse import TABLES, Warehouse

_FOLDER = "rejects"
_FILE_NAME = re.compile(r"[0-9]{20}-[0-9a-f]{32}\.rejects")


class Origin(msgspec.Struct, frozen=True):
    """The statement that rejected some rows."""

    statement_id: str
    time: int
    table: str | None
    # If it was about to commit: its rows count only once this writer has, after this version.
    writer: str | None = None
    base: int = 0
    space: str = TABLES


def record_rejects(session: Session, runner: Runner, table: str | None = None) -> None:
    """Keep the rejected rows of a statement that has succeeded without a commit."""
    _save(Origin(session.statement_id, session.now, table), session, runner)


@contextmanager
def rejects_saved(session: Session, runner: Runner, transaction: Transaction) -> Iterator[None]:
    """Around a commit, so that no crash leaves accepted rows without their rejected ones."""
    base, space = transaction.base, transaction.base.folder.partition("/")[0]
    origin = Origin(
        session.statement_id, session.now, base.name, transaction.writer, base.version, space
    )
    path = _save(origin, session, runner)
    try:
        yield
    finally:
        if path and transaction.has_failed:
            with suppress(Error):
                session.warehouse.store.delete(path)


def saved_rejects(warehouse: Warehouse) -> Iterator[tuple[Origin, pa.RecordBatch]]:
    store = warehouse.store
    for name in filter(_FILE_NAME.fullmatch, store.list(_FOLDER)):
        if (content := store.read(f"{_FOLDER}/{name}")) is not None:
            where = store.locate(f"{_FOLDER}/{name}")
            origin, rows = log_format.decode_with_rows(content, where, Origin)
            if _has_succeeded(origin, warehouse):
                yield origin, rows


def _has_succeeded(origin: Origin, warehouse: Warehouse) -> bool:
    if origin.writer is None or origin.table is None:
        return True
    log = warehouse.log(origin.table, origin.space)
    later = range(origin.base + 1, log.head().version + 1)
    return any(log.summary(version).writer == origin.writer for version in later)


def _save(origin: Origin, session: Session, runner: Runner) -> str | None:
    batches = [batch for batch in runner.rejects() if batch.rows]
    if not batches or session.settings.dry_run:
        return None
    whole = Batch.concat(batches).columns
    rows = pa.RecordBatch.from_pydict({name: columns.decoded(whole[name]) for name in whole})
    path = f"{_FOLDER}/{origin.time:020}-{uuid.uuid4().hex}.rejects"
    session.warehouse.store.create_if_absent(path, log_format.encode_with_rows(origin, rows))
    return path
