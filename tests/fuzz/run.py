"""Mutation fuzzers for msq's own parsers. From tests/: `python -m fuzz.run --cases 5000 segments`.

A case must succeed or raise an `msq.Error` that explains itself, soon and in bounded memory. Each
one that does not is printed with its seed, which `--first SEED --cases 1` runs again.
"""

import argparse
import contextlib
import multiprocessing
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

from compatibility import make
from fuzz import files, texts

import msq

TARGETS = {
    target.__name__: target
    for target in (
        *(texts.statements, texts.specs, texts.times, texts.json_paths),
        *(files.segments, files.logs, files.sketches),
    )
}
UNEXPLAINED = ("UnknownError", "NotEnoughMemory")
MAX_CPU_SECONDS = 60  # For a case, which may have to compile kernels.
MAX_RESIDENT_BYTES = 1 << 30
MAX_ALLOCATED_BYTES = 4 << 30


def run_case(sample, target, seed):
    """Whether msq refused any of it."""
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)  # Its signal ends the process.
    refused = False
    with tempfile.TemporaryDirectory(dir=sample.parent) as parent:
        folder = shutil.copytree(sample, Path(parent, "case"))
        with contextlib.chdir(folder), msq.connect("warehouse", ray="off") as db:
            for sql in TARGETS[target](random.Random(seed)):
                try:
                    db.sql(sql).to_arrow().validate(full=True)
                except Exception as error:
                    if not isinstance(error, msq.Error) or error.code in UNEXPLAINED:
                        raise AssertionError(f"{str(error)[:200]!a} in {sql[:400]!a}") from error
                    refused = True
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    if peak > MAX_RESIDENT_BYTES:
        raise MemoryError(f"It took {peak:,} bytes.")
    return refused


def limited_process():
    limit = (resource.RLIMIT_DATA, (MAX_ALLOCATED_BYTES, MAX_ALLOCATED_BYTES))
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), resource.setrlimit, limit)


def fuzz(sample, targets, seeds):
    """Gives the number of faults."""
    process, faults = limited_process(), 0
    for target in targets:
        refusals = 0
        for seed in seeds:
            try:
                refusals += process.submit(run_case, sample, target, seed).result()
            except Exception as fault:
                faults += 1
                print(f"{target}, seed {seed}: {type(fault).__name__}: {fault}", flush=True)
                if len(seeds) == 1:
                    print(fault.__cause__)
                if isinstance(fault, BrokenExecutor | MemoryError):
                    process.shutdown()
                    process = limited_process()
        print(f"{target}: {refusals} of {len(seeds)} refused", flush=True)
    process.shutdown()
    return faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=", ".join(TARGETS))
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sample = Path(scratch, "sample")
        make.write(sample / "warehouse", indexed_rows=9000)
        for name, content in texts.INPUT_FILES.items():
            (sample / name).write_text(content)
        seeds = range(options.first, options.first + options.cases)
        sys.exit(fuzz(sample, options.targets, seeds) > 0)
