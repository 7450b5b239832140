"""A table's numbered commits, and the checkpoints that save replaying them."""

from __future__ import annotations

import re
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from segments.store import FileInfo, Store
from segments.table import log_format
from segments.table.log_format import Checkpoint, Commit, Summary, damaged
from segments.table.segment_list import Packed, SegmentList
from segments.table.snapshot import Snapshot
from segments.waiting import holding

_FILE_NAME = re.compile(r"([0-9]{20})\.(commit|checkpoint)")


class TableLog:
    """Commits are never deleted, so a number that was once taken can never be won again."""

    def __init__(self, store: Store, folder: str, name: str) -> None:
        self.store = store
        self.folder = folder
        self.name = name
        self._lock = threading.Lock()
        self._head = self._empty = Snapshot(store, folder, name)
        self._head_file: FileInfo | None = None
        self._checkpointed = self._empty
        self._newest: dict[int, Commit] = {}  # Those that last moved the head.
        self._appended: tuple[bytes, Commit] | None = None  # Our own, which need not be decoded.

    def head(self) -> Snapshot:
        """The latest version. When nothing has changed, this costs two looks at the store."""
        with holding(self._lock):
            # The file differs if the warehouse has been deleted or replaced since.
            if self._head_file and self._head_file == self._info(self._head.version):
                if commits := list(self.commits_after(self._head.version)):
                    self._newest = {commit.summary.version: commit for commit in commits}
                head = _advanced(self._head, commits)
                if head is not self._head and self._is_far_from_checkpoint(head):
                    head = self._opened(head)
            else:
                self._newest, head = {}, self._opened(self._empty)
            if head is not self._head:
                self._head, self._head_file = head, self._info(head.version)
            return head

    def at(self, version: int) -> Snapshot:
        """An existing version, whether or not VACUUM has freed its segments."""
        usable = [each for each in self.versions_of("checkpoint") if each <= version]
        start = (usable and self._read_checkpoint(usable[-1])) or self._empty
        return self.replayed(start, version)

    def replayed(self, start: Snapshot | None, version: int) -> Snapshot:
        start = start or self._empty
        versions = range(start.version + 1, version + 1)
        return _advanced(start, list(self.store.map(self.commit, versions)))

    def version_at(self, time: int) -> int:
        """The version that was the latest at a time; 0 before the first."""
        versions = range(1, self.head().version + 1)
        return bisect_right(versions, time, key=lambda version: self.summary(version).time)

    def commit(self, version: int) -> Commit:
        return self._decoded(version, self._content(version))

    def recent_commit(self, version: int) -> Commit:
        """`commit`, with no second read of one that `head` has just met."""
        return self._newest.get(version) or self.commit(version)

    def summary(self, version: int) -> Summary:
        return log_format.decode_summary(self._content(version), self._where(version))

    def commit_of(self, statement_id: str, started: int, head: Snapshot) -> Commit | None:
        """What an execution of a statement has committed. No commit is dated before its statement's
        start, so usually there is nothing to read."""
        if statement_id and head.time >= started:
            for commit in map(self.recent_commit, range(head.version, 0, -1)):
                if commit.summary.is_of(statement_id, started):
                    return commit
                if commit.summary.time < started:
                    break
        return None

    def commits_after(self, version: int) -> Iterator[Commit]:
        while (content := self.store.read(self.path(version := version + 1))) is not None:
            yield self._decoded(version, content)

    def append(self, commit: Commit) -> bool:
        """Whether the commit now holds its number. It is safe to try again after any failure."""
        version = commit.summary.version
        content = log_format.encode_commit(commit)
        if self.store.create_if_absent(self.path(version), content):
            self._appended = content, commit
            return True
        return self.summary(version).writer == commit.summary.writer

    def checkpoint_if_due(self) -> None:
        head = self.head()
        if self._is_far_from_checkpoint(head):
            state = Checkpoint(
                head.version, head.time, head.definition, dict(head.keys), head.oldest
            )
            segments = head.contents.pack(head.columns)
            content = log_format.encode_with_rows(state, segments)
            self.store.create_if_absent(self.path(head.version, "checkpoint"), content)
            packed = Packed(segments, self._where(head.version, "checkpoint"))
            with holding(self._lock):
                self._checkpointed = replace(head, contents=SegmentList(packed))
                if self._head is head:
                    self._head = self._checkpointed

    def versions_of(self, kind: str, names: Sequence[str] | None = None) -> list[int]:
        names = self.store.list(f"{self.folder}/log") if names is None else names
        found = (_FILE_NAME.fullmatch(name) for name in names if name.endswith(kind))
        return [int(match[1]) for match in found if match]

    def path(self, version: int, kind: str = "commit") -> str:
        return _path(self.folder, version, kind)

    def _is_far_from_checkpoint(self, head: Snapshot) -> bool:
        """Gaps grow with the table, so that checkpoints cost each commit about the same."""
        last = self._checkpointed
        changed_segments = len(head.contents.recent) + len(head.contents.removed)
        return (
            head.version - last.version >= max(100, last.segment_count // 50)
            or changed_segments >= max(500, last.segment_count // 10)
            or (head.columns != last.columns and last.segment_count >= 500)
        )

    def _opened(self, known: Snapshot) -> Snapshot:
        """The head, from the newest checkpoint if that is not the one that `known` came from."""
        names = self.store.list(f"{self.folder}/log")
        if not known.version:
            self._checkpointed = known
        newest = max(self.versions_of("checkpoint", names), default=0)
        if newest > self._checkpointed.version and (read := self._read_checkpoint(newest)):
            known = self._checkpointed = read
        listed = max([newest, *self.versions_of("commit", names)])
        head = self.replayed(known, listed)
        return _advanced(head, list(self.commits_after(head.version)))

    def _read_checkpoint(self, version: int) -> Snapshot | None:
        """None if VACUUM has just deleted it."""
        content = self.store.read(self.path(version, "checkpoint"))
        if content is None:
            return None
        where = self._where(version, "checkpoint")
        state, segments = log_format.decode_with_rows(content, where, Checkpoint)
        if (state.version, state.time) != (version, self.summary(version).time):
            raise damaged(where, "belongs to another log")
        return replace(
            self._empty,
            version=version,
            time=state.time,
            definition=state.definition,
            contents=SegmentList(Packed(segments, where)),
            keys=state.keys,
            oldest=state.oldest,
        )

    def _decoded(self, version: int, content: bytes) -> Commit:
        if (appended := self._appended) and appended[0] == content:
            commit, self._appended = appended[1], None
        else:
            commit = log_format.decode_commit(content, self._where(version))
        if (commit.summary.table, commit.summary.version) != (self.name, version):
            raise damaged(self._where(version), "belongs to another table or version")
        return commit

    def _content(self, version: int) -> bytes:
        content = self.store.read(self.path(version))
        if content is None:
            raise damaged(self._where(version), "is missing")
        return content

    def _info(self, version: int) -> FileInfo | None:
        return self.store.info(self.path(version))

    def _where(self, version: int, kind: str = "commit") -> str:
        return self.store.locate(self.path(version, kind))


def name_in(store: Store, folder: str) -> str | None:
    """The name of the table that a folder holds; None before its first commit."""
    first = _path(folder, 1)
    content = store.read(first)
    if content is None and any(map(_FILE_NAME.fullmatch, store.list(f"{folder}/log"))):
        content = store.read(first)  # It may have been committed in between.
        if content is None:
            raise damaged(store.locate(first), "is missing")
    return (
        None if content is None else log_format.decode_summary(content, store.locate(first)).table
    )


def _path(folder: str, version: int, kind: str = "commit") -> str:
    return f"{folder}/log/{version:020}.{kind}"


def _advanced(snapshot: Snapshot, commits: Sequence[Commit]) -> Snapshot:
    if not commits:
        return snapshot
    definition, oldest, keys = snapshot.definition, snapshot.oldest, {}
    for commit in commits:
        definition = commit.definition or definition
        oldest = commit.fence.oldest if commit.fence else oldest
        if commit.summary.idempotency_key is not None:
            keys[commit.summary.idempotency_key] = commit.summary.version
    return replace(
        snapshot,
        version=commits[-1].summary.version,
        time=commits[-1].summary.time,
        definition=definition,
        contents=snapshot.contents.changed((each.removed, each.added) for each in commits),
        keys={**snapshot.keys, **keys} if keys else snapshot.keys,
        oldest=oldest,
    )
