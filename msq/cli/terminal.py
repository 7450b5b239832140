"""The shell's prompt: editing, history and Ctrl-C."""

from __future__ import annotations

import os
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output

from msq.cli.completion import SqlCompleter
from msq.cli.shell import Shell, is_complete
from msq.cli.signals import Terminated, stop_on_signals, stopped
from msq.client import Connection
from msq.sql.script import StatementText

_ROWS_SHOWN = 100


@contextmanager
def _ctrl_d_as_a_key() -> Iterator[None]:
    """Typed while a statement runs, the terminal would take it, and the prompt never see it."""
    usual, changed = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    changed[-1][termios.VEOF] = os.fpathconf(sys.stdin.fileno(), "PC_VDISABLE")
    termios.tcsetattr(sys.stdin, termios.TCSANOW, changed)
    try:
        yield
    finally:
        with suppress(termios.error):  # The terminal has been closed.
            termios.tcsetattr(sys.stdin, termios.TCSANOW, usual)


@_ctrl_d_as_a_key()
def converse(shell: Shell, catalog: Connection) -> None:
    if sys.stdout.isatty():
        shell.max_table_rows = _ROWS_SHOWN
    prompt: PromptSession[str] = PromptSession(
        "msq> ",
        multiline=True,
        prompt_continuation="...> ",
        history=_history(),
        enable_history_search=True,
        complete_while_typing=False,
        key_bindings=_keys(),
        output=create_output(always_prefer_tty=True),
    )
    print(r"End a statement with a semicolon. \? gives help, and \q leaves.", file=sys.stderr)
    while not shell.has_quit:
        entry = None
        try:
            stop_on_signals()  # Anew, so that one Ctrl-C does not mute the next statement's.
            entry = prompt.prompt(completer=SqlCompleter(catalog))
            shell.enter(entry)
        except EOFError:
            return
        except Terminated:
            raise
        except KeyboardInterrupt as interruption:
            if entry is not None:
                print(stopped(interruption), file=sys.stderr)


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def enter(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if is_complete(buffer.text):
            buffer.validate_and_handle()
        else:
            buffer.newline(copy_margin=False)

    return keys


class _HistoryWithoutSecrets(FileHistory):
    """The session itself still recalls an entry whole."""

    def store_string(self, string: str) -> None:
        with suppress(OSError):  # A full disk is no reason to lose the statement.
            super().store_string(StatementText(string).without_secrets)


def _history() -> History:
    try:
        path = Path.home() / ".msq_history"
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        if path.is_file():  # And not a link to /dev/null.
            path.chmod(0o600)
    except (OSError, RuntimeError) as fault:
        print(f"Warning: The history will not be saved: {fault}", file=sys.stderr)
        return InMemoryHistory()
    return _HistoryWithoutSecrets(path)
