"""Scripts, parameters, and what the clauses of an ingestion are bound to."""

import datetime as dt
from decimal import Decimal

import pytest
from support import fails, rows

from ingest.chunks import ALL_TIME, Grain
from msq.environment import Environment
from msq.plan.nodes import Join, JoinKind, Shared, nodes_in
from msq.session import Session
from msq.settings import Settings
from msq.sql.bind import bind
from msq.sql.parse import parse, setting_of
from msq.sql.script import StatementText, split_script
from msq.sql.statements import Rollup
from segments.errors import Error
from segments.table.warehouse import Warehouse

DAY = 86_400_000_000
ROWS = "FROM (VALUES (MILLIS_TO_TIMESTAMP(0), 'a', 1)) AS v (__time, k, n)"


@pytest.fixture
def bound(tmp_path):
    def bound(sql, **context):
        session = Session(
            Warehouse(tmp_path), Settings().updated(context), "id", 0, Environment(str(tmp_path))
        )
        return bind(parse(StatementText(sql)), session)

    return bound


def test_a_script_is_split_at_semicolons_outside_quotes_and_comments():
    script = "\ufeff;; SELECT ';''?', ? AS \";\"; -- ;?\n /* ; */ SELECT\n?, ? ;\n-- The end"
    assert split_script(script) == [
        StatementText("SELECT ';''?', ? AS \";\"", 1, 5, 1),
        StatementText("SELECT\n?, ?", 2, 10, 2),
    ]


@pytest.mark.parametrize(
    ("written", "value"),
    [("'it''s'", "it's"), ("-1", -1), ("2.5", 2.5), ("true", True), ("NULL", None)],
)
def test_set_takes_a_literal(written, value):
    assert setting_of(parse(StatementText(f"set someKey = {written}"))) == ("someKey", value)


def test_parameters_of_equal_value_spell_one_key(db):
    query = "SELECT n / ?, COUNT(*) FROM UNNEST(ARRAY[1, 2, 3]) t(n) GROUP BY n / ? ORDER BY n / ?"
    assert db.sql(query, [2, 2, 2]).to_arrow()[1].to_pylist() == [1, 2]
    with pytest.raises(Error, match="GROUP BY"):
        db.sql(query, [2, 2.0, 2])


def test_parameters_are_values_and_never_sql(db):
    noon = dt.datetime(2031, 5, 6, 12, tzinfo=dt.UTC)
    values = [None, True, -(2**63), 0.5, "'; --", noon, noon.date(), [1, None]]
    table = db.sql(f"SELECT {', '.join('?' * len(values))}", values).to_arrow()
    assert [column[0].as_py() for column in table.columns] == values
    script = "SELECT ?; SELECT range + ? FROM range(?) ORDER BY 1 LIMIT ? OFFSET ?"
    table = db.sql(script, [0, Decimal("0.5"), 9, 2, 3]).to_arrow()
    assert table.column(0).to_pylist() == [3.5, 4.5]


def test_a_time_without_a_zone_is_read_in_the_sessions(db):
    result = db.sql(
        "SELECT TIMESTAMP_TO_MILLIS(?)", [dt.datetime(1970, 1, 1, 1)], {"sqlTimeZone": "+01:00"}
    )
    assert result.to_arrow()[0][0].as_py() == 0


@pytest.mark.parametrize(
    ("spelling", "grain"),
    [
        ("hour", Grain("PT1H")),
        ("ALL", Grain(None)),
        ("ALL TIME", Grain(None)),
        ("'ALL TIME'", Grain(None)),
        ("'MONTH'", Grain("P1M")),
        ("'PT15M'", Grain("PT15M")),
        ("FLOOR(__time TO quarter)", Grain("P3M")),
        ("TIME_FLOOR(\"__time\", 'P1W')", Grain("P1W")),
        ("TIME_FLOOR(__time, 'P1D', NULL, 'Europe/Berlin')", Grain("P1D", "Europe/Berlin")),
    ],
)
def test_every_spelling_of_a_grain(bound, spelling, grain):
    sql = f"INSERT INTO druid.t SELECT * {ROWS} PARTITIONED BY {spelling} CLUSTERED BY k"
    assert bound(sql, sqlTimeZone="Asia/Tokyo").grain == grain


def replacing(where):
    where = where.format(*(f"TIMESTAMP '1970-01-{day + 1:02}'" for day in range(9)))
    return f"REPLACE INTO t OVERWRITE WHERE {where} (SELECT * {ROWS}) PARTITIONED BY DAY"


@pytest.mark.parametrize(
    ("where", "ranges"),
    [
        ("__time >= {1} AND __time < {3}", [(DAY, 3 * DAY)]),
        ("{1} <= __time", [(DAY, ALL_TIME[1])]),
        ("__time BETWEEN {0} AND TIMESTAMP '1970-01-01 23:59:59.999'", [(0, DAY)]),
        ("__time >= {2} AND __time < {3} OR (__time >= {0} AND __time < {2})", [(0, 3 * DAY)]),
        ("NOT (__time >= {1} AND __time < {2})", [(ALL_TIME[0], DAY), (2 * DAY, ALL_TIME[1])]),
    ],
)
def test_an_overwrite_condition_becomes_ranges(bound, where, ranges):
    assert list(bound(replacing(where)).overwrite) == ranges


@pytest.mark.parametrize(
    ("where", "zone", "said"),
    [
        ("__time >= {1} AND __time <= {2}", "UTC", "not a boundary"),
        ("__time >= {1}", "+01:00", "1970-01-01T23:00:00.000Z"),
        ("__time >= {2} AND __time < {1}", "UTC", "No time"),
        ("__time >= 0", "UTC", "Expected a time"),
    ],
)
def test_an_overwrite_range_must_be_whole_chunks(bound, where, zone, said):
    with pytest.raises(Error, match=said):
        bound(replacing(where), sqlTimeZone=zone)


def test_cluster_keys_are_ordinals_columns_or_hidden_expressions(bound):
    ingest = bound(f"INSERT INTO t SELECT k, n {ROWS} PARTITIONED BY ALL CLUSTERED BY 2, k, -n, n")
    _, k, n, hidden = ingest.plan.fields
    assert ingest.names == ("__time", "k", "n")
    assert ingest.cluster_keys == (n, k, hidden)


def test_a_repeat_under_its_key_need_not_bind(db, tmp_path):
    path = tmp_path / "rows.json"
    path.write_text('{"n": 1}')
    sql = f"SET idempotencyKey = 'once'; INSERT INTO t SELECT n FROM '{path}' PARTITIONED BY ALL"
    db.sql(sql)
    path.unlink()
    assert db.sql(sql).report.rows_written == 0
    assert rows(db, "SELECT n FROM t") == [(1,)]


def test_rollup_needs_keys_and_mergeable_aggregates(bound):
    def rollup(measures, finalize=False):
        sql = f"INSERT INTO t SELECT UPPER(k) AS k, {measures} {ROWS} GROUP BY k PARTITIONED BY ALL"
        return bound(sql, finalizeAggregations=finalize).rollup

    expected = Rollup(("__time", "k"), (("c", "SUM"), ("m", "MAX")))
    assert rollup("COUNT(*) AS c, MAX(n) AS m") == expected
    inner = f"SELECT k, COUNT(*) AS c, MAX(n) AS m {ROWS} GROUP BY k"
    named = f"INSERT INTO t WITH g AS ({inner}) SELECT * FROM g PARTITIONED BY ALL"
    assert bound(named, finalizeAggregations=False).rollup == expected
    assert rollup("COUNT(*) AS c", finalize=True) is None
    assert rollup("AVG(n) AS mean") is None
    assert rollup("SUM(n) + 1 AS more") is None


@pytest.mark.parametrize(
    ("condition", "kind"),
    [
        ("EXISTS (SELECT * FROM range(9) b WHERE b = a AND b + 1 <> a)", JoinKind.MARK),
        ("a IN (SELECT b FROM range(9) b WHERE b > a)", JoinKind.MARK),
        ("a > (SELECT 0.5 * COUNT(*) FROM range(9) b WHERE b % 3 = a)", JoinKind.SINGLE),
    ],
)
def test_a_common_correlation_is_one_join(bound, condition, kind):
    nodes = list(nodes_in(bound(f"SELECT * FROM range(9) a WHERE {condition}").plan))
    assert [node.kind for node in nodes if isinstance(node, Join)] == [kind]
    assert not any(isinstance(node, Shared) for node in nodes)


def nested(form, inner, times):
    for _ in range(times):
        inner = form.format(inner)
    return inner


def test_long_lists_and_chains_are_not_nesting(db):
    numbers = range(3000)
    conditions = [
        " OR ".join(f"n = {2 * n}" for n in numbers),
        " AND ".join(f"n <> {2 * n}" for n in numbers),
        f"n IN ({', '.join(str(2 * n) for n in numbers)})",
    ]
    values = ", ".join(f"({n})" for n in numbers)
    for condition in conditions:
        assert rows(db, f"SELECT COUNT(*) FROM (VALUES {values}) t (n) WHERE {condition}") == [
            (1500,)
        ]
    union = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(1200))
    assert rows(db, f"SELECT COUNT(*) FROM ({union})") == [(1200,)]


def test_nesting_up_to_the_limit_runs(db):
    assert rows(db, f"SELECT {nested('ABS({})', 'n', 199)} FROM range(1, 2) n") == [(1,)]
    assert rows(db, f"SELECT n{' + n' * 199} FROM range(1, 2) n") == [(200,)]
    assert rows(db, nested("SELECT ({})", "SELECT 1", 99)) == [(1,)]


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("SELECT " + nested("({})", "1", 5000), "200 deep"),
        ("SELECT " + "NOT " * 5000 + "TRUE", "200 deep"),
        ("SELECT 1" + " + 1" * 5000, "200 deep"),
        ("SELECT COUNT(*)" + " OVER ()" * 5000, "200 deep"),
        (nested("SELECT * FROM ({})", "SELECT 1", 101), "200 deep"),
        ("SELECT " + nested("({} BETWEEN 0 AND 1)", "n", 60) + " FROM range(1) n", "too large"),
        (" EXCEPT ".join(["SELECT 1"] * 200), "250 steps"),
        ("SELECT 1 FROM (SELECT 1)" + ", (SELECT 1)" * 101, "100 joins"),
        ("SELECT 1" + ", (SELECT 1)" * 101, "100 subqueries"),
        (f"SELECT 1 FROM range(1) n GROUP BY CUBE (n{', n' * 60})", "4,096 grouping sets"),
    ],
    ids=lambda text: text[:20],
)
def test_a_statement_past_a_limit_is_refused(db, sql, said):
    assert said in fails(db, sql).message
