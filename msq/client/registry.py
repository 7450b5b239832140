"""The data that a program has registered with a connection."""

from __future__ import annotations

import errno
import re
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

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
                blocks = _blocks(data)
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


def _is(data: object, module: str, name: str) -> bool:
    """Without importing the library, which the program has done if it has such an object."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def is_ray_dataset(data: object) -> bool:
    return _is(data, "ray.data", "Dataset")


def _blocks(data: Any) -> list[Block]:
    from ingest.held import blocks_of, spooled_blocks

    if is_ray_dataset(data):
        from msq.cluster.datasets import dataset_blocks

        return dataset_blocks(data)
    if _is(data, "pandas", "DataFrame"):
        # While this second frame lives, pandas copies a column before it changes it.
        frame = data.copy(deep=False)
        levels = [name for name in frame.index.names if name not in (None, *frame.columns)]
        named = frame.reset_index(levels) if levels else frame
        return blocks_of(pa.Table.from_pandas(named, preserve_index=False), keep=frame)
    if isinstance(data, pa.Table | pa.RecordBatch | Mapping) or _is(data, "polars", "DataFrame"):
        return blocks_of(pa.table(data))
    if _is(data, "polars", "LazyFrame"):
        raise TypeError("it is a LazyFrame. Call its collect() first.")
    if _is(data, "pyarrow.dataset", "Dataset") or _is(data, "pyarrow.dataset", "Scanner"):
        data = data.scanner().to_reader() if hasattr(data, "scanner") else data.to_reader()
    if hasattr(data, "__arrow_c_stream__"):
        stream = pa.RecordBatchReader.from_stream(data)
        return spooled_blocks(stream.schema, stream)
    if hasattr(data, "__arrow_c_array__"):
        return blocks_of(pa.table(data))
    batches = iter(data if isinstance(data, Iterable) else ())
    if not isinstance(first := next(batches, None), pa.RecordBatch):
        kinds = "a pyarrow, pandas or Polars table, an Arrow stream or a Ray Dataset"
        raise TypeError(f"give {kinds}, not this {type(data).__name__}.")
    return spooled_blocks(first.schema, chain([first], batches))


def _check_columns(blocks: list[Block]) -> None:
    names = blocks[0].schema.names if blocks else []
    if not names:
        raise ValueError("it has no columns.")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f'it has two columns named "{name}".')
