"""CHECK TABLE: everything that the log says is recomputed from what it describes."""

from __future__ import annotations

from itertools import chain

import msgspec

from segments import columns
from segments.errors import Error
from segments.metadata import Entry, SegmentFile, StoredColumn
from segments.segment.reader import Segment
from segments.sorting import sort_order
from segments.store import Store
from segments.table.facts import facts_of
from segments.table.log import TableLog
from segments.table.log_format import damaged
from segments.table.snapshot import Snapshot


def check_log(log: TableLog) -> None:
    """Every commit must be whole, and every checkpoint the sum of the commits before it."""
    replayed = None
    for version in log.versions_of("checkpoint"):
        replayed = log.replayed(replayed, version)
        if _described(log.at(version)) != _described(replayed):
            where = log.store.locate(log.path(version, "checkpoint"))
            raise damaged(where, "disagrees with the commits")
    log.replayed(replayed, max([log.head().version, *log.versions_of("commit")]))


def _described(table: Snapshot) -> bytes:
    """As bytes, in which NaN equals itself."""
    facts = [columns.to_values(table.contents.column(fact)) for fact in facts_of(table.columns)]
    state = (table.definition, table.keys, table.oldest, table.contents.entries(), facts)
    return msgspec.msgpack.encode(state)


def earlier_entries(log: TableLog, table: Snapshot) -> list[Entry]:
    """The segments that only the retained versions before this one hold."""
    commits = log.store.map(log.commit, range(table.oldest + 1, table.version + 1))
    entries = chain(log.at(table.oldest).contents.entries(), *(each.added for each in commits))
    return list({e.file.path: e for e in entries if e.file.path not in table.paths}.values())


def check_segment(store: Store, file: SegmentFile, time: StoredColumn) -> None:
    segment = Segment.open(store, file, cached=False)
    segment.verify(file)
    times = file.stats.get(time.id)
    if times is None or times.low is None or not file.start <= times.low <= times.high < file.end:
        raise _untrue(file, "holds times outside its time chunk")
    if not file.key_columns:
        return
    keys = [segment.read(id, file.stats[id].type, 0, file.rows) for id in file.key_columns]
    ends = sort_order(keys, file.rows)[[0, -1]]
    for key, *logged in zip(keys, file.first_key, file.last_key, strict=True):
        found = columns.to_values(columns.take(key, ends))
        if any(a != b and (a == a or b == b) for a, b in zip(found, logged, strict=True)):
            raise _untrue(file, f"has keys from and to {found}, and the log says {logged}")


def _untrue(file: SegmentFile, fault: str) -> Error:
    return Error("CorruptSegment", f"Segment {file.path} {fault}. REPLACE its time range.")
