"""The first few cases of each fuzzer. run.py says how to run more."""

import re
import subprocess
import sys
from pathlib import Path

from fuzz.run import TARGETS

CASES = 40


def test_changed_input_is_read_or_refused():
    command = [sys.executable, "-m", "fuzz.run", "--cases", str(CASES)]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    refusals = dict(re.findall(r"(\w+): (\d+) of", done.stdout))
    assert refusals.keys() == TARGETS.keys()
    assert all(0 < int(count) < CASES for count in refusals.values()), refusals
