"""A table's segments by time and key range, and which of them its last query read."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

from ingest.chunks import ALL_TIME
from msq.output.text_formats import readable
from msq.server.records import Record
from msq.statements.write import grain_of
from segments import columns
from segments.metadata import StoredColumn
from segments.table.snapshot import Snapshot
from segments.types import Value, order_key

_KEY_PART_WIDTH = 60


def segment_map(table: Snapshot, recent: Iterable[Record]) -> dict[str, object]:
    """`low` and `high` index `keys`. Only the commonest clustering has key ranges."""
    entries = table.entries()
    files = [entry.file for entry in entries]
    by_id = {column.id: column for column in table.columns}
    clustering = next(iter(Counter(file.key_columns for file in files).most_common()), ((), 0))[0]
    key_columns = [by_id[id] for id in takewhile(by_id.__contains__, clustering)]
    clustered = table.definition.layout.cluster_columns if table.definition.layout else ()
    ranges = {
        file.path: (file.first_key[: len(key_columns)], file.last_key[: len(key_columns)])
        for file in files
        if key_columns and file.key_columns == clustering
    }
    keys = {order_key(key): key for ends in ranges.values() for key in ends}
    ranks = {key: rank for rank, key in enumerate(sorted(keys))}
    reader = next((record for record in recent if _has_queried(record, table)), None)
    read = set(reader.report.segment_paths if reader else ())

    def rank(path: str, end: int) -> int | None:
        return ranks[order_key(ranges[path][end])] if path in ranges else None

    return {
        "grains": sorted(map(str, set(map(grain_of, {entry.layout for entry in entries})))),
        "clustered_by": [by_id[id].name for id in clustered if id in by_id],
        "key_columns": [column.name for column in key_columns],
        "keys": _labels([keys[key] for key in ranks], key_columns),
        "reader": reader and {"id": reader.id, "sql": reader.sql},
        "segments": [
            {
                "start": None if file.start in ALL_TIME else file.start // 1000,
                "end": None if file.end in ALL_TIME else file.end // 1000,
                "rows": file.rows,
                "size": file.size,
                "low": rank(file.path, 0),
                "high": rank(file.path, 1),
                "is_read": file.path in read,
            }
            for file in files
        ],
    }


def _has_queried(record: Record, table: Snapshot) -> bool:
    report = record.report
    if record.rows is None or not report.segments_total:
        return False
    if not any(stage.tasks_done for stage in report.stages):  # It was only explained.
        return False
    if not report.segments_read:  # No path tells which table it was.
        name = re.escape(table.name.replace('"', '""'))
        return re.search(rf"(?<!\w){name}(?!\w)", record.sql) is not None
    return not table.paths.isdisjoint(report.segment_paths)


def _labels(keys: Sequence[Sequence[Value]], key_columns: Sequence[StoredColumn]) -> list[str]:
    # A key is one value, even if its column has since come to hold lists.
    types = [column.type.element or column.type for column in key_columns]
    parts = [
        readable(columns.from_values(values, kind), _KEY_PART_WIDTH).to_pylist()
        for values, kind in zip(zip(*keys, strict=True), types, strict=True)
    ]
    return [", ".join(key) for key in zip(*parts, strict=True)]
