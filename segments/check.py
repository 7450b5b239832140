"""CHECK TABLE: everything that the log says is recomputed from what it describes."""

from __future__ import annotations

import msgspec

from segments import columns
from segments.errors import Error
from segments.log import TableLog
from segments.log_format import damaged
from segments.metadata import SegmentFile
from segments.segment.reader import Segment
from segments.segment_list import facts_of
from segments.snapshot import Snapshot
from segments.sorting import sort_order
from segments.store import Store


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


def check_segment(store: Store, file: SegmentFile) -> None:
    segment = Segment.open(store, file)
    segment.verify(file)
    if not file.key_columns:
        return
    keys = [segment.read(id, file.stats[id].type, 0, file.rows) for id in file.key_columns]
    ends = sort_order(keys, file.rows)[[0, -1]]
    for key, *logged in zip(keys, file.first_key, file.last_key, strict=True):
        found = columns.to_values(columns.take(key, ends))
        if any(a != b and (a == a or b == b) for a, b in zip(found, logged, strict=True)):
            raise Error(
                "CorruptSegment",
                f"Segment {file.path} has keys from {found[0]!r} to {found[1]!r}, and the log "
                f"says from {logged[0]!r} to {logged[1]!r}. REPLACE its time range.",
            )
