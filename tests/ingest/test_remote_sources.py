import base64
import gzip
import io
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ingest_support import everything, extern, quoted
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from servers import Bucket
from support import fails, rows, value

import msq
from ingest.access import UNRESTRICTED
from ingest.bad_rows import BadRows
from ingest.external import resolve_path
from ingest.sources.choice import source_described

COUNT = 150_000
CSV = b"n,s\n" + b"".join(b'%d,"a\nb"\n' % n for n in range(COUNT))
TOTALS = [(COUNT, sum(range(COUNT)))]


def parquet_bytes():
    file = io.BytesIO()
    pq.write_table(pa.table({"n": range(COUNT)}), file, row_group_size=40_000)
    return file.getvalue()


FILES = {"a.csv": CSV, "a.csv.gz": gzip.compress(CSV, 1), "a.parquet": parquet_bytes()}


def totals(db, source):
    return rows(db, f"SELECT COUNT(*), SUM(n) FROM {source}", rowsPerTask=50_000)


class Handler(BaseHTTPRequestHandler):
    """Serves FILES as the server's attributes say."""

    def do_GET(self):
        server, name = self.server, self.path.partition("?")[0].lstrip("/")
        server.seen.append(self.headers)
        if server.redirect:
            return self.answer(302, {"Location": f"{server.redirect}/{name}"})
        if name not in FILES:
            return self.answer(404, {})
        data, headers = FILES[name], {"ETag": server.version}
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not (span and server.ranges):
            return self.answer(200, headers, data)
        headers["Content-Range"] = f"bytes {span[1]}-{span[2]}/{len(data)}"
        return self.answer(206, headers, data[int(span[1]) : int(span[2]) + 1])

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, text in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, text)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body[: self.server.cut_after])

    def log_message(self, *arguments):
        """Quiet."""


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(ranges=True, cut_after=None, redirect=None, version='"1"', seen=[])
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def web():
    with serving() as server:
        yield server


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("name", FILES)
def test_http(db, web, name, ranges):
    web.ranges = ranges
    assert totals(db, quoted(f"{web.url}/{name}")) == TOTALS


def test_a_cut_connection_is_resumed_or_else_is_an_error(db, web):
    source, web.cut_after = quoted(f"{web.url}/a.csv"), CSV.index(b'"\n', 400_000) + 2
    assert totals(db, source) == TOTALS
    web.ranges = False
    assert "transfer failed" in fails(db, f"SELECT * FROM {source}", maxParseExceptions=-1).message


def test_secrets_stay_with_the_first_host(db, web, monkeypatch):
    monkeypatch.setenv("THE_PASSWORD", "hunter2")
    with serving() as other:
        web.redirect = other.url
        source = (
            f"TABLE(http(uris => ARRAY['{web.url}/a.csv'], userName => 'ann',"
            """ passwordEnvVar => 'THE_PASSWORD', headers => '{"X-Key": "k"}'))"""
        )
        assert totals(db, source) == TOTALS
    login = f"Basic {base64.b64encode(b'ann:hunter2').decode()}"
    assert {(seen["Authorization"], seen["X-Key"]) for seen in web.seen} == {(login, "k")}
    assert {(seen["Authorization"], seen["X-Key"]) for seen in other.seen} == {(None, None)}


def test_secrets_in_an_address_are_not_shown(db, web, tmp_path):
    address = web.url.replace("//", "//ann:hunter2@") + "/{}?token=hunter2"
    error = fails(db, f"SELECT * FROM {quoted(address.format('missing.csv'))}")
    plan = rows(db, f"EXPLAIN PLAN FOR SELECT * FROM {quoted(address.format('a.csv'))}")
    db.sql(f"INSERT INTO t SELECT n FROM {quoted(address.format('a.csv'))} PARTITIONED BY ALL")
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"hunter2" in content for content in stored)
    assert "404" in error.message and "a.csv" in str(plan)
    assert "hunter2" not in f"{error} {plan}"


def test_a_page_that_changed_since_planning_is_refused(web):
    [split] = resolve_path(f"{web.url}/a.csv", "/", {}).splits(1)
    web.version = '"2"'
    with pytest.raises(msq.Error, match="changed while"):
        list(split.read(["n"], BadRows(0)))


@pytest.mark.parametrize("name", FILES)
def test_s3_object(db, bucket, name):
    assert totals(db, quoted(bucket.put(name, FILES[name]))) == TOTALS


def test_s3_ways_to_name_objects(db, bucket):
    for number, key in enumerate(["in/a.csv", "in/deep/b.csv", "in/c.txt", "inner/d.csv"]):
        bucket.put(key, f"n\n{number}\n")
    bucket.put("in/empty.csv", "")
    root = f"s3://{bucket.name}"

    def numbers(**fields):
        return [row[0] for row in everything(db, extern(bucket.source(**fields), "csv"))]

    assert numbers(prefixes=[f"{root}/in/"]) == [0, 2, 1]
    assert numbers(prefixes=[f"{root}/in"], objectGlob="**.csv") == [0, 1, 3]
    assert numbers(prefixes=[root], objectGlob="in/*.csv") == [0]
    assert numbers(objects=[{"bucket": bucket.name, "path": "in/c.txt"}]) == [2]
    assert everything(db, quoted(f"{root}/*/*.csv")) == [(0,), (3,)]
    fields = ["__file_uri", "__file_bucket", "__file_path"]
    source = extern(bucket.source(uris=[f"{root}/in/a.csv"], systemFields=fields))
    assert everything(db, source) == [(0, f"{root}/in/a.csv", bucket.name, "in/a.csv")]
    assert (
        "no object"
        in fails(db, f"SELECT * FROM {extern(bucket.source(uris=[root + '/x']))}").message
    )


def test_s3_listings_are_complete(bucket):
    moto, put = s3_backends[DEFAULT_ACCOUNT_ID]["aws"], bucket.put
    if bucket.name in moto.buckets:  # It runs in this process, and its HTTP side is slow.
        put = partial(moto.put_object, bucket.name)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: put(f"many/{n}.json", b"{}"), range(1003)))
    source = bucket.source(prefixes=[f"s3://{bucket.name}/many/"])
    assert len(source_described(source, "/", UNRESTRICTED).files) == 1003


def test_an_object_that_changed_since_planning_is_refused(bucket):
    [split] = resolve_path(bucket.put("a.csv", "n\n1\n"), "/", {}).splits(1)
    bucket.put("a.csv", "n\n2\n")
    with pytest.raises(msq.Error, match="changed while"):
        list(split.read(["n"], BadRows(0)))


def test_s3_credentials(db, minio_url):
    bucket = Bucket(minio_url)
    call = (
        f"TABLE(s3(uris => ARRAY['{bucket.put('a.csv', CSV)}'], endpoint => '{minio_url}',"
        f" accessKeyId => '{os.environ['AWS_ACCESS_KEY_ID']}', secretAccessKey => '{{}}'))"
    )
    assert totals(db, call.format(os.environ["AWS_SECRET_ACCESS_KEY"])) == TOTALS
    message = fails(db, f"SELECT * FROM {call.format('hunter2')}").message
    assert "Cannot read s3://" in message and "hunter2" not in message


def test_s3_role(db, moto_url):
    bucket = Bucket(moto_url)
    role = {"assumeRoleArn": "arn:aws:iam::123456789012:role/reader"}
    source = extern(bucket.source(uris=[bucket.put("a.csv", "n\n1\n")], properties=role))
    assert everything(db, source) == [(1,)]


@pytest.mark.parametrize("format", ["CSV", "PARQUET"])
def test_export_to_s3(db, bucket, format):
    target = f"s3(bucket => '{bucket.name}', prefix => 'out', endpoint => '{bucket.url}')"
    sql = (
        f"INSERT INTO EXTERN({target}) AS {format} SELECT * FROM {quoted(bucket.put('a.csv', CSV))}"
    )
    db.sql(sql, context={"rowsPerPage": 100_000})
    assert totals(db, quoted(f"s3://{bucket.name}/out")) == TOTALS
    listing = bucket.client.list_objects_v2(Bucket=bucket.name, Prefix="out/")["Contents"]
    manifest, *files = (entry["Key"] for entry in listing)
    entries = bucket.client.get_object(Bucket=bucket.name, Key=manifest)["Body"].read().decode()
    assert entries.split() == [f"s3://{bucket.name}/{key}" for key in files]
    assert "not empty" in fails(db, sql).message


def from_postgres(connector, *queries):
    database = {"type": "postgresql", "connectorConfig": connector}
    return extern({"type": "sql", "database": database, "sqls": queries})


def test_postgresql(db, postgres):
    query = """SELECT 1::int2 AS i, 1.50::numeric AS d, 'é' AS s, ARRAY[1, 2] AS a,
        '{"k": 1}'::jsonb AS j, timestamptz '2024-01-31 13:00+01' AS t"""
    expected = (1, 1.5, "é", [1, 2], '{"k":1}', datetime(2024, 1, 31, 12, tzinfo=UTC))
    assert everything(db, from_postgres(postgres, query)) == [expected]
    halves = [f"SELECT n FROM generate_series({at}, {COUNT - 1}, 2) n" for at in (0, 1)]
    assert totals(db, from_postgres(postgres, *halves)) == TOTALS
    setting = from_postgres(postgres, "SELECT current_setting('transaction_read_only') AS v")
    assert value(db, f"SELECT v FROM {setting}") == "on"


def test_postgresql_failures(db, postgres):
    wrong = from_postgres(postgres | {"password": "hunter2"}, "SELECT 1")
    message = fails(db, f"SELECT * FROM {wrong}").message
    assert "password authentication failed" in message and "hunter2" not in message
    long = from_postgres(postgres, "SELECT 12345678901234567.89 AS d")
    assert "DECIMAL" in fails(db, f"SELECT * FROM {long}").message
