"""What a statement did."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class StageReport:
    number: int
    title: str
    tasks: int
    inputs: tuple[int, ...] = ()  # The stages that it reads.
    tasks_done: int = 0
    rows: int = 0  # That the stage gave out.
    bytes: int = 0
    seconds: float = 0.0
    skew: float = 1.0  # The slowest task's time over the mean.
    spilled_bytes: int = 0  # Written to scratch files for want of memory.
    nodes: int = 0  # How many ran its tasks.
    reruns: int = 0  # Attempts beyond the first, after a loss or as a straggler's backup.
    network_bytes: int = 0  # That its tasks fetched from other nodes.
    source_rows: int = 0  # In the files and segments that it read, before any filter.
    operators: tuple[str, ...] = ()  # Of join, aggregate, window and sort, those that it has.


@dataclass(frozen=True)
class Report:
    rows_written: int = 0
    rows_removed: int = 0
    rows_rejected: int = 0
    segments_written: int = 0
    segments_removed: int = 0
    segments_total: int = 0  # In the tables that were read.
    segments_read: int = 0  # Of those, after pruning.
    stages: tuple[StageReport, ...] = ()
    seconds: float = 0.0
    message: str = ""  # What a statement other than a query has done, in words.
    dry_run: bool = False  # If so, the counts are of what would have changed.
    warnings: tuple[str, ...] = ()
    segment_paths: tuple[str, ...] = field(default=(), repr=False)  # Of the segments read.
