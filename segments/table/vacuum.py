"""Deleting the files that no retained version and no running writer needs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import compress

from segments.errors import Error
from segments.segment.format import MAGIC
from segments.store import DRAFT_SUFFIX, Store
from segments.table import leases
from segments.table.log import TableLog
from segments.table.log_format import Fence
from segments.table.snapshot import Snapshot
from segments.table.transaction import (
    SEGMENT_NAME,
    VACUUM,
    AlreadyExecuted,
    Change,
    Request,
    Transaction,
    data_folder,
)

DEFAULT_HOURS = 7 * 24
_DRAFT_NAME = re.compile(r"[0-9a-f]+\.[a-z]+\.[0-9a-f]{32}" + re.escape(DRAFT_SUFFIX))


@dataclass(frozen=True, slots=True)
class Freed:
    oldest: int  # The oldest version that is left.
    files: int
    size: int


def vacuum(log: TableLog, request: Request, hours: float, dry_run: bool) -> Freed:
    base = log.head()
    # In this order: a listed file's writer holds a lease, or has committed by the time of the
    # head, or is revoked by the fence and never will.
    writers = _writers_by_file(log)
    unfinished = _unfinished(log)
    live, lapsed = leases.survey(log.store)
    unleased = {path for path, writer in writers.items() if writer not in live}
    head = log.head()
    oldest = max(min(_oldest_retained(log, head, hours), _oldest_read(log, live)), head.oldest)
    unneeded = sorted(unleased - _needed(log, oldest))
    doomed = set(compress(unneeded, log.store.map(partial(_is_segment, log.store), unneeded)))

    if not dry_run and (doomed or oldest > head.oldest):
        revoked = tuple(sorted({writers[path] for path in doomed}))

        def fence(head: Snapshot) -> Change:
            return Change(head.definition, fence=Fence(max(oldest, head.oldest), revoked))

        try:
            with Transaction(log, base, request) as transaction:
                transaction.commit(fence)
        except AlreadyExecuted as earlier:  # It may have died before it had deleted everything.
            assert earlier.commit.fence is not None
            oldest, revoked = earlier.commit.fence.oldest, earlier.commit.fence.revoked
            doomed = {path for path in doomed if writers[path] in revoked}
        # Before the fence stood, others may have committed, restored or begun to read.
        doomed -= _needed(log, min(oldest, _oldest_read(log, leases.survey(log.store)[0])))

    size = sum(info.size for info in log.store.map(log.store.info, doomed) if info)
    if not dry_run:
        log.store.delete_all([*doomed, *_litter(log, oldest, lapsed)])
        for name, discard in unfinished:
            if (match := SEGMENT_NAME.fullmatch(name)) and match["writer"] not in live:
                discard()
    return Freed(oldest, len(doomed), size)


def retention_start(hours: float, latest: int = 0) -> int:
    """`latest` is a time that has come, even if this machine's clock is behind."""
    return max(leases.now(), latest) - int(min(hours, 1e9) * 3_600_000_000)


def _writers_by_file(log: TableLog) -> dict[str, str]:
    folder = data_folder(log)
    matches = filter(None, map(SEGMENT_NAME.fullmatch, log.store.list(folder)))
    return {f"{folder}/{match[0]}": match["writer"] for match in matches}


def _unfinished(log: TableLog) -> Sequence[tuple[str, Callable[[], None]]]:
    with suppress(Error):  # Listing them takes a permission of its own.
        return log.store.unfinished(data_folder(log))
    return ()


def _is_segment(store: Store, path: str) -> bool:
    """Whole, or as far as a killed writer came. A name alone does not make it ours."""
    start = store.first_bytes(path, len(MAGIC))
    return start is not None and MAGIC.startswith(start)


def _oldest_retained(log: TableLog, head: Snapshot, hours: float) -> int:
    """The version that was the latest when the retention began. A fence changes no row."""
    version = min(log.version_at(retention_start(hours, head.time)), head.version)
    while version > head.oldest and log.summary(version).operation == VACUUM:
        version -= 1
    return version


def _oldest_read(log: TableLog, live: Mapping[str, leases.Lease]) -> int:
    reads = [lease.reads[log.folder] for lease in live.values() if log.folder in lease.reads]
    return min(reads, default=max(log.head().version, 1))


def _needed(log: TableLog, oldest: int) -> set[str]:
    """The files of every version from the given one on."""
    oldest = min(oldest, log.head().version)
    later = (entry.file.path for commit in log.commits_after(oldest) for entry in commit.added)
    return {*log.at(oldest).paths, *later}


def _litter(log: TableLog, oldest: int, lapsed: Mapping[str, leases.Lease]) -> Iterator[str]:
    superseded = [version for version in log.versions_of("checkpoint") if version <= oldest][:-1]
    yield from (log.path(version, "checkpoint") for version in superseded)
    yield from (leases.path_of(w) for w, lease in lapsed.items() if lease.folder == log.folder)
    for folder in (f"{log.folder}/log", leases.FOLDER):
        for name in filter(_DRAFT_NAME.fullmatch, log.store.list(folder)):
            info = log.store.info(f"{folder}/{name}")
            if info and leases.is_stale(info.modified):
                yield f"{folder}/{name}"
