"""A statement's progress by stage, on standard error."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msq.report import StageReport
from segments.errors import counted

if TYPE_CHECKING:
    from rich.progress import Progress


def progress_display() -> _Bars | _Log:
    can_redraw = sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
    return _Bars() if can_redraw else _Log()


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
