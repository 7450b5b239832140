"""INSERT INTO EXTERN(...): a query's rows as files.

Tasks write drafts into a hidden folder. Only those of the attempts that counted are then published,
and the manifest comes last, so a failed export leaves nothing. An export that is executed again
first takes back whatever it had written.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from ingest import destinations
from ingest.destinations import Folder, Prefix
from ingest.errors import invalid
from ingest.splits import joined_batches
from ingest.table_functions import named_arguments
from msq.plan.sinks import TaskSink
from msq.session import Runner, Session
from msq.sql.statements import Export
from msq.statements.export_formats import FileWriter
from msq.statements.outcome import Outcome
from segments.batch import Batch
from segments.errors import Error, counted
from segments.table.transaction import statement_mark

_MANIFEST_FOLDER = "_symlink_format_manifest"
_ROWS_PER_FILE = 5_000_000


class _Draft(NamedTuple):
    name: str
    rows: int
    escaped_formulas: int


@dataclass(frozen=True)
class _DraftWriter:
    destination: Folder | Prefix
    folder: str
    blank: FileWriter
    rows_per_file: int

    def __call__(self, batches: Iterator[Batch], attempt: str) -> list[_Draft]:
        files = groupby(self._numbered(joined_batches(batches)), lambda pair: pair[0])
        return [
            self.write(f"{attempt}-{number}", (batch for _, batch in pairs))
            for number, pairs in files
        ]

    def _numbered(self, batches: Iterator[Batch]) -> Iterator[tuple[int, Batch]]:
        """Each batch, cut where a file ends, with the number of its file."""
        done = 0
        for batch in batches:
            while batch.rows:
                number, filled = divmod(done, self.rows_per_file)
                piece = batch.slice(0, self.rows_per_file - filled)
                yield number, piece
                done, batch = done + piece.rows, batch.slice(piece.rows, batch.rows)

    def write(self, label: str, batches: Iterator[Batch]) -> _Draft:
        name, writer = f"{self.folder}/{label.replace('/', '-')}", replace(self.blank)
        with self.destination.create(name) as file:
            writer.write(file, batches)
        return _Draft(name, writer.rows, writer.escaped_formulas)


def export(statement: Export, session: Session, runner: Runner) -> Outcome:
    writer = writer_for(statement, session)
    destination = writer.destination
    if _take_back(destination, session, (_drafts_of(session), _files_of(session))):
        raise invalid(f"{destination.uri()} is not empty. Export to a new or an empty folder.")
    if session.settings.dry_run:
        return Outcome(message=f"Nothing was exported to {destination.uri()}: this is a dry run.")
    try:
        sink = TaskSink(f"export {statement.format} to {destination.uri()}", writer)
        by_task = [drafts for drafts in runner.consume(statement.plan, sink) if drafts]
        by_task = by_task or [[writer.write("empty", iter(()))]]  # It still shows the columns.
        runner.check_canceled()
        drafts = _publish(by_task, writer, session)
    finally:
        with suppress(Error):  # Readers skip the hidden folder, should it stay.
            destination.remove(writer.folder)
    rows, escaped = sum(d.rows for d in drafts), sum(d.escaped_formulas for d in drafts)
    files = counted(len(drafts), "file")
    message = f"Exported {counted(rows, 'row')} as {files} to {destination.uri()}."
    if escaped:
        message += (
            f" Values that a spreadsheet would run as formulas ({escaped:,}) got a leading"
            " apostrophe; escapeFormulas => 'false' writes them as they are."
        )
    return Outcome(rows_written=rows, message=message)


def _drafts_of(session: Session) -> str:
    return destinations.DRAFTS + statement_mark(session.statement_id, session.now)


def _files_of(session: Session) -> str:
    return f"query-{session.statement_id}-worker"


def _take_back(destination: Folder | Prefix, session: Session, starts: tuple[str, ...]) -> set[str]:
    """Remove the statement's own names that start so, and give the visible ones that are left."""
    names = set(destination.names())
    own = {name for name in names if name.startswith(starts)}
    others = {name for name in names - own if not name.startswith(destinations.DRAFTS)}
    # Another export's manifest would have that export's files beside it.
    if others == {_MANIFEST_FOLDER} and any(name.startswith(_files_of(session)) for name in own):
        destination.remove(others.pop())
    for name in own:
        destination.remove(name)
    return others


def writer_for(statement: Export, session: Session) -> _DraftWriter:
    kind = statement.destination
    if kind not in destinations.ARGUMENTS:
        raise Error("QueryNotSupported", f"An export goes to local(...) or s3(...), not to {kind}.")
    known = (*destinations.ARGUMENTS[kind], "escapeFormulas")
    given = named_arguments(kind, statement.arguments, known)
    escape = given.get("escapeFormulas", "true").lower()
    if escape not in ("true", "false"):
        raise invalid("escapeFormulas must be 'true' or 'false'.")
    names = statement.names
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise invalid(f'Two exported columns are named "{repeated}". Rename one with AS.')
    return _DraftWriter(
        destinations.destination_of(
            kind, given, session.environment.directory, session.environment.access
        ),
        _drafts_of(session) + secrets.token_hex(8),
        FileWriter(statement.format, names, statement.plan.fields, escape == "true"),
        session.settings.rows_per_page or _ROWS_PER_FILE,
    )


def _publish(by_task: list[list[_Draft]], writer: _DraftWriter, session: Session) -> list[_Draft]:
    """The numbers in a name are padded, so that the order of the names is that of the rows."""
    destination = writer.destination
    tasks = [(task, draft) for task, drafts in enumerate(by_task) for draft in drafts]
    task_digits, file_digits = len(str(len(by_task) - 1)), len(str(len(tasks) - 1))
    names: list[str] = []
    try:
        for number, (task, draft) in enumerate(tasks):
            place = f"{task:0{task_digits}}-partition{number:0{file_digits}}"
            names.append(f"{_files_of(session)}{place}.{writer.blank.format}")
            destination.publish(draft.name, names[-1])
        # Of two exports that found the folder empty, only one can create this.
        lines = "".join(f"{destination.manifest_entry(name)}\n" for name in names)
        manifest = lines.encode(errors="surrogateescape")
        destination.create_only(f"{_MANIFEST_FOLDER}/manifest", manifest)
    except BaseException:
        with suppress(Error):
            _take_back(destination, session, (_files_of(session),))
        raise
    return [draft for _, draft in tasks]
