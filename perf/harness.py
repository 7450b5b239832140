"""What the benchmarks share: data, peers, timing and the table of ratios."""

import argparse
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import msq

DATA = Path(os.environ.get("MSQ_PERF_DATA", Path(__file__).with_name("data")))
CORES = len(os.sched_getaffinity(0))


def options(description, **extra):
    """--ray and --repeat, and an option for each further name, with that default."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--ray", default="local", help="msq's Ray mode")
    parser.add_argument("--repeat", type=int, default=3, help="timed runs; the median is shown")
    for name, default in extra.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    return parser.parse_args()


def tpch(scale):
    """The folder of TPC-H Parquet files at this scale, generated at first use."""
    folder = DATA / f"sf{scale:g}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        generator = Path(sys.executable).with_name("tpchgen-cli")
        command = [generator, "parquet", "-s", f"{scale:g}", "--output-dir", partial]
        subprocess.run(command, check=True, capture_output=True)
        partial.rename(folder)
    return folder


def parquet(path):
    return f"""TABLE(EXTERN('{{"type":"local","files":["{path}"]}}', '{{"type":"parquet"}}'))"""


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="msq-perf-") as folder:
        yield Path(folder)


@contextmanager
def msq_in(folder, ray):
    with msq.connect(folder / "msq", ray=ray) as db:
        yield db


@contextmanager
def duckdb_in(folder):
    import duckdb

    with duckdb.connect(folder / "duck.db", config={"threads": CORES}) as connection:
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        yield connection


@contextmanager
def clickhouse_in(folder):
    from chdb.session import Session

    with Session(str(folder / "clickhouse")) as session:
        session.query(f"SET max_threads = {CORES}, max_insert_threads = {CORES}")
        yield session


def timed(action, repeat=3, before=None, warm=True):
    """The median seconds of an action, and its last result. `before` is not timed."""
    seconds = []
    for _ in range(repeat + warm):
        if before:
            before()
        started = time.perf_counter()
        result = action()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[warm:]), result


def msq_rows(db, sql, **context):
    table = db.sql(sql, context=context).to_arrow()
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def agree(name, first, second):
    """Stop the benchmark unless two lists of rows are the same, but for rounding."""

    def same(a, b):
        numeric = all(hasattr(value, "as_integer_ratio") for value in (a, b))
        return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-9) if numeric else a == b

    if len(first) != len(second):
        sys.exit(f"{name}: {len(first)} rows against {len(second)}")
    for mine, theirs in zip(first, second, strict=True):
        if len(mine) != len(theirs) or not all(map(same, mine, theirs)):
            sys.exit(f"{name}: the results differ: {mine} against {theirs}")


def folder_bytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def show(*cells, header=False):
    """A row of a Markdown table, printed at once."""
    print("| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells) + " |")
    if header:
        print("|---" * len(cells) + "|")
    sys.stdout.flush()
