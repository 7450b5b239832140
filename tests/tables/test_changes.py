"""What statements do to a table's segments and files; tests/golden has what they do to rows."""

import json

import pytest
from support import fails, rows, value

from segments.folder_store import FolderStore

ONE_HOUR = "__time >= TIMESTAMP '1970-01-01 05:00:00' AND __time < TIMESTAMP '1970-01-01 06:00:00'"
NUMBERS = "generate_series(0, 999) AS numbers(n)"


def counts(result):
    report = result.report
    return (
        report.rows_written,
        report.rows_removed,
        report.segments_written,
        report.segments_removed,
    )


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


@pytest.mark.usefixtures("events")
def test_replace_of_an_hour_rewrites_its_day_once(db):
    sql = f"""REPLACE INTO t OVERWRITE WHERE {ONE_HOUR}
        SELECT TIMESTAMP '1970-01-01 05:10:00' AS __time, 9 AS v PARTITIONED BY HOUR"""
    assert counts(db.sql(sql)) == (1, 1, 2, 1)
    assert counts(db.sql(sql)) == (1, 1, 1, 1)
    assert rows(db, "SELECT num_rows FROM sys.segments") == [(23,), (1,), (24,), (24,)]


@pytest.mark.usefixtures("events")
def test_a_segment_that_wholly_matches_is_dropped_unread(db, monkeypatch):
    monkeypatch.delattr(FolderStore, "open")
    sql = "DELETE FROM t WHERE __time < TIMESTAMP '1970-01-02' OR (id >= 48 AND v = 1)"
    assert counts(db.sql(sql)) == (0, 48, 0, 2)


@pytest.mark.usefixtures("events")
@pytest.mark.parametrize(
    ("sql", "written"),
    [
        ("DELETE FROM t WHERE id * id = 900", 0),
        (
            """DELETE FROM t WHERE id > 24 AND id < 50
            AND (SELECT COUNT(*) FROM t AS o WHERE o.id < t.id) = 30""",
            0,
        ),
        ("UPDATE t SET v = 2 WHERE id IN (SELECT MAX(id) - 41 FROM t)", 1),
        (
            """MERGE INTO t USING (VALUES (1), (30)) s(id) ON t.id = s.id
            WHEN MATCHED AND s.id > 1 THEN UPDATE SET v = 2
            WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)""",
            1,
        ),
    ],
)
def test_only_segments_with_a_changed_row_are_rewritten(db, folder, sql, written):
    before = files(folder)
    explained = db.sql(f"EXPLAIN PLAN FOR {sql}").report
    assert (explained.segments_total, explained.segments_read) == (3, 0)
    assert counts(db.sql(sql, context={"dryRun": True})) == (written, 1, 1, 1)
    assert files(folder) == before
    assert counts(db.sql(sql)) == (written, 1, 1, 1)


@pytest.mark.usefixtures("events")
@pytest.mark.parametrize(
    ("sql", "code"),
    [
        ("UPDATE t SET __time = NULL WHERE id = 70", "InsertTimeNull"),
        (
            "SET rowsPerSegment = 2; SET maxNumSegments = 3; COMPACT TABLE t",
            "TooManySegmentsInTimeChunk",
        ),
        (
            """MERGE INTO t USING (VALUES (1), (99)) s(id) ON t.id = s.id
            WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)""",
            "InsertTimeNull",
        ),
        (
            f"""REPLACE INTO t OVERWRITE WHERE {ONE_HOUR}
            SELECT * FROM t WHERE k > 9 PARTITIONED BY HOUR""",
            "InsertCannotBeEmpty",
        ),
    ],
)
def test_a_failed_statement_leaves_no_file(db, folder, sql, code):
    before = files(folder)
    assert fails(db, sql).code == code
    assert files(folder) == before


def test_a_rewrite_keeps_key_ranges_apart(db):
    sql = f"INSERT INTO t SELECT n FROM {NUMBERS} PARTITIONED BY ALL CLUSTERED BY n"
    db.sql(sql, context={"rowsPerSegment": 100})
    assert counts(db.sql("DELETE FROM t WHERE n BETWEEN 10 AND 60 OR n = 750")) == (0, 52, 2, 2)
    for key in range(65, 1000, 100):
        assert db.sql(f"SELECT * FROM t WHERE n = {key}").report.segments_read == 1


def test_an_expression_key_is_remembered_as_its_columns(db):
    db.sql(f"INSERT INTO t SELECT n, 1 AS m FROM {NUMBERS} PARTITIONED BY ALL CLUSTERED BY n / 10")
    db.sql("DELETE FROM t WHERE n = 5")
    assert json.loads(value(db, "SELECT shard_spec FROM sys.segments"))["dimensions"] == ["n"]


def test_compaction_makes_key_ranges_of_appends_and_then_rests(db):
    for part in range(4):
        db.sql(
            f"""INSERT INTO t SELECT n FROM {NUMBERS} WHERE n % 4 = {part}
            PARTITIONED BY ALL CLUSTERED BY n"""
        )
    size = {"rowsPerSegment": 250}
    assert counts(db.sql("COMPACT TABLE t", context=size)) == (0, 0, 4, 4)
    assert db.sql("SELECT * FROM t WHERE n = 600").report.segments_read == 1
    db.sql("DELETE FROM t WHERE n = 600")
    assert counts(db.sql("COMPACT TABLE t", context=size)) == (0, 0, 0, 0)
    assert counts(db.sql("COMPACT TABLE t")) == (0, 0, 1, 4)


@pytest.mark.usefixtures("events")
def test_compaction_folds_a_late_hour_into_its_day_only(db):
    db.sql("INSERT INTO t SELECT TIMESTAMP '1970-01-02 03:00:00' AS __time PARTITIONED BY HOUR")
    assert counts(db.sql("COMPACT TABLE t")) == (0, 0, 1, 2)
    layouts = rows(db, "SELECT DISTINCT last_compaction_state FROM sys.segments")
    assert [json.loads(text)["clusteredBy"] for (text,) in layouts] == [["k"]]


@pytest.mark.usefixtures("events")
def test_a_time_names_the_version_that_was_current(db):
    db.sql("DELETE FROM t WHERE id < 2")
    [(first,), (second,)] = rows(db, "SELECT committed_at FROM sys.versions ORDER BY version")

    def as_of(time):
        return f"SELECT COUNT(*) FROM t FOR TIMESTAMP AS OF TIMESTAMP '{time:%Y-%m-%d %H:%M:%S.%f}'"

    between = first + (second - first) / 2
    assert [value(db, as_of(time)) for time in (first, between, second)] == [72, 72, 70]
    assert "only created at" in fails(db, as_of(first - (second - first))).message


def test_rejected_rows_are_kept_for_statements_that_succeed(db, tmp_path):
    (tmp_path / "in.csv").write_text("n\n1\nx\n3\n")
    source = f"""TABLE(EXTERN('{{"type":"local","files":["{tmp_path}/in.csv"]}}',
        '{{"type":"csv","findColumnsFromHeader":true}}')) EXTEND (n BIGINT)"""
    lenient = {"maxParseExceptions": 5}
    load = f"INSERT INTO t SELECT n FROM {source} PARTITIONED BY ALL"
    db.sql(load, context={**lenient, "dryRun": True})
    fails(db, f"INSERT INTO t SELECT 10 / (n - 3) AS n FROM {source} PARTITIONED BY ALL", **lenient)
    db.sql(load, context=lenient)
    db.sql(f"SELECT n FROM {source}", context=lenient)
    merge = f"MERGE INTO t USING {source} s ON t.n = s.n WHEN MATCHED THEN UPDATE SET n = s.n + 1"
    assert db.sql(merge, context=lenient).report.rows_rejected == 1
    kept = rows(db, "SELECT datasource, line, column_name, raw_value FROM sys.rejects")
    assert kept == [("t", 3, "n", "x"), (None, 3, "n", "x"), ("t", 3, "n", "x")]
    for sql in ("UPDATE t SET n = 1 WHERE n IN (2, 0) OR n NOT", "DELETE FROM t WHERE n"):
        changed = db.sql(f"{sql} IN (SELECT n FROM {source})", context={"maxParseExceptions": 1})
        assert (changed.report.rows_rejected, changed.report.rows_removed) == (1, 2)
        db.sql("RESTORE TABLE t TO VERSION 2; UPDATE t SET n = n - 1")
    db.sql("INSERT INTO u SELECT 1 AS n PARTITIONED BY ALL; VACUUM u RETAIN 0 HOURS; VACUUM t")
    assert value(db, "SELECT COUNT(*) FROM sys.rejects") == 5
    db.sql("VACUUM t RETAIN 0 HOURS")
    assert rows(db, "SELECT datasource FROM sys.rejects") == [(None,)]


@pytest.mark.parametrize(("strips", "text"), [(False, "a\0b"), (True, "ab")])
def test_remove_null_bytes(db, strips, text):
    sql = """INSERT INTO t SELECT ? AS one, STRING_TO_MV(?, ',') AS many, ARRAY[NULL, ?] AS listed
        PARTITIONED BY ALL"""
    db.sql(sql, ["a\0b", "z,a\0b", "a\0b"], {"removeNullBytes": strips})
    assert rows(db, "SELECT one, many, listed FROM t") == [(text, [text, "z"], [None, text])]


def test_a_repeat_under_its_key_does_nothing_even_if_it_could_not_run_now(db, tmp_path):
    (tmp_path / "in.json").write_text('{"a": 1}')
    load = f"INSERT INTO t SELECT * FROM '{tmp_path}/in.json' PARTITIONED BY ALL"
    for version, sql in enumerate([load, "ALTER TABLE t RENAME COLUMN a TO b", "DROP TABLE t"], 1):
        db.sql(sql, context={"idempotencyKey": sql})
        (tmp_path / "in.json").unlink(missing_ok=True)
        repeat = db.sql(sql, context={"idempotencyKey": sql})
        assert f"already committed, as version {version}" in repeat.report.message


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM r WHERE z = 2",
        "UPDATE r SET z = 0",
        "COMPACT TABLE r; ALTER TABLE r DROP COLUMN z",
    ],
)
def test_compaction_merges_rollup_rows_that_a_change_left_equal(db, change):
    for _ in range(2):
        db.sql(
            f"""INSERT INTO r SELECT n % 2 AS k, n % 3 AS z, COUNT(*) AS c FROM {NUMBERS}
            GROUP BY 1, 2 PARTITIONED BY ALL""",
            context={"finalizeAggregations": False},
        )
    db.sql(change)
    dimensions = "k" if "DROP" in change else "k, z"
    merged = rows(db, f"SELECT {dimensions}, SUM(c) FROM r GROUP BY {dimensions}")
    db.sql("COMPACT TABLE r")
    assert sorted(rows(db, f"SELECT {dimensions}, c FROM r")) == sorted(merged)
    assert counts(db.sql("COMPACT TABLE r")) == (0, 0, 0, 0)


def test_an_array_without_values_fits_any_array_column(db):
    db.sql("INSERT INTO t SELECT ARRAY[1] AS a PARTITIONED BY ALL; UPDATE t SET a = ARRAY[]")
    assert value(db, "SELECT a FROM t") == []


@pytest.mark.usefixtures("events")
@pytest.mark.parametrize(
    "where",
    [
        "id NOT IN (SELECT MAX(id) FROM t GROUP BY k)",
        "id IN (SELECT id FROM t ORDER BY k, id LIMIT 9) AND id > (SELECT AVG(k) FROM t)",
        "id >= (SELECT MIN(id) + 9 FROM t) AND 20 > (SELECT COUNT(*) FROM t u WHERE u.id < t.id)",
        "EXISTS (SELECT 1 FROM t u WHERE u.id = t.id + 50 LIMIT 1) OR NOT EXISTS (SELECT 1 FROM t)",
        "k NOT IN (SELECT MAX(u.k) FROM t u WHERE u.id < t.id AND u.id > t.id - 2 * t.k)",
    ],
)
def test_subqueries_choose_the_rows_that_a_query_would(db, where):
    chosen = rows(db, f"SELECT id FROM t WHERE {where} ORDER BY 1")
    db.sql(f"UPDATE t SET v = 2 WHERE {where}")
    assert rows(db, "SELECT id FROM t WHERE v = 2 ORDER BY 1") == chosen
    assert db.sql(f"DELETE FROM t WHERE {where}").report.rows_removed == len(chosen) > 0
    assert value(db, "SELECT MAX(v) FROM t") == 1


@pytest.mark.usefixtures("events")
def test_an_assigned_column_may_carry_the_name_of_its_table(db):
    db.sql(
        """UPDATE t SET t.v = 2 WHERE id = 0;
        MERGE INTO t AS old USING (VALUES (1), (99)) AS s(id) ON old.id = s.id
        WHEN MATCHED THEN UPDATE SET old.v = 3
        WHEN NOT MATCHED THEN INSERT (old.__time, old.v) VALUES ('1970-01-01', 4);
        ALTER TABLE t RENAME v TO w"""
    )
    assert rows(db, "SELECT w FROM t WHERE w > 1 ORDER BY 1") == [(2,), (3,), (4,)]
    assert 'Only columns of "t"' in fails(db, "UPDATE t SET s.w = 1").message


def test_an_empty_key_is_refused(db):
    error = fails(db, "INSERT INTO t SELECT 1 AS n PARTITIONED BY ALL", idempotencyKey="")
    assert "idempotencyKey is empty" in error.message


@pytest.mark.parametrize(("length", "logged"), [(128, ["n", "s", "m"]), (129, ["n"])])
def test_a_key_range_ends_before_its_first_long_key(db, length, logged):
    db.sql(f"""INSERT INTO t SELECT n, REPEAT('é', {length}) AS s, n AS m FROM {NUMBERS}
        PARTITIONED BY ALL CLUSTERED BY n, s, m""")
    assert json.loads(value(db, "SELECT shard_spec FROM sys.segments"))["dimensions"] == logged
    db.sql("CHECK TABLE t")
