"""The commit protocol: write files, then publish them all under the next number of the log."""

from __future__ import annotations

import hashlib
import itertools
import re
import secrets
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from types import TracebackType

from msgspec.structs import replace

from segments.conditions import NEVER, Condition
from segments.errors import Error
from segments.metadata import Definition, Entry, SegmentFile
from segments.store import OutcomeUnknown, Store, Writer
from segments.table import leases
from segments.table.log import TableLog
from segments.table.log_format import Commit, Fence, Summary
from segments.table.snapshot import Snapshot

# A writer, then the number of its write, then the task's own part.
SEGMENT_NAME = re.compile(r"(?P<write>(?P<writer>[0-9a-f]{32})-[0-9]+)-[0-9_-]+\.seg")
VACUUM = "VACUUM"
_TRIES_IN_DOUBT = 3
_STATEMENT_DIGITS = 16  # Of a writer's 32: those that all executions of its statement share.
_LONGEST_PAUSE = 0.5  # Seconds.
_jitter = secrets.SystemRandom()
_LONGEST_STATEMENT = 20_000  # Characters. Inline data would otherwise be stored twice.


@dataclass(frozen=True, slots=True)
class Request:
    """Who asks for a commit, for the table's history."""

    operation: str
    statement: str = ""
    statement_id: str = ""
    idempotency_key: str | None = None
    started: int = 0


@dataclass(frozen=True, slots=True)
class Change:
    """The counts are of the rows that a user sees come and go, not of those rewritten."""

    definition: Definition
    added: Sequence[Entry] = ()
    removed: Sequence[SegmentFile] = ()
    rows_added: int = 0
    rows_removed: int = 0
    # The rows that the statement read or meant to remove: nobody else may have changed them.
    depends_on: Condition = NEVER
    fence: Fence | None = None


class AlreadyCommitted(Exception):
    """The idempotency key has been used."""

    def __init__(self, version: int) -> None:
        super().__init__(version)
        self.version = version


class AlreadyExecuted(Exception):
    """Another execution of this very statement has committed."""

    def __init__(self, log: TableLog, commit: Commit) -> None:
        super().__init__(commit.summary.version)
        self.log = log
        self.commit = commit


def check_not_executed(log: TableLog, head: Snapshot, statement_id: str, started: int) -> None:
    if earlier := log.commit_of(statement_id, started, head):
        raise AlreadyExecuted(log, earlier)


def statement_mark(statement_id: str, started: int) -> str:
    """Starts the names of what any execution of a statement writes. Random digits follow."""
    identity = f"{started} {statement_id or uuid.uuid4()}".encode(errors="surrogatepass")
    return hashlib.sha256(identity).hexdigest()[:_STATEMENT_DIGITS]


def conflict(table: str, cause: str) -> Error:
    return Error(
        "CommitConflict",
        f'Table "{table}" changed while this statement ran: {cause}. '
        "The statement did nothing; run it again.",
    )


class Transaction:
    """One statement's change to one table, planned from the snapshot `base`.

    On exit it deletes the files that it wrote and did not publish, unless it cannot tell which.
    """

    def __init__(self, log: TableLog, base: Snapshot, request: Request) -> None:
        self.log = log
        self.base = base
        self.request = request
        mark = statement_mark(request.statement_id, request.started)
        self.writer = mark + secrets.token_hex(16 - _STATEMENT_DIGITS // 2)
        self._writes = 0
        self._committed: Commit | None = None
        self._in_doubt = False
        self._lease: ExitStack | None = None

    def __enter__(self) -> Transaction:
        check_not_executed(self.log, self.base, self.request.statement_id, self.request.started)
        self._check_key(self.base)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # The lease goes first: a file that is finished after the listing, its own task deletes.
        if self._lease:
            self._lease.close()
        with suppress(Error):  # What cannot be deleted now is left to VACUUM.
            if self._writes and self._committed:
                delete_leftovers(self.log, self._committed, self.writer)
            elif self._writes and self.has_failed:
                self.log.store.delete_all(_files_of(self.log, self.writer))

    @property
    def has_failed(self) -> bool:
        """Whether it is certain that nothing has been committed."""
        return self._committed is None and not self._in_doubt

    def lease(self, reads: Iterable[tuple[TableLog, int]]) -> None:
        """Keep VACUUM from this writer's files, and from the versions that it will read."""
        oldest = dict(sorted(reads, key=lambda read: -read[1]))
        by_folder = {log.folder: version for log, version in oldest.items()}
        held = leases.held(self.log.store, self.writer, self.log.folder, by_folder)
        self._lease = ExitStack()
        self._lease.enter_context(held)
        # VACUUM looks for leases after its fence, and we for a fence after our lease.
        for log, version in oldest.items():
            if version < log.head().oldest:
                raise conflict(log.name, f"VACUUM freed version {version}, which it reads")

    def next_prefix(self) -> str:
        self._writes += 1
        return f"{data_folder(self.log)}/{self.writer}-{self._writes}-"

    def commit(self, change_for: Callable[[Snapshot], Change]) -> Summary:
        """Publish the change, made anew for the head each time that another commit gets in first.

        Some writer wins each round, so the writers together always make progress.
        """
        if not self._lease:
            self.lease(())  # Taking one shows that the store can be trusted with a commit.
        since: list[Commit] = []
        for lost in itertools.count(1):
            began = time.monotonic()
            head = self.log.head()
            if head.version < self.base.version:
                raise conflict(self.log.name, "its log was deleted")
            seen = self.base.version + len(since)
            for other in self.log.store.map(
                self.log.recent_commit, range(seen + 1, head.version + 1)
            ):
                if other.summary.is_of(self.request.statement_id, self.request.started):
                    raise AlreadyExecuted(self.log, other)
                since.append(other)
            self._check_key(head)
            self._check_standing(head, since)
            change = change_for(head)
            if since:
                self._check_rows(change, head, since)
            commit = self._commit_of(change, head)
            if self._writes and change.added:
                self.log.store.settle(data_folder(self.log))
            if self._append(commit):
                break
            # Writers that all try again at once waste all but one of their rounds.
            time.sleep(_jitter.uniform(0, min(lost * (time.monotonic() - began), _LONGEST_PAUSE)))
        with suppress(Error):  # A checkpoint only saves time, and the next writer tries again.
            self.log.checkpoint_if_due()
        return commit.summary

    def _append(self, commit: Commit) -> bool:
        # An interrupt, too, leaves the doubt standing.
        self._in_doubt = True
        unknown: Error | None = None
        for _ in range(_TRIES_IN_DOUBT):
            try:
                won = self.log.append(commit)
            except Error as error:
                if not unknown and not isinstance(error, OutcomeUnknown):
                    self._in_doubt = False
                    raise
                unknown = error
                continue
            self._committed = commit if won else None
            self._in_doubt = False
            return won
        raise Error(
            "CommitUnknown",
            f"{unknown and unknown.message} The statement may have committed as version "
            f'{commit.summary.version} of table "{self.log.name}": look in sys.versions.',
        )

    def _commit_of(self, change: Change, head: Snapshot) -> Commit:
        # Times rise with versions whatever the clocks say, so that a time names one version.
        dated = max(leases.now(), head.time + 1, self.request.started)
        statement = self.request.statement
        summary = Summary(
            self.log.name,
            head.version + 1,
            dated,
            self.writer,
            self.request.operation,
            statement[:_LONGEST_STATEMENT] + ("..." if statement[_LONGEST_STATEMENT:] else ""),
            self.request.statement_id,
            self.request.idempotency_key,
            change.rows_added,
            change.rows_removed,
            len(change.added),
            len(change.removed),
            self.request.started,
        )
        added = tuple(
            entry if entry.created else replace(entry, created=dated) for entry in change.added
        )
        definition = None if change.definition == head.definition else change.definition
        removed = tuple(file.path for file in change.removed)
        return Commit(summary, added, removed, definition, change.fence)

    def _check_key(self, head: Snapshot) -> None:
        if version := head.version_with_key(self.request.idempotency_key):
            raise AlreadyCommitted(version)

    def _check_standing(self, head: Snapshot, since: Sequence[Commit]) -> None:
        if any(commit.fence and self.writer in commit.fence.revoked for commit in since):
            raise conflict(self.log.name, "the statement's lease lapsed, and VACUUM took its files")
        was_dropped = self.base.exists and head.definition.born != self.base.definition.born
        if was_dropped and self.request.operation != VACUUM:
            raise conflict(self.log.name, "it was dropped")

    def _check_rows(self, change: Change, head: Snapshot, since: Sequence[Commit]) -> None:
        paths = {path for commit in since for path in commit.removed}
        paths.update(entry.file.path for commit in since for entry in commit.added)
        before, after = self.base.with_paths(paths), head.with_paths(paths)
        gone = before.with_paths(before.paths - after.paths)
        come = after.with_paths(after.paths - before.paths)
        if not gone.paths.isdisjoint(file.path for file in change.removed):
            raise conflict(self.log.name, "another statement rewrote the same segments")
        # RESTORE can bring back a dropped column, whose values a rewrite would not have copied.
        returned = {c.id for c in head.columns} - {c.id for c in self.base.columns}
        if any(not returned.isdisjoint(file.stats) for file in change.removed):
            raise conflict(self.log.name, "its columns were altered")
        if change.depends_on == NEVER:
            return
        # First, as the condition means nothing for a column of another type.
        if not set(self.base.columns) <= set(head.columns):
            raise conflict(self.log.name, "its columns were altered")
        if come.might_match(change.depends_on).any() or gone.might_match(change.depends_on).any():
            raise conflict(self.log.name, "another statement changed rows that it covers")


@contextmanager
def new_segments(store: Store, paths: Sequence[str]) -> Iterator[Sequence[Writer]]:
    """A task's files, under names that no other attempt has. An attempt can outlast its statement,
    which has then cleaned up already, so it keeps them only if the writer's lease still stands."""
    try:
        with store.create_all(paths) as files:
            yield files
        if store.info(leases.path_of(_writer_of(paths[0]))) is None:
            raise Error(
                "CommitConflict",
                f"The statement's lease is not in {store.root}: it lapsed and VACUUM took it, or "
                "this node sees another warehouse there. The statement did nothing.",
            )
    except BaseException:
        with suppress(Error):
            store.delete_all(paths)
        raise


def delete_leftovers(log: TableLog, commit: Commit, ended: str = "") -> None:
    """Delete what any execution of the commit's statement wrote in vain: none can commit now.

    The writer `ended` has given up its lease already.
    """
    mark = commit.summary.writer[:_STATEMENT_DIGITS]
    files = _files_of(log, mark)
    if others := {commit.summary.writer, *map(_writer_of, files)} - {ended}:
        log.store.delete_all(map(leases.path_of, others))
        files = _files_of(log, mark)
    log.store.delete_all(files - {entry.file.path for entry in commit.added})


def _files_of(log: TableLog, writer_start: str) -> set[str]:
    folder = data_folder(log)
    return {f"{folder}/{name}" for name in log.store.list(folder, writer_start)}


def _writer_of(path: str) -> str:
    return path.rpartition("/")[2].partition("-")[0]


def data_folder(log: TableLog) -> str:
    return f"{log.folder}/data"
