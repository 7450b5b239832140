"""What is known of a statement that was sent to a server."""

from __future__ import annotations

import time
from typing import Literal

import msgspec

from msq.report import Report


class Failure(msgspec.Struct, frozen=True):
    code: str
    message: str


class ResultColumn(msgspec.Struct, frozen=True):
    name: str
    sql_type: str


class Page(msgspec.Struct, frozen=True):
    rows: int
    bytes: int


class Record(msgspec.Struct, frozen=True):
    id: str
    kind: Literal["query", "task"]
    sql: str  # Without secrets.
    created: int  # Milliseconds since 1970.
    state: Literal["RUNNING", "SUCCESS", "FAILED"] = "RUNNING"
    duration_ms: int = 0
    table: str | None = None  # That it changes.
    rows: int | None = None  # Of its result.
    error: Failure | None = None
    report: Report = msgspec.field(default_factory=Report)
    # The rest is known of tasks alone.
    host: str = ""
    port: int = -1
    columns: tuple[ResultColumn, ...] = ()
    pages: tuple[Page, ...] = ()
    stringifies_arrays: bool = True
    is_clustered: bool = False


def now_ms() -> int:
    return time.time_ns() // 1_000_000
