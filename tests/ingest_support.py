"""Helpers for the tests of external input."""

import json

from support import rows


def extern(source, format=None, columns=None):
    """TABLE(EXTERN(...)) over a source, or over a local path."""
    if not isinstance(source, dict):
        source = {"type": "local", "files": [str(source)]}
    format = {"type": format} if isinstance(format, str) else format or {}
    arguments = ", ".join(quoted(json.dumps(each)) for each in (source, format))
    return f"TABLE(EXTERN({arguments}))" + (f" EXTEND ({columns})" if columns else "")


def quoted(text):
    return "'" + str(text).replace("'", "''") + "'"


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def everything(db, source, **context):
    return rows(db, f"SELECT * FROM {source}", **context)


def types_of(db, source):
    schema = db.sql(f"SELECT * FROM {source}").to_arrow().schema
    return {field.name: field.metadata[b"sql_type"].decode() for field in schema}


def warnings_of(db, source):
    return " ".join(db.sql(f"SELECT * FROM {source}").report.warnings)


def rejects_of(db, source, **context):
    """The rows that a load kept, and the line, column and value of those that it set aside."""
    context = {"maxParseExceptions": -1, **context}
    report = db.sql(
        f"INSERT INTO t SELECT * FROM {source} PARTITIONED BY ALL", context=context
    ).report
    rejects = rows(db, "SELECT line, column_name, raw_value FROM sys.rejects ORDER BY line")
    assert report.rows_rejected == len(rejects)
    return report.rows_written, rejects
