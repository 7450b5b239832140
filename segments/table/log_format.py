"""The bytes of commits and checkpoints, as docs/table-log.md specifies them."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import msgspec
import pyarrow as pa
import xxhash

from segments.errors import Error
from segments.metadata import Definition, Entry
from segments.soundness import check_definition, check_entry, check_time, require
from segments.types import SqlType

FORMAT_VERSION = 1
_MAGIC = b"MSQLOG"
_HEADER = struct.Struct("<6sHQ")  # Magic, format version, checksum of the rest.
_LENGTH = struct.Struct("<Q")
_Head = TypeVar("_Head")
_UNDECODABLE = (
    *(msgspec.DecodeError, pa.ArrowException, struct.error),
    *(OSError, RecursionError, StopIteration, ValueError),
)
_REMEDIES = {
    "checkpoint": "Delete it: the commits hold all that it does.",
    "rejects": "Delete it: no table depends on it.",
}


class Summary(msgspec.Struct, frozen=True):
    """What a commit did, as the table's history shows it."""

    table: str
    version: int
    time: int
    writer: str  # Random, so that a writer can tell its own commit from any other.
    operation: str
    statement: str = ""
    statement_id: str = ""
    idempotency_key: str | None = None
    rows_added: int = 0
    rows_removed: int = 0
    segments_added: int = 0
    segments_removed: int = 0
    started: int = 0  # The statement's own clock. With its id, the same in every execution of it.

    def is_of(self, statement_id: str, started: int) -> bool:
        return bool(statement_id) and (self.statement_id, self.started) == (statement_id, started)


class Fence(msgspec.Struct, frozen=True):
    """What VACUUM announces before it deletes anything."""

    oldest: int  # The versions before it are freed.
    revoked: tuple[str, ...]  # Writers whose files it takes for leftovers.


class Commit(msgspec.Struct, frozen=True):
    summary: Summary
    added: tuple[Entry, ...] = ()
    removed: tuple[str, ...] = ()
    definition: Definition | None = None  # None leaves it as it was.
    fence: Fence | None = None


class Checkpoint(msgspec.Struct, frozen=True):
    """All that the commits up to a version add up to, but for the segments."""

    version: int
    time: int
    definition: Definition
    keys: dict[str, int]
    oldest: int


class _CommitStart(msgspec.Struct):
    summary: Summary


def encode_commit(commit: Commit) -> bytes:
    _check_commit(commit)  # One that no reader accepts would close the table for good.
    return _framed(msgspec.msgpack.encode(commit))


def decode_commit(content: bytes, where: str) -> Commit:
    with _body(content, where) as body:
        commit = msgspec.msgpack.decode(body, type=Commit)
        _check_commit(commit)
        return commit


def decode_summary(content: bytes, where: str) -> Summary:
    with _body(content, where) as body:
        summary = msgspec.msgpack.decode(body, type=_CommitStart).summary
        _check_summary(summary)
        return summary


def _check_commit(commit: Commit) -> None:
    _check_summary(commit.summary)
    for entry in commit.added:
        check_entry(entry)
    if commit.definition:
        check_definition(commit.definition)
    require(not commit.fence or 0 < commit.fence.oldest <= commit.summary.version, "fence")


def _check_summary(summary: Summary) -> None:
    check_time(summary.time, summary.started)
    counts = summary.rows_added, summary.rows_removed, summary.segments_added
    require(max(*counts, summary.segments_removed, summary.version) < 2**63, "count")


def encode_with_rows(head: msgspec.Struct, rows: pa.RecordBatch) -> bytes:
    """A checkpoint and its segments, or a statement and its rejected rows."""
    encoded, stream = msgspec.msgpack.encode(head), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(stream, rows.schema, options=options) as writer:
        writer.write_batch(rows)
    return _framed(b"".join([_LENGTH.pack(len(encoded)), encoded, stream.getvalue()]))


def decode_with_rows(
    content: bytes, where: str, kind: type[_Head], required: Mapping[str, SqlType] = {}
) -> tuple[_Head, pa.RecordBatch]:
    with _body(content, where) as body:
        end = _LENGTH.size + _LENGTH.unpack_from(body)[0]
        head = msgspec.msgpack.decode(body[_LENGTH.size : end], type=kind)
        rows = pa.ipc.open_stream(pa.py_buffer(body[end:])).read_next_batch()
        rows.validate(full=True)
        found = dict(zip(rows.schema.names, rows.schema.types, strict=True))
        require(all(found.get(name) == required[name].arrow for name in required), "columns")
        if isinstance(head, Checkpoint):
            check_definition(head.definition)
            require(0 < head.oldest <= head.version, "oldest version")
        return head, rows


def damaged(where: str, fault: str) -> Error:
    remedy = _REMEDIES.get(where.rpartition(".")[2], "Restore it from a backup.")
    return Error("CorruptTable", f"The file {where} {fault}. {remedy}")


def _framed(body: bytes) -> bytes:
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, xxhash.xxh3_64_intdigest(body)) + body


@contextmanager
def _body(content: bytes, where: str) -> Iterator[memoryview]:
    if len(content) < _HEADER.size or not content.startswith(_MAGIC):
        raise damaged(where, "does not start as it should")
    _, version, checksum = _HEADER.unpack_from(content)
    if version > FORMAT_VERSION:
        raise Error(
            "UnsupportedFormat",
            f"{where} has format version {version}, and this release of msq reads up to version "
            f"{FORMAT_VERSION}. Upgrade msq.",
        )
    body = memoryview(content)[_HEADER.size :]
    if version == 0 or xxhash.xxh3_64_intdigest(body) != checksum:
        raise damaged(where, "fails its checksum")
    with decoding(where):
        yield body


@contextmanager
def decoding(where: str) -> Iterator[None]:
    try:
        yield
    except _UNDECODABLE as error:
        raise damaged(where, f"cannot be decoded ({error})") from error
