"""Reruns every benchmark, puts its tables into docs/performance.md, and draws docs/speed.svg.

    python perf/everything.py [PART OF A COMMAND ...]

The page says what is run: each `<!-- COMMAND -->` there is followed by that command's output.
"""

import re
import subprocess
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

PERF = Path(__file__).parent
PAGE, CHART = (PERF.parent / "docs" / name for name in ("performance.md", "speed.svg"))
BLOCK = re.compile(r"<!-- (\w+\.py[^\n]*) -->\n(.*?)<!-- end -->", re.DOTALL)
BLUE, AMBER, GREY = "#2f6fb3", "#c9822b", "#555555"


def rerun(wanted):
    for command, _ in BLOCK.findall(PAGE.read_text()):
        if any(part in command for part in wanted or [""]):
            print(command, file=sys.stderr)
            run = [sys.executable, *command.split()]
            output = subprocess.run(run, cwd=PERF, stdout=subprocess.PIPE, text=True, check=True)
            head = f"<!-- {command} -->\n"
            before, _, rest = PAGE.read_text().partition(head)
            after = rest[rest.index("<!-- end -->") :]
            PAGE.write_text(f"{before}{head}\n{output.stdout.strip()}\n\n{after}")


def column(output, heading):
    """Each row's name and its first number under that heading, from the table that has it."""
    table = next(part for part in output.split("\n\n") if f"| {heading} |" in part)
    names, _, *rows = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    return {row[1]: float(re.search(r"[\d.]+", row[names.index(heading)])[0]) for row in rows}


def speeds():
    """By kind of work: msq's speed over the fastest peer's."""
    outputs = {command: output.strip() for command, output in BLOCK.findall(PAGE.read_text())}

    def of(script):
        return [output for command, output in outputs.items() if command.startswith(script)]

    against = "Speed against the fastest"
    tuned, untuned = (float(re.search(r"queries: ([\d.]+)", each)[1]) for each in of("dashboard"))
    return {
        "Load from Parquet": column(of("load")[0], against),
        "Load from text": column(of("inputs")[0], against),
        "Query": {
            "dashboard, geometric mean": tuned,
            "dashboard, second set": untuned,
            "TPC-H, against DuckDB": 1 / column(of("tpch")[0], "Time against DuckDB")["Total"],
        },
    }


def draw(groups):
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "msq", "font.size": 9})
    sizes = [len(group) for group in groups.values()]
    figure = Figure(figsize=(7, 1.2 + 0.27 * sum(sizes)), layout="constrained")
    plots = figure.subplots(len(groups), sharex=True, height_ratios=sizes)
    for plot, (title, group) in zip(plots, groups.items(), strict=True):
        colours = [BLUE if speed >= 1 else AMBER for speed in group.values()]
        bars = plot.barh(list(group), list(group.values()), color=colours, height=0.65)
        plot.bar_label(bars, fmt="%.1fx", padding=3, bbox={"color": "white", "pad": 0.5})
        plot.axvline(1, color=GREY, linewidth=0.8)
        plot.axvline(2, color=GREY, linewidth=0.8, linestyle=":", zorder=0)
        plot.set_title(title, loc="left", fontweight="bold", fontsize=9)
        plot.invert_yaxis()
        plot.margins(x=0.08)
        plot.tick_params(length=0)
        plot.spines[:].set_visible(False)
    plots[-1].set_xlabel("msq's speed on Ray, as a multiple of the faster of ClickHouse and DuckDB")
    figure.savefig(CHART, metadata={"Date": None, "Creator": None, "Format": None, "Type": None})


if __name__ == "__main__":
    rerun(sys.argv[1:])
    draw(speeds())
