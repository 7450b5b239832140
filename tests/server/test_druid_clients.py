import json

import pytest
import sqlalchemy
from pydruid.db import connect
from pydruid.db.exceptions import ProgrammingError
from server.serving import ENDLESS, eventually

TEXTS = ["ends in \\", '{"not": "a row"},', "é\n\u2028"]


@pytest.fixture(scope="module")
def table(server):
    query = """INSERT INTO for_clients SELECT TIMESTAMP '2031-05-06 07:08:09' AS __time, i, s,
        0.5 AS d FROM (VALUES (0, ?), (1, ?), (2, ?)) t(i, s) PARTITIONED BY DAY"""
    server.run(query, parameters=[{"type": "VARCHAR", "value": text} for text in TEXTS])
    return "for_clients"


@pytest.mark.parametrize("header", [False, True])
def test_pydruid(server, table, header):
    cursor = connect("127.0.0.1", server.port, header=header).cursor()
    cursor.execute(f"SELECT s, ARRAY[i] AS a FROM {table} WHERE i < %(n)s ORDER BY i", {"n": 5})
    assert cursor.fetchall() == [(text, f"[{at}]") for at, text in enumerate(TEXTS)]
    assert [column[0] for column in cursor.description] == ["s", "a"]
    assert cursor.execute(f"SELECT i FROM {table} WHERE i < 0").fetchall() == []
    with pytest.raises(ProgrammingError, match="no table"):
        cursor.execute("SELECT * FROM missing")


@pytest.mark.filterwarnings("ignore::sqlalchemy.exc.SADeprecationWarning")
@pytest.mark.filterwarnings("ignore:Dialect druid")
def test_sqlalchemy(server, table):
    engine = sqlalchemy.create_engine(f"druid://127.0.0.1:{server.port}/druid/v2/sql/")
    inspector = sqlalchemy.inspect(engine)
    assert "druid" in inspector.get_schema_names()
    assert table in inspector.get_table_names("druid")
    reflected = sqlalchemy.Table(table, sqlalchemy.MetaData(), autoload_with=engine)
    types = {column.name: type(column.type).__name__ for column in reflected.columns}
    assert types == {"__time": "TIMESTAMP", "i": "BigInteger", "s": "String", "d": "Float"}
    as_text = sqlalchemy.cast(reflected.c.i, sqlalchemy.String)
    with engine.connect() as connection:
        has_table = engine.dialect.has_table  # The inspector passes more than pydruid takes.
        assert has_table(connection, table) and not has_table(connection, "missing")
        query = sqlalchemy.select(as_text, reflected.c.s).where(reflected.c.i == 0)
        assert connection.execute(query).all() == [("0", TEXTS[0])]
    engine.dispose()


def test_the_requests_of_airflows_hook(server):
    endpoint, login = "/druid/v2/sql/task", ("airflow", "unused")

    def submit(query):
        spec, json_type = json.dumps({"query": query}), {"content-type": "application/json"}
        reply = server.call("POST", endpoint, data=spec, headers=json_type, auth=login)
        assert 200 <= reply.status_code < 300
        return reply.json()["taskId"]

    def poll(task):
        reply = server.get(f"/druid/indexer/v1/task/{task}/status", auth=login)
        return reply.json()["status"]["status"]

    task = submit("REPLACE INTO airflow OVERWRITE ALL SELECT 1 AS n PARTITIONED BY ALL")
    eventually(lambda: poll(task) != "RUNNING")
    assert poll(task) == "SUCCESS"
    late = submit(ENDLESS)
    assert poll(late) == "RUNNING"
    server.call("POST", f"{endpoint}/{late}/shutdown", auth=login)
    eventually(lambda: poll(late) == "FAILED")
