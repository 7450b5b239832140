"""Runs a script for the command line: rows to standard output, the rest to standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from typing import TYPE_CHECKING

from msq.cli.progress import progress_display
from msq.client import Connection, Result
from msq.cluster.faults import explained
from msq.output import text_formats
from segments.errors import counted

if TYPE_CHECKING:
    import pyarrow as pa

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
        closing(progress_display()) as display,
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
