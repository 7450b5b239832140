"""Statements on a warehouse in S3, with a store that works and with one that does not."""

import pickle

import pytest
from s3_proxy import PASSING
from servers import KEY, SECRET, free_port
from storage_support import EVENTS
from support import fails, rows, value

import msq
from segments.s3 import client, upload
from segments.store import Store

BOTH = pytest.mark.parametrize("server", ["moto", "minio"])
BAD_ROW = """TABLE(EXTERN('{"type":"inline","data":"1\\nx"}', '{"type":"csv","columns":["id"]}'))
    EXTEND (id BIGINT)"""
EXPORT = "INSERT INTO EXTERN(s3(bucket => '{}', prefix => 'out')) AS CSV SELECT 1 AS n"
EVERY_STATEMENT = [
    EVENTS,
    "SET maxParseExceptions = 1; INSERT INTO t SELECT MILLIS_TO_TIMESTAMP(id) AS __time,"
    f" id + 100 AS id, 0 AS k, 5 AS v FROM {BAD_ROW} PARTITIONED BY DAY",
    "DELETE FROM t WHERE id % 7 = 0",
    """MERGE INTO t USING (VALUES (1), (500)) AS s(id) ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET v = 9
    WHEN NOT MATCHED THEN INSERT (__time, id, v) VALUES (TIMESTAMP '1970-01-01', s.id, 3)""",
    "COMPACT TABLE t",
    "ALTER TABLE t RENAME COLUMN v TO w",
    "CREATE LOOKUP names AS SELECT CAST(id AS VARCHAR), CONCAT('n', CAST(w AS VARCHAR)) FROM t",
    "SELECT id, w, LOOKUP(CAST(k AS VARCHAR), 'names') FROM t ORDER BY id",
    "DROP TABLE t",
    "RESTORE TABLE t TO VERSION 3",
    "SELECT SUM(v) FROM t FOR VERSION AS OF 1",
    "VACUUM t RETAIN 0 HOURS",
    "CHECK TABLE t",
    "DROP LOOKUP names",
    "SELECT version, operation, rows_added, is_retained FROM sys.versions",
    'SELECT "start", num_rows, size FROM sys.segments',
    "SELECT datasource, COUNT(*) FROM sys.rejects GROUP BY 1",
    "SHOW TABLES",
    "SELECT * FROM t ORDER BY id",
]


def story(db):
    results = map(db.sql, EVERY_STATEMENT)
    return [(r.report.rows_written, r.report.message, r.to_arrow().to_pylist()) for r in results]


@pytest.fixture(scope="module")
def story_in_a_folder(tmp_path_factory):
    with msq.connect(tmp_path_factory.mktemp("warehouse"), ray="off") as db:
        return story(db)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(client, "_SILENT_SECONDS", 0.5)
    client._client.cache_clear()


@BOTH
def test_every_statement_does_what_it_does_in_a_folder(s3, bucket, story_in_a_folder):
    assert story(s3) == story_in_a_folder
    assert all(key.startswith("a/b/") for key in bucket.keys(""))
    assert not bucket.keys(".lease")
    in_table = [key for key in bucket.keys(".seg") if "/tables/" in key]
    assert len(in_table) == value(s3, "SELECT COUNT(*) FROM sys.segments")


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(("server", "seed"), [("moto", 1), ("minio", 2)])
def test_random_faults_change_nothing(s3, proxy, seed, story_in_a_folder):
    proxy.fail_at_random(seed, share=0.15)
    assert story(s3) == story_in_a_folder
    assert len(proxy.struck) == 8


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    "fault", ["409", "500", "503", "drop request", "drop reply", "late 500", "stall"]
)
def test_a_commit_that_meets_a_fault_lands_once(s3, proxy, fault):
    proxy.fail(lambda request: request.is_commit, fault, fault)
    assert s3.sql(EVENTS).report.rows_written == 48
    assert proxy.struck[fault]
    assert rows(s3, "SELECT version, rows_added FROM sys.versions") == [(1, 48)]
    assert value(s3, "SELECT SUM(v) FROM t") == 48


def test_a_412_for_our_own_late_put_is_read_back(bucket, proxy):
    store, methods = Store.at(f"s3://{bucket.name}"), []

    def choose(request):
        methods.append(request.method)
        if methods == ["PUT", "GET", "PUT"]:
            bucket.put("file", b"ours")
        return "drop request" if methods == ["PUT"] else None

    proxy.choose = choose
    assert store.create_if_absent("file", b"ours")
    assert methods == ["PUT", "GET", "PUT", "GET"]
    proxy.fail(lambda request: True, "drop reply")
    assert not store.create_if_absent("file", b"theirs")


def test_a_commit_that_is_never_answered_deletes_nothing(s3, bucket, proxy):
    proxy.choose = lambda request: "503" if request.is_commit else None
    assert fails(s3, EVENTS).code == "CommitUnknown"
    assert 3 < proxy.struck["503"] < 50
    assert len(bucket.keys(".seg")) == 2


@pytest.mark.parametrize("server", ["moto"])  # MinIO would find the signature wrong instead.
@pytest.mark.parametrize("sql", [EVENTS, "DROP TABLE t"], ids=["load", "drop"])
@pytest.mark.parametrize("fault", ["ignore condition", "501"])
def test_a_store_without_conditional_writes_is_refused(s3, bucket, proxy, sql, fault):
    s3.sql(EVENTS)
    before = bucket.keys()
    proxy.choose = lambda request: fault if request.method == "PUT" else None
    assert "If-None-Match" in fails(s3, sql).message
    assert bucket.keys() == before


@BOTH
@pytest.mark.parametrize("sql", [EVENTS, "SELECT * FROM t", "SHOW TABLES"], ids=range(3))
def test_a_missing_bucket_is_named_at_once(proxy, sql):
    with msq.connect("s3://no-such-bucket/w", ray="off") as db:
        error = fails(db, sql)
    assert error.code == "StorageError"
    assert "s3://no-such-bucket/w" in error.message and "Create the bucket" in error.message
    assert len(proxy.seen) <= 2


def test_denied_access_is_told_at_once_and_without_secrets(s3, proxy, monkeypatch):
    proxy.choose = lambda request: "403" if request.method == "PUT" else None
    denied = fails(s3, EVENTS)
    assert proxy.struck["403"] == 1
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}-mistyped")
    for error in (denied, fails(s3, "SHOW TABLES")):
        assert "Check the credentials" in error.message
        assert KEY not in error.message and SECRET not in error.message
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "Set AWS_ACCESS_KEY_ID" in fails(s3, "SHOW TABLES").message


def test_keys_that_appear_or_change_in_their_file_are_taken_up(s3, tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file := tmp_path / "credentials"))
    keys = f"[default]\naws_access_key_id = {KEY}\naws_secret_access_key = "
    assert "Set AWS_ACCESS_KEY_ID" in fails(s3, EVENTS).message
    file.write_text(keys + "outdated")
    assert "Check the credentials" in fails(s3, EVENTS).message
    file.write_text(keys + SECRET)
    assert s3.sql(EVENTS).report.rows_written == 48


@pytest.mark.parametrize(("fault", "advice"), [("301", "region"), ("400", "have expired")])
@pytest.mark.parametrize("sql", ["SHOW TABLES", EXPORT], ids=["warehouse", "s3fs"])
def test_a_refusal_comes_with_its_remedy_and_no_key(s3, bucket, proxy, sql, fault, advice):
    proxy.choose = lambda request: fault
    message = fails(s3, sql.format(bucket.name)).message
    assert advice in message and KEY not in message
    assert len(proxy.seen) <= 2


def test_a_dead_endpoint_is_named_after_few_tries(monkeypatch):
    client._client.cache_clear()  # An earlier test's proxy may have had the port.
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint := f"http://127.0.0.1:{free_port()}")
    with msq.connect("s3://bucket/w", ray="off") as db:
        message = fails(db, EVENTS).message
    assert endpoint in message and "in 4 tries" in message


@pytest.mark.parametrize(
    "url",
    [
        "s3://",
        "s3://a:hunter2@b/c",
        "s3://b/../c",
        "s3://b/c\n",
        "s3://b?endpoint=http://a:hunter2@c",
    ],
)
def test_a_malformed_url_is_refused_and_not_quoted(url):
    with pytest.raises(msq.Error, match="InvalidInput") as caught:
        msq.connect(url, ray="off")
    assert "hunter2" not in str(caught.value)


def test_a_store_travels_with_its_endpoint_and_no_secret(bucket, proxy, monkeypatch):
    store = Store.at(f"s3://{bucket.name}//odd prefix+é/")
    store.create_if_absent("folder/file", b"1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    pickled = pickle.dumps(store)
    assert len(pickled) < 300 and SECRET.encode() not in pickled
    assert pickle.loads(pickled) == Store.at(store.address) == store
    assert (store.list("folder"), bucket.keys()) == (["file"], ["odd prefix+é/folder/file"])


LARGE = """INSERT INTO t SELECT n AS id, CAST(n * n AS DOUBLE) / 7 AS a, SQRT(n) AS b
    FROM generate_series(1, 1000000) AS numbers(n) PARTITIONED BY ALL"""


def uploads_in(bucket):
    return bucket.client.list_multipart_uploads(Bucket=bucket.name).get("Uploads", [])


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(upload, "_PART_BYTES", 5 << 20)


@pytest.mark.usefixtures("small_parts")
@BOTH
def test_a_large_segment_goes_up_in_parts_through_faults(s3, bucket, proxy):
    faults = {"PUT": ["503", "drop reply"], "POST": ["drop reply", "empty 200"]}

    def choose(request):
        return (faults[request.method] or [None]).pop() if "uploadId" in request.path else None

    proxy.choose = choose
    s3.sql(LARGE)
    assert proxy.struck == {"503": 1, "drop reply": 2, "empty 200": 1}
    assert any("partNumber=3" in request.path for request in proxy.seen)
    s3.sql("CHECK TABLE t")
    assert not uploads_in(bucket)


@pytest.mark.usefixtures("small_parts")
def test_a_full_store_is_a_clear_error_and_leaves_no_part(s3, bucket, proxy):
    proxy.fail(lambda request: "partNumber=2" in request.path, "507")
    assert "The store is full" in fails(s3, LARGE).message
    assert (uploads_in(bucket), bucket.keys()) == ([], [])


@pytest.mark.parametrize("server", ["moto"])  # MinIO does not list uploads by prefix.
def test_vacuum_aborts_the_uploads_of_dead_writers(s3, bucket):
    s3.sql(EVENTS)
    folder = bucket.keys(".seg")[0].rpartition("/")[0]
    for name in (f"{'0' * 32}-1-0_0.seg", "not ours"):
        bucket.client.create_multipart_upload(Bucket=bucket.name, Key=f"{folder}/{name}")
    s3.sql("VACUUM t")
    assert [each["Key"] for each in uploads_in(bucket)] == [f"{folder}/not ours"]


@pytest.mark.parametrize("fault", [each for each in PASSING if each != "stall"])
def test_an_export_and_an_input_survive_a_fault_at_each_request(s3, bucket, proxy, fault):
    struck = set()

    def choose(request):
        if (request.method, request.path) not in struck:
            struck.add((request.method, request.path))
            return fault
        return None

    proxy.choose = choose
    assert s3.sql(EXPORT.format(bucket.name)).report.rows_written == 1
    assert len(bucket.keys()) == 2
    assert rows(s3, f"SELECT * FROM 's3://{bucket.name}/out'") == [(1,)]
    assert {method for method, _ in struck} == {"GET", "HEAD", "PUT", "DELETE"}


def test_an_input_that_changes_after_it_was_opened_is_told(s3, bucket, proxy):
    def choose(request):
        if request.method == "GET":
            bucket.put("in.csv", "n\n2\n")

    uri, proxy.choose = bucket.put("in.csv", "n\n1\n"), choose
    assert fails(s3, f"SELECT * FROM '{uri}'").code == "InputChanged"
