"""Random sequences of every statement, in mixed grains, against a list of rows for each version."""

import datetime as dt
import random
from collections import Counter

import pytest
from support import fails, rows

HOURS = 96
GRAINS = {"HOUR": 1, "'PT6H'": 6, "DAY": 24, "MONTH": 744, "ALL": None}
BERLIN_DAYS = "TIME_FLOOR(__time, 'P1D', NULL, 'Europe/Berlin')"


def instant(hour):
    return f"TIMESTAMP '{dt.datetime(1970, 1, 1) + dt.timedelta(hours=hour)}'"


def literal(value):
    return "CAST(NULL AS BIGINT)" if value is None else str(value)


class Model:
    """A version is (columns beyond __time, id and k; rows), or None while the table is dropped."""

    def __init__(self, db, rng):
        self.db, self.rng = db, rng
        self.versions, self.oldest, self.names = [], 1, iter(range(10**6))

    @property
    def state(self):
        return self.versions[-1] if self.versions else None

    def run(self, sql, after, **context):
        context["rowsPerSegment"] = self.rng.choice([2, 5, 1000])
        rehearsal = self.rng.random() < 0.1 and self.db.sql(
            sql, context={**context, "dryRun": True}
        )
        report = self.db.sql(sql, context=context).report
        before = len(self.state[1]) if self.state else 0
        assert report.rows_written - report.rows_removed == len(after[1] if after else []) - before
        if rehearsal:
            for count in ("rows_written", "rows_removed", "segments_written"):
                assert getattr(rehearsal.report, count) == getattr(report, count), sql
        history = rows(self.db, "SELECT version FROM sys.versions ORDER BY 1")
        if len(history) > len(self.versions):
            self.versions.append(after)
        assert history == [(n + 1,) for n in range(len(self.versions))], sql
        if after:
            self.compare("t", after, sql)

    def compare(self, source, state, sql):
        names = ["id", "k", *state[0]]
        listed = f"TIMESTAMP_TO_MILLIS(__time) / 3600000, {', '.join(names)}"
        where, test = self.condition() if self.rng.random() < 0.3 else ("TRUE", lambda row: True)
        wanted = [(row["hour"], *map(row.get, names)) for row in state[1] if test(row)]
        found = rows(self.db, f"SELECT {listed} FROM {source} WHERE {where}")
        assert Counter(found) == Counter(wanted), (sql, where)

    def condition(self):
        hour, k = self.rng.randrange(HOURS), self.rng.randrange(4)
        return self.rng.choice(
            [
                (f"k = {k}", lambda row: row["k"] == k),
                (f"k <> {k}", lambda row: row["k"] not in (k, None)),
                ("k IS NULL", lambda row: row["k"] is None),
                (f"id % 5 = {k}", lambda row: row["id"] % 5 == k),
                (f"__time < {instant(hour // 3)}", lambda row: row["hour"] < hour // 3),
                (
                    f"k >= {k} AND __time >= {instant(hour)}",
                    lambda row: row["k"] is not None and row["k"] >= k and row["hour"] >= hour,
                ),
            ]
        )

    def new_rows(self, start=0, end=HOURS):
        """The extra columns, the rows, and a query that gives them."""
        rng, known = self.rng, self.state[0] if self.state else []
        extras = [name for name in known if rng.random() < 0.8]
        extras += [f"c{next(self.names)}"] * (rng.random() < 0.3)
        made = [
            {
                "hour": rng.randrange(start, min(end, HOURS)),
                "id": next(self.names),
                "k": rng.choice([None, 0, 1, 2, 3]),
                **{name: rng.choice([None, 1, 2, 3, 4, 5, 6, 0.5]) for name in extras},
            }
            for _ in range(rng.randint(1, 12))
        ]
        return extras, made, self.query(made, ["id", "k", *extras])

    def query(self, made, names):
        cells = ([instant(row["hour"]), *(literal(row.get(n)) for n in names)] for row in made)
        values = ", ".join(f"({', '.join(row)})" for row in cells)
        return f"SELECT * FROM (VALUES {values}) AS v(__time, {', '.join(names)})"

    def clustering(self):
        return self.rng.choice(["", "CLUSTERED BY k", "CLUSTERED BY k, id", "CLUSTERED BY id"])

    def insert(self):
        extras, made, query = self.new_rows()
        columns, old = self.state or ([], [])
        grain = self.rng.choice([*GRAINS, BERLIN_DAYS])
        sql = f"INSERT INTO t {query} PARTITIONED BY {grain} {self.clustering()}"
        key = f"load {next(self.names)}"
        self.run(sql, ([*dict.fromkeys(columns + extras)], old + made), idempotencyKey=key)
        if self.rng.random() < 0.2:
            self.run(sql, self.state, idempotencyKey=key)

    def replace(self):
        grain, length = self.rng.choice(list(GRAINS.items()))
        start = self.rng.randrange(0, HOURS, length) if length else 0
        end = start + length * (1 if length > 24 else self.rng.randint(1, 2)) if length else 10**6
        extras, made, query = self.new_rows(start, end)
        where = f"WHERE __time >= {instant(start)} AND __time < {instant(end)}" if length else "ALL"
        columns = [*dict.fromkeys((self.state[0] if length else []) + extras)]
        kept = [row for row in self.state[1] if not start <= row["hour"] < end]
        sql = f"REPLACE INTO t OVERWRITE {where} {query} PARTITIONED BY {grain} {self.clustering()}"
        self.run(sql, (columns, kept + made))

    def delete(self):
        (where, test), (columns, old) = self.condition(), self.state
        self.run(f"DELETE FROM t WHERE {where}", (columns, [row for row in old if not test(row)]))

    def update(self):
        (where, test), (columns, old) = self.condition(), self.state
        hour = self.rng.randrange(HOURS)
        assignment, change = self.rng.choice(
            [
                ("k = id % 4", lambda row: {"k": row["id"] % 4}),
                ("k = NULL", lambda row: {"k": None}),
                (f"__time = {instant(hour)}", lambda row: {"hour": hour}),
            ]
        )
        new = [row | change(row) if test(row) else row for row in old]
        self.run(f"UPDATE t SET {assignment} WHERE {where}", (columns, new))

    def merge(self):
        (columns, old), (_, made, _) = self.state, self.new_rows()
        made = [{name: row[name] for name in ("hour", "id", "k")} for row in made]
        for row, existing in zip(made[::2], self.rng.sample(old, len(old)), strict=False):
            row["id"] = existing["id"]
        source, ids = {row["id"]: row for row in made}, {row["id"] for row in old}
        prunes = self.rng.random() < 0.3
        new = []
        for row in old:
            match = source.get(row["id"])
            if match is None and not (prunes and row["k"] == 1):
                new.append(row)
            elif match is not None and match["k"] != 0:
                new.append(row if match["k"] is None else row | match)
        new += [row for row in made if row["id"] not in ids and row["k"] != 3]
        query = self.query(made, ["id", "k"]) + self.rng.choice(["", " LIMIT 99"])
        self.run(
            f"""MERGE INTO t USING ({query}) s ON t.id = s.id
            WHEN MATCHED AND s.k = 0 THEN DELETE
            WHEN MATCHED AND s.k >= 0 THEN UPDATE SET k = s.k, __time = s.__time
            WHEN NOT MATCHED AND s.k IS DISTINCT FROM 3 THEN
                INSERT (__time, id, k) VALUES (s.__time, s.id, s.k)
            {"WHEN NOT MATCHED BY SOURCE AND t.k = 1 THEN DELETE" * prunes}""",
            (columns, new),
        )

    def compact(self):
        where = self.rng.choice(["", f"WHERE __time >= {instant(0)} AND __time < {instant(744)}"])
        grain = self.rng.choice(["", "PARTITIONED BY DAY", "PARTITIONED BY MONTH"])
        self.run(f"COMPACT TABLE t {where} {grain} {self.clustering()}", self.state)

    def alter(self):
        columns, old = self.state
        if not columns:
            return
        name, renames = self.rng.choice(columns), self.rng.random() < 0.5
        # A name that a dropped column once had must not bring its values back.
        free = [n for version in self.versions if version for n in version[0] if n not in columns]
        new_name = self.rng.choice([*free, f"c{next(self.names)}"])
        new = [{n: v for n, v in row.items() if n != name} for row in old]
        others = [other for other in columns if other != name]
        if renames:
            new = [row | {new_name: was.get(name)} for row, was in zip(new, old, strict=True)]
            self.run(
                f"ALTER TABLE t RENAME COLUMN {name} TO {new_name}", ([*others, new_name], new)
            )
        else:
            self.run(f"ALTER TABLE t DROP COLUMN {name}", (others, new))

    def drop(self):
        self.run("DROP TABLE t", None)

    def restore(self):
        version = self.rng.randint(1, len(self.versions))
        sql = f"RESTORE TABLE t TO VERSION {version}"
        if version < self.oldest or self.versions[version - 1] is None:
            assert fails(self.db, sql).code == "InvalidInput"
        else:
            self.run(sql, self.versions[version - 1])

    def vacuum(self):
        self.compare_versions()
        count, at_once = len(self.versions), self.rng.random() < 0.5
        self.run("VACUUM t" + " RETAIN 0 HOURS" * at_once, self.state)
        if len(self.versions) > count:
            assert at_once
            self.oldest = count

    def compare_versions(self):
        for version, state in enumerate(self.versions, 1):
            source = f"t FOR VERSION AS OF {version}"
            if state and version >= self.oldest:
                self.compare(source, state, source)
            else:
                assert fails(self.db, f"SELECT * FROM {source}").code == "InvalidInput"


@pytest.mark.parametrize("seed", range(6))
def test_every_version_equals_the_model(db, seed):
    rng = random.Random(seed)
    model = Model(db, rng)
    model.insert()
    often = [model.insert, model.replace, model.delete, model.update, model.merge]
    seldom = [model.compact, model.alter, model.drop, model.restore, model.vacuum]
    for _ in range(30):
        rng.choice(often * 2 + seldom if model.state else [model.insert, model.restore])()
    model.compare_versions()
    if model.state:
        assert "is sound" in db.sql("CHECK TABLE t").report.message
