"""Runs the blocks of docs/tutorial.md in order. A `text` block is the output of the one before."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from ray_nodes import ray_nodes

import msq
from msq.cli.shell import Shell

ROOT = Path(__file__).parents[2]
STEP = re.compile(r"```(sql|python|sh)\n(.*?)```\n(?:```text\n(.*?)```)?", re.DOTALL)


def test_the_tutorial_gives_what_it_shows(tmp_path, monkeypatch, capfd):
    page = (ROOT / "docs/tutorial.md").read_text()
    steps = STEP.findall(page)
    assert len([shown for _, _, shown in steps if shown]) == page.count("```text") > 0
    left_by_a_reader = shutil.ignore_patterns("warehouse")
    shutil.copytree(ROOT / "examples/tutorial", tmp_path / "tutorial", ignore=left_by_a_reader)
    monkeypatch.chdir(tmp_path / "tutorial")
    monkeypatch.delenv("MSQ_WAREHOUSE", raising=False)
    with msq.connect() as db, ray_nodes(workers=0, head_cpus=1, jobs=True) as nodes:
        shell = Shell(db, "table", variables=())
        variables = os.environ | {"RAY_API_SERVER_ADDRESS": f"http://{nodes.head.webui_url}"}
        run = {
            "sql": lambda code: shell.read(code.splitlines(keepends=True)),
            "python": lambda code: exec(code, {}),
            "sh": lambda code: subprocess.run(["sh", "-ec", code], env=variables, check=True),
        }
        for language, code, shown in steps:
            capfd.readouterr()
            run[language](code)
            output = capfd.readouterr()
            assert not shell.has_failed, output.err
            if shown:
                assert output.out == shown, code
