"""JsonPath and jq expressions that are more than a path. A library runs them record by record."""

from __future__ import annotations

import json
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa

from ingest.errors import invalid, missing_extra
from segments.digits import EXACT_INTEGERS
from segments.errors import Error
from segments.json.values import Values

_FUNCTION = re.compile(r"(.*)\.(min|max|avg|stddev|sum|length|size|concat|append)\((.*)\)")
_OF_NUMBERS: dict[str, Callable[[list[float]], float]] = {
    "min": min,
    "max": max,
    "sum": sum,
    "avg": statistics.fmean,
    "stddev": statistics.pstdev,
}


@dataclass(frozen=True, slots=True)
class Program:
    language: str
    text: str

    def __post_init__(self) -> None:
        _compiled(self)


def run(program: Program, documents: Values) -> Values:
    evaluate = _compiled(program)
    results = [json.dumps(evaluate(text)) for text in documents.json().to_pylist()]
    return Values.parse(pa.array(results, pa.large_string()))


@lru_cache(maxsize=256)
def _compiled(program: Program) -> Callable[[str], Any]:
    try:
        return _jq(program.text) if program.language == "jq" else _json_path(program.text)
    except ImportError:
        raise missing_extra(f"The expression {program.text}", "flatten") from None
    except Error:
        raise
    except Exception as error:  # Each library has errors of its own.
        raise invalid(
            f"The {program.language} expression {program.text} is not valid: {error}"
        ) from None


def _jq(text: str) -> Callable[[str], Any]:
    import jq

    # It sees only the record. Within parentheses it cannot import a file, so that is tried first.
    compiled = jq.compile(f"def env: {{}}; def modulemeta: {{}}; {{}} as $ENV | ({text}\n)")
    jq.compile(text)  # On its own too, so that it cannot close the parenthesis.

    def evaluate(document: str) -> Any:
        try:
            result = next(iter(compiled.input_text(document)), None)
        except ValueError as error:
            raise invalid(f"The jq expression {text} failed on {document[:100]}: {error}") from None
        if _has_long_integer(result):
            advice = "use a path field, or tostring"
            raise invalid(f"The jq expression {text} gives an integer that it may round; {advice}.")
        return result

    return evaluate


def _has_long_integer(value: Any) -> bool:
    """jq's numbers are doubles."""
    if isinstance(value, list | dict):
        return any(map(_has_long_integer, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) >= EXACT_INTEGERS


def _json_path(text: str) -> Callable[[str], Any]:
    import jsonpath

    call = _FUNCTION.fullmatch(text)
    path = jsonpath.compile(call[1] if call else text)
    single = isinstance(path, jsonpath.JSONPath) and path.singular_query()
    arguments = [
        _json_path(word) if word.startswith("$") else _constant(word)
        for word in re.findall(r"""\s*((?:"[^"]*"|'[^']*'|[^,])+)""", call[3] if call else "")
    ]

    def evaluate(document: str) -> Any:
        matches = path.findall(document)
        found = (matches[0] if matches else None) if single else matches
        return _apply(call[2], found, [each(document) for each in arguments]) if call else found

    return evaluate


def _constant(word: str) -> Callable[[str], Any]:
    value = word[1:-1] if word.startswith("'") else json.loads(word)
    return lambda document: value


def _apply(function: str, found: Any, arguments: list[Any]) -> Any:
    """The functions that Druid's JsonPath library adds to the language."""
    items = found if isinstance(found, list) else []
    if function in ("length", "size"):
        return len(found) if isinstance(found, list | dict) else None
    if function == "append":
        return items + arguments if isinstance(found, list) else found
    if function == "concat":
        words = [item for item in items if isinstance(item, str)] + arguments
        return "".join(str(word) for word in words if word is not None)
    numbers = [item for item in items + arguments if type(item) in (int, float)]
    return float(_OF_NUMBERS[function](numbers)) if numbers else None
