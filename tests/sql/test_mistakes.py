"""Each mistake is named, and the caret stands where ^ does here."""

import pytest
from support import fails

import msq
from msq.sql.script import StatementText

INTO = "INSERT INTO u SELECT * FROM t "
MISTAKES = {
    "^SELEC 1": 'Did you mean "SELECT"?',
    "SELECT a ^FORM t": 'Did you mean "FROM"?',
    "SELECT a FROM t ^WHER a = 1": 'Did you mean "WHERE"?',
    "SELECT a,^, name FROM t": "Expected an expression",
    "SELECT a, ^FROM t": "Expected an expression",
    "SELECT a FROM t WHERE^": "found the end",
    "SELECT a FROM t ^ORDER a": "followed by BY",
    "SELECT a FROM t ^LIMIT": "followed by a whole number",
    "SELECT a FROM t LIMIT 1^, 2": "OFFSET",
    "SELECT a FROM t LIMIT 1 ^WHERE a = 1": "WHERE cannot come after LIMIT",
    "SELECT a FROM t ORDER BY a ASC ^DESC": "one direction",
    "SELECT 1 LIMIT 1 ^UNION SELECT 2": "in brackets",
    "SELECT 1 ^SELECT 2": "semicolon",
    "SELECT (1^": "Expected )",
    "SELECT 1^)": "Unexpected",
    "SELECT ^1_000": "not a number",
    "SELECT ^9223372036854775808": "too large",
    "SELECT 'a' ^'b'": "between two strings",
    "SELECT ^'abc": "never closed",
    "SELECT 1 ^/* abc": "never closed",
    "SELECT ^U&'\\12'": "escape",
    "SELECT '^\ud800'": "not a character",
    "SELECT CASE WHEN a THEN 1 ^FROM t": "Expected END",
    "SELECT CASE WHEN a 1 ^ELSE 2 END FROM t": "Expected THEN",
    "SELECT a BETWEEN 1 2 ^FROM t": "Expected AND",
    "SELECT * FROM t JOIN t u^": "Expected ON or USING",
    "SELECT * FROM t, (SELECT 1 ^2) u": "syntax is wrong",
    "SELECT ARRAY(^SELECT 1)": "brackets of its own",
    "SELECT RANK() OVER ^FROM t": "Expected a name",
    "SELECT ^nme FROM t": 'Did you mean "name"?',
    "SELECT ^NAME FROM t": 'Did you mean "name"?',
    "SELECT ^tab.a FROM t AS tabs": 'Did you mean "tabs"?',
    "SELECT (SELECT ^nme) FROM t": 'Did you mean "name"?',
    "SELECT ^a FROM t, t u": "Write t.a or u.a",
    "SELECT a FROM ^T": 'Did you mean "t"?',
    "WITH recent AS (SELECT 1) SELECT * FROM ^recnt": 'Did you mean "recent"?',
    "SELECT * FROM sys.^segment": 'Did you mean "segments"?',
    "SELECT * FROM t JOIN t u USING (^nam)": 'Did you mean "name"?',
    "SELECT * FROM TABLE(^generate_serie(1, 2))": 'Did you mean "GENERATE_SERIES"?',
    "SELECT * FROM range(1, 2, ^0)": "cannot be 0",
    "SELECT ^SUMM(a) FROM t": 'Did you mean "SUM"?',
    'SELECT ^"LONE VALUE"(list) FROM t': "no function",
    "SELECT ^MV_SORT(name) FROM t": "no function",
    "SELECT 1 + ^UPPER(a, a) FROM t": "2 arguments",
    "SELECT 1, ^a + list FROM t": "BIGINT ARRAY",
    "SELECT CAST(a AS ^BIGNT) FROM t": 'Did you mean "BIGINT"?',
    "SELECT FLOOR(__time TO ^DAYS) FROM t": 'Did you mean "DAY"?',
    "SELECT ^TIMESTAMP '2031-13-01'": "not a TIMESTAMP",
    "SELECT __time + ^INTERVAL '1.5' DAY FROM t": "is written as",
    "SELECT ^a, COUNT(*) FROM t": "neither in GROUP BY",
    "SELECT a FROM t WHERE ^SUM(a) > 1": "Use HAVING",
    "SELECT RANK() OVER () AS r FROM t GROUP BY a HAVING ^r = 1": "Use QUALIFY",
    "SELECT DISTINCT a FROM t ORDER BY ^name": "not selected",
    "SELECT a FROM t ORDER BY ^2": "from 1 to 1",
    "SELECT (SELECT ^1, 2)": "must have 1 column",
    "SELECT 1 UNION SELECT ^1, 2": "same number of columns",
    "VALUES (1), (^1, 2)": "same number of values",
    "SET ^rowsPerSegmnt = 1": 'Did you mean "rowsPerSegment"?',
    INTO + "^CLUSTERED BY a": "Expected PARTITIONED BY",
    INTO + "^PARTITION BY DAY": "Expected PARTITIONED BY",
    INTO + "PARTITIONED BY ^'P2D'": "cannot be partitioned",
    INTO + "PARTITIONED BY TIME_FLOOR(__time, 'P1D', ^TIMESTAMP '2031-01-01')": "no origin",
    INTO + "PARTITIONED BY DAY CLUSTERED BY a ^DESC": "ascending",
    INTO + "PARTITIONED BY DAY CLUSTERED BY ^nam": 'Did you mean "name"?',
    INTO + "ORDER BY ^a PARTITIONED BY ALL": "CLUSTERED BY",
    INTO + "LIMIT ^1 PARTITIONED BY DAY": "PARTITIONED BY ALL",
    "INSERT INTO u ^(a) SELECT a FROM t PARTITIONED BY ALL": "no column list",
    "INSERT INTO u SELECT a, ^a + 1 FROM t PARTITIONED BY ALL": "Column 2 has no name",
    "INSERT INTO u SELECT a, ^name AS a FROM t PARTITIONED BY ALL": "Two columns",
    "INSERT INTO u SELECT ^a FROM t PARTITIONED BY DAY": "needs a column named __time",
    "INSERT INTO u SELECT a, ^name AS __time FROM t PARTITIONED BY DAY": "not VARCHAR",
    "WITH w AS (SELECT 1) ^INSERT INTO u SELECT * FROM w PARTITIONED BY ALL": "Put WITH after",
    "REPLACE INTO u ^SELECT * FROM t PARTITIONED BY DAY": "OVERWRITE ALL",
    "REPLACE INTO u OVERWRITE WHERE ^a > 1 SELECT * FROM t PARTITIONED BY DAY": "compares __time",
    "DELETE FROM t ^WHER": 'Did you mean "WHERE"?',
    "DELETE FROM t WHERE a = 1 ^LIMIT 1": "syntax is wrong",
    "UPDATE t SET ^nam = 1": 'Did you mean "name"?',
    "MERGE INTO t USING t s ON TRUE WHEN NOT MATCHED THEN INSERT (a) VALUES (^t.a)": '"t"',
    "ALTER TABLE t DROP COLUMN ^nam": 'Did you mean "name"?',
}
REFUSED = {
    "SELECT DISTINCT ^ON (a) a FROM t": "DISTINCT ON",
    "SELECT a FROM t GROUP BY ^DISTINCT a": "GROUP BY DISTINCT",
    "SELECT ^a FROM t FOR UPDATE": "FOR UPDATE",
    "SELECT a^::INT FROM t": "::",
    "SELECT list^[1] FROM t": "subscript",
    "SELECT name ^ILIKE 'a' FROM t": "ILIKE",
    "SELECT ^ARRAY_AGG(a ORDER BY a) FROM t": "ORDER BY inside an aggregate",
    "SELECT SUM(a) OVER (ORDER BY a GROUPS ^1 PRECEDING) FROM t": "GROUPS",
    "SELECT SUM(a) OVER (ORDER BY a ROWS ^1 PRECEDING EXCLUDE TIES) FROM t": "EXCLUDE",
    "SELECT (SELECT ^SUM(t.a)) FROM t": "outer query",
    "SELECT * FROM t, UNNEST(list) ^WITH ORDINALITY u (x, n)": "WITH ORDINALITY",
    "SELECT * FROM t, ^LATERAL (SELECT a) u": "LATERAL",
    "SELECT ^1 UNION BY NAME SELECT 2": "BY NAME",
    "WITH ^RECURSIVE r AS (SELECT 1) SELECT 1": "WITH RECURSIVE",
    "CREATE ^TABLE u (a INT)": "CREATE TABLE",
    "^TRUNCATE TABLE t": "TRUNCATE",
    "DELETE FROM t ^USING u WHERE TRUE": "DELETE ... USING",
    "UPDATE t SET n = 1 IS DISTINCT FROM 2 ^FROM u": "UPDATE ... FROM",
    "WITH u AS (SELECT 1) ^DELETE FROM t": "WITH ... DELETE",
    "WITH merge (a) AS (SELECT 1), b AS (SELECT 2) ^UPDATE t SET n = 1": "WITH ... UPDATE",
}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with msq.connect(tmp_path_factory.mktemp("mistakes"), ray="off") as db:
        db.sql("INSERT INTO t SELECT 1 AS a, 'x' AS name, ARRAY[1] AS list PARTITIONED BY ALL")
        yield db


@pytest.mark.parametrize("marked", [*MISTAKES, *REFUSED], ids=ascii)
def test_a_mistake_is_named_and_shown(db, marked):
    error = fails(db, marked.replace("^", ""))
    assert error.code == ("InvalidInput" if marked in MISTAKES else "QueryNotSupported")
    said, place, *_ = error.message.splitlines()
    assert (MISTAKES | REFUSED)[marked] in said
    assert place == f"At line 1, column {marked.index('^') + 1}:"


def test_a_place_is_counted_in_the_script(db):
    error = fails(db, "SELECT ';';\r\n-- A note; and more.\n\nSELECT a,\n\tnme\nFROM t")
    assert error.message.splitlines()[1:] == ["At line 5, column 2:", "   nme", "   ^"]
    assert "line 2, column 18" in fails(db, "\nSELECT 1; SELECT nme FROM t").message


def test_only_the_near_part_of_a_long_line_is_shown(db):
    *_, line, caret = fails(db, f"SELECT {'a, ' * 500}nme{', a' * 500} FROM t").message.splitlines()
    assert len(line) < 120
    assert line[caret.index("^") :].startswith("nme")


@pytest.mark.parametrize(
    "source",
    [
        "s3(secretAccessKey => 'hunter2')",
        "http(\"password\" /* of it */ =>\n 'hunter2')",
        "http(password => U&'hunter2')",
        "http(password => 'hun' || 'hunter2', uris => ARRAY['a'])",
        'http(headers => \'{"X-Key": "hunter2"}\')',
        "http(uris => ARRAY['https://me:hunter2@127.0.0.1/a'])",
        "http(uris => ARRAY['https://127.0.0.1/a?signature=hunter2'])",
        """EXTERN('{"properties": {"secretAccessKey": "it''s hunter2"}}', '{}')""",
        """EXTERN('{"connectURI": "jdbc:postgresql:db?password=hunter2"}', '{}')""",
    ],
)
def test_secrets_are_not_shown(db, source):
    sql = f"SELECT 'kept' FROM TABLE({source}) WHERE"
    message = fails(db, sql).message
    assert "Expected an expression" in message
    assert "hunter2" not in message
    history = StatementText(sql).without_secrets
    assert "hunter2" not in history
    assert "'kept'" in history
