"""`msq shell`: runs statements and commands as they are typed, or as they come through a pipe."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msq.cli.script import FORMATS, run_script
from msq.cli.variables import with_variables
from msq.client import Connection
from msq.sql.script import split_script
from segments.errors import Error, counted

HELP = r"""A statement may take several lines, and ends with a semicolon. A SET lasts.

  \dt, \d          List the tables
  \d NAME          List a table's columns
  \df [TEXT]       List the functions whose names contain TEXT
  \format FORMAT   Write rows as a table, as csv or as json
  \rows N          Show at most N rows of a table, or all
  \?, help         Show this text
  \q, quit, exit   Leave, as does Ctrl-D

Tab completes a name. Up and Ctrl-R search the history. Ctrl-C stops the statement."""

_COMMAND = re.compile(r"\s*(?:(\\\S*|\.[a-z]+\b)(.*?)|(help|quit|exit))[\s;]*", re.I | re.DOTALL)
_LAST_LINE = re.compile(r"(;|\*/)\s*(--|/\*|$)")  # Any other is spared a scan of the whole entry.
_ALIASES = {
    **dict.fromkeys([r"\h", r"\help", ".help", "help"], r"\?"),
    **dict.fromkeys([r"\quit", ".quit", ".exit", "quit", "exit"], r"\q"),
    ".tables": r"\dt",
    ".schema": r"\d",
}


def is_complete(entry: str) -> bool:
    """Whether it is a command, or holds no statement that lacks its semicolon."""
    try:
        return bool(_COMMAND.fullmatch(entry)) or split_script(f"{entry}\n.")[-1].text == "."
    except Error:  # A quote or a comment is still open.
        return False


@dataclass
class Shell:
    db: Connection
    output_format: str
    variables: Sequence[str]
    max_table_rows: int | None = None
    has_failed: bool = False
    has_quit: bool = False

    def read(self, lines: Iterable[str]) -> None:
        """Enter the lines as a person would. The last statement needs no semicolon."""
        pending: list[str] = []
        for line in lines:
            pending.append(line)
            may_end = len(pending) == 1 or _LAST_LINE.search(line)
            if may_end and is_complete(entry := "".join(pending)):
                self.enter(entry)
                pending = []
            if self.has_quit:
                return
        self.enter("".join(pending))

    def enter(self, entry: str) -> None:
        try:
            if command := _COMMAND.fullmatch(entry):
                name = (command[1] or command[3]).lower()
                self._command(_ALIASES.get(name, name), (command[2] or "").strip())
            else:
                self._statements(entry)
        except Error as error:
            self.has_failed = True
            print(f"Error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)

    def _statements(self, entry: str) -> None:
        # One at a time, because only a SET that is sent alone changes the connection.
        statements = split_script(with_variables(entry, self.variables))
        for number, statement in enumerate(statements, 1):
            try:
                self._run(statement.text)
            except Error as error:
                if left := len(statements) - number:
                    error.add_note(f"Skipped {counted(left, 'later statement')}.")
                raise

    def _run(self, statement: str) -> None:
        most = self.max_table_rows if self.output_format == "table" else None
        run_script(self.db, statement, self.output_format, most)

    def _command(self, name: str, argument: str) -> None:
        match name, argument:
            case r"\q", "":
                self.has_quit = True
            case r"\?", "":
                print(HELP, flush=True)
            case r"\dt" | r"\d", "":
                self._run("SHOW TABLES")
            case r"\d", source if len(split_script(source)) == 1:
                self._statements(f"DESCRIBE {source}")
            case r"\df", text if re.fullmatch(r"\w*", text):
                listing = f"""SELECT SIGNATURES AS signature FROM INFORMATION_SCHEMA.ROUTINES
                    WHERE ICONTAINS_STRING(ROUTINE_NAME, '{text}') GROUP BY 1 ORDER BY 1"""
                run_script(self.db, listing, self.output_format)
            case r"\format", chosen if chosen in FORMATS:
                self.output_format = chosen
            case r"\rows", count if re.fullmatch(r"all|[0-9]{1,18}", count):
                self.max_table_rows = None if count == "all" else int(count)
            case _:
                message = rf"{name} is not a command, or not with this argument. \? lists them."
                raise Error("InvalidInput", message)
