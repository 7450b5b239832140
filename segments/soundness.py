"""What must hold of a table's decoded records, beyond their checksums and their fields' types.

A checksum shows that a file is as it was written, and not that msq wrote it.
"""

from segments.metadata import Definition, Entry, Layout, SegmentOutline
from segments.types import MULTI_VALUE, SqlType

MAX_ROWS = 2**31 - 1
_END_OF_TIME = 2**62


class Unsound(ValueError):
    pass


def require(holds: object, what: str) -> None:
    if not holds:
        raise Unsound(f"wrong {what}")


def check_type(kind: SqlType) -> None:
    require((kind.element is not None) == (kind.is_array or kind == MULTI_VALUE), "type")
    if kind.element is not None:
        check_type(kind.element)


def check_time(*times: int) -> None:
    require(all(abs(time) <= _END_OF_TIME for time in times), "time")


def check_definition(definition: Definition) -> None:
    types = {column.name: column.type for column in definition.columns}
    ids = {column.id for column in definition.columns}
    require(len(types) == len(ids) == len(definition.columns), "list of columns")
    for kind in types.values():
        check_type(kind)
    if definition.layout:
        _check_layout(definition.layout)


def check_outline(file: SegmentOutline) -> None:
    require("\0" not in file.path, "path of a segment")
    require(0 < file.rows <= MAX_ROWS and 0 < file.size < 2**63, "size of a segment")
    require(-_END_OF_TIME <= file.start < file.end <= _END_OF_TIME, "time chunk")


def check_entry(entry: Entry) -> None:
    file = entry.file
    check_outline(file)
    check_time(entry.created)
    _check_layout(entry.layout)
    require(len(file.key_columns) == len(file.first_key) == len(file.last_key), "key range")
    require(file.stats.keys() >= set(file.key_columns), "key columns")


def _check_layout(layout: Layout) -> None:
    require(layout.rows_per_segment > 0, "layout")
