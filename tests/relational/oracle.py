"""The same tables in msq and in DuckDB, and a comparison of their answers."""

import math

import duckdb
from support import load, rows


class Pair:
    def __init__(self, db):
        self.db = db
        self.duck = duckdb.connect(
            config={
                "threads": 1,
                "integer_division": True,
                "default_null_order": "nulls_first_on_asc_last_on_desc",
                "autoinstall_known_extensions": False,
            }
        )
        # Its statistics leave NaN out, and its rewrites have changed answers.
        self.duck.execute("PRAGMA disable_optimizer")
        # Its AND and OR do not shield a division as msq's do.
        self.duck.execute("CREATE MACRO div(a, b) AS a // NULLIF(b, 0)")

    def add(self, name, table, layout="PARTITIONED BY ALL", **context):
        load(self.db, name, table, layout, **context)
        self.duck.from_arrow(table).create(name)

    def check(self, sql, contexts, ordered=False):
        expected = _comparable(self.duck.execute(sql).fetchall(), ordered)
        for context in contexts:
            found = _comparable(rows(self.db, sql, **context), ordered)
            assert found == expected, f"{sql}\nwith {context}"


def _comparable(result, ordered):
    plain = [tuple(map(_plain, row)) for row in result]
    return plain if ordered else sorted(plain, key=repr)


def _plain(value):
    if not isinstance(value, float):
        return value
    return "NaN" if math.isnan(value) else float(f"{value + 0.0:.12g}")
