"""Writes the pages of this folder from the registries: `python docs/functions/generate.py`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from msq.functions import Function, functions
from msq.functions.aggregates import aggregates
from msq.functions.registry import refusals
from msq.functions.windows import window_functions
from segments.types import NULL, SqlType

FOLDER = Path(__file__).parent
TITLES = {
    "operators": "Operators",
    "conditional": "Conditions and casts",
    "numeric": "Numbers",
    "string": "Text",
    "time": "Time",
    "arrays": "Arrays",
    "multi-value": "Multi-value strings",
    "json": "JSON",
    "ip": "IP addresses",
    "sketches": "Sketches",
    "aggregates": "Aggregates",
    "windows": "Window functions",
}
NOTICE = "<!-- Written by docs/functions/generate.py from the functions' docstrings. -->"
RULES = """\
These rules hold unless an entry says otherwise.

- A scalar function gives NULL if any argument is NULL.
- Arguments are cast to the type shown, as `CAST` would do it. NUMBER is BIGINT if every such
  argument is an integer, and otherwise DOUBLE.
- Positions in text start at 1 and count UTF-16 units. A character of two units is never split.
- A function of a multi-value string applies to each value and gives a multi-value string. A test
  of one holds if it does for any value, and `NOT` and `<>` negate that answer. Two different
  multi-value strings in one expression give every pairing of their values.
- An array is not a multi-value string: a function of single values refuses it.
- A function can make at most 2 GiB of text from one batch of up to 131,072 rows.
- An argument of a comparison or a condition can expand to at most 50,000 operations.
"""


def pages() -> dict[str, str]:
    """The text of each file."""
    topics: dict[str, list[Function]] = defaultdict(list)
    for entry in _public(functions()):
        topics[entry.page].append(entry)
    topics["aggregates"] += _public(aggregates())
    topics["windows"] += _public(window_functions())
    ordered = [*(t for t in TITLES if t in topics), *sorted(topics.keys() - TITLES.keys())]
    texts = {f"{topic}.md": _page(topic, topics[topic]) for topic in ordered}
    return {**texts, "README.md": _index({topic: topics[topic] for topic in ordered})}


def _public(entries: Mapping[str, Function]) -> list[Function]:
    return [e for name, e in sorted(entries.items()) if name == e.name and not e.internal]


def _title(topic: str) -> str:
    return TITLES.get(topic, topic.capitalize())


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _page(topic: str, entries: list[Function]) -> str:
    sections = [
        f"# {_title(topic)}",
        NOTICE,
        "[All functions, and the rules they share](README.md)",
    ]
    for entry in entries:
        has_type = isinstance(entry.returns, SqlType) and entry.returns != NULL
        sections += [
            f"## `{entry.name}`",
            f"`{entry.signature}`" + (f" → {entry.returns}" if has_type else ""),
            entry.doc,
        ]
        if entry.aliases:
            sections.append(f"Also called {_names(entry.aliases)}.")
    return "\n\n".join(sections) + "\n"


def _index(topics: Mapping[str, list[Function]]) -> str:
    lines = ["# Functions", "", NOTICE, "", RULES, "| Page | Names |", "|---|---|"]
    for topic, entries in topics.items():
        names = _names(sorted(name for e in entries for name in (e.name, *e.aliases)))
        lines.append(f"| [{_title(topic)}]({topic}.md) | " + names.replace("|", r"\|") + " |")
    by_reason = defaultdict(list)
    for name, reason in sorted(refusals().items()):
        by_reason[reason].append(name)
    lines += ["", "## Druid's functions that are refused", "", "| Names | Why |", "|---|---|"]
    lines += [f"| {_names(names)} | {reason} |" for reason, names in by_reason.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for file_name, text in pages().items():
        (FOLDER / file_name).write_text(text, encoding="utf-8")
