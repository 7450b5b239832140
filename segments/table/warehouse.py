"""The tables and lookups in one store."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import replace
from functools import lru_cache

import numpy as np

from segments.errors import Error, suggestion
from segments.metadata import Definition, StoredColumn
from segments.store import Store
from segments.table.log import TableLog, name_in
from segments.table.snapshot import Snapshot
from segments.types import VARCHAR

TABLES = "tables"
LOOKUPS = "lookups"
LOOKUP_KEY = StoredColumn(1, "k", VARCHAR)
LOOKUP_VALUE = StoredColumn(2, "v", VARCHAR)
_FOLDER_NAME = re.compile(r"[a-z0-9_]*-[0-9a-f]{24}")


class Warehouse:
    """Nothing is created until the first write."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.store = Store.at(location)
        self._logs: dict[str, TableLog] = {}

    def __reduce__(self) -> tuple[type[Warehouse], tuple[str]]:
        return Warehouse, (self.store.address,)

    def log(self, name: str, space: str = TABLES) -> TableLog:
        folder = f"{space}/{_folder_name(name)}"
        return self._logs.get(folder) or self._logs.setdefault(
            folder, TableLog(self.store, folder, name)
        )

    def log_of(self, snapshot: Snapshot) -> TableLog:
        return self.log(snapshot.name, snapshot.folder.partition("/")[0])

    def logs(self, space: str = TABLES) -> list[TableLog]:
        """Of every table that has a commit, dropped or not, by name."""
        folders = filter(_FOLDER_NAME.fullmatch, self.store.list(space))
        names = self.store.map(lambda folder: name_in(self.store, f"{space}/{folder}"), folders)
        return [self.log(name, space) for name in sorted(n for n in names if n is not None)]

    def snapshot(
        self, name: str, version: int | None = None, at: int | None = None
    ) -> Snapshot | None:
        """A table as it is, or at a version, or at a time in microseconds."""
        log = self.log(name)
        head = log.head()
        if not head.version or (version is None and at is None):
            return head if head.exists else None
        if version is None:
            version = log.version_at(at or 0)
            if not version:
                first = np.datetime64(log.summary(1).time, "us")
                raise Error("InvalidInput", f'Table "{name}" was only created at {first}Z.')
        return retained(log, head, version)

    def require(self, name: str) -> Snapshot:
        head = self.log(name).head()
        if not head.exists:
            raise self.no_such_table(name)
        return head

    def no_such_table(self, name: str) -> Error:
        if self.log(name).head().version:
            hint = " It was dropped: see sys.versions and RESTORE TABLE."
        else:
            hint = suggestion(name, [log.name for log in self.logs()])
        return Error("InvalidInput", f'There is no table "{name}".{hint}')

    def snapshots(self, space: str = TABLES) -> list[Snapshot]:
        return [head for log in self.logs(space) if (head := log.head()).exists]

    def table_names(self) -> list[str]:
        return [snapshot.name for snapshot in self.snapshots()]

    def lookup(self, name: str) -> Snapshot | None:
        """A lookup is a table of its own kind, with the VARCHAR columns `k` and `v`."""
        head = self.log(name, LOOKUPS).head()
        visible = Definition(head.definition.born, (LOOKUP_KEY, LOOKUP_VALUE))
        return replace(head, definition=visible) if head.exists else None

    def lookup_names(self) -> list[str]:
        return [snapshot.name for snapshot in self.snapshots(LOOKUPS)]


def retained(log: TableLog, head: Snapshot, version: int) -> Snapshot:
    """A version that can still be read."""
    if not head.oldest <= version <= head.version:
        fault = "was freed by VACUUM" if 1 <= version < head.oldest else "does not exist"
        raise Error(
            "InvalidInput",
            f'Version {version} of table "{log.name}" {fault}. '
            f"It has versions {head.oldest} to {head.version}: see sys.versions.",
        )
    snapshot = head if version == head.version else log.at(version)
    if not snapshot.exists:
        raise Error(
            "InvalidInput",
            f'Table "{log.name}" is dropped in version {version}. Choose one from before the DROP.',
        )
    return snapshot


@lru_cache(1024)
def _folder_name(name: str) -> str:
    """Safe on any file system, whatever the name holds. The hash tells names apart."""
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{re.sub('[^a-z0-9]+', '_', name.lower())[:40]}-{digest[:24]}"
