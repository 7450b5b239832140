"""`msq shell`, through a pseudo-terminal and through a pipe."""

import os
import re
import select
import signal
import stat
import subprocess
import sys
import termios
import time

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from support import rows

from msq.cli.completion import SqlCompleter

SHELL = [sys.executable, "-m", "msq", "shell", "--ray", "off"]
ENDLESS = (
    "INSERT INTO never SELECT SUM(MOD(n, 7)) AS total FROM range(20000000000) AS n"
    " PARTITIONED BY ALL;"
)
CTRL_C, CTRL_D, CTRL_R, UP = "\x03", "\x04", "\x12", "\x1b[A"
PROMPT_IS_READING = "\x1b[?2004h"  # It asks for bracketed paste once the terminal is raw.
TIMING = r"\(\d+\.\d\d s\)"


class Terminal:
    def __init__(self, home, kind):
        self.master, slave = os.openpty()
        termios.tcsetwinsize(slave, (40, 200))
        variables = {"HOME": str(home), "TERM": kind, "PROMPT_TOOLKIT_NO_CPR": "1"}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *SHELL],  # So that Ctrl-C becomes a signal.
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=home,
            env=os.environ | variables,
        )
        os.close(slave)
        self.unread = ""
        self.wait_for_prompt()

    def wait_for(self, pattern):
        """What was written up to the pattern's end."""
        deadline = time.monotonic() + 120
        while not (found := re.search(pattern, self.unread)):
            left = max(deadline - time.monotonic(), 0)
            assert select.select([self.master], [], [], left)[0], self.unread
            self.unread += os.read(self.master, 1 << 16).decode(errors="replace")
        seen, self.unread = self.unread[: found.end()], self.unread[found.end() :]
        return seen.replace("\r", "")

    def wait_for_prompt(self):
        return self.wait_for(re.escape(PROMPT_IS_READING))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def enter(self, keys):
        self.type(f"{keys}\r")
        return self.wait_for_prompt()


@pytest.fixture
def start(tmp_path):
    started = []

    def new_terminal(kind="xterm"):
        started.append(Terminal(tmp_path, kind))
        return started[-1]

    yield new_terminal
    for terminal in started:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.master)


@pytest.fixture
def visits(db):
    db.sql("""
        INSERT INTO visits SELECT 'NZ' AS country, 1 AS "page size", 2 AS "from" PARTITIONED BY ALL;
        INSERT INTO "two words" SELECT 1 AS colour PARTITIONED BY ALL
    """)


@pytest.mark.usefixtures("visits")
def test_a_session(start):
    terminal = start()
    assert re.search(rf"\na;\\nb\n1 row {TIMING}", terminal.enter("SELECT 'a;\rb'\rAS t;"))
    assert 'Did you mean "country"' in terminal.enter("SELECT contry FROM visits;")
    terminal.enter("SET sqlTimeZone = 'Asia/Tokyo'; SELECT 1;")
    assert "T09:00:00.000+09:00" in terminal.enter("SELECT MILLIS_TO_TIMESTAMP(0);")
    assert "page size" in terminal.enter(r"\d visits")

    shown = terminal.enter("SELECT n FROM range(5000) AS n ORDER BY n;")
    assert "\n99\nShowing 100 rows" in shown and "5,000 rows" in shown
    terminal.enter(r"\rows all")
    assert "\n4999\n" in terminal.enter(UP + UP)

    terminal.type("SELECT coun\t")
    terminal.wait_for("COUNT")  # The menu.
    terminal.type(CTRL_C)
    terminal.wait_for_prompt()
    terminal.type("SELECT * FROM vi\t")
    terminal.wait_for("sits")
    assert "NZ" in terminal.enter(";")
    terminal.type(CTRL_D)
    assert terminal.process.wait(120) == 0


def test_ctrl_c_stops_only_the_statement(start, db):
    terminal = start()
    for _ in range(2):
        terminal.type(f"{ENDLESS}\r")
        terminal.wait_for("stage 0")
        terminal.type(CTRL_C)
        assert "Stopped." in terminal.wait_for_prompt()
    assert "\n42\n" in terminal.enter("SELECT 6 * 7 AS n;")
    terminal.process.terminate()
    assert terminal.process.wait(120) == 128 + signal.SIGINT
    assert rows(db, "SHOW TABLES") == []


def test_a_dumb_terminal_shows_progress_and_keeps_an_early_ctrl_d(start):
    terminal = start("dumb")
    terminal.type(f"{ENDLESS}\r")
    terminal.wait_for(r"stage 0 \(")
    terminal.type(CTRL_D)
    terminal.process.send_signal(signal.SIGINT)  # The key would discard what has been typed.
    assert terminal.process.wait(120) == 0
    assert termios.tcgetattr(terminal.master)[-1][termios.VEOF] == CTRL_D.encode()


def test_history_is_private_and_holds_no_secret(start, tmp_path):
    terminal = start()
    terminal.enter("SELECT 6 *\r7 AS n;")
    terminal.enter("""SELECT '{"secretAccessKey": "hunter2"}' AS spec;""")
    terminal.enter("SELECT nothing(password => 'hunter2');")
    terminal.type("exit\r")
    assert terminal.process.wait(120) == 0
    history = tmp_path / ".msq_history"
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    assert "password => '***'" in history.read_text()
    assert "hunter2" not in history.read_text()

    terminal = start()
    terminal.wait_for("msq>")
    assert "\n42\n" in terminal.enter(f"{CTRL_R}6 *\r")


def test_a_pipe_is_run_as_it_comes(tmp_path):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*SHELL, "--format", "csv", "--var", "name=t"]
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
        print("SELECT 1\nAS one; -- a comment", file=process.stdin, flush=True)
        assert [process.stdout.readline() for _ in range(2)] == ["one\n", "1\n"]
        output, errors = process.communicate(r"""
            SET dryRun = maybe; INSERT INTO skipped SELECT 1 AS n PARTITIONED BY ALL;
            INSERT INTO ${name} SELECT 1 AS n PARTITIONED BY ALL;
            -- A comment before a command.
            \dt
            \df ipv4_p
            \nothing
            \format json
            SELECT n FROM t
        """)
    tables, table, heading, signature, row = output.splitlines()
    assert (tables, table, heading, row) == ("table_name", "t", "signature", '{"n":1}')
    assert signature.startswith("IPV4_PARSE(")
    assert "Skipped 1 later statement." in errors and r"\nothing is not a command" in errors
    assert process.returncode == 1


@pytest.mark.usefixtures("visits")
@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("SELECT * FROM v|", ["visits"]),
        ('SELECT 1 FROM visits JOIN "tw|', ['"two words"']),
        (r"\d sys.seg|", ["sys.segments"]),
        ("SELECT col| FROM visits", ["COLUMN"]),
        ("SELECT col|", ["colour", "COLUMN"]),
        ("SELECT v.| FROM visits v", ["__time", "country", '"page size"', '"from"']),
        ("SELECT num_ro| FROM sys.segments", ["num_rows"]),
        ("SELECT time_fl|", ["TIME_FLOOR"]),
        ("SET rowsPerS|", ["rowsPerSegment"]),
        ("UPDATE visits SET countr|", ["country"]),
        ("SELECT 'sel|", []),
    ],
)
def test_completion(db, entry, expected):
    document = Document(entry.replace("|", ""), entry.index("|"))
    completions = SqlCompleter(db).get_completions(document, CompleteEvent())
    assert [completion.text for completion in completions] == expected
