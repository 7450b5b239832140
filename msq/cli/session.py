"""Runs a script for the command line: rows to standard output, the rest to standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, redirect_stdout
from typing import TYPE_CHECKING

from msq.client import Connection, Result
from msq.cluster.faults import explained
from msq.output import text_formats
from msq.report import StageReport
from msq.statements.outcome import counted

if TYPE_CHECKING:
    import pyarrow as pa
    from rich.progress import Progress

FORMATS = {
    "table": text_formats.table_lines,
    "csv": text_formats.csv_lines,
    "json": text_formats.json_lines,
}


def run_script(
    db: Connection, script: str, output_format: str, max_rows: int | None = None
) -> None:
    rows = sys.stdout.buffer
    # Ray prints its notices to standard output, where they would pass for rows.
    with (
        closing(_Bars() if sys.stderr.isatty() else _Log()) as display,
        redirect_stdout(sys.stderr),
    ):
        for result in db.run_script(script, progress=display.show):
            display.end(result.report.stages)
            with result:  # Its scratch files go before the next statement runs.
                if result.names:
                    rows.writelines(_lines(result, output_format, max_rows))
                    rows.flush()
            if max_rows is not None and result.row_count > max_rows:
                print(
                    rf"Showing {counted(max_rows, 'row')}. \rows all shows every one.",
                    file=sys.stderr,
                )
            for warning in result.report.warnings:
                print(f"Warning: {warning}", file=sys.stderr)
            print(_summary(result), file=sys.stderr)


def _lines(result: Result, output_format: str, max_rows: int | None) -> Iterator[memoryview]:
    batches = result.batches() if max_rows is None else _first(max_rows, result.batches())
    with explained():
        yield from FORMATS[output_format](result.schema, batches)


def _first(rows: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    while rows > 0 and (batch := next(batches, None)) is not None:
        yield batch.slice(0, rows)
        rows -= batch.num_rows


def _summary(result: Result) -> str:
    report = result.report
    facts = [report.message.rstrip(".") or counted(result.row_count, "row")]
    # The message of a dry run or an export has its own counts.
    if report.segments_written and not report.dry_run:
        segments = counted(report.segments_written, "segment")
        facts.append(f"wrote {counted(report.rows_written, 'row')} in {segments}")
    if report.rows_removed and not report.dry_run:
        facts.append(f"removed {counted(report.rows_removed, 'row')}")
    if report.segments_total:
        facts.append(
            f"read {report.segments_read:,} of {counted(report.segments_total, 'segment')}"
        )
    if report.rows_rejected:
        fate = "skipped" if report.dry_run else "set aside in sys.rejects"
        facts.append(f"{counted(report.rows_rejected, 'bad row')} {fate}")
    return f"{'; '.join(facts)} ({report.seconds:.2f} s)"


class _Log:
    """Lines for a log, such as a Ray job's: one for each tenth of a stage, if it takes a while."""

    def __init__(self) -> None:
        self._tenths: dict[int, int] = {}

    def show(self, stages: Sequence[StageReport]) -> None:
        for stage in stages:
            tenths = 10 * stage.tasks_done // stage.tasks
            if self._tenths.get(stage.number) != tenths:
                self._tenths[stage.number] = tenths
                rows = f", {counted(stage.rows, 'row')}" if tenths == 10 else ""
                done = f"{stage.tasks_done:,} of {counted(stage.tasks, 'task')}{rows}"
                done += f"; {stage.nodes:,} nodes" if stage.nodes > 1 else ""
                done += f"; {counted(stage.reruns, 'rerun')}" if stage.reruns else ""
                print(f"stage {stage.number} ({stage.title}): {done}", file=sys.stderr)

    def end(self, stages: Sequence[StageReport]) -> None:
        if self._tenths:
            self.show(stages)
        self.close()

    def close(self) -> None:
        self._tenths = {}


class _Bars:
    """A bar for each stage of a statement that takes a while."""

    def __init__(self) -> None:
        self._progress: Progress | None = None

    def show(self, stages: Sequence[StageReport]) -> None:
        if not stages:
            return
        bars = self._progress = self._progress or _started_bars()
        for at, stage in enumerate(stages):
            if at == len(bars.task_ids):
                bars.add_task("", rows="")
            bars.update(
                bars.task_ids[at],
                description=f"stage {stage.number}: {stage.title}",
                total=stage.tasks,
                completed=stage.tasks_done,
                rows=counted(stage.rows, "row") if stage.tasks_done == stage.tasks else "",
            )

    def end(self, stages: Sequence[StageReport]) -> None:
        if self._progress:
            self.show(stages)
        self.close()

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
        self._progress = None


def _started_bars() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
    from rich.table import Column

    bars = Progress(
        TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
        BarColumn(20),
        MofNCompleteColumn(),
        TextColumn("{task.fields[rows]}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
    )
    bars.start()
    return bars
