"""The data that a program has registered with a connection."""

from __future__ import annotations

import errno
import re
import threading
import weakref
from collections import Counter
from concurrent.futures import Future
from typing import TYPE_CHECKING

import pyarrow as pa

from msq.client.foreign import blocks_from, is_ray_dataset
from msq.client.job import in_background
from msq.cluster.faults import explained
from segments.errors import Error, suggestion

if TYPE_CHECKING:
    from ingest.held import Block, HeldTable


class Registry:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tables: dict[str, HeldTable] = {}
        self._uploads = weakref.WeakKeyDictionary["HeldTable", "Future[HeldTable]"]()

    def add(self, name: str, data: object) -> None:
        from ingest.held import HeldTable

        with explained():
            try:
                blocks = blocks_from(data)
                _check_columns(blocks)
            except (Error, MemoryError):
                raise
            except Exception as fault:  # A stream runs the program's own code.
                if isinstance(fault, OSError) and fault.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise
                raise Error("InvalidInput", f'Cannot register "{name}": {_why(fault)}') from fault
        self._tables[name] = HeldTable(name, tuple(blocks), in_cluster=is_ray_dataset(data))

    def remove(self, name: str) -> None:
        if self._tables.pop(name, None) is None:
            hint = suggestion(name, list(self._tables))
            raise Error("InvalidInput", f'Nothing is registered as "{name}".{hint}')

    def clear(self) -> None:
        self._tables.clear()

    def named_in(self, script: str) -> dict[str, HeldTable]:
        """Those that the script may read, and those that it misspells only in case."""
        tables = self._tables.copy()
        text = script.casefold() if tables else ""
        return {name: table for name, table in tables.items() if _has_word(text, name)}

    def in_cluster(self, table: HeldTable) -> Future[HeldTable]:
        """The table in Ray's object store, where it is put once."""
        from msq.cluster.datasets import uploaded

        def upload() -> HeldTable:
            with explained():
                return uploaded(table)

        if table.in_cluster:
            (ready := Future["HeldTable"]()).set_result(table)
            return ready
        with self._lock:
            known = self._uploads.get(table)
            if known is None or (known.done() and known.exception()):
                self._uploads[table] = in_background(upload, "msq-upload")
            return self._uploads[table]


def _why(fault: BaseException) -> str:
    if isinstance(fault, pa.ArrowException):  # It names the column in a second argument.
        return "; ".join(map(str, fault.args))
    return str(fault) or type(fault).__name__


def _has_word(text: str, name: str) -> bool:
    word = name.casefold().replace('"', '""')
    return word in text and bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def _check_columns(blocks: list[Block]) -> None:
    names = blocks[0].schema.names if blocks else []
    if not names:
        raise ValueError("it has no columns.")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f'it has two columns named "{name}".')
