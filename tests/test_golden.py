"""Runs tests/golden/*.sql, each in a warehouse of its own.

A file is statements, each ending with `;` at the end of a line. The lines right after one that
start with `-->` are its expected result: a JSON array for each row, in order (so use ORDER BY), or
`error CODE: part of the message`. A statement with no such lines must succeed and give no rows.
Times and dates are ISO text. `${TMP}` is an empty folder.

Every file runs with the default settings, and again with many small tasks and little memory, but
for EXPLAIN, whose stages differ then. With MSQ_WRITE_GOLDEN=1 the actual results are written into
the files; read the difference before you keep it.
"""

import datetime
import json
import os
import re
from pathlib import Path

import pytest

import msq

FILES = sorted(Path(__file__).with_name("golden").glob("*.sql"))
CASE = re.compile(r"(?P<sql>.*?;[ \t]*\n)(?P<expected>(?:-->.*?\n)*)", re.DOTALL)
CONTEXTS = {"default": {}, "scattered": {"rowsPerTask": 2, "memoryLimit": 2000}}


def spelled(value):
    if isinstance(value, datetime.datetime):
        return value.isoformat().replace("+00:00", "Z")
    return value.isoformat() if isinstance(value, datetime.date) else value.hex()


def outcome(db, sql, context, expected):
    try:
        table = db.sql(sql, context=context).to_arrow()
    except msq.Error as error:
        code, _, part = expected.removeprefix("--> error ").strip().partition(": ")
        if code == error.code and part and part in error.message:
            return expected
        return f"--> error {error.code}: {error.message.splitlines()[0]}\n"
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return "".join(f"--> {json.dumps(row, default=spelled, ensure_ascii=False)}\n" for row in rows)


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_golden_file(db, tmp_path, path, context):
    text, actual = path.read_text(), ""
    for case in CASE.finditer(text):
        sql, result = case["sql"], case["expected"]
        if context == "default" or not re.search(r"^EXPLAIN", sql, re.MULTILINE):
            result = outcome(db, sql.replace("${TMP}", str(tmp_path)), CONTEXTS[context], result)
        actual += sql + result.replace(str(tmp_path), "${TMP}")
    if os.environ.get("MSQ_WRITE_GOLDEN") and context == "default":
        path.write_text(actual)
    assert actual == text
