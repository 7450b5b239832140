"""The `msq` command, as a process."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from msq.cli.variables import with_variables
from msq.output.text_formats import csv_lines
from segments.errors import Error

AWKWARD_ROW = """
    SELECT 'a,"b"' AS text, '' AS blank, CAST(NULL AS VARCHAR) AS nothing, 1.5 AS number,
           ARRAY[1, 2] AS list, TIMESTAMP '2020-06-01 12:00:00' AS moment
"""


@pytest.fixture
def run(tmp_path):
    def command(*arguments, **variables):
        program = [sys.executable, "-m", "msq", *arguments]
        environment = {**os.environ, **variables}
        return subprocess.run(
            program, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return command


def test_a_script_loads_and_queries(run, tmp_path):
    (tmp_path / "load.sql").write_text(
        "INSERT INTO ${table} SELECT '${name}' AS name, 12 AS n PARTITIONED BY ALL;\n"
        "SELECT name, n FROM t"
    )
    done = run("run", "load.sql", "--var", "table=t", "--var", "name=it's\x1b")
    assert done.stdout == "name    n\n-----  --\nit's\ufffd  12\n"
    assert "read 1 of 1 segment" in done.stderr
    assert (tmp_path / "warehouse").is_dir()


def test_csv(run):
    done = run("sql", f"SET sqlTimeZone = 'Asia/Kolkata'; {AWKWARD_ROW}", "--format", "csv")
    assert done.stdout.splitlines() == [
        "text,blank,nothing,number,list,moment",
        '"a,""b""","",,1.5,"[1,2]",2020-06-01T12:00:00.000+05:30',
    ]


def test_json(run):
    assert json.loads(run("sql", AWKWARD_ROW, "--format", "json").stdout) == {
        "text": 'a,"b"',
        "blank": "",
        "nothing": None,
        "number": 1.5,
        "list": [1, 2],
        "moment": "2020-06-01T12:00:00.000Z",
    }


@pytest.mark.parametrize(
    ("zone", "moment", "offset"),
    [
        ("America/New_York", "2050-07-01T00:00:00", "-04:00"),
        ("America/New_York", "1800-01-01T00:00:00", "-04:56:02"),
        ("GMT+2", "2020-01-01T00:00:00", "+02:00"),
        ("Z", "2020-01-01T00:00:00", "Z"),
    ],
)
def test_times_are_shown_as_their_zone_reads_them(db, zone, moment, offset):
    query = f"SELECT TIME_PARSE(t) AS t FROM (VALUES ('{moment}'), (NULL)) AS v(t)"
    result = db.sql(query, context={"sqlTimeZone": zone})
    text = b"".join(csv_lines(result.schema, result.batches())).decode()
    assert text == f"t\n{moment}.000{offset}\n\n"


def test_far_years_are_written_out(db):
    millis = [3 * 10**15 + 1, -(3 * 10**15) - 1, 3 * 10**14, 0]
    values = ", ".join(f"({value})" for value in [*millis, "NULL"])
    time = "MILLIS_TO_TIMESTAMP(n)"
    result = db.sql(f"SELECT {time}, CAST({time} AS DATE) FROM (VALUES {values}) AS v(n)")
    lines = b"".join(csv_lines(result.schema, result.batches())).decode().splitlines()
    times = np.array(millis, "datetime64[ms]")
    assert lines[1:] == [*(f"{time}Z,{time.astype('datetime64[D]')}" for time in times), ","]


def test_summaries_claim_only_what_was_done(run):
    script = """
        INSERT INTO t SELECT * FROM (VALUES (1), (2)) AS v(n) PARTITIONED BY ALL;
        INSERT INTO EXTERN(local(exportPath => 'out')) AS CSV SELECT n FROM t;
        SET dryRun = true;
        REPLACE INTO t OVERWRITE ALL SELECT 3 AS n PARTITIONED BY ALL
    """
    lines = run("sql", script).stderr.splitlines()
    load, export, dry_run = (line for line in lines if not line.startswith("stage"))
    assert "; wrote 2 rows in 1 segment" in load
    assert export.startswith("Exported 2 rows") and "wrote" not in export
    assert dry_run.startswith("Dry run") and ";" not in dry_run


def test_a_cluster_that_is_not_there_is_an_error(run):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        done = run("sql", "SELECT 1", "--ray", address, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    assert f"ClusterUnavailable: Cannot join the Ray cluster at {address}" in done.stderr


def test_a_full_output_is_an_error():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "msq", "sql", "SELECT 1"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith("Error: Cannot write the output: No space left on device.\n")


def test_a_mistake_shows_its_place_and_no_traceback(run):
    done = run("sql", "SELECT\n  colour FROM (VALUES (1)) AS t(color)")
    assert (done.returncode, done.stdout) == (1, "")
    assert "line 2, column 3" in done.stderr
    assert '"color"' in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("script", "given", "expected"),
    [
        ("'${v}'", "x'; DROP TABLE t; --", "'x''; DROP TABLE t; --'"),
        ('"${v}"', 'a"b', '"a""b"'),
        ("""'{"files":["${v}"]}'""", 'a"],"x', """'{"files":["a\\"],\\"x"]}'"""),
        ("1 -${v}", "-5", "1 - -5"),
        ("'$${v}' -- ${other}", "1", "'${v}' -- ${other}"),
    ],
)
def test_a_variable_stays_one_value(script, given, expected):
    assert with_variables(script, [f"v={given}"]) == expected


@pytest.mark.parametrize("assignments", [["v=1 OR TRUE"], ["w=1"], ["v"]])
def test_an_unsafe_or_missing_variable_is_refused(assignments):
    with pytest.raises(Error):
        with_variables("SELECT ${v}", assignments)
