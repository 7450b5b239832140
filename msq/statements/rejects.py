"""The bad input rows that statements have set aside, kept in the warehouse for `sys.rejects`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
import pyarrow as pa

from ingest import bad_rows
from msq.session import Runner, Session
from segments import columns
from segments.batch import Batch
from segments.errors import Error
from segments.store import Store
from segments.table import leases, log_format
from segments.table.log_format import Summary
from segments.table.transaction import Transaction, statement_mark
from segments.table.vacuum import DEFAULT_HOURS, retention_start
from segments.table.warehouse import TABLES, Warehouse

_FOLDER = "rejects"
_FILE_NAME = re.compile(r"([0-9]{20})-[0-9a-f]{32}\.rejects")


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
    for saved in store.map(lambda path: _read(store, path), _paths(store)):
        if saved and _has_succeeded(saved[0], warehouse):
            yield saved


def rows_rejected_by(commit: Summary, store: Store) -> int:
    saved = _read(store, _path(commit.started, commit.writer))
    return len(saved[1]) if saved else 0


def free_rejects(warehouse: Warehouse, table: str, hours: float) -> None:
    """Delete the table's that are older than the retention. No VACUUM names a query or a lookup,
    so any frees theirs, but never sooner than the default."""
    store = warehouse.store
    paths = _paths(store)
    running = leases.survey(store)[0]  # After the listing, so that no listed writer is missed.
    own, default = retention_start(hours), retention_start(max(hours, DEFAULT_HOURS))
    for path, time in paths.items():
        if time < own and (saved := _read(store, path)) and saved[0].writer not in running:
            owner = saved[0].table if saved[0].space == TABLES else None
            if owner == table or (owner is None and time < default):
                store.delete(path)


def _path(time: int, name: str) -> str:
    return f"{_FOLDER}/{time:020}-{name}.rejects"


def _paths(store: Store) -> dict[str, int]:
    """With the time at which each one's statement started."""
    matches = filter(None, map(_FILE_NAME.fullmatch, store.list(_FOLDER)))
    return {f"{_FOLDER}/{match[0]}": int(match[1]) for match in matches}


def _read(store: Store, path: str) -> tuple[Origin, pa.RecordBatch] | None:
    content = store.read(path)
    if content is None:
        return None
    return log_format.decode_with_rows(content, store.locate(path), Origin, bad_rows.COLUMNS)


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
    # Without a commit to say which execution counts, they all use one name.
    name = origin.writer or statement_mark(origin.statement_id, origin.time).ljust(32, "0")
    path = _path(origin.time, name)
    session.warehouse.store.create_if_absent(path, log_format.encode_with_rows(origin, rows))
    return path
