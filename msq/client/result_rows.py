"""Where a result's rows lie: in memory, in the workers' scratch files, or in the client's own."""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from msq.cluster.faults import explained
from msq.cluster.scratch import ScratchFolder
from msq.operators.run_files import open_run, write_run
from msq.plan.runs import Run, RunFile
from segments.batch import Batch
from segments.errors import Error

if TYPE_CHECKING:
    from msq.cluster.pool import Results

_READ_AT_ONCE_BYTES = 16 << 20
_MAX_COPIED_BYTES = 8 << 30


class Rows:
    """Runs that are read one at a time. Their files go when it is closed or collected."""

    def __init__(
        self,
        runs: Sequence[Run],
        pool: Results | None,
        scratch_id: str | None,
        on_ray: bool = False,
    ) -> None:
        self.on_ray = on_ray
        self.count = sum(run.rows for run in runs)
        self.owner: object = None  # What must not be collected while the workers hold the rows.
        # One value, so that a reader on another thread never sees half of a move.
        self._place: tuple[Sequence[Run] | Error, Results | None] = (
            runs,
            pool if scratch_id else None,
        )
        self._free: Callable[[], object] = lambda: None
        if pool is None or scratch_id is None:
            return
        self._free = release = weakref.finalize(self, _release, pool, scratch_id)
        release.atexit = False  # The workers end with the program, and take their files along.
        if sum(run.bytes for run in runs) <= _READ_AT_ONCE_BYTES:
            batches = zip(runs, pool.read(runs), strict=True)
            self._move([replace(run, data=batch.materialized()) for run, batch in batches])

    @property
    def runs(self) -> Sequence[Run]:
        return _readable(self._place[0])

    @property
    def pool(self) -> Results | None:
        """The workers, for as long as they hold the rows."""
        return self._place[1]

    @property
    def scratch_bytes(self) -> int:
        runs = self._place[0]
        return 0 if isinstance(runs, Error) else _file_bytes(runs)

    def read(self, number: int) -> Batch:
        runs, pool = place = self._place
        try:
            with explained():
                return _read(_readable(runs)[number], pool)
        except Error:
            if self._place is place:
                raise
        return self.read(number)  # Another thread has moved or closed the rows.

    def leave_workers(self) -> None:
        """Outlast the workers. Files on this machine are linked, and the others are copied."""
        runs, pool = self._place
        if pool is None or isinstance(runs, Error):
            return
        try:
            with explained():
                folder = ScratchFolder(tempfile.gettempdir(), uuid.uuid4().hex)
                remove = weakref.finalize(self, folder.remove)
                try:
                    self._move(_moved(runs, pool, folder.path), remove)
                except BaseException:
                    remove()
                    raise
        except Error as error:
            message = "The result could not outlast its connection, so read it before closing that."
            self._move(Error(error.code, f"{message} {error.message}"))

    def close(self) -> None:
        self._move(Error("InvalidInput", "The result is closed."))

    def _move(self, runs: Sequence[Run] | Error, free: Callable[[], object] = lambda: None) -> None:
        free_old, self._free = self._free, free
        self._place = runs, None
        free_old()
        self.owner = None


def _readable(runs: Sequence[Run] | Error) -> Sequence[Run]:
    if isinstance(runs, Error):
        raise Error(runs.code, runs.message)
    return runs


def _release(pool: Results, scratch_id: str) -> None:
    with suppress(Exception):  # Workers that cannot be reached have lost their files already.
        pool.release(scratch_id)


def _file_bytes(runs: Sequence[Run]) -> int:
    return sum(run.data.size for run in runs if isinstance(run.data, RunFile))


def _read(run: Run, pool: Results | None) -> Batch:
    if isinstance(run.data, Batch):
        return run.data
    return (pool.read([run])[0] if pool else open_run(run.data)(0, run.rows)).materialized()


def _moved(runs: Sequence[Run], pool: Results, folder: Path) -> list[Run]:
    links: dict[str, str] = {}
    for path in {run.data.path for run in runs if isinstance(run.data, RunFile)}:
        with suppress(OSError):  # It is on another machine or disk.
            os.link(path, link := str(folder / f"{len(links)}.runs"))
            links[path] = link
    far = _file_bytes([r for r in runs if isinstance(r.data, RunFile) and r.data.path not in links])
    if far > min(_MAX_COPIED_BYTES, shutil.disk_usage(folder).free // 2):
        message = f"Its {far / 1e9:.1f} GB on other nodes are too much to copy to this one."
        raise Error("NotEnoughTemporaryStorage", message)
    with open(folder / "copied.runs", "xb") as copies:

        def here(run: Run) -> Run:
            if isinstance(run.data, Batch):
                return run
            if run.data.path in links:
                return replace(run, data=replace(run.data, path=links[run.data.path]))
            return replace(run, data=write_run(_read(run, pool), copies, run.data.node))

        return [here(run) for run in runs]
