import runpy
from pathlib import Path

from msq.functions import functions

FOLDER = Path(__file__).parents[2] / "docs" / "functions"


def test_the_pages_are_current():
    expected = runpy.run_path(str(FOLDER / "generate.py"))["pages"]()
    written = {page.name: page.read_text(encoding="utf-8") for page in FOLDER.glob("*.md")}
    assert written == expected, "Run: python docs/functions/generate.py"


def test_every_function_is_described():
    assert [e.name for e in functions().values() if not e.internal and not e.doc] == []


def test_every_function_has_a_benchmark(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER.parents[1] / "perf")
    benchmark = runpy.run_path(str(FOLDER.parents[1] / "perf" / "functions.py"))
    assert benchmark["names_without_a_case"]() == set()
